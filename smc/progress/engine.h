// The progress thread, and the application threads' way to it.
//
// It serves control channels, timers and link events; data never passes through
// it. It runs only while there is a group or an attempt to form one.

#ifndef SMCSOCK_SMC_PROGRESS_ENGINE_H_
#define SMCSOCK_SMC_PROGRESS_ENGINE_H_

#include <sys/types.h>

#include <memory>
#include <utility>
#include <vector>

#include "base/mutex.h"
#include "base/private_fd.h"
#include "base/reason.h"
#include "smc/progress/switchboard.h"
#include "smc/socket/broker.h"

namespace smcsock {

// Call inside a Section.
class Engine final : public Broker {
 public:
  // Makes a new engine the Broker. That is how a fork child drops its parent's.
  static void Install();
  static Engine& Get() { return *static_cast<Engine*>(Broker::instance); }

  void Court(Socket& socket) override;
  void Attend(LeaseId lease, bool at_once) override;
  bool WatchTcp(int fd, LeaseId lease) override;
  void UnwatchTcp(int fd) override;
  void WatchLink(std::shared_ptr<linkgroup::Link> link) override;

  bool running();
  // Ends every group, and returns when the thread is gone. No socket may have a
  // lease, and upgrades must be suspended.
  void Stop();
  // The same, but the thread stays.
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
  struct Inbox {
    bool empty() const {
      return petitions.empty() && leases.empty() && links.empty() &&
             !fail_links;
    }

    std::vector<Petition> petitions;
    std::vector<std::pair<LeaseId, bool>> leases;
    std::vector<std::shared_ptr<linkgroup::Link>> links;
    bool fail_links = false;
  };

  Engine() = default;

  Reason Submit(Petition petition);
  // These need mutex_.
  Reason Start();
  void Wake();

  static void* Main(void* engine);
  void Run();
  // Gives up the Switchboard when the thread should end.
  std::unique_ptr<Switchboard> Turn(Switchboard& board, Inbox& taken);

  Mutex mutex_;  // After every other lock but PrivateFd's.
  std::unique_ptr<Switchboard> board_;  // Set while the thread runs.
  PrivateFd alarm_;
  Inbox inbox_;
  bool rung_ = false;
  bool ticking_ = false;  // The thread will look at the inbox within a tick.
  bool stopping_ = false;
  bool clearing_ = false;
  bool ending_ = false;  // The thread is destroying its Switchboard.
  bool kept_ = false;
  void (*leave_)() = nullptr;
  pid_t thread_id_ = 0;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_PROGRESS_ENGINE_H_
