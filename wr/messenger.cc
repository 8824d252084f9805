#include "wr/messenger.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "base/mapping.h"
#include "base/sys.h"
#include "wr/drain.h"

namespace smcsock::wr {
namespace {

constexpr uint64_t kReceiveTag = uint64_t{1} << 63;
constexpr uint32_t kWantedInline = 128;
// More would double the size of mlx5's send queue, which is pinned.
constexpr uint32_t kWantedInlineWhenPinned = 60;
constexpr int kLeastTimeout = 14;  // 67 ms.
constexpr int kMostTimeout = 31;
constexpr Nanos kDrainTime = 20 * kMillisecond;

}  // namespace

Created<Messenger> Messenger::Create(Device& device, ProtectionDomain& pd) {
  std::unique_ptr<Messenger> self(new Messenger(device.info()));
  constexpr size_t kBufferSize = (kReceiveDepth + kSendDepth) * kSlotSize;
  static_assert(kBufferSize % kPageSize == 0);
  auto buffers = pd.AllocateRegion(kBufferSize, kLocalWrite);
  if (!buffers.object) return {nullptr, buffers.error};
  self->buffers_ = std::move(buffers.object);
  // Large enough for a flush of both queues.
  auto cq = device.CreateCq(kReceiveDepth + kSendDepth);
  if (!cq.object) return {nullptr, cq.error};
  self->cq_ = std::move(cq.object);
  const DeviceInfo& info = device.info();
  auto qp = pd.CreateQp(
      *self->cq_, {kSendDepth, kReceiveDepth,
                   info.pins_memory ? kWantedInlineWhenPinned : kWantedInline});
  if (!qp.object) return {nullptr, qp.error};
  self->qp_ = std::move(qp.object);

  self->send_depth_ = std::min(kSendDepth, self->qp_->capacity().max_send_wr);
  self->local_ = {info.address, self->qp_->qpn(), Psn(sys::Random64()),
                  std::min(info.active_mtu, info.path.mtu)};
  const QpAttr init{.state = QpState::kInit,
                    .access = kLocalWrite | kRemoteWrite,
                    .pkey_index = info.pkey_index,
                    .port = info.port};
  if (self->send_depth_ < 2 * kSignalEvery ||
      self->qp_->Modify(init, kInitMask) != 0 ||
      !self->PostReceives(0, kReceiveDepth)) {
    return {nullptr, EINVAL};
  }
  return {std::move(self)};
}

Messenger::~Messenger() {
  if (qp_ == nullptr || !device_.pins_memory) return;
  // If this fails, destroying the queue pair still stops the adapter.
  static_cast<void>(Drain(*qp_, *cq_, kDrainTime, [](const Completion&) {}));
}

bool Messenger::ReadyToReceive(const QpIdentity& peer) {
  peer_ = peer;
  local_.mtu = std::min(local_.mtu, peer.mtu);
  const QpAttr attr{.state = QpState::kRtr,
                    .dest = peer.address,
                    .path_mtu = local_.mtu,
                    .dest_qpn = peer.qpn,
                    .rq_psn = peer.psn,
                    .max_dest_rd_atomic = 1,
                    .min_rnr_timer = 5};
  return !failed() && qp_->Modify(attr, kRtrMask) == 0;
}

bool Messenger::ReadyToSend() {
  // An acknowledgement may take two packet lifetimes.
  const auto timeout = static_cast<uint8_t>(std::clamp(
      device_.path.packet_lifetime + 1, kLeastTimeout, kMostTimeout));
  // Soft-RoCE takes a retry count of 7 to mean for ever. Credits make RNR a
  // bug, so it is not retried.
  const QpAttr attr{.state = QpState::kRts,
                    .sq_psn = local_.psn,
                    .max_rd_atomic = 1,
                    .timeout = timeout,
                    .retry_cnt = 6,
                    .rnr_retry = 0};
  return !failed() && qp_->Modify(attr, kRtsMask) == 0;
}

void Messenger::Fail(LinkFailure cause) {
  if (failed()) return;
  failure_ = cause;
  // Fails only if the device is gone, and the queue pair with it.
  static_cast<void>(qp_->Modify({.state = QpState::kErr}, kQpState));
}

void Messenger::Post(std::span<const RdmaWrite> writes, Message* message,
                     uint8_t flags) {
  if (failed()) [[unlikely]] {
    return;
  }
  const uint32_t max_inline = qp_->capacity().max_inline_data;
  const auto request = [&](Opcode opcode, Sge source, bool registered) {
    SendWr wr{
        .wr_id = ++counters_.work_requests, .opcode = opcode, .sge = source};
    if (source.length <= max_inline) {
      wr.flags = kInline;
    } else if (!registered) {
      wr.sge.address = Slot(kReceiveDepth + wr.wr_id % kSendDepth);
      wr.sge.lkey = buffers_->lkey();
      std::memcpy(wr.sge.address, source.address, source.length);
    }
    return wr;
  };
  const auto send = [&] {
    --credits_;
    ++counters_.messages_sent;
    reported_ = reposted_;
    PutField<2>(*message, kCreditOffset, reported_);
    return request(Opcode::kSend, {message->data(), kMessageSize}, false);
  };
  const auto post = [&](SendWr& first, SendWr& last) {
    last.flags |= flags;
    if (posted() - signalled_ >= kSignalEvery) last.flags |= kSignaled;
    if ((last.flags & kSignaled) != 0) signalled_ = posted();
    ++counters_.posts;
    const SendWr* bad = nullptr;
    if (qp_->PostSend(&first, &bad) != 0) Fail(LinkFailure::kRefused);
  };

  if (writes.empty()) {
    SendWr only = send();
    post(only, only);
    return;
  }
  std::array<SendWr, kMaxWrites + 1> chain;
  size_t count = 0;
  for (const RdmaWrite& write : writes) {
    SendWr& wr = chain[count++];
    wr = request(Opcode::kRdmaWrite, write.source, write.registered);
    wr.remote_address = write.remote_address;
    wr.rkey = write.rkey;
  }
  if (message != nullptr) chain[count++] = send();
  for (size_t i = 1; i < count; ++i) chain[i - 1].next = &chain[i];
  post(chain[0], chain[count - 1]);
}

const std::byte* Messenger::Complete(const Completion& completion) {
  if (completion.status != Status::kSuccess) [[unlikely]] {
    Fail(completion.status == Status::kRetryExceeded
             ? LinkFailure::kRetryExceeded
             : LinkFailure::kAdapterError);
    return nullptr;
  }
  if ((completion.wr_id & kReceiveTag) == 0) {
    ++counters_.send_completions;
    completed_ = completion.wr_id;
    return nullptr;
  }
  ++counters_.receive_completions;
  const std::byte* message = Slot(received_++ % kReceiveDepth);
  const auto stamp = static_cast<uint16_t>(
      GetField<2>(Bytes(message, kMessageSize), kCreditOffset));
  credits_ +=
      static_cast<uint16_t>(stamp - std::exchange(peer_reposted_, stamp));
  if (completion.byte_length != kMessageSize || credits_ > kReceiveDepth)
      [[unlikely]] {
    Fail(LinkFailure::kProtocol);
    return nullptr;
  }
  return message;
}

void Messenger::Repost() {
  const auto count = static_cast<uint16_t>(received_ - reposted_);
  if (!failed() && !PostReceives(reposted_, count)) Fail(LinkFailure::kRefused);
  reposted_ = received_;
}

bool Messenger::PostReceives(uint16_t first, uint32_t count) {
  std::array<RecvWr, kBatch> chain;
  while (count > 0) {
    const uint32_t size = std::min<uint32_t>(count, kBatch);
    for (uint32_t i = 0; i < size; ++i) {
      chain[i] = {
          kReceiveTag,
          i + 1 < size ? &chain[i + 1] : nullptr,
          {Slot(first++ % kReceiveDepth), kMessageSize, buffers_->lkey()}};
    }
    const RecvWr* bad = nullptr;
    if (qp_->PostRecv(chain.data(), &bad) != 0) return false;
    count -= size;
  }
  return true;
}

}  // namespace smcsock::wr
