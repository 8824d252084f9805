#include "tools/bench/os.h"

#include <linux/tcp.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <stdexcept>
#include <system_error>

#include "base/clock.h"
#include "base/sys.h"

namespace smcsock::bench {
namespace {

void Enable(const Fd& fd, int level, int option) {
  const int on = 1;
  Check(setsockopt(fd.get(), level, option, &on, sizeof(on)), "setsockopt");
}

Fd NewSocket(const Address& address) {
  Fd fd(Check(socket(address.storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0),
              "socket"));
  Enable(fd, IPPROTO_TCP, TCP_NODELAY);  // Accepted sockets inherit it.
  return fd;
}

[[noreturn]] void ThrowAt(const char* what, const Address& address) {
  const int error = errno;
  throw std::system_error(
      error, std::generic_category(),
      what + address.host() + " port " + std::to_string(address.port()));
}

}  // namespace

void ThrowErrno(const std::string& what) {
  throw std::system_error(errno, std::generic_category(), what);
}

Address Address::Resolve(const std::string& host, int port) {
  const addrinfo hints = {.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(),
                                    &hints, &found)) {
    throw std::runtime_error("'" + host + "': " + gai_strerror(error));
  }
  Address address = {.length = found->ai_addrlen};
  std::memcpy(&address.storage, found->ai_addr, address.length);
  freeaddrinfo(found);
  return address;
}

Address Address::Local(int fd) {
  Address address;
  Check(getsockname(fd, reinterpret_cast<sockaddr*>(&address.storage),
                    &address.length),
        "getsockname");
  return address;
}

std::string Address::host() const {
  std::array<char, NI_MAXHOST> text{};
  getnameinfo(get(), length, text.data(), text.size(), nullptr, 0,
              NI_NUMERICHOST);
  return text.data();
}

int Address::port() const {
  // Both families keep it in the same place.
  return ntohs(reinterpret_cast<const sockaddr_in*>(&storage)->sin_port);
}

Fd Listen(const Address& address) {
  Fd fd = NewSocket(address);
  Enable(fd, SOL_SOCKET, SO_REUSEADDR);
  if (bind(fd.get(), address.get(), address.length) < 0) {
    ThrowAt("cannot listen on ", address);
  }
  Check(listen(fd.get(), SOMAXCONN), "listen");
  return fd;
}

Fd Accept(const Fd& listener) {
  return Fd(
      Check(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC), "accept"));
}

Fd Connect(const Address& address) {
  Fd fd = NewSocket(address);
  if (connect(fd.get(), address.get(), address.length) < 0) {
    ThrowAt("cannot connect to ", address);
  }
  return fd;
}

std::pair<Fd, Fd> SocketPair() {
  std::array<int, 2> fds{};
  Check(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds.data()),
        "socketpair");
  return {Fd(fds[0]), Fd(fds[1])};
}

Fd NewEpoll() { return Fd(Check(epoll_create1(EPOLL_CLOEXEC), "epoll")); }

void WatchReadable(const Fd& epoll, int fd, uint64_t tag) {
  epoll_event event = {.events = EPOLLIN, .data = {.u64 = tag}};
  Check(epoll_ctl(epoll.get(), EPOLL_CTL_ADD, fd, &event), "epoll_ctl");
}

uint64_t KernelBytes(int fd) {
  tcp_info info{};
  socklen_t length = sizeof(info);
  // Through libc, the library would add the bytes that went by ring.
  const int64_t error =
      sys::Call(SYS_getsockopt, fd, IPPROTO_TCP, TCP_INFO, &info, &length);
  errno = static_cast<int>(-error);
  Check(error < 0 ? -1 : 0, "TCP_INFO");
  return info.tcpi_bytes_sent + info.tcpi_bytes_received;
}

int64_t ReadClock(clockid_t clock) {
  timespec time{};
  Check(clock_gettime(clock, &time), "clock_gettime");
  return FromTimespec(time);
}

pid_t ForkTethered() {
  const pid_t parent = getpid();
  const pid_t child = Check(fork(), "fork");
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(1);
  }
  return child;
}

bool Reap(pid_t pid) {
  int status = 0;
  return waitpid(pid, &status, 0) > 0 && status == 0;
}

}  // namespace smcsock::bench
