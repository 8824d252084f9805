#include "smc/go/signals.h"

#include <sys/ucontext.h>

#include <array>
#include <atomic>
#include <utility>

#include "base/glibc.h"
#include "base/signal_deferral.h"
#include "base/sys.h"
#include "smc/go/entry.h"
#include "smc/process/process.h"
#include "smc/socket/lease_slot.h"

namespace smcsock::go::signals {
namespace {

// By this signal, Go without cgo has each of its threads repeat a call such as
// setuid. It does not know of our thread.
constexpr int kEveryThreadSignal = glibc::kSetuidSignal;

constinit uint64_t go_text = 0;
constinit uint64_t go_text_size = 0;
constinit std::array<std::atomic<Handler>, NSIG> handlers{};
// Threads that have been sent that signal and have not handled it yet.
constinit std::atomic<int> threads_to_change{0};

void NoteThreadChanged() {
  int count = threads_to_change;
  while (count > 0 &&
         !threads_to_change.compare_exchange_weak(count, count - 1)) {
  }
  if (count > 0) --upgrades_suspended;
}

void RepeatCall(siginfo_t* info, void* context) {
  // That is a LingerGuard's, and may be on a thread that Go would die on.
  if (info->si_code == SI_TIMER) return;
  const Thread::State before = go_thread.state;
  go_thread.state = Thread::State::kPassing;
  handlers[kEveryThreadSignal].load()(kEveryThreadSignal, info, context);
  go_thread.state = before;
  if (info->si_code == SI_TKILL) NoteThreadChanged();
}

void Relay(int number, siginfo_t* info, void* context) {
  if (!IsGlibcThread()) return handlers[number].load()(number, info, context);
  if (number == kEveryThreadSignal) return RepeatCall(info, context);
  // A buffer that faults gives EFAULT, as it does in the kernel.
  if ((number == SIGSEGV || number == SIGBUS) && info->si_code > 0 &&
      SignalDeferral::Inside() &&
      sys::AbandonCopy(*static_cast<ucontext_t*>(context))) {
    return;
  }
  CallHandler(handlers[number], number, info, context);
}

// The kernel's structure has one type for both kinds of handler.
template <typename To, typename From>
To Retype(From function) {
  return reinterpret_cast<To>(reinterpret_cast<void*>(function));
}

}  // namespace

void Prepare(uint64_t text_address, uint64_t text_size) {
  go_text = text_address;
  go_text_size = text_size;
}

void ForgetFaultHandlers() {
  for (const int number : {SIGSEGV, SIGBUS}) {
    struct sigaction seen{};
    const sys::SignalAction none{};
    if (sigaction(number, nullptr, &seen) == 0 && seen.sa_handler == SIG_DFL) {
      sys::Call(SYS_rt_sigaction, number, &none, nullptr, sizeof none.mask);
    }
  }
}

int64_t SetAction(int number, const sys::SignalAction* action,
                  sys::SignalAction* old, uint64_t mask_size) {
  if (number <= 0 || number >= NSIG) {
    return sys::Call(SYS_rt_sigaction, number, action, old, mask_size);
  }
  const auto relay = Retype<sighandler_t>(Relay);
  const Handler before = handlers[number];
  sys::SignalAction relayed{};
  if (action != nullptr && (action->flags & SA_SIGINFO) != 0 &&
      reinterpret_cast<uint64_t>(action->handler) - go_text < go_text_size) {
    relayed = *action;
    handlers[number] = Retype<Handler>(std::exchange(relayed.handler, relay));
    action = &relayed;
  }
  const int64_t result =
      sys::Call(SYS_rt_sigaction, number, action, old, mask_size);
  if (result == 0 && old != nullptr && old->handler == relay) {
    old->handler = Retype<sighandler_t>(before);
  }
  return result;
}

int64_t SendToThread(int64_t process, int64_t thread, int number) {
  if (number != kEveryThreadSignal || handlers[number] == nullptr ||
      process != sys::Call(SYS_getpid)) {
    return sys::Call(SYS_tgkill, process, thread, number);
  }
  // Our thread gets the rights of whichever thread starts it. So it ends now,
  // and none starts until the receiver has changed too.
  const process::Suspension suspension(
      process::Suspension::For::kThreadCredentials);
  ++upgrades_suspended;
  ++threads_to_change;
  const int64_t result = sys::Call(SYS_tgkill, process, thread, number);
  if (result != 0) NoteThreadChanged();
  return result;
}

void CallHandler(Handler handler, int number, siginfo_t* info, void* context) {
  if (number != SIGPROF || go_thread.state != Thread::State::kServing ||
      context == nullptr) {
    return handler(number, info, context);
  }
  greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  const Frame& frame = go_thread.frame();
  const greg_t code = std::exchange(registers[REG_RIP], frame.resume);
  const greg_t stack = std::exchange(registers[REG_RSP], frame.stack);
  handler(number, info, context);
  registers[REG_RIP] = code;
  registers[REG_RSP] = stack;
}

}  // namespace smcsock::go::signals
