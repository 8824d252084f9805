// A link group: the links between two processes, their rings, and the LLC
// flows that keep them. For the progress thread only.
//
// That thread does not watch the CQs, or every CDC would wake it. Instead each
// LLC message is followed by a nudge on the control channel.

#ifndef SMCSOCK_LINKGROUP_LINK_GROUP_H_
#define SMCSOCK_LINKGROUP_LINK_GROUP_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "base/clock.h"
#include "base/reason.h"
#include "linkgroup/control_channel.h"
#include "linkgroup/link.h"
#include "linkgroup/llc.h"
#include "linkgroup/loss_detector.h"
#include "linkgroup/outbox.h"
#include "linkgroup/ring_pool.h"
#include "wr/provider.h"

namespace smcsock::linkgroup {

enum class Role : uint8_t { kClient, kServer };

struct Devices {
  // The one that reaches the peer, and then others that might.
  std::vector<std::shared_ptr<wr::Device>> list;
  // Whether a second link goes on the first one's device, where it keeps
  // threads apart. Otherwise it is there to survive a failure, and needs
  // another.
  bool links_share = false;
  // May be null. Hears that a new group would fare no better: kPacketLoss, or
  // kLinkFailed if the first link never worked.
  std::function<void(Reason)> on_bad_path;
};

class LinkGroup {
 public:
  // A link, with what only the progress thread knows of it.
  struct LinkEntry {
    LinkEntry(std::shared_ptr<Link> new_link, RingBudget& budget)
        : link(std::move(new_link)), pool(link->domain(), budget) {}

    size_t connections() const { return link->subscribers() - spares; }

    std::shared_ptr<Link> link;
    RingPool pool;
    size_t spares = 0;  // Subscribers that have no connection yet.
    std::map<wr::Rkey, uint64_t> peer_rings;  // Their addresses.
    std::map<wr::Rkey, std::weak_ptr<Ring>> unconfirmed;
    std::set<wr::Rkey> freed;  // The peer has yet to be told.
    uint32_t deletes = 0;      // DELETE RKEY requests without a reply.
    std::deque<wr::Message> llc_outbox;
    uint32_t llc_expected = 0;  // Nudged, but not yet arrived.
    Nanos waiting_since = 0;    // For either of those; 0 if not waiting.
    Nanos deadline = kNever;    // For being confirmed.
    bool connected = false;     // Past INIT.
    bool testing = false;       // TEST LINK awaits its reply.
    // A second link is connected once the path to `peer` is found.
    std::unique_ptr<wr::PathQuery> path_query;
    wr::QpIdentity peer;
    LossDetector loss;
  };

  struct FailedLink {
    uint8_t number;
    const wr::Device* device;
    wr::LinkFailure cause;
  };
  static constexpr size_t kFailuresKept = 3;

  LinkGroup(Role role, std::shared_ptr<Outbox> outbox, Devices devices,
            RingBudget& budget);

  // First contact. Both ends create the link; the caller carries their
  // identities across in CLC; then both connect, and CONFIRM LINK follows.
  [[nodiscard]] Reason CreateFirstLink(bool mapped, Nanos now);
  [[nodiscard]] bool Connect(LinkEntry& entry, const wr::QpIdentity& peer);

  // For a message below ControlType::kFirstNotice. False if the peer
  // misbehaved.
  [[nodiscard]] bool OnControl(ControlMessage& message, Nanos now);
  void OnDeviceEvent(const wr::Device& device, const wr::AsyncEvent& event);
  // From now on the links only carry the last of their connections' traffic. No
  // link is added, and no ring is freed, since the peer could not be told.
  void OnChannelClosed() { channel_closed_ = true; }
  // Does what is due, and returns when to be called again.
  Nanos Maintain(Nanos now);

  // The active link with the fewest connections, or null.
  LinkEntry* Pick();
  size_t active_links() const;
  LinkEntry* Find(uint8_t number);
  LinkEntry* Find(const Link& link);

  // A receive ring may be named to the peer once it is `confirmed`. On a link
  // that is still being set up, CLC itself announces it.
  RingPool::Acquired AcquireRing(LinkEntry& entry, size_t size, Ring::Use use);
  // Frees each link's free rings beyond `keep`.
  void Trim(size_t keep);
  // Whether the peer's ring is one that it has announced.
  [[nodiscard]] bool KnowsPeerRing(LinkEntry& entry, wr::Rkey rkey,
                                   uint64_t address);
  // Sends TEST LINK, which a dead link answers with a failed completion.
  void Test(LinkEntry& entry);
  // Tells the peer, by DELETE LINK, that the group is no longer needed.
  void Leave();
  // Fails every link, and tells the peer.
  void Shutdown();

  Role role() const { return role_; }
  std::list<LinkEntry>& links() { return links_; }
  const std::list<LinkEntry>& links() const { return links_; }
  const std::vector<std::shared_ptr<wr::Device>>& devices() const {
    return devices_;
  }
  // The latest come last.
  const std::deque<FailedLink>& failed_links() const { return failed_links_; }
  bool had_first_contact() const { return next_number_ > 1; }
  // Whether it has lost every link, for good.
  bool defunct() const { return shut_down_; }

 private:
  LinkEntry* CreateLink(uint8_t number,
                        const std::shared_ptr<wr::Device>& device, Nanos now,
                        Reason& reason);
  std::shared_ptr<wr::Device> SharedDevice() const;
  bool IsSpare(wr::Device& device) const;
  std::shared_ptr<wr::Device> DeviceToOffer();
  std::shared_ptr<wr::Device> DeviceNearest(const wr::Gid& peer);
  void FindPath(LinkEntry& entry, const wr::QpIdentity& peer);
  void ConnectIfPathIsFound(LinkEntry& entry);
  void GiveUpPath(Reason reason);
  bool WantsLink() const;
  void AddLink(Nanos now);
  void DropFailedLinks();
  void ForwardGrants();
  void SendLlc(LinkEntry& entry, const Llc& llc);
  void FlushLlc(LinkEntry& entry);
  void ServeLlc(LinkEntry& entry, Nanos now);
  void OnLlc(LinkEntry& entry, Llc llc, Nanos now);
  void OnConfirmLink(LinkEntry& entry, const Llc& llc);
  void OnAddLink(LinkEntry& entry, Llc llc, Nanos now);
  void OnConfirmRkey(LinkEntry& entry, Llc llc);

  const Role role_;
  const std::shared_ptr<Outbox> outbox_;
  const std::vector<std::shared_ptr<wr::Device>> devices_;
  const bool links_share_device_;
  std::function<void(Reason)> on_bad_path_;
  RingBudget& budget_;
  std::vector<std::shared_ptr<Domain>> domains_;
  std::list<LinkEntry> links_;
  std::deque<FailedLink> failed_links_;
  // Tries of each device on which no link has worked yet.
  std::map<const wr::Device*, uint32_t> vain_tries_;
  std::set<const wr::Device*> proven_;
  bool mapped_ = false;
  bool channel_closed_ = false;
  bool leaving_ = false;
  bool shut_down_ = false;
  uint32_t next_number_ = 1;
  uint32_t add_attempts_ = 0;
  Nanos next_add_ = 0;
};

}  // namespace smcsock::linkgroup

#endif  // SMCSOCK_LINKGROUP_LINK_GROUP_H_
