#include "smc/tcp/ownership.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/abstract_address.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "base/linger_guard.h"
#include "base/mutex.h"
#include "base/signal_deferral.h"
#include "base/sys.h"
#include "smc/tcp/tcp.h"

namespace smcsock::ownership {
namespace {

constexpr off_t kUseByte = 0;
constexpr off_t kWantByte = 1;
constexpr off_t kFirstMark = off_t{1} << 60;
using RequestBytes = std::array<std::byte, 9>;

// A length of 0 reaches to the end.
int64_t SetLock(int fd, int command, int16_t type, off_t start,
                off_t length = 1) {
  const flock lock{type, SEEK_SET, start, length, 0};
  return sys::Call(SYS_fcntl, fd, command, &lock);
}

// Where another holder's lock in the range starts.
std::optional<off_t> FindLock(int fd, off_t start, off_t length) {
  flock lock{F_WRLCK, SEEK_SET, start, length, 0};
  if (sys::Call(SYS_fcntl, fd, F_GETLK, &lock) < 0 || lock.l_type == F_UNLCK) {
    return std::nullopt;
  }
  return lock.l_start;
}

std::optional<off_t> FindMark(int fd) { return FindLock(fd, kFirstMark, 0); }
void RemoveMark(int fd) { SetLock(fd, F_OFD_SETLK, F_UNLCK, kFirstMark, 0); }

// Only with byte 0 locked, when a mark can have no live owner.
bool ResetIfOrphaned(int fd) {
  if (!FindMark(fd)) return false;
  tcp::Reset(fd);
  RemoveMark(fd);
  return true;
}

AbstractAddress AddressOf(OwnerId owner) {
  return {"smcsock/owner/", std::as_bytes(std::span(&owner, 1))};
}

// False if the request could not be sent.
bool AskOwner(int fd, Reason reason) {
  const std::optional<off_t> mark = FindMark(fd);
  if (!mark) return true;
  RequestBytes request{};
  PutField<8>(request, 0, sys::SocketInode(fd));
  PutField<1>(request, 8, reason);
  const AbstractAddress to = AddressOf(static_cast<OwnerId>(*mark));
  // Not a PrivateFd: a vfork child must leave the parent's tables alone.
  const SignalDeferral deferral;
  const Lock lock(PrivateFd::opening_mutex());
  const int64_t sender =
      sys::Call(SYS_socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (sender < 0) return false;
  const int64_t sent =
      sys::Call(SYS_sendto, sender, request.data(), request.size(),
                MSG_DONTWAIT, &to.address, to.size);
  sys::Call(SYS_close, sender);
  return sent >= 0;
}

}  // namespace

bool Acquire(int fd, OwnerId owner) {
  if (SetLock(fd, F_SETLK, F_WRLCK, kUseByte) < 0) return false;
  if (!ResetIfOrphaned(fd) &&
      SetLock(fd, F_OFD_SETLK, F_WRLCK, static_cast<off_t>(owner)) == 0) {
    return true;
  }
  SetLock(fd, F_SETLK, F_RDLCK, kUseByte);
  return false;
}

void Release(int fd) {
  RemoveMark(fd);
  SetLock(fd, F_SETLK, F_RDLCK, kUseByte);
}

bool TryClaim(int fd) {
  const int64_t result = SetLock(fd, F_SETLK, F_RDLCK, kUseByte);
  if (result == -EAGAIN || result == -EACCES) return false;
  if (result == 0) ResetIfOrphaned(fd);
  return true;
}

void Claim(int fd, Reason reason) {
  if (TryClaim(fd)) return;
  SetLock(fd, F_SETLK, F_RDLCK, kWantByte);
  // The owner may be stopped. Its ring may hold the next bytes, so we wait.
  Nanos pause = 50 * kMicrosecond;
  do {
    // With no descriptor to spare, or from another network namespace, only the
    // socket itself leads to the owner.
    if (!AskOwner(fd, reason)) tcp::WakeWatchers(fd);
    sys::SleepFor(pause);
    pause = std::min(pause * 2, 20 * kMillisecond);
  } while (!TryClaim(fd));
  SetLock(fd, F_SETLK, F_UNLCK, kWantByte);
}

void Pin(int fd) { SetLock(fd, F_OFD_SETLK, F_RDLCK, kUseByte); }

bool IsWanted(int fd) { return FindLock(fd, kWantByte, 1).has_value(); }

RequestBox::RequestBox()
    : id_(static_cast<OwnerId>(kFirstMark + sys::Random64() % kFirstMark)),
      fd_(PrivateFd::Open([] {
        return sys::Call(SYS_socket, AF_UNIX,
                         SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
      })) {
  if (!RefuseDescriptors(fd_.get())) fd_.MarkExposed();
  const AbstractAddress name = AddressOf(id_);
  if (sys::Call(SYS_bind, fd_.get(), &name.address, name.size) < 0) fd_.Reset();
}

std::optional<RequestBox::Request> RequestBox::Take() {
  const LingerGuard guard(fd_.exposed());
  RequestBytes request{};
  if (sys::Call(SYS_read, fd_.get(), request.data(), request.size()) < 0) {
    return std::nullopt;
  }
  return Request{GetField<8>(request, 0),
                 static_cast<Reason>(GetField<1>(request, 8))};
}

}  // namespace smcsock::ownership
