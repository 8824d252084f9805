// Fixed-size messages and RDMA writes over one queue pair, with credits.
//
// Every message ends with the number of receives that its sender has reposted,
// so credits ride on ordinary traffic and a send never meets an empty receive
// queue. Sends are signalled selectively, and receives reposted in batches.

#ifndef SMCSOCK_WR_MESSENGER_H_
#define SMCSOCK_WR_MESSENGER_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "base/bytes.h"
#include "wr/provider.h"

namespace smcsock::wr {

inline constexpr size_t kMessageSize = 44;
// The last two bytes belong to the Messenger.
using Message = std::array<std::byte, kMessageSize>;

// What each end tells the other about its queue pair.
struct QpIdentity {
  Address address;
  Qpn qpn{};
  Psn psn;
  Mtu mtu = Mtu::k256;
};

struct RdmaWrite {
  // With no lkey it is at most kMessageSize bytes, and is copied when posted.
  Sge source;
  bool registered = true;
  uint64_t remote_address = 0;
  Rkey rkey{};
};

// Not thread-safe, except for cq().MayHaveWork().
class Messenger {
 public:
  // Both ends post this many receives: it is part of the protocol.
  static constexpr uint32_t kReceiveDepth = 512;
  static constexpr size_t kMaxWrites = 4;
  // What one pins on mlx5: 64 KiB each for the send queue and the CQ, 36 for
  // messages, and 12 for the receive queue and the doorbells.
  static constexpr size_t kPinnedBytes = 176 << 10;

  // The credits that a message must leave for more urgent kinds. Messages that
  // only return credits can therefore always be sent.
  enum class Priority : uint8_t {
    kData = 64,
    kControl = 16,
    kLastResort = 8,
    kCredit = 0,
  };

  struct Counters {
    uint64_t posts = 0;
    uint64_t work_requests = 0;
    uint64_t messages_sent = 0;
    uint64_t send_completions = 0;
    uint64_t receive_completions = 0;
  };

  // Leaves the queue pair in INIT, with its receives posted.
  static Created<Messenger> Create(Device& device, ProtectionDomain& pd);
  // Drains an adapter's queue pair first.
  ~Messenger();

  // INIT to RTR, with the smaller MTU; then RTR to RTS.
  [[nodiscard]] bool ReadyToReceive(const QpIdentity& peer);
  [[nodiscard]] bool ReadyToSend();
  // To ERR. The peer can write nothing more through this queue pair.
  void Fail(LinkFailure cause = LinkFailure::kClosed);

  bool failed() const { return failure_ != LinkFailure::kNone; }
  LinkFailure failure() const { return failure_; }  // The first cause.
  const QpIdentity& local() const { return local_; }
  const QpIdentity& peer() const { return peer_; }
  const QueuePair& qp() const { return *qp_; }
  CompletionQueue& cq() const { return *cq_; }
  const Counters& counters() const { return counters_; }

  bool HasCredit(Priority priority) const {
    return credits_ > static_cast<uint32_t>(priority);
  }
  // Whether the send queue can take a full chain.
  bool HasRoom(Priority priority) const {
    const uint32_t spare = priority == Priority::kData ? kSpareRoom : 0;
    return posted() - completed_ + kMaxWrites + 1 + spare <= send_depth_;
  }
  bool OwesCredits() const {
    return static_cast<uint16_t>(reposted_ - reported_) >= kReceiveDepth / 4;
  }

  // One post: the writes, then the message if there is one. The caller has
  // checked room and credit. `flags` may hold kSolicited and kSignaled.
  void Post(std::span<const RdmaWrite> writes, Message* message, uint8_t flags);

  // Work requests so far, and how many of them are known to be complete.
  uint64_t posted() const { return counters_.work_requests; }
  uint64_t completed() const { return completed_; }
  uint64_t signalled() const { return signalled_; }

  // Empties the CQ, or takes a bounded part of it, and calls `on_message` with
  // each message. Returns whether there was any completion.
  template <typename Handler>
  bool Poll(Handler&& on_message) {
    std::array<Completion, kBatch> batch;  // NOLINT: Poll fills it.
    uint32_t total = 0;
    size_t count = 0;
    do {
      count = cq_->Poll(batch);
      for (size_t i = 0; i < count; ++i) {
        if (const std::byte* message = Complete(batch[i])) {
          on_message(Bytes(message, kMessageSize));
        }
      }
      total += count;
      if (static_cast<uint16_t>(received_ - reposted_) >= kBatch) Repost();
    } while (count == kBatch && total < 2 * kReceiveDepth);
    return total != 0;
  }

 private:
  static constexpr uint32_t kSendDepth = 256;
  static constexpr uint32_t kSpareRoom = 16;
  static constexpr uint32_t kSignalEvery = 32;
  static constexpr size_t kBatch = 16;
  static constexpr size_t kSlotSize = 48;
  static constexpr size_t kCreditOffset = kMessageSize - 2;

  explicit Messenger(const DeviceInfo& device) : device_(device) {}

  // Returns the message, if the completion brought one.
  const std::byte* Complete(const Completion& completion);
  void Repost();
  bool PostReceives(uint16_t first, uint32_t count);
  std::byte* Slot(size_t index) const {
    return buffers_->bytes().data() + index * kSlotSize;
  }

  const DeviceInfo& device_;
  // Destroyed in reverse: the queue pair first, its memory last.
  std::unique_ptr<MemoryRegion> buffers_;  // Receive slots, then send slots.
  std::unique_ptr<CompletionQueue> cq_;
  std::unique_ptr<QueuePair> qp_;
  uint32_t send_depth_ = 0;
  uint32_t credits_ = kReceiveDepth;
  // These four count messages, and wrap together.
  uint16_t received_ = 0;
  uint16_t reposted_ = 0;
  uint16_t reported_ = 0;
  uint16_t peer_reposted_ = 0;
  LinkFailure failure_ = LinkFailure::kNone;
  uint64_t completed_ = 0;
  uint64_t signalled_ = 0;
  Counters counters_;
  QpIdentity local_;
  QpIdentity peer_;
};

}  // namespace smcsock::wr

#endif  // SMCSOCK_WR_MESSENGER_H_
