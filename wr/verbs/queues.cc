#include "wr/verbs/queues.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <memory>
#include <optional>
#include <utility>

#include "wr/qp_transitions.h"
#include "wr/verbs/translate.h"

namespace smcsock::wr::verbs {
namespace {

// Requests or completions for one call to the driver.
constexpr size_t kBatch = 32;

Opcode OpcodeOf(const SendWr& wr) { return wr.opcode; }
Opcode OpcodeOf(const RecvWr& /*wr*/) { return Opcode::kRecv; }

}  // namespace

Created<CompletionQueue> VerbsCq::Create(const Port& port, uint32_t entries) {
  if (entries == 0 || std::cmp_greater(entries, port.limits().max_cqe)) {
    return {.error = EINVAL};
  }
  const ForeignCall call;
  std::unique_ptr<VerbsCq> cq(new VerbsCq);
  if (!cq->fd_) return {.error = EMFILE};
  cq->channel_ = port.shared_context()->CreateChannel(cq->fd_);
  if (cq->channel_ == nullptr) return {.error = CreationError()};
  cq->cq_ = lib().ibv_create_cq(port.context(), static_cast<int>(entries),
                                static_cast<CompletionQueue*>(cq.get()),
                                cq->channel_, /*comp_vector=*/0);
  if (cq->cq_ == nullptr) return {.error = CreationError()};
  return {.object = std::move(cq)};
}

VerbsCq::~VerbsCq() {
  const ForeignCall call;
  if (cq_ != nullptr) NoteDestroyed(lib().ibv_destroy_cq(cq_), "CQ");
  if (channel_ == nullptr) return;
  // We close it, since the library would not once the device is gone.
  channel_->fd = -1;
  lib().ibv_destroy_comp_channel(channel_);
}

size_t VerbsCq::Poll(std::span<Completion> out) {
  size_t count = 0;
  while (count < out.size()) {
    std::array<ibv_wc, kBatch> batch;  // NOLINT: the driver fills it.
    const int wanted = static_cast<int>(std::min(kBatch, out.size() - count));
    // A CQ that fails also raises an asynchronous event.
    const int polled = std::max(ibv_poll_cq(cq_, wanted, batch.data()), 0);
    for (const ibv_wc& wc : std::span(batch).first(polled)) {
      if (std::ranges::any_of(
              qps_, [&](VerbsQp* qp) { return qp->Claim(wc, out[count]); })) {
        ++count;
      }
    }
    if (polled < wanted) break;
  }
  return count;
}

int VerbsCq::Arm(bool solicited_only) {
  const ForeignCall call;
  return ErrorFrom(ibv_req_notify_cq(cq_, solicited_only ? 1 : 0));
}

bool VerbsCq::TakeEvents() {
  const ForeignCall call;
  unsigned events = 0;
  ibv_cq* cq = nullptr;
  void* context = nullptr;
  while (lib().ibv_get_cq_event(channel_, &cq, &context) == 0) ++events;
  if (events > 0) lib().ibv_ack_cq_events(cq_, events);
  return events > 0;
}

Created<QueuePair> VerbsQp::Create(const Port& port, ibv_pd* pd, VerbsCq& cq,
                                   const QpCapacity& capacity) {
  if (std::cmp_greater(std::max(capacity.max_send_wr, capacity.max_recv_wr),
                       port.limits().max_qp_wr)) {
    return {.error = EINVAL};
  }
  const ForeignCall call;
  // No query gives the inline limit, and asking for more than it fails. Most
  // adapters take 96 bytes, and nearly all 48.
  int error = EINVAL;
  for (const uint32_t size : {capacity.max_inline_data, 96U, 48U, 0U}) {
    if (size > capacity.max_inline_data) continue;
    ibv_qp_init_attr init{.send_cq = cq.get(),
                          .recv_cq = cq.get(),
                          .cap = {.max_send_wr = capacity.max_send_wr,
                                  .max_recv_wr = capacity.max_recv_wr,
                                  .max_send_sge = 1,
                                  .max_recv_sge = 1,
                                  .max_inline_data = size},
                          .qp_type = IBV_QPT_RC};
    if (ibv_qp* qp = lib().ibv_create_qp(pd, &init)) {
      // Drivers round the depths up, but the CQ was sized for what was asked.
      const QpCapacity granted{
          .max_send_wr = std::min(capacity.max_send_wr, init.cap.max_send_wr),
          .max_recv_wr = std::min(capacity.max_recv_wr, init.cap.max_recv_wr),
          .max_inline_data = init.cap.max_inline_data};
      return {.object = std::make_unique<VerbsQp>(port, cq, qp, granted)};
    }
    error = CreationError();
  }
  return {.error = error};
}

VerbsQp::VerbsQp(const Port& port, VerbsCq& cq, ibv_qp* qp,
                 const QpCapacity& capacity)
    : port_(port),
      cq_(cq),
      qp_(qp),
      sends_(capacity.max_send_wr, cq.NewSerial()),
      receives_(capacity.max_recv_wr, cq.NewSerial()) {
  qpn_ = Qpn{qp->qp_num};
  capacity_ = capacity;
  cq_.Attach(*this);
}

VerbsQp::~VerbsQp() {
  const ForeignCall call;
  cq_.Detach(*this);
  NoteDestroyed(lib().ibv_destroy_qp(qp_), "queue pair");
}

int VerbsQp::Modify(const QpAttr& attr, uint32_t mask) {
  // Not every driver checks all of this.
  if (!ModifyAllowed(attr_.state, port_.number(), attr, mask)) return EINVAL;
  const ForeignCall call;
  ibv_qp_attr native = ToNative(attr, port_.limits());
  if ((mask & kQpAv) != 0) {
    const std::optional<ibv_ah_attr> path = port_.PathTo(attr.dest);
    if (!path) return EADDRNOTAVAIL;
    native.ah_attr = *path;
  }
  if (const int result =
          lib().ibv_modify_qp(qp_, &native, static_cast<int>(mask))) {
    return ErrorFrom(result);
  }
  ApplyAttributes(attr, mask, attr_);
  if (attr_.state == QpState::kReset) {
    sends_.RetireAll();
    receives_.RetireAll();
  }
  remembered_ = Query();
  return 0;
}

QpAttr VerbsQp::Query() {
  const ForeignCall call;
  ibv_qp_attr reported{};
  ibv_qp_init_attr init{};
  if (lib().ibv_query_qp(qp_, &reported, kInitMask | kRtrMask | kRtsMask,
                         &init) != 0) {
    reported = {.qp_state = IBV_QPS_ERR};  // The device is gone.
  }
  return FromNative(reported, attr_);
}

int VerbsQp::Refusal(const SendWr& wr) const {
  if (attr_.state < QpState::kRts || wr.opcode == Opcode::kRecv ||
      ((wr.flags & kInline) != 0 &&
       wr.sge.length > capacity_.max_inline_data)) {
    return EINVAL;
  }
  return sends_.full() ? ENOMEM : 0;
}

int VerbsQp::Refusal(const RecvWr& /*wr*/) const {
  if (attr_.state == QpState::kReset) return EINVAL;
  return receives_.full() ? ENOMEM : 0;
}

template <typename Native, typename Wr, typename Post>
int VerbsQp::PostChain(Ledger& ledger, const Wr* wr, const Wr** bad_wr,
                       Post post) {
  int error = 0;
  while (wr != nullptr && error == 0) {
    std::array<Native, kBatch> natives;  // NOLINT: filled as far as it is used.
    std::array<ibv_sge, kBatch> sges;    // NOLINT: likewise.
    const Wr* first = wr;
    uint32_t count = 0;
    for (; wr != nullptr && count < kBatch; wr = wr->next, ++count) {
      error = Refusal(*wr);
      if (error != 0) break;
      sges[count] = ToNative(wr->sge);
      Native& native = natives[count] = ToNative(*wr);
      native.wr_id = ledger.Add({.wr_id = wr->wr_id, .opcode = OpcodeOf(*wr)});
      native.sg_list = &sges[count];
      // To some adapters, an element of length 0 means 2 GiB.
      native.num_sge = wr->sge.length > 0 ? 1 : 0;
      if (count > 0) natives[count - 1].next = &native;
    }
    if (count == 0) break;
    Native* bad = nullptr;
    if (const int result = post(qp_, natives.data(), &bad)) {
      error = ErrorFrom(result);
      // No request is named when it was the doorbell that failed.
      const auto posted =
          static_cast<uint32_t>(bad == nullptr ? 0 : bad - natives.data());
      ledger.Withdraw(count - posted);
      wr = first;
      for (uint32_t i = 0; i < posted; ++i) wr = wr->next;
    }
  }
  if (error != 0) *bad_wr = wr;
  return error;
}

int VerbsQp::PostSend(const SendWr* wr, const SendWr** bad_wr) {
  const ForeignCall call;  // Soft-RoCE's doorbell is a write.
  return PostChain<ibv_send_wr>(sends_, wr, bad_wr, ibv_post_send);
}

int VerbsQp::PostRecv(const RecvWr* wr, const RecvWr** bad_wr) {
  const int error =
      PostChain<ibv_recv_wr>(receives_, wr, bad_wr, ibv_post_recv);
  if (attr_.state == QpState::kErr) [[unlikely]] {
    // Soft-RoCE has no doorbell for receives, and flushes only when told again.
    static_cast<void>(Modify({.state = QpState::kErr}, kQpState));
  }
  return error;
}

bool VerbsQp::Claim(const ibv_wc& wc, Completion& out) {
  const Ledger::Entry* entry = receives_.Retire(wc.wr_id);
  if (entry == nullptr) entry = sends_.Retire(wc.wr_id);
  if (entry == nullptr) return false;
  out = {.wr_id = entry->wr_id,
         .qpn = qpn_,
         .byte_length = wc.byte_len,
         .status = FromNative(wc.status),
         .opcode = entry->opcode};
  if (out.status != Status::kSuccess) attr_.state = QpState::kErr;
  return true;
}

}  // namespace smcsock::wr::verbs
