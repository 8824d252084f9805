// The API's calls that open and end sockets.

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <utility>

#include "base/sys.h"
#include "smc/api/handles.h"
#include "smc/process/descriptors.h"
#include "smc/socket/hand_back.h"
#include "smc/syscalls/sockets.h"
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
  constexpr int kType = SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK;
  const int family = address->sa_family;
  const auto fd = static_cast<int>(syscalls::OpenSocket(
      family, kType, 0, Real(SYS_socket, family, kType, 0)));
  if (fd < 0) return fd;
  // Accepted sockets inherit it.
  sys::SetIntOption(fd, IPPROTO_TCP, TCP_NODELAY, 1);
  return fd;
}

// Returns 0 or -errno.
int64_t ConnectWithin(int fd, const sockaddr* address, socklen_t length,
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
  if (error == 0) {
    error =
        syscalls::Listen(opening.fd(), Real(SYS_listen, opening.fd(), backlog));
  }
  if (error != 0) return Fail(error);
  return opening.Keep(/*is_connection=*/false);
}

smcsock_socket* smcsock_accept(smcsock_socket* listener, int timeout_ms) {
  const Entry* entry = Find(listener);
  if (entry == nullptr) return nullptr;
  if (entry->streams) return Fail(-EINVAL);
  for (Timeout timeout(timeout_ms);;) {
    Opening opening(syscalls::Accept(
        entry->fd,
        Real(SYS_accept4, entry->fd, nullptr, nullptr, SOCK_CLOEXEC)));
    if (opening.fd() >= 0) return opening.Keep(/*is_connection=*/true);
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
  const int64_t error = syscalls::Connect(fd, address, length, [&] {
    const int64_t result = ConnectWithin(fd, address, length, timeout_ms);
    // The socket was non-blocking only for the timeout's sake.
    sys::Call(SYS_fcntl, fd, F_SETFL, 0);
    return result;
  });
  return error != 0 ? Fail(error) : opening.Keep(/*is_connection=*/true);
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
  Pin(entry->socket(), Reason::kRequested, /*everywhere=*/false);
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
  return Finish(static_cast<int>(
      syscalls::Shutdown(entry->fd, how, Real(SYS_shutdown, entry->fd, how))));
}

int smcsock_close(smcsock_socket* socket) {
  Entry* entry = Find(socket);
  if (entry == nullptr) return -1;
  Settle(*entry);  // Or the peer would see a reset, for unread bytes.
  return Finish(CloseDescriptor(RemoveEntry(*entry)));
}

}  // extern "C"
}  // namespace smcsock::api
