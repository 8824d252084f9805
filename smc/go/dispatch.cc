#include "smc/go/dispatch.h"

#include <asm/prctl.h>
#include <linux/sched.h>
#include <sys/syscall.h>

#include <atomic>
#include <optional>

#include "base/arch.h"
#include "base/clock.h"
#include "base/sys.h"
#include "smc/go/entry.h"
#include "smc/go/own_file.h"
#include "smc/go/signals.h"
#include "smc/go/threads.h"
#include "smc/launch/launch.h"
#include "smc/process/process.h"
#include "smc/syscalls/table.h"

namespace smcsock::go {
namespace {

using syscalls::Arguments;

// Null has Go's own SYSCALL instruction make the call.
using Answer = std::optional<int64_t>;
constexpr int64_t kNoAnswer = INT64_MIN;

constinit const char* preload_path = nullptr;
// The process that has begun to exit, which a fork child is not.
constinit std::atomic<int64_t> exiting{0};

// Go counts on exit to end every thread at once, but we hand back first. A
// goroutine must not see that happen, or it might exit with another status.
[[noreturn]] void AwaitExit() {
  for (;;) sys::SleepFor(kSecond);
}

void BeginExit() {
  if (syscalls::HandlersAreOff() || process::InVforkChild()) return;
  const int64_t self = sys::Call(SYS_getpid);
  if (exiting.exchange(self) == self) AwaitExit();
}

template <typename T>
T* Pointer(int64_t value) {
  return reinterpret_cast<T*>(value);
}

int64_t CallKernel(int64_t number, const Arguments& with) {
  return sys::Raw(number, with[0], with[1], with[2], with[3], with[4], with[5]);
}

// Out of line, so that no other call needs the stack for it.
[[gnu::noinline]] int64_t Exec(int64_t number, Arguments arguments) {
  const size_t name = number == SYS_execveat ? 1 : 0;
  const char* path = own_file::Resolve(Pointer<const char>(arguments[name]));
  arguments[name] = sys::Word(path);
  if (syscalls::HandlersAreOff()) return CallKernel(number, arguments);
  const launch::Request request{path, launch::Request::Lookup::kPath,
                                Pointer<char* const>(arguments[name + 2]),
                                preload_path};
  const auto start = [&](const char* file, launch::Strings environment) {
    if (number == SYS_execve) arguments[name] = sys::Word(file);
    arguments[name + 2] = sys::Word(environment);
    return CallKernel(number, arguments);
  };
  const auto folder = static_cast<int>(arguments[0]);
  return syscalls::HandlerFor(number)(arguments, [&](const Arguments&) {
    return number == SYS_execve ? launch::Launch(request, start)
                                : launch::LaunchAt(folder, request, start);
  });
}

// Returns whether the child could return through our stack.
bool PrepareClone(int64_t number, const Arguments& arguments) {
  uint64_t flags = arguments[0];
  uint64_t stack = arguments[1];
  if (number == SYS_clone3) {
    const auto* details = Pointer<const clone_args>(arguments[0]);
    if (details == nullptr || arguments[1] < CLONE_ARGS_SIZE_VER0) return false;
    flags = details->flags;
    stack = details->stack;
  }
  // We would not see this thread's calls, so everything returns to the kernel.
  if ((flags & CLONE_THREAD) != 0) process::EnterSandbox();
  return (flags & CLONE_VM) == 0 && stack == 0;
}

Answer Serve(const Frame& frame) {
  // The kernel ignores the upper half.
  const int64_t number = static_cast<int32_t>(frame.number);
  const Arguments& arguments = frame.arguments;
  switch (number) {
    case SYS_arch_prctl:
      if (arguments[0] != ARCH_SET_FS) return std::nullopt;
      threads::KeepThreadPointer(arguments[1]);
      signals::ForgetFaultHandlers();
      return 0;
    case SYS_exit:
      // A vfork child whose exec has failed has its parent's thread variables.
      if (!go_thread.was_cloned || !process::Tracking() ||
          process::InVforkChild()) {
        return std::nullopt;
      }
      GoLeave();
    case SYS_exit_group:
      BeginExit();
      break;
    case SYS_rt_sigaction:
      return signals::SetAction(static_cast<int>(arguments[0]),
                                Pointer<const sys::SignalAction>(arguments[1]),
                                Pointer<sys::SignalAction>(arguments[2]),
                                arguments[3]);
    case SYS_tgkill:
      return signals::SendToThread(arguments[0], arguments[1],
                                   static_cast<int>(arguments[2]));
    case SYS_execve:
    case SYS_execveat:
      return Exec(number, arguments);
    case SYS_clone:
      if (threads::IsNewThread(frame)) return threads::Start(frame);
      [[fallthrough]];
    case SYS_clone3:
      if (!PrepareClone(number, arguments)) return std::nullopt;
      break;
    default:
      break;
  }
  const syscalls::Handler handler = syscalls::HandlerFor(number);
  if (handler == nullptr) return own_file::Serve(number, arguments);
  if (syscalls::HandlersAreOff()) return std::nullopt;
  return handler(arguments, [number](const Arguments& used) {
    if (!process::Tracking()) threads::AwaitStarts();
    return CallKernel(number, used);
  });
}

void Enter(Thread::State state) {
  std::atomic_signal_fence(std::memory_order_seq_cst);
  go_thread.state = state;
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

}  // namespace

void PrepareDispatch(const char* preload) { preload_path = preload; }

bool Concerns(int64_t number) {
  return number == SYS_arch_prctl || number == SYS_exit ||
         number == SYS_rt_sigaction || number == SYS_tgkill ||
         syscalls::HandlerFor(number) != nullptr || own_file::Concerns(number);
}

void GoDispatch(Frame* frame) {
  if (!go_thread.stack_is_ready) [[unlikely]] {
    threads::AdoptStack();
  }
  Enter(Thread::State::kServing);
  // Copied whole, the optional would stall on the store of its one-byte flag.
  const int64_t result = Serve(*frame).value_or(kNoAnswer);
  if (exiting != 0 && exiting == sys::Call(SYS_getpid)) AwaitExit();
  Enter(Thread::State::kPassing);
  if (result == kNoAnswer) return;
  frame->number = result;
  frame->resume += kSyscallSize;
}

}  // namespace smcsock::go
