// Usage: ping_pong server PORT | client PORT. The client checks every echo.

#include <arpa/inet.h>
#include <err.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdint>
#include <numeric>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace {

constexpr int kMessages = 20'000;
constexpr size_t kMessageSize = 4096;

template <typename Call>
void Transfer(Call call, int fd, std::span<uint8_t> bytes) {
  while (!bytes.empty()) {
    const ssize_t moved = call(fd, bytes.data(), bytes.size());
    if (moved <= 0) err(1, "transfer returned %zd", moved);
    bytes = bytes.subspan(moved);
  }
}

void Serve(int listener) {
  const int fd = accept(listener, nullptr, nullptr);
  std::vector<uint8_t> message(kMessageSize);
  for (int i = 0; i < kMessages; ++i) {
    Transfer(read, fd, message);
    Transfer(write, fd, message);
  }
  close(fd);
}

void Ask(int fd) {
  for (int i = 0; i < kMessages; ++i) {
    std::vector<uint8_t> message(kMessageSize);
    std::vector<uint8_t> echo(kMessageSize);
    std::iota(message.begin(), message.end(), i);
    Transfer(write, fd, message);
    Transfer(read, fd, echo);
    if (echo != message) errx(1, "echo %d is wrong", i);
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) errx(2, "usage: ping_pong server|client PORT");
  const sockaddr_in loopback = {.sin_family = AF_INET,
                                .sin_port = htons(std::stoi(argv[2])),
                                .sin_addr = {htonl(INADDR_LOOPBACK)}};
  const auto* address = reinterpret_cast<const sockaddr*>(&loopback);
  const int fd = socket(AF_INET, SOCK_STREAM, 0);
  if (std::string_view(argv[1]) == "server") {
    if (bind(fd, address, sizeof(loopback)) != 0 || listen(fd, 1) != 0) {
      err(1, "listen");
    }
    Serve(fd);
  } else {
    if (connect(fd, address, sizeof(loopback)) != 0) err(1, "connect");
    Ask(fd);
  }
}
