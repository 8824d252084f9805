// The kernel's socket under one of the application's connections, and what we
// hide or add so that it looks as it would without leases.

#ifndef SMCSOCK_SMC_TCP_TCP_SOCKET_H_
#define SMCSOCK_SMC_TCP_TCP_SOCKET_H_

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "base/mutex.h"
#include "smc/tcp/keep_alive.h"
#include "smc/tcp/tcp_input.h"

namespace smcsock {

class TcpSocket final : public TcpInput {
 public:
  // For a new connection. Another thread may still be looking.
  void Open(int fd);
  void MoveTo(int fd) { fd_ = fd; }
  int fd() const { return fd_; }
  uint64_t inode();
  // False if the descriptor has been closed without libc.
  bool IsIntact();

  bool is_opener() const { return is_opener_; }
  void set_opener(bool is_opener) { is_opener_ = is_opener; }
  // Whether another process may hold it too.
  bool shared() const { return shared_; }
  void MarkShared() { shared_ = true; }
  // TCP_CORK, SO_RCVLOWAT, SO_PEEK_OFF and TCP_INQ, while there is a lease.
  bool corked() const { return corked_; }
  void set_corked(bool corked) { corked_ = corked; }
  size_t low_water() const { return low_water_; }
  bool has_peek_offset() const { return has_peek_offset_; }
  bool reports_unread() const { return reports_unread_; }
  // Reads the last three from the kernel.
  void LoadReadOptions();

  // An error that the application has yet to see, or 0.
  int TakeError();
  bool has_error() const { return error_.load() != 0; }
  void KeepError(int error);
  // For a socket that is to become another connection.
  void ForgetErrors();

  // The rest needs the socket's send lock.

  // Aborts the connection, so that the application gets ECONNRESET.
  void Reset();
  // Whether that has been done, here or by another holder. If so, the caller
  // reports it, and later calls find the end of the stream.
  bool TakeReset();

  KeepAlive& keep_alive() { return keep_alive_; }
  // These offsets of the stream repeat bytes that the peer has already.
  void NoteRepeated(uint64_t from, uint64_t to);
  bool has_repeated() const { return repeated_to_ != 0; }
  // SIOCOUTQ, given the kernel's answer, without the repeated bytes.
  size_t CountUnacknowledged(size_t queued);

  State Look(uint64_t counted) override;
  size_t Discard(size_t size) override;
  bool TryLock() override;
  void Unlock() override;

 private:
  Relaxed<int> fd_;
  Relaxed<bool> is_opener_;
  Relaxed<bool> shared_;
  Relaxed<bool> corked_;
  Relaxed<bool> has_peek_offset_;
  Relaxed<bool> reports_unread_;
  std::atomic<int> error_{0};
  // Whether the kernel has its own account of that error.
  Relaxed<bool> kernel_has_error_;
  Relaxed<uint32_t> low_water_;
  Relaxed<uint64_t> inode_;
  uint64_t repeated_from_ = 0;
  Relaxed<uint64_t> repeated_to_;
  KeepAlive keep_alive_;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_TCP_TCP_SOCKET_H_
