#include "base/linger_guard.h"

#include <sys/socket.h>

#include <atomic>
#include <csignal>
#include <cstdint>
#include <ctime>

#include "base/clock.h"
#include "base/sys.h"

namespace smcsock {
namespace {

// glibc keeps this signal for setuid. The application can neither handle nor
// block it, and glibc's handler ignores one that comes from a timer.
constexpr int kSignal = 33;
constexpr Nanos kPeriod = 5 * kMillisecond;

struct KernelAction {
  void (*handler)(int);
  uint64_t flags;
  void (*restorer)();
  uint64_t mask;
};

[[gnu::naked]] void ReturnFromSignal() { asm("mov $15, %eax; syscall"); }

// glibc installs its handler only with the second thread, and replaces ours.
void ProvideHandler() {
  constexpr uint64_t kHasRestorer = 0x04000000;
  static constinit std::atomic<bool> provided{false};
  if (provided.load(std::memory_order_relaxed)) return;
  KernelAction action{};
  sys::Call(SYS_rt_sigaction, kSignal, nullptr, &action, sizeof action.mask);
  if (action.handler == SIG_DFL || action.handler == SIG_IGN) {
    action = {[](int) {}, SA_RESTART | kHasRestorer, ReturnFromSignal, 0};
    sys::Call(SYS_rt_sigaction, kSignal, &action, nullptr, sizeof action.mask);
  }
  provided = true;
}

}  // namespace

LingerGuard::LingerGuard(bool needed) {
  if (!needed) return;
  ProvideHandler();
  sigevent event{.sigev_signo = kSignal, .sigev_notify = SIGEV_THREAD_ID};
  event._sigev_un._tid = static_cast<pid_t>(sys::Call(SYS_gettid));
  if (sys::Call(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer_) < 0) {
    timer_ = -1;
    return;
  }
  const itimerspec times{ToTimespec(kPeriod), ToTimespec(kPeriod)};
  sys::Call(SYS_timer_settime, timer_, 0, &times, nullptr);
}

LingerGuard::~LingerGuard() {
  if (timer_ >= 0) sys::Call(SYS_timer_delete, timer_);
}

bool RefuseDescriptors(int fd) {
  constexpr int kPassRights = 83;  // SO_PASSRIGHTS
  return sys::SetIntOption(fd, SOL_SOCKET, kPassRights, 0) == 0;
}

}  // namespace smcsock
