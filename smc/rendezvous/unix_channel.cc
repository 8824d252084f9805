#include "smc/rendezvous/unix_channel.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "base/linger_guard.h"
#include "base/sys.h"
#include "smc/rendezvous/foreign_file.h"

namespace smcsock {
namespace {

struct OneFd {
  alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(int))> bytes{};
  cmsghdr* header() { return reinterpret_cast<cmsghdr*>(bytes.data()); }
};

}  // namespace

UnixChannel::Result UnixChannel::Send(Bytes message, int fd) {
  iovec piece{const_cast<std::byte*>(message.data()), message.size()};
  msghdr header{.msg_iov = &piece, .msg_iovlen = 1};
  OneFd control;
  if (fd >= 0) {
    *control.header() = {CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(CMSG_DATA(control.header()), &fd, sizeof fd);
    header.msg_control = control.bytes.data();
    header.msg_controllen = control.bytes.size();
  }
  const int64_t result = sys::Call(SYS_sendmsg, socket_.get(), &header,
                                   MSG_DONTWAIT | MSG_NOSIGNAL);
  if (result >= 0) return Result::kDone;
  if (result == -EAGAIN || result == -ETOOMANYREFS || result == -ENOBUFS ||
      result == -ENOMEM) {
    return Result::kWouldBlock;
  }
  lost_message_ = true;
  return Result::kClosed;
}

UnixChannel::Result UnixChannel::Receive(linkgroup::ControlMessage& message) {
  iovec piece{message.data.data(), message.data.size()};
  OneFd control;
  // CMSG_LEN rather than CMSG_SPACE, whose padding would admit a second one.
  msghdr header{.msg_iov = &piece,
                .msg_iovlen = 1,
                .msg_control = control.bytes.data(),
                .msg_controllen = CMSG_LEN(sizeof(int))};
  const LingerGuard guard;
  int64_t size = 0;
  bool foreign = false;
  message.fd = PrivateFd::OpenBriefly([&] {
    if (!foreign_file::MayReceive()) header.msg_controllen = 0;
    // A peer that closes with our messages unread leaves ECONNRESET, which the
    // kernel reports ahead of the peer's own last messages.
    for (int i = 0; i < 2 && (i == 0 || size == -ECONNRESET); ++i) {
      size = sys::Call(SYS_recvmsg, socket_.get(), &header,
                       MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
      if (size == -ECONNRESET) lost_message_ = true;
    }
    int fd = -1;
    if (size >= 0 && header.msg_controllen >= CMSG_LEN(sizeof fd) &&
        control.header()->cmsg_type == SCM_RIGHTS) {
      std::memcpy(&fd, CMSG_DATA(control.header()), sizeof fd);
      foreign = foreign_file::Replace(fd, socket_.get());
    }
    return fd;
  });
  // Only a memory file has seals. Closing anything else could linger.
  if (message.fd && sys::Call(SYS_fcntl, message.fd.get(), F_GET_SEALS) < 0) {
    message.fd.MarkExposed();
  }
  if (size == -EAGAIN) return Result::kWouldBlock;
  if (size <= 0 || foreign || (header.msg_flags & MSG_TRUNC) != 0)
    return Result::kClosed;
  message.size = size;
  return Result::kDone;
}

}  // namespace smcsock
