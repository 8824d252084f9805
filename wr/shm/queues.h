// The shm queue pair and its CQ.
//
// A send runs to its end inside PostSend, and a receive inside Poll. The CQ
// stores nothing: a completion stays in its queue pair until it is polled, so
// the CQ cannot overrun and a dead queue pair's completions die with it.

#ifndef SMCSOCK_WR_SHM_QUEUES_H_
#define SMCSOCK_WR_SHM_QUEUES_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "base/mapping.h"
#include "base/mutex.h"
#include "wr/provider.h"
#include "wr/shm/doorbell.h"
#include "wr/shm/fifo.h"
#include "wr/shm/layout.h"
#include "wr/shm/registry.h"

namespace smcsock::wr::shm {

inline constexpr uint8_t kPort = 1;

class ShmQp;

// The part of a queue pair that MayHaveWork reads. Other threads may be looking
// at it when the queue pair is destroyed, so the CQ owns it.
struct alignas(kCacheLine) ReceiveQueue {
  // Equals no send's number.
  static constexpr uint64_t kNothing = uint64_t{1} << 32;

  bool MayHaveWork() const {
    const uint64_t number = expected;
    return completions_wait || Slot::NumberIn(queue.slot(number).header.load(
                                   std::memory_order_relaxed)) == number;
  }

  QueueView queue;
  Relaxed<uint64_t> expected = kNothing;  // The next send's number.
  Relaxed<bool> completions_wait;         // Of sends, or of a flush.
  std::atomic<ReceiveQueue*> next = nullptr;
  ShmQp* owner = nullptr;
  Mapping mapping;
};

class ShmCq final : public CompletionQueue {
 public:
  explicit ShmCq(Doorbell bell) : bell_(std::move(bell)) {}

  size_t Poll(std::span<Completion> out) override;
  bool MayHaveWork() const override;
  int Arm(bool solicited_only) override;
  int channel_fd() const override { return bell_.fd(); }
  bool TakeEvents() override { return bell_.Silence(); }

  const Doorbell& bell() const { return bell_; }
  ReceiveQueue& Attach(ShmQp& owner, Mapping mapping, uint32_t slot_count);
  void Detach(const ReceiveQueue& receive_queue);

 private:
  std::atomic<ReceiveQueue*> first_ = nullptr;  // Those of live queue pairs.
  Doorbell bell_;
  ArmState last_arm_ = kDisarmed;
  std::vector<std::unique_ptr<ReceiveQueue>> receive_queues_;
};

class ShmQp final : public QueuePair {
 public:
  static Created<QueuePair> Create(Registry& registry, const Gid& gid,
                                   ShmCq& cq, const QpCapacity& capacity);
  ~ShmQp() override;

  int Modify(const QpAttr& attr, uint32_t mask) override;
  QpAttr Query() override;
  int PostSend(const SendWr* wr, const SendWr** bad_wr) override;
  int PostRecv(const RecvWr* wr, const RecvWr** bad_wr) override;

  size_t Poll(std::span<Completion> out);

 private:
  struct Receive {
    uint64_t wr_id;
    Sge sge;  // Once a send has landed, the length is that send's.
    Status status;
  };
  struct SendCompletion {
    Completion completion;
    uint32_t retires;  // sends_posted_, counting this one.
  };

  ShmQp(Registry& registry, ShmCq& cq, const QpCapacity& capacity,
        Mapping queue, uint32_t slot_count);

  Status Execute(const SendWr& wr);
  Status Send(const SendWr& wr);
  Status Write(const SendWr& wr, uint64_t door);
  bool FindPeer();
  bool PeerListens(uint64_t door) const {
    return (door & ~kDoorWritable) == peer_door_;
  }
  void CompleteSend(const SendWr& wr, Status status);

  enum class Arrival : uint8_t { kNone, kLanded, kFailed };
  Arrival Land(uint32_t index);
  Completion PopReceive();
  size_t PollWaiting(std::span<Completion> out);

  void OpenDoor();
  void CloseDoor();
  void Fail(bool take_arrived);
  void Reset();
  void Notify(bool failure);

  Registry& registry_;
  ShmCq& cq_;
  ReceiveQueue& receive_queue_;
  QpAttr attr_;  // The PSNs here stay the first ones.

  Fifo<Receive> receives_;
  Psn receive_psn_;
  LkeyChecker writable_;

  QueueView peer_queue_;
  uint64_t peer_door_ = 0;    // What it shows while it listens to us.
  uint32_t peer_posted_ = 0;  // When we last looked.
  uint32_t sent_ = 0;
  uint32_t sends_posted_ = 0;
  uint32_t sends_retired_ = 0;
  Fifo<SendCompletion> send_completions_;
  LkeyChecker readable_;
  std::shared_ptr<const Admitted> peer_;
  std::shared_ptr<const PeerDoorbell> peer_bell_;
};

}  // namespace smcsock::wr::shm

#endif  // SMCSOCK_WR_SHM_QUEUES_H_
