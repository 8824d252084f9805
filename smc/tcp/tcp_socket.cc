#include "smc/tcp/tcp_socket.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <optional>

#include "base/sys.h"
#include "smc/tcp/ownership.h"
#include "smc/tcp/tcp.h"

namespace smcsock {

void TcpSocket::Open(int fd) {
  fd_ = fd;
  is_opener_ = false;
  shared_ = false;
  error_ = 0;
  low_water_ = 1;
  has_peek_offset_ = false;
  inode_ = 0;
  repeated_to_ = 0;
  keep_alive_ = {};
}

uint64_t TcpSocket::inode() {
  if (inode_ == 0) inode_ = sys::SocketInode(fd_);
  return inode_;
}

bool TcpSocket::IsIntact() { return sys::SocketInode(fd_) == inode(); }

void TcpSocket::LoadReadOptions() {
  low_water_ = std::max(sys::GetIntOption(fd_, SOL_SOCKET, SO_RCVLOWAT), 1);
  has_peek_offset_ = sys::GetIntOption(fd_, SOL_SOCKET, SO_PEEK_OFF) >= 0;
  reports_unread_ = sys::GetIntOption(fd_, IPPROTO_TCP, TCP_INQ) > 0;
}

int TcpSocket::TakeError() {
  const int error = has_error() ? error_.exchange(0) : 0;
  if (error == 0) return 0;
  const bool taken = sys::GetIntOption(fd_, SOL_SOCKET, SO_ERROR) == 0;
  if (ownership::WasReset(fd_)) tcp::EndAfterReset(fd_);
  // A fork relative may have had it, and an error is reported only once.
  return kernel_has_error_ && taken ? 0 : error;
}

void TcpSocket::KeepError(int error) {
  kernel_has_error_ = (sys::PollNow(fd_, 0) & POLLERR) != 0;
  error_ = error;
}

void TcpSocket::Reset() {
  if (!IsIntact()) return;
  // First, so that a write waits for the lock instead of taking an EPIPE.
  error_ = ECONNRESET;
  kernel_has_error_ = ownership::Reset(fd_);
}

bool TcpSocket::TakeReset() {
  if (!ownership::WasReset(fd_)) return false;
  error_ = ECONNRESET;
  TakeError();
  return true;
}

void TcpSocket::ForgetErrors() {
  error_ = 0;
  ownership::ForgetReset(fd_);
}

void TcpSocket::NoteRepeated(uint64_t from, uint64_t to) {
  repeated_from_ = from;
  repeated_to_ = to;
}

size_t TcpSocket::CountUnacknowledged(size_t queued) {
  if (!has_repeated()) return queued;
  const tcp::Output output = tcp::LookAtOutput(fd_, is_opener_);
  const uint64_t from = std::max(repeated_from_, output.acknowledged);
  const uint64_t to =
      std::min(repeated_to_.get(), output.acknowledged + output.queued);
  if (from >= repeated_to_) repeated_to_ = 0;
  return output.queued - (to - std::min(from, to));
}

TcpInput::State TcpSocket::Look(uint64_t counted) {
  return tcp::LookAtInput(fd_, counted);
}

size_t TcpSocket::Discard(size_t size) {
  if (!IsIntact()) return 0;
  // Duplicates are not the application's bytes, so its offset must not move.
  const int offset =
      has_peek_offset_ ? sys::GetIntOption(fd_, SOL_SOCKET, SO_PEEK_OFF) : 0;
  const int64_t count =
      sys::Call(SYS_recvfrom, fd(), nullptr, size, MSG_DONTWAIT | MSG_TRUNC);
  if (offset > 0) sys::SetIntOption(fd_, SOL_SOCKET, SO_PEEK_OFF, offset);
  return std::max<int64_t>(count, 0);
}

bool TcpSocket::TryLock() { return !shared_ || ownership::TryLockInput(fd_); }

void TcpSocket::Unlock() {
  if (shared_) ownership::UnlockInput(fd_);
}

}  // namespace smcsock
