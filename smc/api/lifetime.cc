// The API's calls that open and end sockets.

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <utility>

#include "base/sys.h"
#include "smc/api/handles.h"
#include "smc/process/descriptors.h"
#include "smc/process/process.h"
#include "smc/tcp/tcp.h"

namespace smcsock::api {
namespace {

// How long the end of a handle waits for bytes that it has consumed already.
constexpr int kSettleMs = 1000;

smcsock_socket* Fail(int64_t negative_error) {
  Finish(negative_error);
  return nullptr;
}

// Closes a new descriptor, unless it gets a handle.
class Opening {
 public:
  explicit Opening(int64_t fd_or_error) : fd_(static_cast<int>(fd_or_error)) {}
  Opening(const Opening&) = delete;
  Opening& operator=(const Opening&) = delete;
  ~Opening() {
    if (fd_ >= 0) CloseDescriptor(fd_);
  }

  int fd() const { return fd_; }
  smcsock_socket* Keep(bool is_connection) {
    if (FdTable::Get<Socket>(fd_) == nullptr) return Fail(-ENOMEM);
    return static_cast<smcsock_socket*>(
        AddEntry(std::exchange(fd_, -1), is_connection));
  }

 private:
  int fd_;
};

int64_t NewSocket(const sockaddr* address, socklen_t length) {
  if (address == nullptr || length < sizeof(address->sa_family)) return -EINVAL;
  if (address->sa_family != AF_INET && address->sa_family != AF_INET6) {
    return -EAFNOSUPPORT;
  }
  const auto fd = static_cast<int>(
      sys::Call(SYS_socket, address->sa_family,
                SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (fd < 0) return fd;
  // Accepted sockets inherit it.
  sys::SetIntOption(fd, IPPROTO_TCP, TCP_NODELAY, 1);
  descriptors::OnSocket(fd);
  return fd;
}

// Returns 0 or -errno.
int64_t Connect(int fd, const sockaddr* address, socklen_t length,
                int timeout_ms) {
  const int64_t started = sys::Call(SYS_connect, fd, address, length);
  if (started != -EINPROGRESS) return started;
  if (timeout_ms == 0) return 0;
  Timeout timeout(timeout_ms);
  if (const int error = WaitFor(fd, POLLOUT, timeout)) {
    return error == -EAGAIN ? -ETIMEDOUT : error;
  }
  return -sys::GetIntOption(fd, SOL_SOCKET, SO_ERROR);
}

// Returns 0 or -errno.
int CheckAdoptable(int fd) {
  const int type = sys::GetIntOption(fd, SOL_SOCKET, SO_TYPE);
  if (type < 0) return type;
  if (!tcp::IsTcp(fd)) return -EPROTONOSUPPORT;
  return HasEntry(fd) ? -EEXIST : 0;
}

bool HasPeer(int fd) {
  sockaddr_storage address;
  socklen_t length = sizeof(address);
  return sys::Call(SYS_getpeername, fd, &address, &length) == 0;
}

int Settle(Entry& entry) {
  Timeout timeout(kSettleMs);
  return entry.streams ? entry.streams->receiver.Settle(timeout) : 0;
}

}  // namespace

extern "C" {

smcsock_socket* smcsock_listen(const sockaddr* address, socklen_t length,
                               int backlog) {
  Opening opening(NewSocket(address, length));
  if (opening.fd() < 0) return Fail(opening.fd());
  sys::SetIntOption(opening.fd(), SOL_SOCKET, SO_REUSEADDR, 1);
  int64_t error = sys::Call(SYS_bind, opening.fd(), address, length);
  if (error == 0) error = sys::Call(SYS_listen, opening.fd(), backlog);
  if (error != 0) return Fail(error);
  process::NoteListener();
  return opening.Keep(/*is_connection=*/false);
}

smcsock_socket* smcsock_accept(smcsock_socket* listener, int timeout_ms) {
  const Entry* entry = Find(listener);
  if (entry == nullptr) return nullptr;
  if (entry->streams) return Fail(-EINVAL);
  for (Timeout timeout(timeout_ms);;) {
    Opening opening(
        sys::Call(SYS_accept4, entry->fd, nullptr, nullptr, SOCK_CLOEXEC));
    if (opening.fd() >= 0) {
      descriptors::OnAccept(entry->fd, opening.fd());
      return opening.Keep(/*is_connection=*/true);
    }
    if (opening.fd() != -EAGAIN) return Fail(opening.fd());
    if (const int error = WaitFor(entry->fd, POLLIN, timeout))
      return Fail(error);
  }
}

smcsock_socket* smcsock_connect(const sockaddr* address, socklen_t length,
                                int timeout_ms) {
  Opening opening(NewSocket(address, length));
  const int fd = opening.fd();
  if (fd < 0) return Fail(fd);
  if (const int64_t error = Connect(fd, address, length, timeout_ms)) {
    return Fail(error);
  }
  sys::Call(SYS_fcntl, fd, F_SETFL, 0);
  if (auto* socket = FdTable::Get<Socket>(fd)) {
    descriptors::OnConnected(*socket, Socket::Role::kOpener);
  }
  return opening.Keep(/*is_connection=*/true);
}

smcsock_socket* smcsock_adopt(int fd) {
  if (const int error = CheckAdoptable(fd)) return Fail(error);
  const bool listens = sys::GetIntOption(fd, SOL_SOCKET, SO_ACCEPTCONN) > 0;
  if (!listens && !HasPeer(fd)) return Fail(-ENOTCONN);
  // The preload knows most sockets already.
  if (FdTable::Get<Socket>(fd) == nullptr) descriptors::OnReceived(fd);
  if (FdTable::Get<Socket>(fd) == nullptr) return Fail(-ENOMEM);
  if (listens) {
    // Another process may take a connection between our poll and our accept.
    sys::Call(SYS_fcntl, fd, F_SETFL,
              sys::Call(SYS_fcntl, fd, F_GETFL) | O_NONBLOCK);
  }
  return static_cast<smcsock_socket*>(AddEntry(fd, !listens));
}

int smcsock_release(smcsock_socket* socket) {
  Entry* entry = Find(socket);
  if (entry == nullptr) return -1;
  if (const int error = Settle(*entry)) return Finish(error);
  // The descriptor stays open, so the kernel would keep it in their sets.
  for (smcsock_poller* poller : entry->pollers) {
    smcsock_poller_watch(poller, socket, 0, 0);
  }
  entry->socket().Pin(Reason::kRequested, /*everywhere=*/false);
  const int fd = RemoveEntry(*entry);
  return descriptors::Close(fd, [fd] { return fd; });
}

int smcsock_fd(smcsock_socket* socket) {
  const Entry* entry = Find(socket);
  return entry != nullptr ? entry->fd : -1;
}

int smcsock_shutdown(smcsock_socket* socket, int how) {
  const Entry* entry = Find(socket);
  if (entry == nullptr) return -1;
  if (how < SHUT_RD || how > SHUT_RDWR) return Finish(-EINVAL);
  const Socket::Hold hold(
      entry->socket(), Reason::kShutdown,
      how == SHUT_WR ? Socket::Need::kStopSending : Socket::Need::kEndNow);
  return Finish(static_cast<int>(sys::Call(SYS_shutdown, entry->fd, how)));
}

int smcsock_close(smcsock_socket* socket) {
  Entry* entry = Find(socket);
  if (entry == nullptr) return -1;
  Settle(*entry);  // Or the peer would see a reset, for unread bytes.
  return Finish(CloseDescriptor(RemoveEntry(*entry)));
}

}  // extern "C"
}  // namespace smcsock::api
