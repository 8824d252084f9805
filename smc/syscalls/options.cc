#include "smc/syscalls/options.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <optional>

#include "base/log.h"
#include "base/private_fd.h"
#include "base/reason.h"
#include "base/signal_deferral.h"
#include "base/sys.h"
#include "smc/io/transfer.h"
#include "smc/socket/hand_back.h"
#include "smc/socket/lease_slot.h"
#include "smc/socket/sharing.h"
#include "smc/socket/syn/echo.h"
#include "smc/socket/syn/saved.h"
#include "smc/syscalls/descriptors.h"
#include "smc/syscalls/lookup.h"
#include "smc/syscalls/record_locks.h"
#include "smc/syscalls/tcp_info.h"
#include "smc/tcp/keep_alive.h"
#include "smc/tcp/served.h"

namespace smcsock::syscalls {
namespace {

using served::Use;
using state::Cause;

Socket::Need NeedOf(Use use) {
  return use == Use::kEveryByte ? Socket::Need::kEndNow
                                : Socket::Need::kEndLazily;
}

// A later upgrade could not tell whether such an option is in force.
void PinForOption(Socket& socket, int level, int name) {
  Pin(socket, Reason::kSocketOption, /*everywhere=*/true,
      Socket::Need::kEndLazily);
  const SignalDeferral deferral;
  SMCSOCK_LOG(kInfo, "fd %d stays on TCP for option %d of level %d",
              socket.fd(), name, level);
}

void ReloadBlocking(Socket& socket) {
  if (!socket.leased()) return;
  const SignalDeferral deferral;
  const Socket::Locked locked(socket);
  socket.LoadBlocking();
}

// For a call that may change whether, or how long, the socket blocks. That is
// shared with other processes, so an owner among them must hand back.
int64_t ChangeBlocking(Socket& socket, bool asynchronous, KernelCall real) {
  std::optional<Hold> hold;
  if (asynchronous) {
    syn::StopEchoes(socket);
    socket.SetCause({Cause::Kind::kAsync});
    hold.emplace(socket, Reason::kSocketOption, Socket::Need::kEndLazily);
  }
  Claim(socket);
  const int64_t result = real();
  ReloadBlocking(socket);
  return result;
}

// For SO_RCVLOWAT, SO_PEEK_OFF and TCP_INQ.
int64_t SetReadOption(const Call& call, KernelCall real) {
  if (!call.Claim()) return -EBADF;
  Socket& socket = call.socket;
  const SignalDeferral deferral;
  // So that no read comes between the kernel's change and ours.
  const Socket::Locked locked(socket);
  const int64_t result = real();
  Lease* lease = socket.lease();
  if (result != 0 || lease == nullptr || call.Closed()) return result;
  TcpSocket& tcp = socket.tcp();
  const size_t low_water = tcp.low_water();
  tcp.LoadReadOptions();
  if (tcp.has_peek_offset() || tcp.low_water() > served::kMostLowWater) {
    socket.SetCause(served::FindKernelOption(call.fd));
    lease->driver().Want(Socket::Need::kEndLazily, Reason::kSocketOption);
    lease->Advance();
    DetachIfFinished(socket);
  } else if (tcp.low_water() < low_water) {
    // What has arrived may be enough now.
    socket.watchers().Notify(kNewData);
    if (!lease->tail_only()) lease->transport().WakeSleepers();
  }
  return 0;
}

// Like the kernel, we send what is held back when the cork is taken out, or
// TCP_NODELAY is set.
int64_t SetCorkOrNoDelay(Socket& socket, int name, KernelCall real) {
  if (name == TCP_CORK) Claim(socket);
  const int64_t result = real();
  if (result != 0 || !socket.leased()) return result;
  const SignalDeferral deferral;
  const Lock lock(socket.tx().mutex);
  const bool on = sys::GetIntOption(socket.fd(), IPPROTO_TCP, name) > 0;
  if (name == TCP_CORK) socket.tcp().set_corked(on);
  if (socket.lease() != nullptr && on == (name == TCP_NODELAY))
    socket.lease()->Push();
  return result;
}

// Our probes' settings make way for the application's, until the next tick.
int64_t SetKeepAlive(const Call& call, KernelCall real) {
  if (!call.Claim()) return -EBADF;
  const SignalDeferral deferral;
  const Lock lock(call.socket.tx().mutex);
  if (!call.Closed()) call.socket.tcp().keep_alive().Stop(call.fd);
  return real();
}

int64_t GetKeepAlive(const Call& call, int level, int name, void* value,
                     const socklen_t* size, KernelCall real) {
  if (!call.Claim()) return -EBADF;
  const SignalDeferral deferral;
  const Lock lock(call.socket.tx().mutex);
  const int64_t result = real();
  const std::optional<int> saved =
      call.socket.tcp().keep_alive().Saved(level, name);
  if (result == 0 && saved && *size > 0 && !call.Closed()) {
    std::memcpy(value, &*saved, std::min<size_t>(*size, sizeof *saved));
  }
  return result;
}

// The kernel takes these at any alignment, so programs pass them so.
int LoadInt(const void* from) {
  int value = 0;
  std::memcpy(&value, from, sizeof value);
  return value;
}
void StoreInt(void* to, int value) { std::memcpy(to, &value, sizeof value); }

bool IsTimeout(int level, int name) {
  return level == SOL_SOCKET &&
         (name == SO_RCVTIMEO_OLD || name == SO_RCVTIMEO_NEW ||
          name == SO_SNDTIMEO_OLD || name == SO_SNDTIMEO_NEW);
}

// For an ioctl that stores an int, which `ask` corrects for the rings.
int64_t StoreAnswer(int64_t (*ask)(const Call&, KernelCall), const Call& call,
                    void* argument, KernelCall real) {
  const int64_t answer = ask(call, [&]() -> int64_t {
    const int64_t error = real();
    return error < 0 ? error : LoadInt(argument);
  });
  if (answer < 0) return answer;
  StoreInt(argument, static_cast<int>(answer));
  return 0;
}

}  // namespace

int64_t SetSockOpt(int fd, int level, int name, KernelCall real) {
  Socket* socket = Find(fd);
  if (socket == nullptr) return real();
  if (syn::IsSavingOption(level, name)) {
    return syn::SetSavingOption(*socket, name, real);
  }
  syn::BeforeOption(*socket, level, name);
  if (IsTimeout(level, name)) {
    return ChangeBlocking(*socket, /*asynchronous=*/false, real);
  }
  if (level == IPPROTO_TCP && (name == TCP_CORK || name == TCP_NODELAY)) {
    return SetCorkOrNoDelay(*socket, name, real);
  }
  const Call call(*socket, fd, 0);
  if (KeepAlive::Concerns(level, name)) return SetKeepAlive(call, real);
  const Use use = served::OfSetting(level, name);
  if (use == Use::kServed) return real();
  if (use == Use::kShapesReads) return SetReadOption(call, real);
  const int64_t result = call.HandBackFor(
      Cause::Of(Cause::Kind::kSetOption, name, level),
      [&] {
        const int64_t error = real();
        if (error == 0 && use == Use::kUnknown)
          PinForOption(*socket, level, name);
        return error;
      },
      NeedOf(use), Reason::kSocketOption);
  ReloadBlocking(*socket);
  return result;
}

int64_t GetSockOpt(int fd, int level, int name, void* value, socklen_t* size,
                   KernelCall real) {
  Socket* socket = Find(fd);
  if (socket == nullptr) return real();
  if (syn::IsSavingOption(level, name)) {
    return syn::GetSavingOption(*socket, name, value, size, real);
  }
  const Call call(*socket, fd, 0);
  if (KeepAlive::Concerns(level, name)) {
    return GetKeepAlive(call, level, name, value, size, real);
  }
  if (const Use use = served::OfGetting(level, name); use != Use::kServed) {
    return call.HandBackFor(Cause::Of(Cause::Kind::kGetOption, name, level),
                            real, NeedOf(use), Reason::kSocketOption);
  }
  if (IsPathMtu(level, name)) return GetPathMtu(call, name, value, size, real);
  if (level == IPPROTO_TCP && name == TCP_INFO) {
    const int64_t error = real();
    if (error == 0) AddRingBytes(call, value, *size);
    return error;
  }
  if (level != SOL_SOCKET || name != SO_ERROR) return real();
  // The peer's death may mean a reset.
  if (socket->leased()) Advance(*socket);
  const bool whole =
      value != nullptr && size != nullptr && *size >= sizeof(int);
  const int error = whole ? call.TakeError() : 0;
  const int64_t result = real();
  if (result == 0 && error != 0) StoreInt(value, error);
  return result;
}

int64_t Ioctl(int fd, uint32_t command, void* argument, KernelCall real) {
  Socket* socket = Find(fd);
  if (socket == nullptr) return real();
  if (!served::HasIoctl(command)) {
    return Call(*socket, fd, 0)
        .HandBackFor(Cause::Of(Cause::Kind::kIoctl, command), real,
                     Socket::Need::kEndLazily);
  }
  if (argument == nullptr) return real();
  switch (command) {
    case FIONBIO:
    case FIOASYNC:
      return ChangeBlocking(*socket, command == FIOASYNC, real);
    case FIONREAD:
      return StoreAnswer(CountUnread, {*socket, fd, 0}, argument, real);
    case SIOCOUTQ:
      return StoreAnswer(CountUnacknowledged, {*socket, fd, 0}, argument, real);
    case SIOCATMARK:
      return StoreAnswer(AtUrgentMark, {*socket, fd, 0}, argument, real);
    default:
      return real();
  }
}

int64_t Fcntl(int fd, int command, intptr_t argument, KernelCall real) {
  if (SignalDeferral::Inside()) return real();
  if (PrivateFd::IsPrivate(fd)) return -EBADF;
  if (command == F_DUPFD || command == F_DUPFD_CLOEXEC) return Dup(fd, real);
  Socket* socket = Find(fd);
  if (socket == nullptr) return real();
  if (!served::HasFcntl(command)) {
    return Call(*socket, fd, 0)
        .HandBackFor(Cause::Of(Cause::Kind::kFcntl, command), real,
                     Socket::Need::kEndLazily);
  }
  if (IsLockCommand(command)) {
    return LockSocket(fd, command, reinterpret_cast<flock*>(argument), real);
  }
  return command == F_SETFL
             ? ChangeBlocking(*socket, (argument & O_ASYNC) != 0, real)
             : real();
}

}  // namespace smcsock::syscalls
