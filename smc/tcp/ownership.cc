#include "smc/tcp/ownership.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <string_view>

#include "base/abstract_address.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "base/linger_guard.h"
#include "base/signal_deferral.h"
#include "base/sys.h"
#include "smc/tcp/heirs.h"
#include "smc/tcp/retry_pause.h"
#include "smc/tcp/tcp.h"

namespace smcsock::ownership {
namespace {

// A POSIX lock ends with its process, or when that closes any descriptor of the
// socket. An OFD lock lasts as long as the socket.
//
// POSIX. The owner locks these two for writing. A holder locks the first for
// reading once it has kWritesEnded, and both once it has kEverything.
constexpr off_t kWritesByte = 0;
constexpr off_t kReadsByte = 1;
// POSIX, held for a moment.
constexpr off_t kInputByte = 2;
// Any lock from here to kFirstFreeByte prevents an upgrade. These three are
// POSIX: a holder has gone ahead of a stopped owner, or waits with a wish.
constexpr off_t kOvertakenByte = 3;
constexpr off_t kWishWritesByte = 4;
constexpr off_t kWishEverythingByte = 5;
// OFD.
constexpr off_t kPinByte = 6;
constexpr off_t kSendHazardByte = 7;
constexpr off_t kReceiveHazardByte = 8;
constexpr off_t kResetByte = 9;
// POSIX, for writing. The offset from here is a descriptor with a tail.
constexpr off_t kFirstTailByte = 16;
// OFD. The offset from here is the address of a deleted epoll registration.
constexpr off_t kFirstDeletedByte = kEndOfFreeBytes;
// OFD: the mark, whose offset names the owner's RequestBox.
constexpr off_t kFirstMark = heirs::kEndOfBytes;
static_assert(kFirstDeletedByte + (off_t{1} << 57) <= heirs::kFirstByte);

using RequestBytes = std::array<std::byte, 9>;

// A length of 0 reaches to the end.
int64_t SetLock(int fd, int command, int16_t type, off_t start,
                off_t length = 1) {
  const flock lock{type, SEEK_SET, start, length, 0};
  return sys::Call(SYS_fcntl, fd, command, &lock);
}

// A lock in the range that is not one of our own POSIX locks.
std::optional<flock> FindLock(int fd, off_t start, off_t length = 1) {
  flock lock{F_WRLCK, SEEK_SET, start, length, 0};
  if (sys::Call(SYS_fcntl, fd, F_GETLK, &lock) < 0 || lock.l_type == F_UNLCK) {
    return std::nullopt;
  }
  return lock;
}

void RemoveMark(int fd) { SetLock(fd, F_OFD_SETLK, F_UNLCK, kFirstMark, 0); }

// Whether a hazard is noted that a holder with this wish cannot deal with.
bool HasHazard(int fd, Wish wish) {
  return FindLock(fd, kSendHazardByte, wish == Wish::kEverything ? 2 : 1)
      .has_value();
}

std::optional<flock> FindOwner(int fd) {
  const std::optional<flock> lock = FindLock(fd, kReadsByte);
  return lock && lock->l_type == F_WRLCK ? lock : std::nullopt;
}

// By a signal or a debugger. False if /proc does not say.
bool IsStopped(pid_t pid) {
  std::array<char, 128> text{};
  std::snprintf(text.data(), text.size(), "/proc/%d/stat", pid);
  // Not a PrivateFd: a vfork child must leave the parent's tables alone.
  const SignalDeferral deferral;
  const PrivateFd::Opening opening;
  const int64_t file =
      sys::Call(SYS_openat, AT_FDCWD, text.data(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  const int64_t size = sys::Call(SYS_read, file, text.data(), text.size());
  sys::Call(SYS_close, file);
  // The state follows the program's name, which may hold anything.
  const std::string_view line(text.data(), std::max<int64_t>(size, 0));
  const std::string_view state =
      line.substr(std::min(line.rfind(')'), line.size()), 3);
  return state == ") T" || state == ") t";
}

// The peer takes what we write to TCP to follow the owner's ring, and re-sends
// to us what the owner has not read.
bool OvertakeStoppedOwner(int fd, Wish wish) {
  const std::optional<flock> owner = FindOwner(fd);
  if (!owner || !IsStopped(owner->l_pid)) return false;
  // Pairs with WasOvertaken: the owner sees this lock, or we see its hazard.
  SetLock(fd, F_SETLK, F_RDLCK, kOvertakenByte);
  return !HasHazard(fd, wish);
}

bool TryLock(int fd, Wish wish) {
  const int64_t result = SetLock(fd, F_SETLK, F_RDLCK, kWritesByte,
                                 wish == Wish::kEverything ? 2 : 1);
  return result != -EAGAIN && result != -EACCES;
}

AbstractAddress AddressOf(OwnerId owner) {
  return {"smcsock/owner/", std::as_bytes(std::span(&owner, 1))};
}

// False if the request could not be sent.
bool AskOwner(int fd, Reason reason) {
  const std::optional<flock> mark = FindLock(fd, kFirstMark, 0);
  if (!mark) return true;
  RequestBytes request{};
  PutField<8>(request, 0, sys::SocketInode(fd));
  PutField<1>(request, 8, reason);
  const AbstractAddress to = AddressOf(static_cast<OwnerId>(mark->l_start));
  // Not a PrivateFd: a vfork child must leave the parent's tables alone.
  const SignalDeferral deferral;
  const PrivateFd::Opening opening;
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
  if (SetLock(fd, F_SETLK, F_WRLCK, kWritesByte, 2) < 0) return false;
  RemoveMark(fd);  // A dead owner may have left one.
  if (!FindLock(fd, kOvertakenByte, kFirstFreeByte - kOvertakenByte) &&
      !heirs::Exist(fd) &&
      SetLock(fd, F_OFD_SETLK, F_WRLCK, static_cast<off_t>(owner)) == 0) {
    return true;
  }
  SetLock(fd, F_SETLK, F_RDLCK, kWritesByte, 2);
  return false;
}

void Reacquire(int fd) {
  for (const off_t byte : {kWritesByte, kReadsByte}) {
    if (SetLock(fd, F_SETLK, F_WRLCK, byte) < 0)
      SetLock(fd, F_SETLK, F_RDLCK, byte);
  }
}

void NoteHazards(int fd, Hazards before, Hazards now) {
  const auto note = [fd](off_t byte, bool was, bool is) {
    if (was != is) SetLock(fd, F_OFD_SETLK, is ? F_RDLCK : F_UNLCK, byte);
  };
  note(kSendHazardByte, before.sending, now.sending);
  note(kReceiveHazardByte, before.receiving, now.receiving);
}

bool WasOvertaken(int fd) { return FindLock(fd, kOvertakenByte).has_value(); }

Wish FindWish(int fd) {
  if (!FindLock(fd, kOvertakenByte, kSendHazardByte - kOvertakenByte))
    return Wish::kNothing;
  return FindLock(fd, kWishEverythingByte) ? Wish::kEverything
                                           : Wish::kWritesEnded;
}

void ShareWrites(int fd) { SetLock(fd, F_SETLK, F_RDLCK, kWritesByte); }

bool IsPinned(int fd) { return FindLock(fd, kPinByte) || heirs::Exist(fd); }

void OfferTail(int fd, int file) {
  SetLock(fd, F_SETLK, F_WRLCK, kFirstTailByte + file);
}

void WithdrawTail(int fd, int file) {
  SetLock(fd, F_SETLK, F_UNLCK, kFirstTailByte + file);
}

std::optional<OfferedTail> FindOfferedTail(int fd) {
  const std::optional<flock> lock =
      FindLock(fd, kFirstTailByte, kFirstFreeByte - kFirstTailByte);
  if (!lock || lock->l_len != 1) return std::nullopt;
  return OfferedTail{lock->l_pid,
                     static_cast<int>(lock->l_start - kFirstTailByte)};
}

void Release(int fd) {
  RemoveMark(fd);
  SetLock(fd, F_SETLK, F_RDLCK, kWritesByte, 2);
}

std::optional<Claimed> TryClaim(int fd, Wish wish) {
  if (!TryLock(fd, wish)) {
    if (!OvertakeStoppedOwner(fd, wish)) return std::nullopt;
    // It hears of us when it continues.
    AskOwner(fd, Reason::kShared);
    return Claimed{.locked = false, .abandoned = true};
  }
  SetLock(fd, F_SETLK, F_UNLCK, kOvertakenByte, kPinByte - kOvertakenByte);
  // What is left of a lease now is from an owner that has let go or died.
  const Claimed claimed{.broken = HasHazard(fd, wish),
                        .abandoned = FindLock(fd, kFirstMark, 0).has_value()};
  if (claimed.broken) SetLock(fd, F_OFD_SETLK, F_UNLCK, kSendHazardByte, 2);
  return claimed;
}

void AwaitClaim(int fd, Wish wish, Reason reason) {
  SetLock(fd, F_SETLK, F_RDLCK,
          wish == Wish::kEverything ? kWishEverythingByte : kWishWritesByte);
  // The wish keeps the owner from upgrading again before TryClaim withdraws it.
  RetryPause pause(50 * kMicrosecond, 20 * kMillisecond);
  while (HasOwner(fd, wish) && !OvertakeStoppedOwner(fd, wish)) {
    // With no descriptor to spare, or from another network namespace, only the
    // socket itself leads to the owner.
    if (!AskOwner(fd, reason)) tcp::WakeWatchers(fd);
    pause.Sleep();
  }
}

bool HasOwner(int fd, Wish wish) {
  const std::optional<flock> lock =
      FindLock(fd, wish == Wish::kEverything ? kReadsByte : kWritesByte);
  return lock && lock->l_type == F_WRLCK;
}

void Pin(int fd) { SetLock(fd, F_OFD_SETLK, F_RDLCK, kPinByte); }

void SetDeleted(int fd, const void* registration, bool deleted) {
  SetLock(fd, F_OFD_SETLK, deleted ? F_RDLCK : F_UNLCK,
          kFirstDeletedByte + sys::Word(registration));
}

bool IsDeleted(int fd, const void* registration) {
  return FindLock(fd, kFirstDeletedByte + sys::Word(registration)).has_value();
}

bool Reset(int fd) {
  SetLock(fd, F_OFD_SETLK, F_RDLCK, kResetByte);
  return tcp::Reset(fd);
}

bool WasReset(int fd) { return FindLock(fd, kResetByte).has_value(); }

void ForgetReset(int fd) { SetLock(fd, F_OFD_SETLK, F_UNLCK, kResetByte); }

bool TryLockInput(int fd) {
  const int64_t result = SetLock(fd, F_SETLK, F_WRLCK, kInputByte);
  return result != -EAGAIN && result != -EACCES;
}

void UnlockInput(int fd) { SetLock(fd, F_SETLK, F_UNLCK, kInputByte); }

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
