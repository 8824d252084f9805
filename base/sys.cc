#include "base/sys.h"

#include <poll.h>
#include <pthread.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <cerrno>
#include <ctime>

#include "base/clock.h"

namespace smcsock::sys {

// Kept out of line and free of destructors: the unwinder can then start from
// any instruction in here. It would leave AddressSanitizer's red zones behind.
[[gnu::noinline, gnu::no_sanitize_address]] int64_t RawCancellable(
    int64_t number, int64_t a, int64_t b, int64_t c, int64_t d, int64_t e,
    int64_t f) {
  int type = 0;
  // NOLINTNEXTLINE(cert-pos47-c, concurrency-thread-canceltype-asynchronous)
  pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &type);
  const int64_t result = Raw(number, a, b, c, d, e, f);
  pthread_setcanceltype(type, nullptr);
  return result;
}

int64_t Poll(pollfd* fds, size_t count, int64_t nanoseconds) {
  timespec timeout = ToTimespec(nanoseconds);
  return Call(SYS_ppoll, fds, count, &timeout, nullptr);
}

int GetIntOption(int fd, int level, int name) {
  int value = 0;
  socklen_t size = sizeof value;
  const int64_t error = Call(SYS_getsockopt, fd, level, name, &value, &size);
  return error < 0 ? static_cast<int>(error) : value;
}

int SetIntOption(int fd, int level, int name, int value) {
  return static_cast<int>(
      Call(SYS_setsockopt, fd, level, name, &value, sizeof value));
}

uint32_t PollNow(int fd, uint32_t events) {
  pollfd entry{.fd = fd, .events = static_cast<int16_t>(events)};
  while (Poll(&entry, 1, 0) == -EINTR) {
  }
  return static_cast<uint16_t>(entry.revents);
}

uint64_t SocketInode(int fd) {
  struct stat status{};
  if (Call(SYS_fstat, fd, &status) < 0 || !S_ISSOCK(status.st_mode)) return 0;
  return status.st_ino;
}

uint64_t Random64() {
  uint64_t value = 0;
  Call(SYS_getrandom, &value, sizeof value, GRND_INSECURE);
  return value;
}

void SleepFor(int64_t nanoseconds) {
  const timespec duration = ToTimespec(nanoseconds);
  Call(SYS_nanosleep, &duration, nullptr);
}

}  // namespace smcsock::sys
