// Descriptors, addresses and clocks. Failures throw.

#ifndef SMCSOCK_TOOLS_BENCH_OS_H_
#define SMCSOCK_TOOLS_BENCH_OS_H_

#include <sys/socket.h>
#include <sys/types.h>
#include <unistd.h>

#include <cstdint>
#include <ctime>
#include <string>
#include <utility>

namespace smcsock::bench {

[[noreturn]] void ThrowErrno(const std::string& what);

template <typename T>
T Check(T result, const char* what) {
  if (result < 0) [[unlikely]] {
    ThrowErrno(what);
  }
  return result;
}

class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.release()) {}
  Fd& operator=(Fd other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd() {
    if (fd_ >= 0) close(fd_);
  }

  int get() const { return fd_; }
  int release() { return std::exchange(fd_, -1); }

 private:
  int fd_ = -1;
};

struct Address {
  static Address Resolve(const std::string& host, int port);
  static Address Local(int fd);

  const sockaddr* get() const {
    return reinterpret_cast<const sockaddr*>(&storage);
  }
  std::string host() const;
  int port() const;

  sockaddr_storage storage{};
  socklen_t length = sizeof(storage);
};

// All connections have TCP_NODELAY.
Fd Listen(const Address& address);
Fd Accept(const Fd& listener);
Fd Connect(const Address& address);
std::pair<Fd, Fd> SocketPair();

Fd NewEpoll();
void WatchReadable(const Fd& epoll, int fd, uint64_t tag);

// What the kernel has carried on this TCP socket, both ways. It shows whether a
// connection left TCP without taking the library's word for it.
uint64_t KernelBytes(int fd);

int64_t ReadClock(clockid_t clock);

// Like fork, but the child dies with its parent.
pid_t ForkTethered();
// Whether the child succeeded.
bool Reap(pid_t pid);

}  // namespace smcsock::bench

#endif  // SMCSOCK_TOOLS_BENCH_OS_H_
