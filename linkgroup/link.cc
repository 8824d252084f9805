#include "linkgroup/link.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/sys.h"

namespace smcsock::linkgroup {
namespace {

// A token is a slot's index, below a count of that slot's uses.
constexpr uint32_t kSlots = 1 << 16;
// An honest peer has a few LLC messages in flight for each negotiation.
constexpr size_t kMaxLlcBacklog = 1024;
// In a CDC with token 0: "I am out of credit; scan your rings".
constexpr size_t kScanOffset = 27;

}  // namespace

Link::Link(uint8_t number, bool mapped, std::shared_ptr<Domain> domain,
           std::unique_ptr<wr::Messenger> messenger)
    : number_(number),
      mapped_(mapped),
      domain_(std::move(domain)),
      messenger_(std::move(messenger)),
      cq_(&messenger_->cq()) {
  llc_inbox_.reserve(kMaxLlcBacklog);
}

bool Link::PollLocking() {
  const Lock lock(mutex_);
  return PollLocked();
}

uint64_t Link::Arrivals() {
  const Lock lock(mutex_);
  return messenger_->counters().receive_completions;
}

uint64_t Link::ArrivalsCoveringWrites() {
  if (mapped_) return 0;
  const Lock lock(mutex_);
  // Writes that went without a message are followed by the scan.
  return messenger_->counters().messages_sent + (owes_scan_ ? 1 : 0);
}

bool Link::PollLocked() {
  if (withheld_) [[unlikely]] {
    return false;
  }
  const bool found = messenger_->Poll([this](Bytes message) {
    mutex_.AssertHeld();
    Dispatch(message);
  });
  if (found) Tidy();
  return found;
}

void Link::Dispatch(Bytes message) {
  if (GetField<1>(message, 0) != kCdcType) [[unlikely]] {
    if (llc_inbox_.size() == kMaxLlcBacklog)
      return messenger_->Fail(wr::LinkFailure::kProtocol);
    std::ranges::copy(message, llc_inbox_.emplace_back().begin());
    return;
  }
  const auto token =
      static_cast<uint32_t>(GetField<4>(message, kCdcTokenOffset));
  if (token == 0) [[unlikely]] {
    scan_due_ |= GetField<1>(message, kScanOffset) != 0;
    return;
  }
  if (token % kSlots >= slots_.size()) return;
  const Slot& slot = slots_[token % kSlots];
  if (slot.subscriber != nullptr && slot.token == Token{token}) {
    slot.subscriber->OnCdc(message);
  }
}

void Link::Tidy() {
  if (owes_scan_) [[unlikely]] {
    // The peer's first scan may have come before our last header write.
    const bool recovered = CanSend(Priority::kData);
    if (recovered || (!scan_sent_ && CanSend(Priority::kLastResort))) {
      SendBareCdc(true, wr::kSolicited);
      scan_sent_ = !recovered;
      owes_scan_ = !recovered;
    }
  }
  // Credits go back before the scan. So either the sender sees them and sends a
  // CDC, or the scan sees what it wrote to the header.
  if (messenger_->OwesCredits() && can_send_ && CanSend(Priority::kCredit))
      [[unlikely]] {
    // Without mapped rings, a writer may be asleep for lack of them.
    SendBareCdc(false, mapped_ ? 0 : wr::kSolicited);
  }
  const bool queue_full = !messenger_->HasRoom(Priority::kData);
  if (queue_full != (queue_full_since_ != 0)) [[unlikely]] {
    queue_full_since_ = queue_full ? Now() : 0;
  }
  const bool has_room = mapped_ ? !queue_full : CanSend(Priority::kData);
  if (has_room != has_room_ || messenger_->failed() != failed_) [[unlikely]] {
    has_room_ = has_room;
    failed_ = messenger_->failed();
    scan_due_ |= has_room || failed_;
  }
  if (scan_due_) [[unlikely]] {
    scan_due_ = false;
    sys::StoreLoadFence();
    for (const Slot& slot : slots_) {
      if (slot.subscriber != nullptr) slot.subscriber->OnScan();
    }
  }
  if (AwaitsSends() && !armed_for_sends_ && sleepers_ > 0 && !failed_)
      [[unlikely]] {
    ArmLocked();
    PollLocked();
  }
}

void Link::SendBareCdc(bool scan, uint8_t flags) {
  wr::Message cdc{};
  PutField<1>(cdc, 0, kCdcType);
  PutField<1>(cdc, 1, wr::kMessageSize);
  PutField<1>(cdc, kScanOffset, scan);
  messenger_->Post({}, &cdc, flags);
}

std::optional<uint64_t> Link::Send(std::span<const wr::RdmaWrite> writes,
                                   wr::Message& cdc) {
  const Lock lock(mutex_);
  if (!CanSend(Priority::kData)) [[unlikely]] {
    PollLocked();
    if (!CanSend(Priority::kData)) {
      Tidy();
      return std::nullopt;
    }
  }
  messenger_->Post(writes, &cdc, wr::kSolicited);
  if (messenger_->failed()) [[unlikely]] {
    Tidy();
  }
  return Posted();
}

std::optional<uint64_t> Link::Send(
    std::span<const wr::RdmaWrite> writes, wr::Message& cdc, bool solicited,
    absl::FunctionRef<std::span<const wr::RdmaWrite>()> instead) {
  const Lock lock(mutex_);
  if (!CanSend(Priority::kData)) [[unlikely]] {
    // On mapped rings `instead` stores to the header, which must come before we
    // look for credit one last time.
    const std::span<const wr::RdmaWrite> cursors = instead();
    sys::StoreLoadFence();
    PollLocked();
    if (!CanSend(Priority::kData)) {
      if (!cursors.empty()) {
        if (!messenger_->HasRoom(Priority::kData)) {
          Tidy();
          return std::nullopt;
        }
        std::array<wr::RdmaWrite, wr::Messenger::kMaxWrites> all;
        const auto end = std::ranges::copy(writes, all.begin()).out;
        messenger_->Post({all.begin(), std::ranges::copy(cursors, end).out},
                         nullptr, 0);
      }
      const uint64_t count = Posted();
      owes_scan_ = true;
      Tidy();
      return count;
    }
  }
  messenger_->Post(writes, &cdc, solicited ? wr::kSolicited : 0);
  if (messenger_->failed()) [[unlikely]] {
    Tidy();
  }
  return Posted();
}

bool Link::Completed(uint64_t count) {
  const Lock lock(mutex_);
  PollLocked();
  if (messenger_->completed() >= count) return true;
  if (messenger_->signalled() < count) PostMarker();
  if (!messenger_->failed()) awaited_ = std::max(awaited_, count);
  Tidy();
  PollLocked();
  return messenger_->completed() >= count;
}

// An empty write needs no credit, and its key is not checked.
std::optional<uint64_t> Link::PostMarker() {
  if (!can_send_ || !messenger_->HasRoom(Priority::kControl)) {
    return std::nullopt;
  }
  const wr::RdmaWrite marker{};
  messenger_->Post({&marker, 1}, nullptr, wr::kSignaled);
  return Posted();
}

SendCounts Link::CountSends() {
  const Lock lock(mutex_);
  PollLocked();
  return {messenger_->posted(), messenger_->signalled(),
          messenger_->completed()};
}

void Link::ArmLocked() {
  armed_for_sends_ = AwaitsSends();
  if (cq_->Arm(/*solicited_only=*/!armed_for_sends_) != 0) {
    messenger_->Fail(wr::LinkFailure::kRefused);
    Tidy();
  }
}

void Link::Arm() {
  const Lock lock(mutex_);
  ArmLocked();
  PollLocked();
}

void Link::TakeEvents() {
  const Lock lock(mutex_);
  if (cq_->TakeEvents()) ++wakeups_;
  armed_for_sends_ = false;
  if (sleepers_ > 0) ArmLocked();
  PollLocked();
}

std::optional<Token> Link::Subscribe(Subscriber* subscriber) {
  const Lock lock(mutex_);
  uint32_t index = slots_.size();
  if (!free_slots_.empty()) {
    index = free_slots_.front();
    free_slots_.pop_front();
  } else if (index < kSlots) {
    slots_.emplace_back();
  } else {
    return std::nullopt;
  }
  const uint32_t uses = static_cast<uint32_t>(slots_[index].token) / kSlots;
  slots_[index] = {subscriber,
                   Token{(uses % (kSlots - 1) + 1) * kSlots + index}};
  return slots_[index].token;
}

void Link::Unsubscribe(Token token) {
  const Lock lock(mutex_);
  const uint16_t index = static_cast<uint32_t>(token) % kSlots;
  slots_[index].subscriber = nullptr;
  free_slots_.push_back(index);
}

size_t Link::subscribers() {
  const Lock lock(mutex_);
  return slots_.size() - free_slots_.size();
}

bool Link::ReadyToReceive(const wr::QpIdentity& peer) {
  const Lock lock(mutex_);
  return messenger_->ReadyToReceive(peer);
}

bool Link::ReadyToSend() {
  const Lock lock(mutex_);
  can_send_ = messenger_->ReadyToSend();
  return can_send_;
}

void Link::Fail(wr::LinkFailure cause) {
  const Lock lock(mutex_);
  messenger_->Fail(cause);
  Tidy();
}

wr::LinkFailure Link::failure() {
  const Lock lock(mutex_);
  return messenger_->failure();
}

bool Link::SendLlc(wr::Message message) {
  const Lock lock(mutex_);
  if (!CanSend(Priority::kControl)) PollLocked();
  if (!can_send_ || !CanSend(Priority::kControl)) return false;
  messenger_->Post({}, &message, wr::kSolicited);
  Tidy();
  return true;
}

std::optional<uint64_t> Link::Ping() {
  const Lock lock(mutex_);
  const std::optional<uint64_t> count = PostMarker();
  Tidy();
  return count;
}

std::optional<wr::Message> Link::TakeLlc() {
  const Lock lock(mutex_);
  if (llc_inbox_.empty()) PollLocked();
  if (llc_inbox_.empty()) return std::nullopt;
  const wr::Message message = llc_inbox_.front();
  llc_inbox_.erase(llc_inbox_.begin());
  return message;
}

Link::Snapshot Link::Inspect() {
  const Lock lock(mutex_);
  return {messenger_->local(),           messenger_->peer(),
          messenger_->qp().remembered(), messenger_->qp().capacity(),
          messenger_->counters(),        wakeups_};
}

void Link::WithholdCompletionsForTest(bool withhold) {
  const Lock lock(mutex_);
  withheld_ = withhold;
}

}  // namespace smcsock::linkgroup
