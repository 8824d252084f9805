// Gives each of Go's threads what the library needs: glibc's thread-local
// variables, and a stack. With cgo, Go has glibc make its threads anyway.

#ifndef SMCSOCK_SMC_GO_THREADS_H_
#define SMCSOCK_SMC_GO_THREADS_H_

#include <cstdint>
#include <optional>

#include "smc/go/entry.h"

namespace smcsock::go::threads {

// Before Go runs.
[[nodiscard]] bool Prepare();

// Guards the stack that GoEntry has just mapped, and frees it with the thread.
void AdoptStack();

// In place of the arch_prctl by which Go without cgo takes the FS register.
// Go needs only the word at %fs:-8, which its program has reserved.
void KeepThreadPointer(uint64_t wanted);

// Whether this clone is the one by which Go's runtime makes a thread.
bool IsNewThread(const Frame& clone);
// Has glibc make that thread. Returns what clone would to the parent. Null in a
// sandbox, which may forbid the calls by which glibc does that.
std::optional<int64_t> Start(const Frame& clone);
// Before a seccomp filter, waits for glibc to finish those that it has begun.
void AwaitStarts();

}  // namespace smcsock::go::threads

#endif  // SMCSOCK_SMC_GO_THREADS_H_
