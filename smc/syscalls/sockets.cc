#include "smc/syscalls/sockets.h"

#include <netinet/in.h>
#include <sys/syscall.h>

#include <cerrno>

#include "base/clock.h"
#include "base/reason.h"
#include "base/signal_deferral.h"
#include "smc/process/descriptors.h"
#include "smc/process/process.h"
#include "smc/socket/hand_back.h"
#include "smc/socket/sharing.h"
#include "smc/socket/syn/echo.h"
#include "smc/socket/syn/record.h"
#include "smc/socket/syn/saved.h"
#include "smc/syscalls/lookup.h"

namespace smcsock::syscalls {
namespace {

// If there are no descriptors left, the application gets ours.
int OpenDescriptor(KernelCall real) {
  const int64_t fd = real();
  const bool again = fd == -EMFILE && !SignalDeferral::Inside() &&
                     process::ReleaseDescriptors();
  return static_cast<int>(again ? real() : fd);
}

bool IsTcp(int domain, int type, int protocol) {
  return (domain == AF_INET || domain == AF_INET6) &&
         (type & ~(SOCK_CLOEXEC | SOCK_NONBLOCK)) == SOCK_STREAM &&
         (protocol == 0 || protocol == IPPROTO_TCP);
}

}  // namespace

int64_t OpenSocket(int domain, int type, int protocol, KernelCall real) {
  const int fd = OpenDescriptor(real);
  if (fd >= 0 && IsTcp(domain, type, protocol) && !SignalDeferral::Inside()) {
    descriptors::OnSocket(fd);
  }
  return fd;
}

int64_t Connect(int fd, const sockaddr* address, socklen_t size,
                KernelCall real) {
  Socket* socket = Find(fd);
  if (socket == nullptr) return real();
  // After a disconnect it may become another connection, with other offsets.
  if (socket->connected() && address != nullptr &&
      size >= sizeof address->sa_family && address->sa_family == AF_UNSPEC) {
    Claim(*socket);
    socket->SetCause(
        state::Cause::Of(state::Cause::Kind::kSystemCall, SYS_connect));
    Pin(*socket, Reason::kRareCall, /*everywhere=*/true,
        Socket::Need::kDiscard);
    socket->tcp().ForgetErrors();
  }
  const Nanos began = syn::Enabled() ? Now() : 0;
  const int64_t result = real();
  if (result == 0 || result == -EINPROGRESS || result == -EINTR) {
    if (began != 0) syn::OnConnect(*socket, address, size, began);
    if (!socket->connected()) {
      socket->trigger().SetService(
          &ServiceHistory::OfDestination(address, size));
    }
    descriptors::OnConnected(*socket, Socket::Role::kOpener);
  }
  return result;
}

int64_t Listen(int fd, KernelCall real) {
  if (Socket* socket = Find(fd)) {
    process::NoteListener();
    syn::BeforeListen(*socket);
  }
  return real();
}

int64_t Accept(int listener, KernelCall real) {
  const int fd = OpenDescriptor(real);
  if (fd >= 0 && !SignalDeferral::Inside()) descriptors::OnAccept(listener, fd);
  return fd;
}

int64_t Shutdown(int fd, int how, KernelCall real) {
  Socket* socket = Find(fd);
  if (socket == nullptr || how < SHUT_RD || how > SHUT_RDWR) return real();
  if (how != SHUT_WR) StopReceiving(*socket);
  const Socket::Need need =
      how == SHUT_RD ? Socket::Need::kEndLazily : Socket::Need::kStopSending;
  return Call(*socket, fd, 0).HandBackFor(real, need, Reason::kShutdown);
}

}  // namespace smcsock::syscalls
