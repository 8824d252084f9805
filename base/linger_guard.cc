#include "base/linger_guard.h"

#include <sys/socket.h>

#include <atomic>
#include <csignal>
#include <cstdint>
#include <ctime>

#include "base/arch.h"
#include "base/clock.h"
#include "base/glibc.h"
#include "base/sys.h"

namespace smcsock {
namespace {

constexpr int kSignal = glibc::kSetuidSignal;
constexpr Nanos kPeriod = 5 * kMillisecond;

// glibc installs its handler only with the second thread, and replaces ours.
void ProvideHandler() {
  static constinit std::atomic<bool> provided{false};
  if (provided.load(std::memory_order_relaxed)) return;
  sys::SignalAction action{};
  sys::Call(SYS_rt_sigaction, kSignal, nullptr, &action, sizeof action.mask);
  if (action.handler == SIG_DFL || action.handler == SIG_IGN) {
    action = sys::SignalAction::For([](int) {}, SA_RESTART);
    sys::Call(SYS_rt_sigaction, kSignal, &action, nullptr, sizeof action.mask);
  }
  provided = true;
}

}  // namespace

LingerGuard::LingerGuard(bool needed) {
  if (!needed) return;
  ProvideHandler();
  const sigevent event =
      glibc::SignalToThread(kSignal, static_cast<pid_t>(sys::Call(SYS_gettid)));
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
