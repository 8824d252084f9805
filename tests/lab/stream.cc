// Streams a pattern both ways on some connections, and checks every byte.
//
//   stream listen|connect ADDRESS PORT CONNECTIONS LEDGER
//
// LEDGER is a file that always holds the count of bytes sent, so that it can be
// read after a kill. SIGTERM ends the sending; once the peer has ended its own,
// the program closes the connections, prints its totals and waits to be killed.
// SIGUSR1 breaks its queue pairs.

#include <arpa/inet.h>
#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cinttypes>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <random>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace {

constexpr size_t kLargestCall = 64 << 10;
constexpr size_t kFewConnections = 10;
// A prime, so that no ring size or count of laps hides a gap.
constexpr size_t kPeriod = 1'000'003;

volatile std::sig_atomic_t stopping = 0;
volatile std::sig_atomic_t breaking = 0;

int Must(int result, const char* what) {
  if (result < 0) err(2, "%s", what);
  return result;
}

// The next kLargestCall bytes of a stream, each of which starts elsewhere.
const char* Pattern(size_t stream, uint64_t offset) {
  static const std::string bytes = [] {
    std::minstd_rand random;
    std::string period(kPeriod, 0);
    for (char& byte : period) byte = static_cast<char>(random() >> 8);
    return period + period.substr(0, kLargestCall);
  }();
  return &bytes[(offset + stream * 1009) % kPeriod];
}

class Connection {
 public:
  Connection(int fd, size_t outgoing, size_t incoming)
      : fd_(fd), outgoing_(outgoing), incoming_(incoming) {}

  pollfd Interest() const {
    const int events = (sending_ ? POLLOUT : 0) | (receiving_ ? POLLIN : 0);
    return {events != 0 ? fd_ : -1, static_cast<int16_t>(events), 0};
  }

  // Returns how much was taken.
  size_t Send(size_t size) {
    if (!sending_) return 0;
    const ssize_t count =
        send(fd_, Pattern(outgoing_, sent_), size, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0) return Survive(sending_);
    sent_ += count;
    return count;
  }

  size_t Receive(size_t size) {
    static std::array<char, kLargestCall> buffer;
    if (!receiving_) return 0;
    const ssize_t count = recv(fd_, buffer.data(), size, MSG_DONTWAIT);
    if (count < 0) return Survive(receiving_);
    if (std::memcmp(buffer.data(), Pattern(incoming_, received_), count) != 0) {
      errx(1, "wrong bytes at offset %" PRIu64, received_);
    }
    receiving_ = count > 0;
    received_ += count;
    return count;
  }

  void StopSending() {
    if (sending_) shutdown(fd_, SHUT_WR);
    sending_ = false;
  }
  void Close() const { close(fd_); }
  int error() const { return error_; }

 private:
  size_t Survive(bool& direction) {
    if (errno == EAGAIN) return 0;
    direction = false;
    // EPIPE may follow a true end of stream, so it excuses no missing bytes.
    if (errno != EPIPE) error_ = errno;
    return 0;
  }

  int fd_;
  size_t outgoing_;
  size_t incoming_;
  uint64_t sent_ = 0;
  uint64_t received_ = 0;
  bool sending_ = true;
  bool receiving_ = true;
  int error_ = 0;
};

std::vector<Connection> Open(bool listens, const sockaddr_in& place,
                             size_t count) {
  const auto* address = reinterpret_cast<const sockaddr*>(&place);
  const auto new_socket = [] {
    return Must(socket(AF_INET, SOCK_STREAM, 0), "socket");
  };
  const int listener = listens ? new_socket() : -1;
  if (listens) {
    Must(bind(listener, address, sizeof place), "bind");
    Must(listen(listener, SOMAXCONN), "listen");
    std::puts("listening");
  }
  std::vector<Connection> connections;
  for (size_t i = 0; i < count; ++i) {
    const int fd = listens ? Must(accept(listener, nullptr, nullptr), "accept")
                           : new_socket();
    if (!listens) Must(connect(fd, address, sizeof place), "connect");
    connections.emplace_back(fd, 2 * i + listens, 2 * i + !listens);
  }
  return connections;
}

uint64_t& MapLedger(const char* path) {
  const int fd = Must(open(path, O_RDWR | O_CREAT | O_TRUNC, 0644), path);
  Must(ftruncate(fd, sizeof(uint64_t)), path);
  void* const word = mmap(nullptr, sizeof(uint64_t), PROT_READ | PROT_WRITE,
                          MAP_SHARED, fd, 0);
  if (word == MAP_FAILED) err(2, "%s", path);
  close(fd);
  return *static_cast<uint64_t*>(word);
}

void BreakQueuePairs() {
  const auto fault = reinterpret_cast<int (*)(const char*)>(
      dlsym(RTLD_DEFAULT, "smcsock_fault"));
  if (fault == nullptr || fault("qp-error") != 0) errx(2, "no fault to call");
}

// Returns the count of bytes received.
uint64_t Pump(std::span<Connection> connections, uint64_t& sent) {
  std::uniform_int_distribution<size_t> sizes(
      1, kLargestCall / connections.size());
  std::minstd_rand random;
  std::vector<pollfd> polls(connections.size());
  clock_t rested = std::clock();
  for (uint64_t received = 0;;) {
    if (breaking != 0) {
      breaking = 0;
      BreakQueuePairs();
    }
    if (stopping != 0) {
      std::ranges::for_each(connections, &Connection::StopSending);
    }
    std::ranges::transform(connections, polls.begin(), &Connection::Interest);
    if (std::ranges::all_of(polls, [](pollfd p) { return p.fd < 0; })) {
      return received;
    }
    // Bulk streams would leave the commands that watch us no part of a guest's
    // one core. Many connections, with their small messages, never rest.
    if (connections.size() <= kFewConnections) {
      usleep(std::clamp<clock_t>(4 * (std::clock() - rested), 2000, 60000));
      rested = std::clock();
    }
    // The timeout covers a signal that comes just before the call.
    if (poll(polls.data(), polls.size(), 1000) <= 0) continue;
    for (size_t i = 0; i < polls.size(); ++i) {
      if ((polls[i].revents & ~POLLOUT) != 0) {
        received += connections[i].Receive(kLargestCall);
      }
      if ((polls[i].revents & ~POLLIN) != 0) {
        sent += connections[i].Send(sizes(random));
      }
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  sockaddr_in place{.sin_family = AF_INET};
  if (argc != 6 || inet_pton(AF_INET, argv[2], &place.sin_addr) != 1) {
    errx(2, "usage: stream listen|connect ADDRESS PORT CONNECTIONS LEDGER");
  }
  place.sin_port = htons(std::stoi(argv[3]));
  setlinebuf(stdout);
  std::signal(SIGTERM, [](int) { stopping = 1; });
  std::signal(SIGUSR1, [](int) { breaking = 1; });

  uint64_t& sent = MapLedger(argv[5]);
  std::vector<Connection> connections =
      Open(std::string_view(argv[1]) == "listen", place, std::stoul(argv[4]));
  std::puts("connected");
  const uint64_t received = Pump(connections, sent);
  int error = 0;
  for (const Connection& connection : connections) {
    error = std::max(error, connection.error());
    connection.Close();
  }
  std::printf("sent %" PRIu64 " received %" PRIu64 " errno %d closed\n", sent,
              received, error);
  while (true) pause();
}
