// Wraps socket calls as tracers and proxy shims do, and passes them on.

#include <dlfcn.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdio>

namespace {

template <typename Function>
Function* Next(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

extern "C" {

int connect(int fd, const sockaddr* addr, socklen_t len) {
  if (addr->sa_family == AF_INET) fputs("other preload: connect\n", stderr);
  return Next<decltype(connect)>("connect")(fd, addr, len);
}

ssize_t read(int fd, void* buf, size_t nbytes) {
  return Next<decltype(read)>("read")(fd, buf, nbytes);
}

ssize_t write(int fd, const void* buf, size_t n) {
  return Next<decltype(write)>("write")(fd, buf, n);
}

int close(int fd) { return Next<decltype(close)>("close")(fd); }

}  // extern "C"
