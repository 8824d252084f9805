#include "tests/standin/calls.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "base/sys.h"

namespace smcsock::standin {
namespace {

// Raw system calls, since a real adapter makes none that a preload could see.
void Send(int socket, const Request& request) {
  struct {
    std::array<char, 16> verb{};
    std::array<int64_t, 24> numbers{};
  } head;
  std::strncpy(head.verb.data(), request.verb, head.verb.size() - 1);
  std::ranges::copy(request.numbers, head.numbers.begin());
  std::array<iovec, 2> parts = {
      {{&head, sizeof head},
       {const_cast<std::byte*>(request.bytes.data()), request.bytes.size()}}};
  msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  if (request.fd >= 0) {
    message.msg_control = control.data();
    message.msg_controllen = control.size();
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    *header = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(CMSG_DATA(header), &request.fd, sizeof(int));
  }
  while (sys::Call(SYS_sendmsg, socket, &message, MSG_NOSIGNAL) == -EINTR) {
  }
}

}  // namespace

int Connect(const char* node) {
  const int64_t socket =
      sys::Call(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  sockaddr_un address{.sun_family = AF_UNIX};
  std::strncpy(address.sun_path, node, sizeof address.sun_path - 1);
  const int64_t result =
      socket < 0 ? socket
                 : sys::Call(SYS_connect, socket, &address, sizeof address);
  if (result == 0) return static_cast<int>(socket);
  sys::Call(SYS_close, socket);
  errno = static_cast<int>(-result);
  return -1;
}

void Tell(int socket, const Request& request) { Send(socket, request); }

Reply Ask(int socket, const Request& request) {
  Send(socket, request);
  Reply reply;
  int64_t size = 0;
  // A message of one byte only makes an rdma_cm channel readable.
  do {
    size = sys::Call(SYS_read, socket, &reply, sizeof reply);
  } while (size == 1 || size == -EINTR);
  if (size <= 0) reply.error = EIO;
  if (reply.error != 0) errno = static_cast<int>(reply.error);
  return reply;
}

}  // namespace smcsock::standin
