#include "wr/shm/queues.h"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>

#include "base/sys.h"
#include "wr/qp_transitions.h"
#include "wr/shm/memfd_error.h"

namespace smcsock::wr::shm {
namespace {

constexpr auto kRelaxed = std::memory_order_relaxed;

// Counts up from a random start, so that numbers differ within a process.
Qpn NewQpn() {
  constexpr uint32_t kFirst = 2;  // 0 and 1 are the management QPs.
  constexpr uint32_t kCount = 0xffffff - kFirst;
  static constinit std::atomic<uint32_t> counter{0};
  uint32_t unset = 0;
  counter.compare_exchange_strong(unset, sys::Random64() % kCount);
  return Qpn{kFirst + ++counter % kCount};
}

}  // namespace

size_t ShmCq::Poll(std::span<Completion> out) {
  size_t count = 0;
  for (const ReceiveQueue* receive_queue = first_.load(kRelaxed);
       receive_queue != nullptr;
       receive_queue = receive_queue->next.load(kRelaxed)) {
    count += receive_queue->owner->Poll(out.subspan(count));
  }
  return count;
}

bool ShmCq::MayHaveWork() const {
  // Acquire pairs with the release in Attach and Detach.
  for (const ReceiveQueue* receive_queue =
           first_.load(std::memory_order_acquire);
       receive_queue != nullptr;
       receive_queue = receive_queue->next.load(std::memory_order_acquire)) {
    if (receive_queue->MayHaveWork()) return true;
  }
  return false;
}

// Each queue pair is armed by itself, so several may give an event each.
int ShmCq::Arm(bool solicited_only) {
  last_arm_ = solicited_only ? kArmedSolicited : kArmedAny;
  for (const ReceiveQueue* receive_queue = first_.load(kRelaxed);
       receive_queue != nullptr;
       receive_queue = receive_queue->next.load(kRelaxed)) {
    std::atomic<uint32_t>& arm = receive_queue->queue.header().arm;
    const uint32_t state = arm.load(kRelaxed);
    if (state != last_arm_ && state != kArmedAny) {
      arm.store(last_arm_, kRelaxed);
    }
  }
  sys::StoreLoadFence();
  return 0;
}

ReceiveQueue& ShmCq::Attach(ShmQp& owner, Mapping mapping,
                            uint32_t slot_count) {
  ReceiveQueue& receive_queue =
      *receive_queues_.emplace_back(std::make_unique<ReceiveQueue>());
  receive_queue.queue = QueueView(mapping.data(), slot_count);
  receive_queue.queue.header().arm.store(last_arm_, kRelaxed);
  receive_queue.mapping = std::move(mapping);
  receive_queue.owner = &owner;
  receive_queue.next.store(first_.load(kRelaxed), kRelaxed);
  first_.store(&receive_queue, std::memory_order_release);
  return receive_queue;
}

void ShmCq::Detach(const ReceiveQueue& receive_queue) {
  std::atomic<ReceiveQueue*>* link = &first_;
  while (link->load(kRelaxed) != &receive_queue)
    link = &link->load(kRelaxed)->next;
  link->store(receive_queue.next.load(kRelaxed), std::memory_order_release);
}

Created<QueuePair> ShmQp::Create(Registry& registry, const Gid& gid, ShmCq& cq,
                                 const QpCapacity& capacity) {
  if (std::max(capacity.max_send_wr, capacity.max_recv_wr) > kMaxQueueDepth) {
    return {.error = EINVAL};
  }
  const uint32_t slot_count = std::bit_ceil(capacity.max_recv_wr);
  PrivateFd fd = SealedMemfd("smcsock-queue", QueueSize(slot_count));
  PrivateFd ringer = cq.bell().NewRinger();
  if (!fd) return {.error = MemfdError(QueueSize(slot_count))};
  if (!ringer) return {.error = EMFILE};
  Mapping queue = Mapping::Shared(fd.get(), QueueSize(slot_count));
  if (!queue) return {.error = ENOMEM};
  std::unique_ptr<QueuePair> qp(
      new ShmQp(registry, cq, capacity, std::move(queue), slot_count));
  const auto key = static_cast<uint32_t>(qp->qpn());
  registry.Announce({.kind = GrantBody::Kind::kDoorbell, .key = key},
                    std::move(ringer));
  registry.Announce({.kind = GrantBody::Kind::kQueue,
                     .key = key,
                     .size = slot_count,
                     .gid = gid},
                    std::move(fd));
  return {.object = std::move(qp)};
}

ShmQp::ShmQp(Registry& registry, ShmCq& cq, const QpCapacity& capacity,
             Mapping queue, uint32_t slot_count)
    : registry_(registry),
      cq_(cq),
      receive_queue_(cq.Attach(*this, std::move(queue), slot_count)),
      receives_(capacity.max_recv_wr),
      writable_(registry, kLocalWrite),
      send_completions_(capacity.max_send_wr),
      readable_(registry, 0) {
  qpn_ = NewQpn();
  capacity_ = capacity;
  capacity_.max_inline_data = std::max(capacity.max_inline_data, kMaxSendSize);
}

ShmQp::~ShmQp() {
  CloseDoor();
  cq_.Detach(receive_queue_);
  registry_.Announce({.kind = GrantBody::Kind::kQueueGone,
                      .key = static_cast<uint32_t>(qpn_)});
}

int ShmQp::Modify(const QpAttr& attr, uint32_t mask) {
  const QpState from = attr_.state;
  if (!ModifyAllowed(from, kPort, attr, mask)) return EINVAL;
  ApplyAttributes(attr, mask, attr_);
  switch (attr_.state) {
    case QpState::kReset:
      Reset();
      break;
    case QpState::kInit:
      break;
    case QpState::kRtr:
      receive_psn_ = attr_.rq_psn;
      receive_queue_.expected = 1;
      OpenDoor();
      break;
    case QpState::kRts:
      peer_door_ = DoorFor(qpn_, attr_.sq_psn);
      OpenDoor();  // The access flags may have changed.
      break;
    case QpState::kErr:
      Fail(/*take_arrived=*/true);
      break;
  }
  remembered_ = Query();
  return 0;
}

QpAttr ShmQp::Query() {
  QpAttr attr = attr_;
  attr.rq_psn = receive_psn_;
  attr.sq_psn = attr_.sq_psn + sent_;
  return attr;
}

void ShmQp::OpenDoor() {
  const uint64_t writable =
      (attr_.access & kRemoteWrite) != 0 ? kDoorWritable : 0;
  receive_queue_.queue.header().door.store(
      DoorFor(attr_.dest_qpn, attr_.rq_psn) | writable,
      std::memory_order_release);
}

void ShmQp::CloseDoor() {
  receive_queue_.queue.header().door.store(0, kRelaxed);
  sys::StoreLoadFence();
}

// A send that succeeded for the peer is in its slot by the time that the door
// is closed, and completes here too, ahead of the flush.
void ShmQp::Fail(bool take_arrived) {
  attr_.state = QpState::kErr;
  CloseDoor();
  for (uint32_t i = 0; take_arrived && Land(i) == Arrival::kLanded; ++i) {
  }
  receive_queue_.expected = ReceiveQueue::kNothing;
  if (!receives_.empty()) Notify(/*failure=*/true);
}

void ShmQp::Reset() {
  CloseDoor();
  receive_queue_.expected = ReceiveQueue::kNothing;
  receive_queue_.completions_wait = false;
  receive_queue_.queue.header().posted.store(0, kRelaxed);
  for (uint32_t i = 0; i < receive_queue_.queue.slot_count(); ++i) {
    receive_queue_.queue.slot(i).header.store(0, kRelaxed);
  }
  receives_.Clear();
  receive_psn_ = {};
  send_completions_.Clear();
  peer_queue_ = {};
  peer_.reset();
  peer_bell_.reset();
  peer_posted_ = sent_ = sends_posted_ = sends_retired_ = 0;
}

void ShmQp::Notify(bool failure) {
  receive_queue_.completions_wait = true;
  if (receive_queue_.queue.header().TakeArm(failure)) {
    cq_.bell().RingSelf();
  }
}

int ShmQp::PostSend(const SendWr* wr, const SendWr** bad_wr) {
  for (; wr != nullptr; wr = wr->next) {
    const bool valid = attr_.state >= QpState::kRts &&
                       wr->opcode != Opcode::kRecv &&
                       ((wr->flags & kInline) == 0 ||
                        wr->sge.length <= capacity_.max_inline_data);
    if (!valid || sends_posted_ - sends_retired_ == capacity_.max_send_wr)
        [[unlikely]] {
      *bad_wr = wr;
      return valid ? ENOMEM : EINVAL;
    }
    ++sends_posted_;
    const Status status = Execute(*wr);
    if (status != Status::kSuccess || (wr->flags & kSignaled) != 0) {
      CompleteSend(*wr, status);
    }
  }
  return 0;
}

inline Status ShmQp::Execute(const SendWr& wr) {
  if (attr_.state == QpState::kErr) [[unlikely]] {
    return Status::kFlushed;
  }
  if ((wr.flags & kInline) == 0 && !readable_.Allows(wr.sge)) [[unlikely]] {
    return Status::kLocalProtectionError;
  }
  // An adapter would hear nothing from a QP that is missing, is not receiving,
  // or expects another sender or PSN.
  if (!peer_queue_ && !FindPeer()) [[unlikely]] {
    return Status::kRetryExceeded;
  }
  const uint64_t door =
      peer_queue_.header().door.load(std::memory_order_acquire);
  if (!PeerListens(door)) [[unlikely]] {
    return Status::kRetryExceeded;
  }
  return wr.opcode == Opcode::kSend ? Send(wr) : Write(wr, door);
}

inline Status ShmQp::Send(const SendWr& wr) {
  const uint32_t length = wr.sge.length;
  if (length > kMaxSendSize) [[unlikely]] {
    return Status::kLocalLengthError;
  }
  QueueHeader& header = peer_queue_.header();
  if (sent_ == peer_posted_) [[unlikely]] {
    // Acquire pairs with PostRecv: the slots that this frees have been read.
    peer_posted_ = header.posted.load(std::memory_order_acquire);
    if (sent_ == peer_posted_) return Status::kRnrRetryExceeded;
  }
  const uint64_t slot_header =
      Slot::Header(sent_ + 1, attr_.sq_psn + sent_, length);
  Slot& slot = peer_queue_.slot(++sent_);
  CopyPayload(slot.payload.data(), wr.sge.address, length);
  slot.header.store(slot_header, std::memory_order_release);
  sys::StoreLoadFence();
  if (header.TakeArm((wr.flags & kSolicited) != 0)) {
    cq_.bell().Ring(*peer_bell_);
  }
  return PeerListens(header.door.load(kRelaxed)) ? Status::kSuccess
                                                 : Status::kRetryExceeded;
}

// Takes no PSN, since the peer's queue pair never sees it.
Status ShmQp::Write(const SendWr& wr, uint64_t door) {
  if ((door & kDoorWritable) == 0) return Status::kRemoteInvalidRequest;
  if (wr.sge.length == 0) return Status::kSuccess;
  const std::shared_ptr<std::byte> target =
      registry_.FindRemote(wr.remote_address, wr.rkey, wr.sge.length);
  if (!target) return Status::kRemoteAccessError;
  std::memcpy(target.get(), wr.sge.address, wr.sge.length);
  return Status::kSuccess;
}

bool ShmQp::FindPeer() {
  peer_ = registry_.FindQueue(attr_.dest_qpn);
  peer_bell_ = registry_.FindDoorbell(attr_.dest_qpn);
  if (!peer_ || !peer_bell_ || peer_->grant.gid != attr_.dest.gid) return false;
  peer_queue_ = QueueView(peer_->mapping.data(), peer_->grant.size);
  return true;
}

void ShmQp::CompleteSend(const SendWr& wr, Status status) {
  send_completions_.Push() = {.completion = {.wr_id = wr.wr_id,
                                             .qpn = qpn_,
                                             .byte_length = wr.sge.length,
                                             .status = status,
                                             .opcode = wr.opcode},
                              .retires = sends_posted_};
  const bool failure = status != Status::kSuccess;
  if (failure) Fail(/*take_arrived=*/true);
  Notify(failure);
}

int ShmQp::PostRecv(const RecvWr* wr, const RecvWr** bad_wr) {
  if (attr_.state == QpState::kReset) [[unlikely]] {
    *bad_wr = wr;
    return EINVAL;
  }
  for (; wr != nullptr && receives_.size() < capacity_.max_recv_wr;
       wr = wr->next) {
    Receive& receive = receives_.Push();
    receive.wr_id = wr->wr_id;
    receive.sge = wr->sge;
    receive.status = Status::kFlushed;
  }
  receive_queue_.queue.header().posted.store(receives_.pushed(),
                                             std::memory_order_release);
  if (attr_.state == QpState::kErr && !receives_.empty()) [[unlikely]] {
    Notify(/*failure=*/true);
  }
  if (wr == nullptr) [[likely]] {
    return 0;
  }
  *bad_wr = wr;
  return ENOMEM;
}

// Moves the next send, if it has come, into the posted receive at `index`.
[[gnu::always_inline]] inline ShmQp::Arrival ShmQp::Land(uint32_t index) {
  const uint64_t number = receive_queue_.expected;
  const Slot& slot = receive_queue_.queue.slot(number);
  const uint64_t header = slot.header.load(std::memory_order_acquire);
  if (Slot::NumberIn(header) != number) return Arrival::kNone;
  const uint32_t length = Slot::LengthIn(header);
  if (index == receives_.size() || Slot::PsnIn(header) != receive_psn_ ||
      length > kMaxSendSize) [[unlikely]] {
    return Arrival::kFailed;
  }
  Receive& receive = receives_[index];
  if (length > receive.sge.length) [[unlikely]] {
    receive.status = Status::kLocalLengthError;
    return Arrival::kFailed;
  }
  if (!writable_.Allows(receive.sge)) [[unlikely]] {
    receive.status = Status::kLocalProtectionError;
    return Arrival::kFailed;
  }
  CopyPayload(receive.sge.address, slot.payload.data(), length);
  receive.sge.length = length;
  receive.status = Status::kSuccess;
  receive_psn_ = receive_psn_ + 1;
  receive_queue_.expected = static_cast<uint32_t>(number + 1);
  return Arrival::kLanded;
}

inline Completion ShmQp::PopReceive() {
  const Receive& receive = receives_.Pop();
  return {.wr_id = receive.wr_id,
          .qpn = qpn_,
          .byte_length = receive.sge.length,
          .status = receive.status,
          .opcode = Opcode::kRecv};
}

size_t ShmQp::Poll(std::span<Completion> out) {
  // These go first, so that a flood of receives cannot starve the send queue.
  size_t count = receive_queue_.completions_wait ? PollWaiting(out) : 0;
  while (count < out.size()) {
    const Arrival arrival = Land(0);
    if (arrival == Arrival::kNone) break;
    if (arrival == Arrival::kFailed) [[unlikely]] {
      Fail(/*take_arrived=*/false);
      return count + PollWaiting(out.subspan(count));
    }
    out[count++] = PopReceive();
  }
  return count;
}

size_t ShmQp::PollWaiting(std::span<Completion> out) {
  size_t count = 0;
  while (count < out.size() && !send_completions_.empty()) {
    const SendCompletion& send = send_completions_.Pop();
    sends_retired_ = send.retires;
    out[count++] = send.completion;
  }
  const auto flushing = [this] {
    return attr_.state == QpState::kErr && !receives_.empty();
  };
  while (count < out.size() && flushing()) out[count++] = PopReceive();
  receive_queue_.completions_wait = !send_completions_.empty() || flushing();
  return count;
}

}  // namespace smcsock::wr::shm
