#include "wr/test_end.h"

#include <poll.h>

#include <algorithm>
#include <array>
#include <random>
#include <span>
#include <stdexcept>
#include <system_error>
#include <utility>

#include "base/sys.h"

namespace smcsock::wr {
namespace {

constexpr size_t kSendArea = kTestRegionSize / 2;

}  // namespace

void MustSucceed(int error) {
  if (error != 0) throw std::system_error(error, std::generic_category());
}

TestEnd::TestEnd(std::shared_ptr<Device> opened)
    : device(std::move(opened)),
      pd(Must(device->AllocatePd())),
      cq(Must(device->CreateCq(8 * kTestDepth))),
      local(Must(pd->AllocateRegion(kTestRegionSize, kLocalWrite))),
      shared(Must(
          pd->AllocateRegion(kTestRegionSize, kLocalWrite | kRemoteWrite))),
      qp(NewQp()),
      psn(sys::Random64()) {}

std::unique_ptr<QueuePair> TestEnd::NewQp() const {
  return Must(pd->CreateQp(*cq, {.max_send_wr = kTestDepth,
                                 .max_recv_wr = kTestDepth,
                                 .max_inline_data = kTestMessageSize}));
}

QpAttr TestEnd::AttrFor(QpState state, const TestEnd& peer) const {
  return {
      .state = state,
      .access = kLocalWrite | kRemoteWrite,
      .pkey_index = device->info().pkey_index,
      .port = device->info().port,
      .dest = peer.device->info().address,
      .path_mtu = std::min({device->info().active_mtu, device->info().path.mtu,
                            peer.device->info().active_mtu}),
      .dest_qpn = peer.qp->qpn(),
      .rq_psn = peer.psn,
      .sq_psn = psn,
      .max_dest_rd_atomic = 1,
      .max_rd_atomic = 1,
      .min_rnr_timer = 5,
      .timeout = 16,
      .retry_cnt = 6,
      .rnr_retry = 1};
}

void TestEnd::Raise(QpState state, const TestEnd& peer) const {
  for (const auto& [step, mask] : {std::pair(QpState::kInit, kInitMask),
                                   std::pair(QpState::kRtr, kRtrMask),
                                   std::pair(QpState::kRts, kRtsMask)}) {
    if (qp->remembered().state < step && step <= state) {
      MustSucceed(qp->Modify(AttrFor(step, peer), mask));
    }
  }
}

void TestEnd::MoveTo(QpState state) const {
  MustSucceed(qp->Modify({.state = state}, kQpState));
}

void TestEnd::CarryGrantsTo(const TestEnd& peer) const {
  while (std::optional<MemoryGrant> grant = pd->TakeGrant()) {
    MustSucceed(peer.pd->Admit(std::move(*grant)));
  }
}

Sge TestEnd::Buffer(size_t offset, uint32_t length) const {
  return {.address = local->bytes().data() + offset,
          .length = length,
          .lkey = local->lkey()};
}

Sge TestEnd::ReceiveBuffer(uint64_t wr_id) const {
  return Buffer(wr_id % kTestDepth * kTestMessageSize);
}

SendWr TestEnd::Message(uint64_t wr_id, uint8_t flags) const {
  const Sge sge =
      Buffer(kSendArea + wr_id % (2 * kTestDepth) * kTestMessageSize);
  std::ranges::copy(Pattern(wr_id), sge.address);
  return {.wr_id = wr_id, .flags = flags, .sge = sge};
}

SendWr TestEnd::Write(const MemoryRegion& target, size_t offset,
                      uint32_t length) const {
  const Sge sge = Buffer(kSendArea / 2, length);
  std::ranges::copy(Pattern(offset, length), sge.address);
  return {.opcode = Opcode::kRdmaWrite,
          .flags = kSignaled,
          .sge = sge,
          .remote_address = target.remote_address() + offset,
          .rkey = target.rkey()};
}

int TestEnd::Post(const SendWr& wr) const {
  const SendWr* bad = nullptr;
  return qp->PostSend(&wr, &bad);
}

int TestEnd::Post(const RecvWr& wr) const {
  const RecvWr* bad = nullptr;
  return qp->PostRecv(&wr, &bad);
}

void TestEnd::PostReceives(uint32_t count, uint64_t first_wr_id) const {
  for (uint64_t id = first_wr_id; id < first_wr_id + count; ++id) {
    MustSucceed(Post(RecvWr{.wr_id = id, .sge = ReceiveBuffer(id)}));
  }
}

std::vector<Completion> TestEnd::Await(size_t count) const {
  std::vector<Completion> all(count);
  const Nanos deadline = Now() + kTestPatience;
  for (size_t got = 0;
       (got += cq->Poll(std::span(all).subspan(got))) < count;) {
    if (Now() > deadline) throw std::runtime_error("a completion never came");
    sys::SleepFor(100 * kMicrosecond);
  }
  return all;
}

bool TestEnd::StaysEmpty() const {
  sys::SleepFor(30 * kMillisecond);
  std::array<Completion, 1> one{};
  return cq->Poll(one) == 0;
}

bool TestEnd::EventWithin(Nanos time) const {
  pollfd entry{.fd = cq->channel_fd(), .events = POLLIN};
  return poll(&entry, 1, static_cast<int>(time / kMillisecond)) == 1;
}

void Connect(const TestEnd& a, const TestEnd& b) {
  a.CarryGrantsTo(b);
  b.CarryGrantsTo(a);
  a.Raise(QpState::kRts, b);
  b.Raise(QpState::kRts, a);
}

std::vector<std::byte> Pattern(uint64_t seed, size_t size) {
  std::minstd_rand random(seed + 1);
  std::vector<std::byte> bytes(size);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
  return bytes;
}

std::vector<std::byte> Contents(const Sge& sge) {
  return {sge.address, sge.address + sge.length};
}

}  // namespace smcsock::wr
