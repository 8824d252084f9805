#include "tools/check/sockets.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <memory>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace smcsock::check {
namespace {

using Candidates = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

Candidates Resolve(const Address& address) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* list = nullptr;
  const int error = getaddrinfo(
      address.host.c_str(), absl::StrCat(address.port).c_str(), &hints, &list);
  if (error != 0) {
    throw Error(
        absl::StrCat("cannot find ", address.host, ": ", gai_strerror(error)));
  }
  return {list, freeaddrinfo};
}

// A time limit shows as one of these.
int LastError() {
  return errno == EAGAIN || errno == EINPROGRESS ? ETIMEDOUT : errno;
}

template <typename T>
void Set(int fd, int level, int option, const T& value) {
  setsockopt(fd, level, option, &value, sizeof value);
}

// Returns the first socket for which `use` succeeds.
template <typename Use>
Socket TryEach(const char* verb, const Address& address, Use use) {
  const Candidates candidates = Resolve(address);
  int error = 0;
  for (const addrinfo* each = candidates.get(); each != nullptr;
       each = each->ai_next) {
    Socket attempt(socket(each->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (attempt.fd() >= 0) {
      Set(attempt.fd(), IPPROTO_TCP, TCP_NODELAY, 1);
      if (use(attempt, *each)) return attempt;
    }
    error = LastError();
  }
  throw Error(
      absl::StrCat("cannot ", verb, " ", address.host, " port ", address.port),
      error);
}

Address Name(int fd, decltype(getsockname) ask) {
  sockaddr_storage storage{};
  auto* const address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if (ask(fd, address, &size) != 0 ||
      getnameinfo(address, size, host.data(), host.size(), port.data(),
                  port.size(), NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    throw Error("the connection has no address", errno);
  }
  return {std::string(absl::StripPrefix(host.data(), "::ffff:")),
          std::stoi(port.data())};
}

// Repeats `move`, which takes the count so far, until all has moved.
template <typename Move>
void Transfer(size_t size, Move move) {
  for (size_t done = 0; done < size;) {
    const ssize_t count = move(done);
    if (count == 0) throw Error("the other end closed the connection");
    if (count > 0) {
      done += count;
    } else if (errno != EINTR) {
      throw Error("the connection broke", LastError());
    }
  }
}

}  // namespace

Error::Error(const std::string& what, int code)
    : std::runtime_error(code == 0 ? what : what + ": " + std::strerror(code)),
      code_(code) {}

Socket Socket::Listen(const Address& address) {
  return TryEach("listen on", address,
                 [](const Socket& socket, const addrinfo& at) {
                   Set(socket.fd(), SOL_SOCKET, SO_REUSEADDR, 1);
                   return bind(socket.fd(), at.ai_addr, at.ai_addrlen) == 0 &&
                          listen(socket.fd(), 1) == 0;
                 });
}

Socket Socket::Connect(const Address& address, Nanos patience,
                       const std::string& from) {
  const Candidates source =
      from.empty() ? Candidates(nullptr, freeaddrinfo) : Resolve({from});
  return TryEach(
      "connect to", address, [&](const Socket& socket, const addrinfo& to) {
        socket.SetPatience(patience);
        return (!source ||
                bind(socket.fd(), source->ai_addr, source->ai_addrlen) == 0) &&
               connect(socket.fd(), to.ai_addr, to.ai_addrlen) == 0;
      });
}

std::pair<Socket, Socket> Socket::Pair() {
  std::array<int, 2> fds{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds.data()) != 0) {
    throw Error("cannot make a socket", errno);
  }
  return {Socket(fds[0]), Socket(fds[1])};
}

Socket::~Socket() {
  if (fd_ >= 0) close(fd_);
}

Address Socket::Local() const { return Name(fd_, getsockname); }
Address Socket::Peer() const { return Name(fd_, getpeername); }

void Socket::SetPatience(Nanos patience) const {
  const timeval limit{.tv_sec = patience / kSecond,
                      .tv_usec = patience % kSecond / kMicrosecond};
  Set(fd_, SOL_SOCKET, SO_RCVTIMEO, limit);
  Set(fd_, SOL_SOCKET, SO_SNDTIMEO, limit);
}

void Socket::ResetOnClose() const {
  Set(fd_, SOL_SOCKET, SO_LINGER, linger{.l_onoff = 1});
}

Socket Socket::Accept() const {
  for (;;) {
    const int fd = accept4(fd_, nullptr, nullptr, SOCK_CLOEXEC);
    if (fd >= 0) return Socket(fd);
    if (errno != EINTR) throw Error("no connection came", LastError());
  }
}

void Socket::Write(const void* bytes, size_t size) const {
  Transfer(size, [&](size_t done) {
    return send(fd_, static_cast<const char*>(bytes) + done, size - done,
                MSG_NOSIGNAL);
  });
}

void Socket::Read(void* bytes, size_t size) const {
  Transfer(size, [&](size_t done) {
    return recv(fd_, static_cast<char*>(bytes) + done, size - done, 0);
  });
}

}  // namespace smcsock::check
