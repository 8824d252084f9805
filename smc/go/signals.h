// Go's signal handlers. Without cgo, Go installs them by system calls, and they
// run at once, also while their thread is inside the library.

#ifndef SMCSOCK_SMC_GO_SIGNALS_H_
#define SMCSOCK_SMC_GO_SIGNALS_H_

#include <csignal>
#include <cstdint>

#include "base/arch.h"

namespace smcsock::go::signals {

// Before Go runs. Only handlers in this range of addresses are Go's.
void Prepare(uint64_t text_address, uint64_t text_size);

// Go passes some faults on to the handler that it found. Takes ours away, so
// that Go reports them as it does without us.
void ForgetFaultHandlers();

// rt_sigaction and tgkill.
int64_t SetAction(int number, const sys::SignalAction* action,
                  sys::SignalAction* old, uint64_t mask_size);
int64_t SendToThread(int64_t process, int64_t thread, int number);

using Handler = void (*)(int, siginfo_t*, void*);

// Calls any program's handler. Go's profiler knows neither our code nor our
// stack, so it is shown the system call that the thread is in.
void CallHandler(Handler handler, int number, siginfo_t* info, void* context);

}  // namespace smcsock::go::signals

#endif  // SMCSOCK_SMC_GO_SIGNALS_H_
