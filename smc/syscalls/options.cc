#include "smc/syscalls/options.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <optional>

#include "base/private_fd.h"
#include "base/reason.h"
#include "base/signal_deferral.h"
#include "smc/io/transfer.h"
#include "smc/socket/hand_back.h"
#include "smc/socket/lease_slot.h"
#include "smc/socket/sharing.h"
#include "smc/syscalls/descriptors.h"
#include "smc/syscalls/lookup.h"
#include "smc/tcp/keep_alive.h"
#include "smc/tcp/tcp.h"

namespace smcsock::syscalls {
namespace {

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
    hold.emplace(socket, Reason::kSocketOption, Socket::Need::kEndLazily);
  }
  Claim(socket);
  const int64_t result = real();
  ReloadBlocking(socket);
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
  if (IsTimeout(level, name)) {
    return ChangeBlocking(*socket, /*asynchronous=*/false, real);
  }
  const Call call(*socket, fd, 0);
  if (KeepAlive::Concerns(level, name)) return SetKeepAlive(call, real);
  if (!tcp::OptionNeedsHandBack(level, name)) return real();
  // The next upgrade looks at the options, and is refused if need be.
  const Socket::Need need = tcp::OptionNeedsEveryByte(level, name)
                                ? Socket::Need::kEndNow
                                : Socket::Need::kEndLazily;
  const int64_t result = call.HandBackFor(real, need, Reason::kSocketOption);
  ReloadBlocking(*socket);
  return result;
}

int64_t GetSockOpt(int fd, int level, int name, void* value,
                   const socklen_t* size, KernelCall real) {
  Socket* socket = Find(fd);
  if (socket == nullptr) return real();
  const Call call(*socket, fd, 0);
  if (KeepAlive::Concerns(level, name)) {
    return GetKeepAlive(call, level, name, value, size, real);
  }
  if (level != SOL_SOCKET || name != SO_ERROR) return real();
  // The peer's death may mean a reset.
  if (socket->leased()) Advance(*socket);
  const int64_t result = real();
  if (result != 0 || *size != sizeof(int)) return result;
  if (const int error = call.TakeError()) StoreInt(value, error);
  return result;
}

int64_t Ioctl(int fd, uint32_t command, void* argument, KernelCall real) {
  Socket* socket = Find(fd);
  if (socket == nullptr || argument == nullptr) return real();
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
  Socket* socket = command == F_SETFL ? Find(fd) : nullptr;
  return socket == nullptr
             ? real()
             : ChangeBlocking(*socket, (argument & O_ASYNC) != 0, real);
}

}  // namespace smcsock::syscalls
