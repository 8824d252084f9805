#include "smc/go/threads.h"

#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>

#include <atomic>

#include "absl/cleanup/cleanup.h"
#include "base/arch.h"
#include "base/clock.h"
#include "base/glibc.h"
#include "base/signal_deferral.h"
#include "base/sys.h"
#include "smc/process/process.h"

namespace smcsock::go {

SMCSOCK_THREAD_LOCAL Thread go_thread = {};

namespace threads {
namespace {

constexpr size_t kStackSize = SMCSOCK_GO_STACK_SIZE;

constinit pthread_key_t stack_key = 0;
// Threads that are in glibc to make a thread, or to become one.
constinit std::atomic<int> starting{0};

void FreeStack(void* bottom) {
  go_thread.state = Thread::State::kPassing;
  go_thread.top = nullptr;
  go_thread.stack_is_ready = false;
  sys::Call(SYS_munmap, bottom, kStackSize);
  go_thread.state = Thread::State::kOutside;
}

// The thread has its maker's mask, in which Go has blocked every signal.
void* Run(void* argument) {
  Frame frame = *static_cast<Frame*>(argument);
  {
    const SignalDeferral deferral;
    delete static_cast<Frame*>(argument);
  }
  frame.number = 0;
  frame.stack = frame.arguments[1];
  frame.resume += kSyscallSize;
  go_thread.was_cloned = true;
  go_thread.stack_is_ready = true;
  --starting;
  GoResume(&frame);
  return nullptr;
}

// Returns 0 or an errno.
int Create(void* (*main)(void*), void* argument, pthread_t& thread) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes,
                            kStackSize + glibc::StackOverhead(attributes));
  const int error = pthread_create(&thread, &attributes, main, argument);
  pthread_attr_destroy(&attributes);
  return error;
}

}  // namespace

bool Prepare() { return pthread_key_create(&stack_key, FreeStack) == 0; }

void AdoptStack() {
  std::byte* bottom = go_thread.top - kStackSize;
  go_thread.stack_is_ready = true;
  sys::Call(SYS_mprotect, bottom, kPageSize, PROT_NONE);
  pthread_setspecific(stack_key, bottom);
}

void KeepThreadPointer(uint64_t wanted) {
  // Go stores this at %fs:-8 next, and checks that it has arrived here.
  constexpr uint64_t kTestValue = 0x123;
  reinterpret_cast<uint64_t*>(wanted)[-1] = kTestValue;
  // glibc takes signal 33 when it makes its first thread. Go is about to take
  // it too, and must be the later one.
  pthread_t first{};
  if (Create([](void* none) { return none; }, nullptr, first) == 0) {
    pthread_join(first, nullptr);
  }
}

bool IsNewThread(const Frame& clone) {
  constexpr int64_t kFlags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND |
                             CLONE_SYSVSEM | CLONE_THREAD;
  return (clone.arguments[0] & ~int64_t{CLONE_SETTLS}) == kFlags &&
         clone.arguments[1] != 0;
}

std::optional<int64_t> Start(const Frame& clone) {
  // First, so that whoever enters a sandbox after our look waits for us.
  ++starting;
  const absl::Cleanup done = [] { --starting; };
  if (!process::Tracking()) return std::nullopt;
  ++starting;
  Frame* copy = nullptr;
  {
    const SignalDeferral deferral;
    copy = new Frame(clone);
  }
  pthread_t thread{};
  if (const int error = Create(Run, copy, thread); error != 0) {
    const SignalDeferral deferral;
    delete copy;
    --starting;
    return -error;
  }
  pthread_detach(thread);
  // Go looks only at the sign. The thread asks for its own number.
  return 1;
}

void AwaitStarts() {
  // A fork child may have the count without the threads.
  constexpr int kTries = 2000;
  for (int i = 0; i < kTries && starting != 0; ++i) sys::SleepFor(kMillisecond);
}

}  // namespace threads
}  // namespace smcsock::go
