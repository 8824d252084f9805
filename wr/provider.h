// The verbs-shaped interface that the shm and verbs providers implement.
//
// Calls that return int give 0 or an errno value. An object must outlive those
// made from it. The caller serialises calls on a CQ and its queue pairs;
// everything else may run beside them, on one other thread.

#ifndef SMCSOCK_WR_PROVIDER_H_
#define SMCSOCK_WR_PROVIDER_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "base/private_fd.h"
#include "wr/types.h"

namespace smcsock::wr {

// A new object, or why there is none: EMFILE when descriptors ran out, ENOMEM
// for memory, and EPERM for the limit on locked memory.
template <typename T>
struct [[nodiscard]] Created {
  std::unique_ptr<T> object;
  int error = 0;
};

// Zeroed, page-aligned memory that the provider allocated and registered.
class MemoryRegion {
 public:
  virtual ~MemoryRegion() = default;

  std::span<std::byte> bytes() const { return bytes_; }
  Lkey lkey() const { return lkey_; }
  Rkey rkey() const { return rkey_; }
  // What the peer calls the first byte.
  uint64_t remote_address() const { return remote_address_; }

 protected:
  std::span<std::byte> bytes_;
  Lkey lkey_{};
  Rkey rkey_{};
  uint64_t remote_address_ = 0;
};

// A CQ with its own completion channel.
class CompletionQueue {
 public:
  virtual ~CompletionQueue() = default;

  // Returns how many completions it stored. A destroyed or reset queue pair's
  // are dropped.
  virtual size_t Poll(std::span<Completion> out) = 0;
  // False only if Poll would find nothing. Needs no serialising and writes
  // nothing, so that several threads can spin on it. Always true on verbs.
  virtual bool MayHaveWork() const = 0;

  // Asks for one event on the channel: for the next completion, or only for
  // the next solicited or failed one. Poll again afterwards. Soft-RoCE leaves
  // out the failed ones, so only polling is sure to find those.
  [[nodiscard]] virtual int Arm(bool solicited_only) = 0;
  // Non-blocking, and readable while an event waits.
  virtual int channel_fd() const = 0;
  // Takes and acknowledges waiting events. Returns whether there was one.
  virtual bool TakeEvents() = 0;
};

// A reliable connected queue pair.
class QueuePair {
 public:
  virtual ~QueuePair() = default;

  Qpn qpn() const { return qpn_; }
  // What was granted, which may differ from what was asked for.
  const QpCapacity& capacity() const { return capacity_; }

  // A mask that lacks a required bit or has a forbidden one gives EINVAL and
  // changes nothing. On success, queries the QP and remembers the answer.
  [[nodiscard]] virtual int Modify(const QpAttr& attr, uint32_t mask) = 0;
  virtual QpAttr Query() = 0;
  const QpAttr& remembered() const { return remembered_; }

  // Post a chain. On error `*bad_wr` is the first request that was not posted;
  // ENOMEM means that the queue is full. A send keeps its place in the queue
  // until it, or a later signalled one, has been polled.
  [[nodiscard]] virtual int PostSend(const SendWr* wr,
                                     const SendWr** bad_wr) = 0;
  [[nodiscard]] virtual int PostRecv(const RecvWr* wr,
                                     const RecvWr** bad_wr) = 0;

 protected:
  Qpn qpn_{};
  QpCapacity capacity_;
  QpAttr remembered_;
};

// What a software device must tell the peer's device out of band, since no
// fabric joins them: a region or queue pair came or went. Opaque above wr/.
struct MemoryGrant {
  std::array<std::byte, 48> data{};
  PrivateFd fd;  // May be invalid.
};

class ProtectionDomain {
 public:
  virtual ~ProtectionDomain() = default;

  virtual Created<MemoryRegion> AllocateRegion(size_t size,
                                               uint32_t access) = 0;
  // Both queues complete on `cq`.
  virtual Created<QueuePair> CreateQp(CompletionQueue& cq,
                                      const QpCapacity& capacity) = 0;

  // Carry every grant, in order, to the peer domain's Admit before naming the
  // object to the peer. Hardware has none.
  virtual std::optional<MemoryGrant> TakeGrant() { return std::nullopt; }
  // The grant is untrusted. EPROTO means that it is malformed or over a limit.
  [[nodiscard]] virtual int Admit(MemoryGrant /*grant*/) { return 0; }

  // The one capability: the peer's region, mapped here, where a store does what
  // an RDMA write would. Null if the provider cannot, or the key or bounds are
  // wrong. The mapping lasts as long as the pointer.
  virtual std::shared_ptr<std::byte> MapRemote(uint64_t /*address*/,
                                               Rkey /*rkey*/, size_t /*size*/) {
    return nullptr;
  }
};

struct DeviceInfo {
  const char* provider = "";  // "shm" or "verbs".
  std::string name;
  uint8_t port = 1;
  Address address;
  Mtu active_mtu = Mtu::k4096;
  uint32_t max_qp_wr = 0;
  uint32_t max_cqe = 0;
  // Whether regions and queues count against RLIMIT_MEMLOCK.
  bool pins_memory = false;

  // The way to the peer. Only verbs has one.
  Path path;
  bool global_route = false;  // Whether packets carry a GRH.
  uint8_t gid_index = 0;
  uint16_t pkey_index = 0;
  std::string interface;  // That of the GID. Empty on InfiniBand.
};

struct AsyncEvent {
  enum class Kind : uint8_t {
    kPortDown,
    kPortUp,
    kQpFatal,
    kCqOverrun,
    kDeviceRemoved,
  };
  Kind kind;
  Qpn qpn{};                            // For kQpFatal.
  const CompletionQueue* cq = nullptr;  // For kCqOverrun.
};

// A search for the path to a peer's port. It never blocks.
class PathQuery {
 public:
  enum class State : uint8_t { kPending, kFound, kUnreachable };

  virtual ~PathQuery() = default;
  virtual State Poll() = 0;
};

// One port of a device, with the source GID and the path to one peer chosen.
class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;
  // Brings the LID and MTU in info() up to date, as does a kPortUp event.
  virtual bool PortActive() = 0;
  virtual Created<ProtectionDomain> AllocatePd() = 0;
  virtual Created<CompletionQueue> CreateCq(uint32_t entries) = 0;

  // Brings the path in info() up to date for that port of the peer. Until then,
  // the step to RTR may block. Null if there is nothing to find.
  virtual std::unique_ptr<PathQuery> FindPath(const Address& /*peer*/) {
    return nullptr;
  }

  // -1 if there are never any events. Several Devices may share it. While it is
  // readable, call the collector of any one, which gives each Device its events
  // and may outlive them.
  virtual int event_fd() const { return -1; }
  virtual std::function<void()> EventCollector() { return nullptr; }
  // Whether a collected event waits. Makes no system call.
  virtual bool HasEvent() const { return false; }
  // Collects too.
  virtual std::optional<AsyncEvent> TakeEvent() { return std::nullopt; }
};

}  // namespace smcsock::wr

#endif  // SMCSOCK_WR_PROVIDER_H_
