// A plain TCP connection over loopback, for tests.

#ifndef SMCSOCK_SMC_TCP_TEST_CONNECTION_H_
#define SMCSOCK_SMC_TCP_TEST_CONNECTION_H_

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace smcsock {

struct TestConnection {
  // `prepare` sees the listener and the opener before they are used.
  explicit TestConnection(void (*prepare)(int fd) = [](int) {}) {
    sockaddr_in address{.sin_family = AF_INET,
                        .sin_addr = {htonl(INADDR_LOOPBACK)}};
    auto* name = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    prepare(listener);
    prepare(opener);
    if (bind(listener, name, size) == 0 && listen(listener, 1) == 0 &&
        getsockname(listener, name, &size) == 0 &&
        connect(opener, name, size) == 0) {
      acceptor = accept4(listener, nullptr, nullptr, SOCK_CLOEXEC);
    }
    if (acceptor < 0) throw std::system_error(errno, std::generic_category());
  }
  ~TestConnection() {
    for (const int fd : {opener, acceptor, listener}) close(fd);
  }
  TestConnection(const TestConnection&) = delete;
  TestConnection& operator=(const TestConnection&) = delete;

  int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  int opener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  int acceptor = -1;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_TCP_TEST_CONNECTION_H_
