// One link: a queue pair and its CQ, shared by the threads of a process.
// Whoever polls it dispatches for everyone.

#ifndef SMCSOCK_LINKGROUP_LINK_H_
#define SMCSOCK_LINKGROUP_LINK_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "base/mapping.h"
#include "base/mutex.h"
#include "linkgroup/send_counts.h"
#include "wr/messenger.h"
#include "wr/provider.h"

namespace smcsock::linkgroup {

// Names a connection to its link. Never 0, and not reused soon.
enum class Token : uint32_t {};

// Where a CDC message has its type, length and token.
inline constexpr uint8_t kCdcType = 0xfe;
inline constexpr size_t kCdcTokenOffset = 4;

// A connection, as its link sees it. Both calls come under the link's lock.
class Subscriber {
 public:
  virtual void OnCdc(Bytes message) = 0;
  // Something may have changed without a CDC: look at the ring's header, and
  // at the link's room and health.
  virtual void OnScan() = 0;

 protected:
  ~Subscriber() = default;
};

// A device and a group's protection domain on it.
struct Domain {
  std::shared_ptr<wr::Device> device;
  std::unique_ptr<wr::ProtectionDomain> pd;
};

class Link {
 public:
  // `mapped`: whether connections write straight into the peer's rings.
  Link(uint8_t number, bool mapped, std::shared_ptr<Domain> domain,
       std::unique_ptr<wr::Messenger> messenger);

  uint8_t number() const { return number_; }
  bool mapped() const { return mapped_; }
  const std::shared_ptr<Domain>& domain() const { return domain_; }
  // Confirmed by both ends, and not failed since.
  bool active() const { return confirmed_ && !failed_; }
  bool failed() const { return failed_; }

  // For any thread.

  // Takes no lock, and dispatches nothing.
  bool MayHaveWork() const { return cq_->MayHaveWork(); }
  // Dispatches what has arrived. Returns whether anything had.
  bool Poll() { return MayHaveWork() && PollLocking(); }
  // Like Poll, and also waits out a dispatch that another thread has begun.
  bool PollLocking();

  // Moves on whenever a message has come.
  uint64_t Arrivals();
  // What the peer's Arrivals must reach before our writes so far are sure to be
  // in its memory. Our own completions show only that its adapter has them.
  uint64_t ArrivalsCoveringWrites();

  // Whether a write would be taken. OnScan tells when that changes to true.
  bool HasRoom() const { return has_room_; }
  // Since when it is the send queue that lacks room, and not credit; or 0. The
  // adapter empties that queue without the peer's process.
  Nanos queue_full_since() const { return queue_full_since_; }
  // Posts `writes` and then `cdc`. Returns the count that Completed must reach,
  // or null if room or credit is lacking and nothing went.
  std::optional<uint64_t> Send(std::span<const wr::RdmaWrite> writes,
                               wr::Message& cdc);
  // The same, but out of credit it posts the writes that `instead` returns and
  // has the peer scan its rings. Writes land in any order, so none of those may
  // vouch for another.
  std::optional<uint64_t> Send(
      std::span<const wr::RdmaWrite> writes, wr::Message& cdc, bool solicited,
      absl::FunctionRef<std::span<const wr::RdmaWrite>()> instead);
  // Whether the first `count` work requests have succeeded. If not, arranges
  // for a completion that will tell.
  bool Completed(uint64_t count);

  // After AddSleeper and Arm, and until RemoveSleeper, an arrival makes
  // channel_fd() readable. Arm also polls; the other two take no lock.
  void AddSleeper() { ++sleepers_; }
  void Arm();
  void RemoveSleeper() { --sleepers_; }
  int channel_fd() const { return cq_->channel_fd(); }
  // Call when channel_fd() was readable.
  void TakeEvents();

  // For the progress thread.

  [[nodiscard]] std::optional<Token> Subscribe(Subscriber* subscriber);
  void Unsubscribe(Token token);
  size_t subscribers();

