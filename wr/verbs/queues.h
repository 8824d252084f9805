// The verbs queue pair and its CQ.
//
// Drivers differ in when a queue counts as full, and in whether they purge a
// dead queue pair's completions. So the device is given tickets for wr_ids, and
// the books are kept here.

#ifndef SMCSOCK_WR_VERBS_QUEUES_H_
#define SMCSOCK_WR_VERBS_QUEUES_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/private_fd.h"
#include "wr/provider.h"
#include "wr/verbs/ledger.h"
#include "wr/verbs/library.h"
#include "wr/verbs/port.h"

namespace smcsock::wr::verbs {

class VerbsQp;

class VerbsCq final : public CompletionQueue {
 public:
  static Created<CompletionQueue> Create(const Port& port, uint32_t entries);
  ~VerbsCq() override;

  size_t Poll(std::span<Completion> out) override;
  // Verbs has no way to look without taking.
  bool MayHaveWork() const override { return true; }
  int Arm(bool solicited_only) override;
  int channel_fd() const override { return fd_.get(); }
  bool TakeEvents() override;

  ibv_cq* get() const { return cq_; }
  void Attach(VerbsQp& qp) { qps_.push_back(&qp); }
  void Detach(VerbsQp& qp) { std::erase(qps_, &qp); }
  // Tells a ledger's tickets from those of all others on this CQ.
  uint32_t NewSerial() { return ++last_serial_; }

 private:
  VerbsCq() = default;

  PrivateFd fd_ = ReserveFd();
  ibv_comp_channel* channel_ = nullptr;
  ibv_cq* cq_ = nullptr;
  std::vector<VerbsQp*> qps_;
  uint32_t last_serial_ = 0;
};

class VerbsQp final : public QueuePair {
 public:
  static Created<QueuePair> Create(const Port& port, ibv_pd* pd, VerbsCq& cq,
                                   const QpCapacity& capacity);
  VerbsQp(const Port& port, VerbsCq& cq, ibv_qp* qp,
          const QpCapacity& capacity);
  ~VerbsQp() override;

  int Modify(const QpAttr& attr, uint32_t mask) override;
  QpAttr Query() override;
  int PostSend(const SendWr* wr, const SendWr** bad_wr) override;
  int PostRecv(const RecvWr* wr, const RecvWr** bad_wr) override;

  // Fills `out` if the completion is for a request that is outstanding here.
  bool Claim(const ibv_wc& wc, Completion& out);

 private:
  int Refusal(const SendWr& wr) const;
  int Refusal(const RecvWr& wr) const;
  template <typename Native, typename Wr, typename Post>
  int PostChain(Ledger& ledger, const Wr* wr, const Wr** bad_wr, Post post);

  const Port& port_;
  VerbsCq& cq_;
  ibv_qp* const qp_;
  QpAttr attr_;  // As last set, or ERR once a completion has failed.
  Ledger sends_;
  Ledger receives_;
};

}  // namespace smcsock::wr::verbs

#endif  // SMCSOCK_WR_VERBS_QUEUES_H_
