// Where news of a lease arrives. Many leases share one source, and whoever
// polls it dispatches for all of them. Waiters know nothing more of a link.

#ifndef SMCSOCK_SMC_RING_EVENT_SOURCE_H_
#define SMCSOCK_SMC_RING_EVENT_SOURCE_H_

#include <memory>
#include <utility>

namespace smcsock {

// A copy keeps the source alive. Hold no lock later than a socket's.
class EventSource {
 public:
  class Impl {
   public:
    virtual ~Impl() = default;
    virtual bool MayHaveWork() const = 0;
    virtual bool PeerJustDied() const = 0;
    virtual void PollLocking() = 0;
    virtual bool PollInBackground() = 0;
    virtual void CountSleeper(bool added) = 0;
    virtual void Arm() = 0;
    virtual int fd() const = 0;
    virtual void TakeEvents() = 0;
  };

  explicit EventSource(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

  // These two take no lock, and dispatch nothing.
  bool MayHaveWork() const { return impl_->MayHaveWork(); }
  // Whether polling would find the peer dead. That is news without an event.
  bool PeerJustDied() const { return impl_->PeerJustDied(); }

  // Dispatches what has arrived.
  void Poll() const {
    if (MayHaveWork()) PollLocking();
  }
  // Like Poll, and also waits out a dispatch that another thread has begun.
  void PollLocking() const { impl_->PollLocking(); }
  // Has the progress thread poll it from now on. False if there is none.
  bool PollInBackground() const { return impl_->PollInBackground(); }

  // After AddSleeper and Arm, and until RemoveSleeper, an arrival makes fd()
  // readable. Then call TakeEvents, with no lock. Arm and TakeEvents also poll.
  void AddSleeper() const { impl_->CountSleeper(true); }
  void Arm() const { impl_->Arm(); }
  void RemoveSleeper() const { impl_->CountSleeper(false); }
  int fd() const { return impl_->fd(); }
  void TakeEvents() const { impl_->TakeEvents(); }

 private:
  std::shared_ptr<Impl> impl_;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_RING_EVENT_SOURCE_H_