  [[nodiscard]] bool ReadyToReceive(const wr::QpIdentity& peer);
  [[nodiscard]] bool ReadyToSend();
  void Confirm() { confirmed_ = true; }
  void Fail(wr::LinkFailure cause = wr::LinkFailure::kClosed);
  wr::LinkFailure failure();
  // False if it must wait for credit or room.
  [[nodiscard]] bool SendLlc(wr::Message message);
  std::optional<wr::Message> TakeLlc();
  // Posts an empty write, which needs nothing of the peer's process. Returns
  // the count that Completed must reach, or null if there is no room.
  std::optional<uint64_t> Ping();
  // Polls, and counts the work requests. It wakes no sleeper.
  SendCounts CountSends();
  // Whether the peer is owed a scan, which only polling will bring about.
  bool OwesScan() const { return owes_scan_; }

  struct Snapshot {
    wr::QpIdentity local;
    wr::QpIdentity peer;
    wr::QpAttr attr;
    wr::QpCapacity capacity;
    wr::Messenger::Counters counters;
    uint64_t wakeups;
  };
  Snapshot Inspect();
  bool Owns(const wr::CompletionQueue* cq) const { return cq == cq_; }

  // Fault injection: while set, completions stay in the CQ.
  void WithholdCompletionsForTest(bool withhold);

 private:
  using Priority = wr::Messenger::Priority;
  struct Slot {
    Subscriber* subscriber = nullptr;
    Token token{};
  };

  bool PollLocked() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Dispatch(Bytes message) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Sends what is owed, and tells subscribers of changes in room and health.
  void Tidy() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool CanSend(Priority priority) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return messenger_->HasCredit(priority) && messenger_->HasRoom(priority);
  }
  void SendBareCdc(bool scan, uint8_t flags)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::optional<uint64_t> PostMarker() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Whether somebody waits for a completion of our own sends.
  bool AwaitsSends() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return !mapped_ && (!messenger_->HasRoom(Priority::kData) ||
                        messenger_->completed() < awaited_);
  }
  void ArmLocked() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // After a failure, a count that is never reached: the post may not have gone.
  uint64_t Posted() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return messenger_->failed() ? UINT64_MAX : messenger_->posted();
  }

  const uint8_t number_;
  const bool mapped_;
  const std::shared_ptr<Domain> domain_;
  const std::unique_ptr<wr::Messenger> messenger_ ABSL_PT_GUARDED_BY(mutex_);
  wr::CompletionQueue* const cq_;
  Relaxed<bool> confirmed_;
  Relaxed<bool> failed_;
  Relaxed<bool> has_room_{true};
  Relaxed<Nanos> queue_full_since_;
  Relaxed<bool> owes_scan_;  // A CDC was left out for lack of credit.

  alignas(kCacheLine) Mutex mutex_{LockRank::kLink};
  std::atomic<int> sleepers_{0};
  bool can_send_ ABSL_GUARDED_BY(mutex_) = false;   // In RTS.
  bool scan_sent_ ABSL_GUARDED_BY(mutex_) = false;  // Since credit ran out.
  bool scan_due_ ABSL_GUARDED_BY(mutex_) = false;
  bool withheld_ ABSL_GUARDED_BY(mutex_) = false;
  bool armed_for_sends_ ABSL_GUARDED_BY(mutex_) = false;
  uint64_t awaited_ ABSL_GUARDED_BY(mutex_) = 0;  // By Completed.
  uint64_t wakeups_ ABSL_GUARDED_BY(mutex_) = 0;
  std::vector<Slot> slots_ ABSL_GUARDED_BY(mutex_);
  std::deque<uint16_t> free_slots_ ABSL_GUARDED_BY(mutex_);
  std::vector<wr::Message> llc_inbox_
      ABSL_GUARDED_BY(mutex_);  // Reserved once; never grows.
};

}  // namespace smcsock::linkgroup

#endif  // SMCSOCK_LINKGROUP_LINK_H_
