// Writes messages in place, and checks their echoes in place.
//
//   c++ -std=c++20 zero_copy_client.cc $(pkg-config --cflags --libs smcsock)
//   ./a.out 127.0.0.1 7000

#include <netdb.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <smcsock.hpp>

namespace {

[[noreturn]] void Fail(const std::string& why) {
  std::fprintf(stderr, "zero_copy_client: %s\n", why.c_str());
  std::exit(1);
}

template <typename T>
T Must(smcsock::Expected<T> result) {
  if (!result) Fail(result.error().message());
  return *std::move(result);
}

// A reservation or a view may be shorter than the message, so both loop.
void Send(smcsock::Socket& socket, std::byte value, size_t size) {
  while (size > 0) {
    const std::span<std::byte> space = Must(socket.Reserve(size));
    std::ranges::fill(space, value);
    size -= Must(socket.Commit(space.size()));
  }
}

void Expect(smcsock::Socket& socket, std::byte value, size_t size) {
  while (size > 0) {
    const std::span<const std::byte> bytes = Must(socket.View());
    if (bytes.empty() || bytes.size() > size ||
        std::ranges::count(bytes, value) != std::ssize(bytes)) {
      Fail("the echo is wrong");
    }
    if (const auto error = socket.Consume(bytes.size())) Fail(error.message());
    size -= bytes.size();
  }
}

}  // namespace

int main(int argc, char** argv) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* address = nullptr;
  if (argc != 3 || getaddrinfo(argv[1], argv[2], &hints, &address) != 0) {
    std::fprintf(stderr, "usage: zero_copy_client ADDRESS PORT\n");
    return 2;
  }
  smcsock::Socket socket =
      Must(smcsock::Socket::Connect(address->ai_addr, address->ai_addrlen));
  freeaddrinfo(address);

  // The connection leaves TCP by itself along the way, if the server can too.
  for (int i = 0; i < 20'000; ++i) {
    Send(socket, static_cast<std::byte>(i), 1000);
    Expect(socket, static_cast<std::byte>(i), 1000);
  }

  const smcsock_info info = Must(socket.Info());
  std::printf("sent %" PRIu64 " bytes by ring and %" PRIu64 " by TCP: %s\n",
              info.ring_bytes_sent, info.tcp_bytes_sent, info.reason_text);
}
