// One end of a link, for tests of the providers.

#ifndef SMCSOCK_WR_TEST_END_H_
#define SMCSOCK_WR_TEST_END_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/clock.h"
#include "wr/provider.h"

namespace smcsock::wr {

inline constexpr uint32_t kTestDepth = 64;
inline constexpr uint32_t kTestMessageSize = 44;
inline constexpr size_t kTestRegionSize = size_t{64} << 10;
// How long to wait for what must happen.
inline constexpr Nanos kTestPatience = 30 * kSecond;

// Throws if a provider's call fails, which fails the test.
template <typename T>
std::unique_ptr<T> Must(Created<T> created);
void MustSucceed(int error);

struct TestEnd {
  explicit TestEnd(std::shared_ptr<Device> opened);

  std::unique_ptr<QueuePair> NewQp() const;

  // The attributes for every step up to RTS, with `state` set.
  QpAttr AttrFor(QpState state, const TestEnd& peer) const;
  // Takes the QP from where it is up to `state`.
  void Raise(QpState state, const TestEnd& peer) const;
  void MoveTo(QpState state) const;
  void CarryGrantsTo(const TestEnd& peer) const;

  // Part of `local`.
  Sge Buffer(size_t offset, uint32_t length = kTestMessageSize) const;
  // Receive number n uses the n-th message-sized buffer, modulo the depth.
  Sge ReceiveBuffer(uint64_t wr_id) const;
  // A send whose payload is Pattern(wr_id).
  SendWr Message(uint64_t wr_id, uint8_t flags = kSignaled) const;
  SendWr Write(const MemoryRegion& target, size_t offset,
               uint32_t length) const;

  int Post(const SendWr& wr) const;
  int Post(const RecvWr& wr) const;
  void PostReceives(uint32_t count, uint64_t first_wr_id = 0) const;

  // Throws unless that many come.
  std::vector<Completion> Await(size_t count) const;
  Completion Next() const { return Await(1)[0]; }
  // Whether the CQ yields nothing for a little while.
  bool StaysEmpty() const;
  bool EventWithin(Nanos time) const;

  std::shared_ptr<Device> device;
  std::unique_ptr<ProtectionDomain> pd;
  std::unique_ptr<CompletionQueue> cq;
  std::unique_ptr<MemoryRegion> local;
  std::unique_ptr<MemoryRegion> shared;  // The peer may write it.
  std::unique_ptr<QueuePair> qp;
  Psn psn;  // The first that it sends.
};

// Exchanges grants and takes both to RTS.
void Connect(const TestEnd& a, const TestEnd& b);

std::vector<std::byte> Pattern(uint64_t seed, size_t size = kTestMessageSize);
std::vector<std::byte> Contents(const Sge& sge);

template <typename T>
std::unique_ptr<T> Must(Created<T> created) {
  MustSucceed(created.error);
  return std::move(created.object);
}

}  // namespace smcsock::wr

#endif  // SMCSOCK_WR_TEST_END_H_
