// Blocking sockets whose every wait has an end.

#ifndef SMCSOCK_TOOLS_CHECK_SOCKETS_H_
#define SMCSOCK_TOOLS_CHECK_SOCKETS_H_

#include <cstddef>
#include <stdexcept>
#include <string>
#include <utility>

#include "base/clock.h"

namespace smcsock::check {

// Whatever ends a check early.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& what, int code = 0);
  int code() const { return code_; }  // An errno value, or 0.

 private:
  int code_;
};

struct Address {
  std::string host;
  int port = 0;
};

// Every call throws Error if it fails.
class Socket {
 public:
  // Port 0 takes any.
  static Socket Listen(const Address& address);
  // `from` may be empty.
  static Socket Connect(const Address& address, Nanos patience,
                        const std::string& from = "");
  static std::pair<Socket, Socket> Pair();

  explicit Socket(int fd) : fd_(fd) {}
  Socket(Socket&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  ~Socket();

  int fd() const { return fd_; }
  Address Local() const;
  Address Peer() const;
  // Limits each later wait.
  void SetPatience(Nanos patience) const;
  // Closing will leave no TIME_WAIT behind, to hold the port.
  void ResetOnClose() const;

  Socket Accept() const;
  void Write(const void* bytes, size_t size) const;
  void Read(void* bytes, size_t size) const;

 private:
  int fd_;
};

}  // namespace smcsock::check

#endif  // SMCSOCK_TOOLS_CHECK_SOCKETS_H_
