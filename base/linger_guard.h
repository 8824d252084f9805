// Bounds what a descriptor from a stranger can cost us.
//
// Whoever reads or closes a Unix socket also closes the descriptors that were
// sent to it, and closing a TCP socket with SO_LINGER blocks for as long as its
// sender likes. A signal ends that wait.

#ifndef SMCSOCK_BASE_LINGER_GUARD_H_
#define SMCSOCK_BASE_LINGER_GUARD_H_

namespace smcsock {

// While it lives, this thread is interrupted every few milliseconds.
class LingerGuard {
 public:
  explicit LingerGuard(bool needed = true);
  ~LingerGuard();
  LingerGuard(const LingerGuard&) = delete;
  LingerGuard& operator=(const LingerGuard&) = delete;

 private:
  int timer_ = -1;
};

// Has a Unix socket refuse descriptors, so that it needs no guard. False before
// Linux 6.16.
[[nodiscard]] bool RefuseDescriptors(int fd);

}  // namespace smcsock

#endif  // SMCSOCK_BASE_LINGER_GUARD_H_
