// Where news of a ring arrives. Many rings share one source, and whoever polls
// it dispatches for all of them. This is all that a waiter knows of a link.

#ifndef SMCSOCK_SMC_RING_EVENT_SOURCE_H_
#define SMCSOCK_SMC_RING_EVENT_SOURCE_H_

#include <memory>
#include <utility>

#include "linkgroup/link.h"
#include "smc/mailbox/mailbox.h"

namespace smcsock {

// A copy keeps the source alive. Poll under no lock later than a socket's.
class EventSource {
 public:
  explicit EventSource(std::shared_ptr<linkgroup::Link> link)
      : link_(std::move(link)) {}

  // Takes no lock, and dispatches nothing.
  bool MayHaveWork() const { return link_->MayHaveWork(); }
  // Dispatches what has arrived.
  void Poll() const { link_->Poll(); }
  // Like Poll, and also waits out a dispatch that another thread has begun.
  void PollLocking() const { link_->PollLocking(); }
  // From now on the progress thread polls it whenever something arrives.
  void PollInBackground() const { mailbox::WatchLink(link_); }

  // After AddSleeper and Arm, and until RemoveSleeper, an arrival makes fd()
  // readable. Then call TakeEvents. Arm and TakeEvents also poll.
  void AddSleeper() const { link_->AddSleeper(); }
  void Arm() const { link_->Arm(); }
  void RemoveSleeper() const { link_->RemoveSleeper(); }
  int fd() const { return link_->channel_fd(); }
  void TakeEvents() const { link_->TakeEvents(); }

 private:
  std::shared_ptr<linkgroup::Link> link_;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_RING_EVENT_SOURCE_H_
