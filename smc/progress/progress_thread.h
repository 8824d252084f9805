// The progress thread, and the application threads' way to it.
//
// It serves control channels, timers and link events; data never passes through
// it. It runs only while there is a group or an attempt to form one.

#ifndef SMCSOCK_SMC_PROGRESS_PROGRESS_THREAD_H_
#define SMCSOCK_SMC_PROGRESS_PROGRESS_THREAD_H_

#include <sys/types.h>

#include <memory>
#include <utility>
#include <vector>

#include "base/mutex.h"
#include "base/private_fd.h"
#include "base/reason.h"
#include "smc/mailbox/mailbox.h"
#include "smc/progress/switchboard.h"

namespace smcsock {

// Call inside a SignalDeferral.
class ProgressThread {
 public:
  // Makes a new engine. That is how a fork child drops its parent's.
  static void Install();
  static ProgressThread& Get() { return *instance_; }

  void Court(Socket& socket);

  bool running();
  // Ends every group, and returns when the thread is gone. No socket may have a
  // lease, and upgrades must be suspended.
  void Stop();
  // The same, but a kept thread only ends its groups.
  void StopUnlessKept() { kept() ? Clear() : Stop(); }
  void Clear();
  // Waits a little for control messages to reach the peers.
  static void Flush();
  // Starts the thread and keeps it, for a process that could not start it
  // later.
  void Keep();
  bool kept();
  // The main thread has ended. When ours is the only one left, it calls `leave`
  // and ends too, so that the process does.
  void WatchForLastThread(void (*leave)());
  // Fault injection: forces every queue pair to ERR.
  void FailLinks();

 private:
  static inline ProgressThread* instance_ = nullptr;

  ProgressThread() = default;

  Reason Submit(Petition petition);
  // These need mutex_.
  Reason Start();

  static void* Main(void* engine);
  void Run();
  // Gives up the Switchboard when the thread should end.
  std::unique_ptr<Switchboard> Turn(Switchboard& board,
                                    mailbox::Requests& taken);

  Mutex mutex_{LockRank::kProgressThread};
  std::unique_ptr<Switchboard> board_;  // Set while the thread runs.
  PrivateFd alarm_;
  std::vector<Petition> petitions_;
  bool fail_links_ = false;
  bool stopping_ = false;
  bool clearing_ = false;
  bool ending_ = false;  // The thread is destroying its Switchboard.
  bool kept_ = false;
  void (*leave_)() = nullptr;
  pid_t thread_id_ = 0;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_PROGRESS_PROGRESS_THREAD_H_
