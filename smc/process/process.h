// The library's life in someone else's process: start, fork, exec, sandboxes
// and exit.

#ifndef SMCSOCK_SMC_PROCESS_PROCESS_H_
#define SMCSOCK_SMC_PROCESS_PROCESS_H_

#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"
#include "base/reason.h"
#include "smc/tcp/heirs.h"

namespace smcsock::process {

// The earlier this is called, the fewer of other libraries' fork handlers run
// while ours hold their locks.
void RegisterForkHandlers();
bool HasForkHandlers();
// Call on the main thread. If it ends by pthread_exit, ours must not keep the
// process alive.
void WatchMainThread();
// The first socket does this, so a process without one pays for nothing.
void Start();
bool Started();
// False once a seccomp filter is in place: every wrapper is then a bare call.
bool Tracking();
// A system call, so ask only when it matters.
bool InVforkChild();
void NoteListener();

// For the ways to fork that skip pthread_atfork. A child that does not return
// from `fork` calls AfterForkInChild itself.
int64_t Fork(absl::FunctionRef<int64_t()> fork);
void AfterForkInChild();

// Keeps every socket on TCP for as long as it lives. From a vfork child it only
// sees to what the next program inherits.
class Suspension {
 public:
  enum class For : uint8_t {
    kExec,         // Sockets that survive it stay on TCP.
    kSpawn,        // Only those that a child program inherits are touched.
    kCredentials,  // Of every thread.
    kThreadCredentials,  // Of the caller alone.
    kNamespace,          // unshare and setns.
    kOwnTable,    // The thread is about to get a copy of the descriptor table.
    kLockMemory,  // Every mapping is about to be locked and counted.
    kDaemon,      // The process is about to be replaced by its child.
  };
  // `program` is the path or name that an exec or spawn is given.
  explicit Suspension(For purpose, const char* program = nullptr);
  ~Suspension();
  Suspension(const Suspension&) = delete;
  Suspension& operator=(const Suspension&) = delete;

  // No program has started. An exec that returns needs no such word.
  void OnSpawnFailed() const;

 private:
  For purpose_;
  bool suspended_ = false;
  std::optional<heirs::Token> token_;
};

// Before RLIMIT_NPROC is set.
void BeforeThreadLimit(uint64_t limit);
// Before a seccomp filter. There is no way back.
void EnterSandbox();
// Before the process first uses an interface that we cannot see.
void StopUpgrading(Reason reason);
// Hands back before the process ends. Also runs from a destructor.
void Exit();
// Runs Exit later than that, after other libraries' destructors too. Works only
// from a constructor, before main's handlers are registered.
void ExitAfterEveryHandler();

// Frees one of our descriptors' numbers for the application.
void Vacate(int fd);
// The application has run out of descriptors. Returns whether we gave some up.
bool ReleaseDescriptors();

// Fault injection.
void HandBackAll();
void FailLinks();
void DisableStallTimer();

}  // namespace smcsock::process

#endif  // SMCSOCK_SMC_PROCESS_PROCESS_H_
