// The thread that runs the control plane, and the application threads' way to
// it.
//
// Data never passes through it. It runs only while there is a peer or a search
// for one.

#ifndef SMCSOCK_SMC_PROGRESS_PROGRESS_THREAD_H_
#define SMCSOCK_SMC_PROGRESS_PROGRESS_THREAD_H_

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/mutex.h"
#include "base/private_fd.h"
#include "base/reason.h"
#include "smc/mailbox/mailbox.h"
#include "smc/progress/control_plane.h"
#include "smc/progress/search_table.h"

namespace smcsock {

// Call inside a SignalDeferral.
class ProgressThread {
 public:
  // Makes a new instance. That is how a fork child drops its parent's.
  static void Install();
  static ProgressThread& Get() { return *instance_; }

  // Starts the thread if need be. Returns why it cannot, or kNone.
  [[nodiscard]] Reason Submit(UpgradeRequest request);

  // Runs `action` on this thread, unless the control plane is off or in use.
  bool Borrow(absl::FunctionRef<void(ControlPlane&)> action);
  // As of the thread's last turn. See PeerTable.
  bool may_offer() const { return may_offer_; }
  bool may_answer() const { return may_answer_; }

  bool running() const;
  // Ends every group, and returns when the thread is gone. No socket may have a
  // lease, and upgrades must be suspended.
  void Stop();
  // The same, but a kept thread only ends its groups.
  void StopUnlessKept();
  // Starts the thread and keeps it while idle, for a process that could not
  // start it later.
  void Keep();
  // Waits a little for control messages to reach the peers.
  static void Flush();
  // The main thread has ended. When ours is the only one left, it calls `leave`
  // and ends too, so that the process does.
  void WatchForLastThread(void (*leave)());
  // Fault injection: forces every queue pair to ERR.
  void FailLinks();

 private:
  enum class State : uint32_t {
    kOff,
    kRunning,   // Until it is idle.
    kKept,      // Until Stop.
    kClearing,  // Has been asked to end its groups, and then to be kept.
    kStopping,  // Has been asked to end.
    kEnding,    // Takes no more requests, and is destroying the control plane.
  };

  // What has been asked of the thread since its last turn.
  struct Orders {
    bool empty() const { return upgrades.empty() && !fail_links; }

    std::vector<UpgradeRequest> upgrades;
    bool fail_links = false;
  };

  ProgressThread() = default;

  Reason Start() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Enter(State state) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Waits for the thread to carry out a request to clear or stop.
  void AwaitSteadyState() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  static void* Main(void* self);
  void Run();
  // Returns false when the thread should end.
  bool Turn(ControlPlane& plane) ABSL_EXCLUSIVE_LOCKS_REQUIRED(plane_mutex_);

  static inline ProgressThread* instance_ = nullptr;

  // The thread holds it except while it sleeps.
  Mutex plane_mutex_{LockRank::kControlPlane};
  ControlPlane* running_plane_ ABSL_GUARDED_BY(plane_mutex_) = nullptr;
  Relaxed<bool> may_offer_;
  Relaxed<bool> may_answer_;

  Mutex mutex_{LockRank::kProgressThread};
  // It changes only under the lock, and is the futex that waiters sleep on.
  std::atomic<State> state_{State::kOff};
  bool has_waiters_ ABSL_GUARDED_BY(mutex_) = false;
  // Start makes these two, and the new thread takes them.
  std::unique_ptr<ControlPlane> plane_ ABSL_GUARDED_BY(mutex_);
  PrivateFd alarm_ ABSL_GUARDED_BY(mutex_);
  Orders orders_ ABSL_GUARDED_BY(mutex_);
  void (*leave_)() ABSL_GUARDED_BY(mutex_) = nullptr;
  pid_t thread_id_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_PROGRESS_PROGRESS_THREAD_H_
