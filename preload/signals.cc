// Routes the application's signal handlers through a trampoline, which holds
// them back while the thread is in the library (see base/signal_deferral.h).

#include "smc/go/signals.h"

#include <array>
#include <atomic>
#include <csignal>
#include <utility>

#include "base/arch.h"
#include "base/settings.h"
#include "base/signal_deferral.h"
#include "base/sys.h"
#include "preload/signal_order.h"
#include "preload/wrap.h"
#include "smc/process/fork_locks.h"
#include "smc/process/process.h"
#include "smc/process/summary.h"

namespace smcsock::preload {
namespace {

// The kernel, too, calls a handler of one argument with three.
using Handler = void (*)(int, siginfo_t*, void*);

struct Installed {
  std::atomic<Handler> handler{nullptr};
  std::atomic<bool> wants_info{false};
  std::atomic<bool> defers{false};
};
constinit std::array<Installed, NSIG> installed{};

int RealSigaction(int number, const struct sigaction* action,
                  struct sigaction* old);

bool IsRouted(int number) { return number > 0 && number < NSIG; }

// The trampoline takes these even without a handler. A buffer that faults while
// we copy it must give EFAULT, as it does in the kernel.
bool IsMemoryFault(int number) { return number == SIGSEGV || number == SIGBUS; }

// With SMCSOCK_SUMMARY it takes these too, which would end the process unheard.
bool NeedsSummary(int number) {
  return (number == SIGTERM || number == SIGINT || number == SIGHUP) &&
         settings().summary &&
         // The kernel drops them for a container's first process.
         sys::Call(SYS_getpid) != 1;
}

// Whether the interrupted code caused the signal and cannot go on without its
// handler. The same numbers can wait when a watchdog sends them.
bool IsOwnCrash(const siginfo_t& info, const ucontext_t& context) {
  switch (info.si_signo) {
    case SIGSEGV:
    case SIGBUS:
    case SIGILL:
    case SIGFPE:
    case SIGTRAP:
    case SIGSYS:
      return info.si_code > 0;
    case SIGABRT:
      return info.si_code == SI_TKILL &&
             sys::RaisedByThisThread(context, SIGABRT);
    default:
      return false;
  }
}

void Trampoline(int number, siginfo_t* info, void* context);

// After a delivery for which the handler has not run. Returns its flags.
int Rearm(int number) {
  const KeepErrno keep;
  struct sigaction action{};
  RealSigaction(number, nullptr, &action);
  // The delivery has used up a one-time handler.
  if ((action.sa_flags & SA_RESETHAND) != 0 && action.sa_handler == SIG_DFL) {
    action.sa_sigaction = Trampoline;
    action.sa_flags |= SA_SIGINFO;
    RealSigaction(number, &action, nullptr);
  }
  return action.sa_flags;
}

void Postpone(int number, siginfo_t* info, void* context) {
  if (signal_order::IsReminder(*info) && !signal_order::HasKept(number)) return;
  const bool restarts = (Rearm(number) & SA_RESTART) != 0;
  signal_order::Keep(*info);
  SignalDeferral::Postpone(number, info, context, restarts);
}

// Ends the process as the kernel would have, once the trampoline returns.
void TakeDefaultAction(siginfo_t& info, ucontext_t& context) {
  const int number = info.si_signo;
  if (IsMemoryFault(number) && info.si_code > 0 &&
      info.si_code != BUS_MCEERR_AO) {
    // The instruction faults again, and a fault that is blocked is fatal. That
    // needs no system call, which a sandbox might refuse.
    sigaddset(&context.uc_sigmask, number);
    return;
  }
  const struct sigaction by_default{};
  RealSigaction(number, &by_default, nullptr);
  sys::Call(SYS_rt_tgsigqueueinfo, sys::Call(SYS_getpid), sys::Call(SYS_gettid),
            number, &info);
}

void CallHandler(int number, siginfo_t* info, void* context) {
  go::signals::CallHandler(installed[number].handler, number, info, context);
}

void RunHandler(int number, siginfo_t* info, void* context) {
  const SignalDeferral::InterruptedBy handler(
      __builtin_frame_address(0), installed[number].defers ? number : 0);
  CallHandler(number, info, context);
}

void RunInOrder(int number, siginfo_t* info, void* context) {
  if (signal_order::HasKept(number)) {
    // It is kept too, in case an earlier one's handler never returns.
    signal_order::Keep(*info);
    for (siginfo_t kept; signal_order::TakeOldest(number, kept);) {
      RunHandler(number, &kept, context);
    }
  }
  if (!signal_order::IsReminder(*info)) RunHandler(number, info, context);
}

void Trampoline(int number, siginfo_t* info, void* context) {
  // A handler that calls the one that it replaced may have no details to give.
  if (info == nullptr) return RunHandler(number, info, context);
  auto& interrupted = *static_cast<ucontext_t*>(context);
  const bool own_crash = IsOwnCrash(*info, interrupted);
  if (IsMemoryFault(number)) {
    if (own_crash && SignalDeferral::Inside() &&
        sys::AbandonCopy(interrupted)) {
      Rearm(number);
      return;
    }
    if (installed[number].handler == nullptr) {
      return TakeDefaultAction(*info, interrupted);
    }
  }
  if (installed[number].handler == nullptr && NeedsSummary(number)) {
    if (!process::InVforkChild()) PrintSummary();
    // The call that was interrupted may have unblocked it only for its wait.
    sigdelset(&interrupted.uc_sigmask, number);
    return TakeDefaultAction(*info, interrupted);
  }
  if (own_crash) return CallHandler(number, info, context);
  const auto run = [=] { RunInOrder(number, info, context); };
  if (fork_locks::RunWithout(run)) return;
  if (SignalDeferral::Inside()) return Postpone(number, info, context);
  run();
}

// Makes an action that the kernel gave look as the application left it.
void Unwrap(struct sigaction& action, Handler handler, bool wants_info) {
  if (action.sa_sigaction != Trampoline) return;
  action.sa_sigaction = handler;
  if (!wants_info) action.sa_flags &= ~SA_SIGINFO;
}

bool ShouldWrap(int number, const struct sigaction* action) {
  // A vfork child has its own handlers, but our table is its parent's.
  return action != nullptr &&
         (action->sa_handler != SIG_DFL || IsMemoryFault(number) ||
          NeedsSummary(number)) &&
         action->sa_handler != SIG_IGN && action->sa_sigaction != Trampoline &&
         process::Tracking() && !process::InVforkChild();
}

}  // namespace

SMCSOCK_WRAP(int, sigaction,
             (int number, const struct sigaction* action,
              struct sigaction* old)) {
  if (!IsRouted(number)) return RealSigaction(number, action, old);
  Installed& entry = installed[number];
  const Handler handler = entry.handler;
  const bool wants_info = entry.wants_info;
  struct sigaction wrapped{};
  if (ShouldWrap(number, action)) {
    wrapped = *action;
    entry.wants_info = (action->sa_flags & SA_SIGINFO) != 0;
    entry.defers = (action->sa_flags & SA_NODEFER) == 0;
    entry.handler = std::exchange(wrapped.sa_sigaction, Trampoline);
    wrapped.sa_flags |= SA_SIGINFO;
    action = &wrapped;
  }
  const int result = RealSigaction(number, action, old);
  if (result == 0 && old != nullptr) Unwrap(*old, handler, wants_info);
  return result;
}
SMCSOCK_ALIAS(__sigaction, sigaction);

namespace {

int RealSigaction(int number, const struct sigaction* action,
                  struct sigaction* old) {
  return SMCSOCK_NEXT(sigaction)(number, action, old);
}

void WrapCurrentAction(int number) {
  struct sigaction now{};
  if (process::Tracking() && RealSigaction(number, nullptr, &now) == 0 &&
      ShouldWrap(number, &now)) {
    Wrap_sigaction(number, &now, nullptr);
  }
}

// The older interfaces each choose their own flags, so let them install the
// handler, and wrap it afterwards.
sighandler_t Install(sighandler_t (*real)(int, sighandler_t), int number,
                     sighandler_t handler) {
  if (!IsRouted(number)) return real(number, handler);
  const Handler before = installed[number].handler;
  struct sigaction old{};
  old.sa_handler = real(number, handler);
  if (old.sa_handler == SIG_ERR) return SIG_ERR;
  Unwrap(old, before, true);
  WrapCurrentAction(number);
  return old.sa_handler;
}

// Now, since later another thread might be installing a handler.
[[gnu::constructor]] void CatchDefaultActions() {
  WrapCurrentAction(SIGSEGV);
  WrapCurrentAction(SIGBUS);
  for (const int number : {SIGTERM, SIGINT, SIGHUP}) {
    if (NeedsSummary(number)) WrapCurrentAction(number);
  }
}

}  // namespace

SMCSOCK_WRAP(sighandler_t, signal, (int number, sighandler_t handler)) {
  return Install(SMCSOCK_NEXT(signal), number, handler);
}
SMCSOCK_ALIAS(bsd_signal, signal);
SMCSOCK_ALIAS(ssignal, signal);

SMCSOCK_WRAP(sighandler_t, sysv_signal, (int number, sighandler_t handler)) {
  return Install(SMCSOCK_NEXT(sysv_signal), number, handler);
}
SMCSOCK_ALIAS(__sysv_signal, sysv_signal);

SMCSOCK_WRAP(sighandler_t, sigset, (int number, sighandler_t handler)) {
  return Install(SMCSOCK_NEXT(sigset), number, handler);
}

}  // namespace smcsock::preload
