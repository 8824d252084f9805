#include "smc/ring/link_events.h"

#include <utility>

#include "smc/mailbox/mailbox.h"
#include "wr/types.h"

namespace smcsock {
namespace {

class Events final : public EventSource::Impl {
 public:
  Events(std::shared_ptr<linkgroup::Link> link,
         std::shared_ptr<const PeerLiveness> peer)
      : link_(std::move(link)), peer_(std::move(peer)) {}

  bool MayHaveWork() const override {
    return link_->MayHaveWork() || PeerJustDied();
  }
  bool PeerJustDied() const override {
    return peer_ != nullptr && peer_->dead() && !told_of_death_;
  }
  void PollLocking() override {
    // What it sent before it died comes first.
    const bool died = PeerJustDied();
    while (link_->PollLocking() && died && --last_polls_ > 0) {
    }
    if (!died) return;
    link_->Fail(wr::LinkFailure::kPeerGone);
    told_of_death_ = true;
  }
  bool PollInBackground() override {
    mailbox::WatchLink(link_);
    return true;
  }
  void CountSleeper(bool added) override {
    added ? link_->AddSleeper() : link_->RemoveSleeper();
  }
  void Arm() override { link_->Arm(); }
  int fd() const override { return link_->channel_fd(); }
  void TakeEvents() override { link_->TakeEvents(); }

 private:
  const std::shared_ptr<linkgroup::Link> link_;
  const std::shared_ptr<const PeerLiveness> peer_;
  // The link shows as failed before its leases have heard of that.
  std::atomic<bool> told_of_death_{false};
  // A peer can claim to be dead and keep sending.
  std::atomic<int> last_polls_{wr::Messenger::kReceiveDepth};
};

}  // namespace

EventSource LinkEvents(std::shared_ptr<linkgroup::Link> link,
                       std::shared_ptr<const PeerLiveness> peer) {
  return EventSource(
      std::make_shared<Events>(std::move(link), std::move(peer)));
}

}  // namespace smcsock
