// What runs when the library is loaded, and the hooks for tests.

#include <cstdlib>
#include <string_view>

#include "base/allocator.h"
#include "base/settings.h"
#include "base/signal_deferral.h"
#include "preload/go.h"
#include "preload/symbols.h"
#include "preload/wrap.h"
#include "smc/process/inheritance.h"
#include "smc/process/process.h"

namespace smcsock::preload {
namespace {

// Fork takes our locks after the program's, since it holds those when it calls
// us, and before its allocator's, since we hold ours when libc allocates. The
// order is that of registration, and an allocator registers on its first call.
void RegisterForkHandlers() {
  void* volatile first = std::malloc(1);
  std::free(first);
  process::RegisterForkHandlers();
}

[[maybe_unused]] bool BelongsToAllocator(void (*function)()) {
  return SameObjectExports(reinterpret_cast<void*>(function), "malloc");
}

// Every process that is started pays for this.
[[gnu::constructor]] void Load() {
  settings();
  SignalDeferral::routes_signals = true;
  RegisterForkHandlers();
  ServeIfGo();
  process::WatchMainThread();
  process::ExitAfterEveryHandler();
  inheritance::Accept();
}

}  // namespace

// ThreadSanitizer's runtime calls this before instrumented code can run.
#ifndef __SANITIZE_THREAD__
// pthread_atfork. Other libraries' constructors run before ours.
SMCSOCK_WRAP(int, __register_atfork,
             (void (*prepare)(), void (*parent)(), void (*child)(),
              void* library)) {
  if (!process::HasForkHandlers() &&
      !BelongsToAllocator(prepare != nullptr ? prepare : child)) {
    RegisterForkHandlers();
  }
  return SMCSOCK_NEXT(__register_atfork)(prepare, parent, child, library);
}
#endif

// "hand-back" hands back every connection; "qp-error" forces every QP to ERR;
// "no-stall-timer" stops this process from rescuing a reader that sleeps on.
extern "C" int smcsock_fault(const char* name) {
  const std::string_view fault = name != nullptr ? name : "";
  if (fault == "hand-back") {
    process::HandBackAll();
  } else if (fault == "qp-error") {
    process::FailLinks();
  } else if (fault == "no-stall-timer") {
    process::DisableStallTimer();
  } else {
    return ToErrno(-EINVAL);
  }
  return 0;
}

// How often the library has allocated on this thread. It never calls malloc.
extern "C" uint64_t smcsock_allocations() { return thread_allocations; }

}  // namespace smcsock::preload
