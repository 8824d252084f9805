// What every provider must do. Where they disagree, the real device is right.
//
// The verbs half joins two queue pairs on the first active RDMA port. Without
// one it is skipped, or fails if WR_REQUIRE_VERBS is set.

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>
#include <memory>
#include <optional>
#include <ranges>
#include <string>
#include <thread>
#include <vector>

#include "base/mapping.h"
#include "base/private_fd.h"
#include "gtest/gtest.h"
#include "wr/drain.h"
#include "wr/provider.h"
#include "wr/shm/device.h"
#include "wr/test_end.h"
#include "wr/verbs/test_device.h"

namespace smcsock::wr {
namespace {

constexpr Nanos kMoment = 30 * kMillisecond;

bool AllZero(std::span<const std::byte> bytes) {
  return std::ranges::all_of(bytes,
                             [](std::byte b) { return b == std::byte{}; });
}

template <typename Wr>
void Chain(std::vector<Wr>& wrs) {
  for (size_t i = 1; i < wrs.size(); ++i) wrs[i - 1].next = &wrs[i];
}

// Whether their wr_ids count up from `first`, and all have that status.
testing::AssertionResult InOrder(std::span<const Completion> completions,
                                 uint64_t first, Status status) {
  for (const Completion& completion : completions) {
    if (completion.wr_id != first || completion.status != status) {
      return testing::AssertionFailure()
             << "in place of " << first << " came " << completion.wr_id
             << " with status " << static_cast<int>(completion.status);
    }
    ++first;
  }
  return testing::AssertionSuccess();
}

// Two ends, both in RESET.
class Provider : public testing::TestWithParam<std::string> {
 protected:
  static std::shared_ptr<Device> Open() {
    return GetParam() == "shm" ? OpenShmDevice() : OpenVerbsDeviceForTest();
  }

  void SetUp() override {
    std::shared_ptr<Device> device = Open();
    if (!device) return SkipForLackOfVerbs();
    a_.emplace(std::move(device));
    b_.emplace(Open());
  }

  // erdma and bnxt_re refuse requests in ERR.
  template <typename Wr>
  static void ExpectFlushedOrRefused(const TestEnd& end, const Wr& wr) {
    if (end.Post(wr) != 0) {
      EXPECT_EQ(GetParam(), "verbs");
      return;
    }
    EXPECT_TRUE(InOrder(end.Await(1), wr.wr_id, Status::kFlushed));
  }

  // Posts on a connected `a_`, and expects the QP to end with that status.
  void ExpectFatal(const SendWr& wr, Status status) {
    ASSERT_EQ(a_->Post(wr), 0);
    const Completion completion = a_->Next();
    // Soft-RoCE reports a bad lkey as a flush.
    if (status != Status::kLocalProtectionError ||
        completion.status != Status::kFlushed) {
      EXPECT_EQ(completion.status, status);
    }
    EXPECT_EQ(completion.wr_id, wr.wr_id);
    EXPECT_EQ(completion.qpn, a_->qp->qpn());
    // Whatever follows is flushed, by when the state has surely changed.
    ExpectFlushedOrRefused(*a_, a_->Message(99));
    EXPECT_EQ(a_->qp->Query().state, QpState::kErr);
  }

  // Sends `count` messages from `a_` to `b_`, a full queue at a time.
  void Stream(uint32_t count) {
    for (uint32_t first = 0; first < count; first += kTestDepth) {
      b_->PostReceives(kTestDepth, first);
      for (uint32_t id = first; id < first + kTestDepth; ++id) {
        ASSERT_EQ(a_->Post(a_->Message(id)), 0);
      }
      ASSERT_TRUE(InOrder(a_->Await(kTestDepth), first, Status::kSuccess));
      ASSERT_TRUE(InOrder(b_->Await(kTestDepth), first, Status::kSuccess));
      for (uint32_t id = first; id < first + kTestDepth; ++id) {
        ASSERT_EQ(Contents(b_->ReceiveBuffer(id)), Pattern(id));
      }
    }
  }

  // Returns once `a_` knows that it arrived.
  void Deliver(uint64_t wr_id, uint8_t flags = 0) {
    ASSERT_EQ(a_->Post(a_->Message(wr_id, flags | kSignaled)), 0);
    ASSERT_TRUE(InOrder(a_->Await(1), wr_id, Status::kSuccess));
  }

  std::optional<TestEnd> a_;
  std::optional<TestEnd> b_;
};

// Both in RTS.
class Link : public Provider {
 protected:
  void SetUp() override {
    Provider::SetUp();
    if (b_) Connect(*a_, *b_);
  }
};

// Objects.

TEST_P(Provider, DescribesItsDevice) {
  const DeviceInfo& info = a_->device->info();
  EXPECT_EQ(info.provider, GetParam());
  EXPECT_NE(info.address.gid, Gid{});
  EXPECT_GE(info.max_qp_wr, kTestDepth);
  EXPECT_TRUE(a_->device->PortActive());
  EXPECT_FALSE(a_->device->TakeEvent());
}

TEST_P(Provider, RegionsAreZeroedAlignedAndDistinct) {
  const std::span<std::byte> bytes = a_->shared->bytes();
  EXPECT_EQ(bytes.size(), kTestRegionSize);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(bytes.data()) % kPageSize, 0U);
  EXPECT_TRUE(AllZero(bytes));
  EXPECT_NE(a_->shared->lkey(), a_->local->lkey());
}

TEST_P(Provider, RefusesWhatIsBeyondItsLimits) {
  const DeviceInfo& info = a_->device->info();
  EXPECT_EQ(a_->device->CreateCq(info.max_cqe + 1).error, EINVAL);
  EXPECT_EQ(a_->pd
                ->CreateQp(*a_->cq, {.max_send_wr = info.max_qp_wr + 1,
                                     .max_recv_wr = 1})
                .error,
            EINVAL);
  EXPECT_EQ(a_->pd->AllocateRegion(0, kLocalWrite).error, EINVAL);
  EXPECT_EQ(a_->pd->AllocateRegion(kPageSize, kRemoteWrite).error, EINVAL);
}

TEST_P(Provider, GrantsWhatInlineSpaceItHas) {
  const auto qp = Must(a_->pd->CreateQp(
      *a_->cq,
      {.max_send_wr = 4, .max_recv_wr = 4, .max_inline_data = 1 << 20}));
  EXPECT_GE(qp->capacity().max_inline_data, kTestMessageSize);
}

TEST_P(Provider, DescriptorsArePrivateAndAllComeBack) {
  const auto count_public = [] {
    return std::ranges::count_if(
        std::filesystem::directory_iterator("/proc/self/fd"),
        [](const auto& entry) {
          return !PrivateFd::IsPrivate(std::stoi(entry.path().filename()));
        });
  };
  const auto public_before = count_public();
  const int spare = PrivateFd::Spare();
  {
    const TestEnd c(Open());
    const TestEnd d(Open());
    Connect(c, d);
    EXPECT_EQ(count_public(), public_before);
    const int fd = c.cq->channel_fd();
    EXPECT_TRUE(PrivateFd::IsPrivate(fd));
    EXPECT_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
    EXPECT_NE(fcntl(fd, F_GETFL) & O_NONBLOCK, 0);
  }
  EXPECT_EQ(count_public(), public_before);
  EXPECT_EQ(PrivateFd::Spare(), spare);
}

TEST_P(Provider, SaysWhenDescriptorsRunOut) {
  std::vector<PrivateFd> all;
  while (PrivateFd fd = SealedMemfd("filler", 0)) all.push_back(std::move(fd));
  EXPECT_EQ(a_->device->CreateCq(kTestDepth).error, EMFILE);
}

// States.

TEST_P(Provider, RemembersAttributesAfterEachStep) {
  const QpAttr& now = a_->qp->remembered();
  const QpAttr set = a_->AttrFor(QpState::kRts, *b_);
  EXPECT_EQ(now.state, QpState::kReset);
  a_->Raise(QpState::kInit, *b_);
  EXPECT_EQ(now.state, QpState::kInit);
  EXPECT_EQ(now.port, set.port);
  EXPECT_NE(now.access & kRemoteWrite, 0U);
  a_->Raise(QpState::kRtr, *b_);
  EXPECT_EQ(now.state, QpState::kRtr);
  EXPECT_EQ(now.dest, set.dest);
  EXPECT_EQ(now.dest_qpn, set.dest_qpn);
  EXPECT_EQ(now.rq_psn, set.rq_psn);
  EXPECT_EQ(now.path_mtu, set.path_mtu);
  a_->Raise(QpState::kRts, *b_);
  EXPECT_EQ(now.state, QpState::kRts);
  EXPECT_EQ(now.sq_psn, set.sq_psn);
  EXPECT_EQ(now.retry_cnt, set.retry_cnt);
  a_->MoveTo(QpState::kErr);
  EXPECT_EQ(now.state, QpState::kErr);
  a_->MoveTo(QpState::kReset);
  EXPECT_EQ(now.state, QpState::kReset);
  EXPECT_EQ(now.dest_qpn, Qpn{});
}

TEST_P(Provider, ChecksEveryMask) {
  struct Step {
    QpState to;
    uint32_t mask;
    uint32_t forbidden;
  };
  for (const Step& step : {Step{QpState::kInit, kInitMask, kQpRqPsn},
                           Step{QpState::kRtr, kRtrMask, kQpSqPsn},
                           Step{QpState::kRts, kRtsMask, kQpDestQpn},
                           Step{QpState::kErr, kQpState, kQpTimeout}}) {
    const QpState from = a_->qp->Query().state;
    const QpAttr attr = a_->AttrFor(step.to, *b_);
    for (uint32_t bit = 1; bit != 0; bit <<= 1) {
      if ((step.mask & bit) == 0 || step.mask == bit) continue;
      EXPECT_EQ(a_->qp->Modify(attr, step.mask & ~bit), EINVAL) << bit;
    }
    EXPECT_EQ(a_->qp->Modify(attr, step.mask | step.forbidden), EINVAL);
    EXPECT_EQ(a_->qp->Query().state, from);
    ASSERT_EQ(a_->qp->Modify(attr, step.mask), 0);
  }
}

TEST_P(Provider, RefusesStepsThatDoNotExist) {
  const auto step = [this](QpState to, uint32_t mask) {
    return a_->qp->Modify(a_->AttrFor(to, *b_), mask);
  };
  EXPECT_EQ(step(QpState::kRtr, kRtrMask), EINVAL);
  EXPECT_EQ(step(QpState::kErr, kQpState), EINVAL);
  a_->Raise(QpState::kInit, *b_);
  EXPECT_EQ(step(QpState::kRts, kRtsMask), EINVAL);
  a_->Raise(QpState::kRts, *b_);
  EXPECT_EQ(step(QpState::kInit, kInitMask), EINVAL);
  a_->MoveTo(QpState::kErr);
  EXPECT_EQ(step(QpState::kRts, kRtsMask), EINVAL);
  EXPECT_EQ(step(QpState::kErr, kQpState), 0);
}

TEST_P(Provider, RefusesValuesOutOfRange) {
  QpAttr attr = a_->AttrFor(QpState::kInit, *b_);
  attr.port = 0;
  EXPECT_EQ(a_->qp->Modify(attr, kInitMask), EINVAL);
  a_->Raise(QpState::kInit, *b_);
  attr = a_->AttrFor(QpState::kRtr, *b_);
  attr.path_mtu = Mtu{6};  // NOLINT: out of range on purpose.
  EXPECT_EQ(a_->qp->Modify(attr, kRtrMask), EINVAL);
}

TEST_P(Provider, ReceivesFromInitAndSendsFromRts) {
  EXPECT_EQ(a_->Post(RecvWr{.sge = a_->Buffer(0)}), EINVAL);
  for (const QpState state : {QpState::kReset, QpState::kInit, QpState::kRtr}) {
    a_->Raise(state, *b_);
    EXPECT_EQ(a_->Post(a_->Message(0)), EINVAL);
  }
  b_->Raise(QpState::kInit, *a_);
  b_->PostReceives(1);
  b_->Raise(QpState::kRtr, *a_);
  b_->CarryGrantsTo(*a_);
  a_->Raise(QpState::kRts, *b_);
  Deliver(0);
  EXPECT_TRUE(InOrder(b_->Await(1), 0, Status::kSuccess));
}

TEST_P(Provider, PsnsWrap) {
  a_->psn = Psn(0xffffff - 5);
  Connect(*a_, *b_);
  Stream(kTestDepth);
}

TEST_P(Provider, AWrongPsnIsNeverDelivered) {
  b_->Raise(QpState::kRts, *a_);
  a_->psn = a_->psn + 1000;
  Connect(*a_, *b_);
  b_->PostReceives(1);
  ExpectFatal(a_->Message(0), Status::kRetryExceeded);
  EXPECT_TRUE(b_->StaysEmpty());
}

// Sends and receives.

TEST_P(Link, ASendCompletesAtBothEnds) {
  b_->PostReceives(1, 7);
  ASSERT_EQ(a_->Post(a_->Message(3)), 0);
  const Completion sent = a_->Next();
  EXPECT_EQ(sent.wr_id, 3U);
  EXPECT_EQ(sent.status, Status::kSuccess);
  EXPECT_EQ(sent.opcode, Opcode::kSend);
  EXPECT_EQ(sent.qpn, a_->qp->qpn());
  const Completion received = b_->Next();
  EXPECT_EQ(received.wr_id, 7U);
  EXPECT_EQ(received.status, Status::kSuccess);
  EXPECT_EQ(received.opcode, Opcode::kRecv);
  EXPECT_EQ(received.qpn, b_->qp->qpn());
  EXPECT_EQ(received.byte_length, kTestMessageSize);
  EXPECT_EQ(Contents(b_->ReceiveBuffer(7)), Pattern(3));
}

TEST_P(Link, ShortSendsTouchOnlyTheirOwnBytes) {
  for (uint32_t length = 0; length <= kTestMessageSize; ++length) {
    b_->PostReceives(1, length);
    SendWr wr = a_->Message(length, kInline);
    wr.sge.length = length;
    ASSERT_EQ(a_->Post(wr), 0);
    EXPECT_EQ(b_->Next().byte_length, length);
    std::vector<std::byte> expected = Pattern(length, length);
    expected.resize(kTestMessageSize);
    EXPECT_EQ(Contents(b_->ReceiveBuffer(length)), expected);
  }
}

TEST_P(Link, MessagesKeepTheirOrderOverManyLaps) { Stream(10 * kTestDepth); }

TEST_P(Link, InlineDataNeedsNoKeyAndIsCopiedAtOnce) {
  b_->PostReceives(1);
  std::vector<std::byte> data = Pattern(5);
  ASSERT_EQ(a_->Post(SendWr{.flags = kInline,
                            .sge = {data.data(), kTestMessageSize}}),
            0);
  std::ranges::fill(data, std::byte{});
  EXPECT_EQ(b_->Next().status, Status::kSuccess);
  EXPECT_EQ(Contents(b_->ReceiveBuffer(0)), Pattern(5));
}

TEST_P(Link, AChainStopsAtItsBadRequest) {
  b_->PostReceives(3);
  std::vector wrs = {a_->Message(0), a_->Message(1, kInline), a_->Message(2)};
  wrs[1].sge.length = a_->qp->capacity().max_inline_data + 1;
  Chain(wrs);
  const SendWr* bad = nullptr;
  EXPECT_EQ(a_->qp->PostSend(wrs.data(), &bad), EINVAL);
  EXPECT_EQ(bad, &wrs[1]);
  EXPECT_TRUE(InOrder(b_->Await(1), 0, Status::kSuccess));
  EXPECT_TRUE(b_->StaysEmpty());
}

TEST_P(Link, AFullSendQueueRefusesUntilASignalledSendIsPolled) {
  b_->PostReceives(kTestDepth);
  std::vector<SendWr> wrs(kTestDepth + 1);
  for (uint32_t id = 0; id <= kTestDepth; ++id) {
    wrs[id] = a_->Message(id, id == kTestDepth - 1 ? kSignaled : 0);
  }
  Chain(wrs);
  const SendWr* bad = nullptr;
  EXPECT_EQ(a_->qp->PostSend(wrs.data(), &bad), ENOMEM);
  EXPECT_EQ(bad, &wrs.back());
  EXPECT_TRUE(InOrder(b_->Await(kTestDepth), 0, Status::kSuccess));
  EXPECT_EQ(a_->Post(wrs.back()), ENOMEM);
  // Only the signalled one completes, and it frees all their places.
  EXPECT_TRUE(InOrder(a_->Await(1), kTestDepth - 1, Status::kSuccess));
  EXPECT_TRUE(a_->StaysEmpty());
  Stream(kTestDepth);
}

TEST_P(Link, AFullReceiveQueueRefuses) {
  std::vector<RecvWr> wrs(kTestDepth + 1, {.sge = b_->Buffer(0)});
  Chain(wrs);
  const RecvWr* bad = nullptr;
  EXPECT_EQ(b_->qp->PostRecv(wrs.data(), &bad), ENOMEM);
  EXPECT_EQ(bad, &wrs.back());
  Deliver(0);
  b_->Next();
  EXPECT_EQ(b_->Post(wrs.back()), 0);
}

TEST_P(Link, ASendNeedsAReceivePostedInAdvance) {
  ExpectFatal(a_->Message(0, /*flags=*/0), Status::kRnrRetryExceeded);
}

TEST_P(Link, AReceiveThatIsTooSmallFails) {
  ASSERT_EQ(b_->Post(RecvWr{.sge = b_->Buffer(0, 8)}), 0);
  ASSERT_EQ(a_->Post(a_->Message(0)), 0);
  EXPECT_NE(b_->Next().status, Status::kSuccess);
  EXPECT_TRUE(AllZero(b_->local->bytes().subspan(8)));
}

TEST_P(Link, AReceiveWithAWrongLkeyFails) {
  RecvWr wr{.sge = b_->Buffer(0)};
  wr.sge.lkey = b_->shared->lkey();
  ASSERT_EQ(b_->Post(wr), 0);
  ASSERT_EQ(a_->Post(a_->Message(0)), 0);
  EXPECT_NE(b_->Next().status, Status::kSuccess);
  EXPECT_TRUE(AllZero(b_->local->bytes()));
}

TEST_P(Link, ASendFromBeyondItsRegionFails) {
  b_->PostReceives(1);
  ExpectFatal({.sge = a_->Buffer(kTestRegionSize - 1)},
              Status::kLocalProtectionError);
}

TEST_P(Link, ASendFromAFreedRegionFails) {
  b_->PostReceives(2);
  auto region = Must(a_->pd->AllocateRegion(kPageSize, kLocalWrite));
  const SendWr wr{
      .flags = kSignaled,
      .sge = {region->bytes().data(), kTestMessageSize, region->lkey()}};
  ASSERT_EQ(a_->Post(wr), 0);
  EXPECT_EQ(a_->Next().status, Status::kSuccess);
  region.reset();
  ExpectFatal(wr, Status::kLocalProtectionError);
}

// RDMA writes.

TEST_P(Link, AWriteLandsBeforeTheSendThatFollowsIt) {
  constexpr uint32_t kOffset = 1001;
  constexpr uint32_t kLength = 10000;  // Several packets at any MTU.
  b_->PostReceives(1);
  std::vector wrs = {a_->Write(*b_->shared, kOffset, kLength), a_->Message(1)};
  Chain(wrs);
  ASSERT_EQ(a_->Post(wrs[0]), 0);
  EXPECT_EQ(b_->Next().opcode, Opcode::kRecv);
  const std::span<std::byte> bytes = b_->shared->bytes();
  EXPECT_TRUE(std::ranges::equal(bytes.subspan(kOffset, kLength),
                                 Pattern(kOffset, kLength)));
  EXPECT_TRUE(AllZero(bytes.first(kOffset)));
  EXPECT_TRUE(AllZero(bytes.subspan(kOffset + kLength)));
  const std::vector<Completion> done = a_->Await(2);
  EXPECT_TRUE(InOrder(done, 0, Status::kSuccess));
  EXPECT_EQ(done[0].opcode, Opcode::kRdmaWrite);
}

TEST_P(Link, AWriteMayEndAtTheLastByteButNotPastIt) {
  ASSERT_EQ(a_->Post(a_->Write(*b_->shared, kTestRegionSize - 8, 8)), 0);
  EXPECT_EQ(a_->Next().status, Status::kSuccess);
  EXPECT_TRUE(b_->StaysEmpty());
  ExpectFatal(a_->Write(*b_->shared, kTestRegionSize - 8, 9),
              Status::kRemoteAccessError);
}

TEST_P(Link, AWriteBeforeTheRegionFails) {
  ExpectFatal(a_->Write(*b_->shared, -1, 8), Status::kRemoteAccessError);
  EXPECT_TRUE(AllZero(b_->shared->bytes()));
}

TEST_P(Link, AWriteToALocalRegionFails) {
  ExpectFatal(a_->Write(*b_->local, 0, 8), Status::kRemoteAccessError);
  EXPECT_TRUE(AllZero(b_->local->bytes()));
}

TEST_P(Link, AWriteToAnotherDomainFails) {
  const TestEnd other(b_->device);
  ExpectFatal(a_->Write(*other.shared, 0, 8), Status::kRemoteAccessError);
  EXPECT_TRUE(AllZero(other.shared->bytes()));
}

TEST_P(Link, AWriteToAFreedRegionFails) {
  const SendWr wr = a_->Write(*b_->shared, 0, 8);
  b_->shared.reset();
  b_->CarryGrantsTo(*a_);
  ExpectFatal(wr, Status::kRemoteAccessError);
}

TEST_P(Provider, AWriteNeedsTheQueuePairsPermission) {
  QpAttr attr = b_->AttrFor(QpState::kInit, *a_);
  attr.access = kLocalWrite;
  ASSERT_EQ(b_->qp->Modify(attr, kInitMask), 0);
  Connect(*a_, *b_);
  ASSERT_EQ(a_->Post(a_->Write(*b_->shared, 0, 8)), 0);
  EXPECT_NE(a_->Next().status, Status::kSuccess);
  EXPECT_TRUE(AllZero(b_->shared->bytes()));
}

// Events.

TEST_P(Link, ArmingGivesOneEvent) {
  b_->PostReceives(3);
  Deliver(0);
  EXPECT_FALSE(b_->EventWithin(kMoment));
  EXPECT_FALSE(b_->cq->TakeEvents());
  b_->Next();
  ASSERT_EQ(b_->cq->Arm(/*solicited_only=*/false), 0);
  Deliver(1);
  EXPECT_TRUE(b_->EventWithin(kTestPatience));
  EXPECT_TRUE(b_->cq->MayHaveWork());
  EXPECT_TRUE(b_->cq->TakeEvents());
  Deliver(2);
  EXPECT_FALSE(b_->EventWithin(kMoment));
}

TEST_P(Link, SolicitedOnlyIgnoresOtherSuccesses) {
  b_->PostReceives(2);
  ASSERT_EQ(a_->cq->Arm(/*solicited_only=*/true), 0);
  ASSERT_EQ(b_->cq->Arm(/*solicited_only=*/true), 0);
  Deliver(0);
  EXPECT_FALSE(b_->EventWithin(kMoment));
  Deliver(1, kSolicited);
  EXPECT_TRUE(b_->EventWithin(kTestPatience));
  EXPECT_FALSE(a_->EventWithin(kMoment));
}

TEST_P(Link, ASignalledSendRaisesAnEventAtTheSender) {
  b_->PostReceives(1);
  ASSERT_EQ(a_->cq->Arm(/*solicited_only=*/false), 0);
  ASSERT_EQ(a_->Post(a_->Message(0)), 0);
  EXPECT_TRUE(a_->EventWithin(kTestPatience));
  EXPECT_TRUE(a_->cq->MayHaveWork());
}

TEST_P(Link, AFlushRaisesAnEvent) {
  b_->PostReceives(1);
  ASSERT_EQ(b_->cq->Arm(/*solicited_only=*/false), 0);
  b_->MoveTo(QpState::kErr);
  EXPECT_TRUE(b_->EventWithin(kTestPatience));
}

TEST_P(Link, NoWakeUpIsLostBetweenThreads) {
  constexpr uint32_t kRounds = 2000;
  const auto sleep_for_message = [](const TestEnd& end) {
    std::array<Completion, 1> one{};
    for (bool armed = false;; armed = !armed) {
      while (end.cq->Poll(one) == 1) {
        if (one[0].status != Status::kSuccess) return false;
        if (one[0].opcode == Opcode::kRecv) return true;
      }
      if (armed ? !end.EventWithin(kTestPatience) || !end.cq->TakeEvents()
                : end.cq->Arm(/*solicited_only=*/true) != 0) {
        return false;
      }
    }
  };
  const auto play = [&](const TestEnd& end, bool serves) {
    for (uint32_t round = 0; round < kRounds; ++round) {
      ASSERT_TRUE(serves || sleep_for_message(end)) << round;
      end.PostReceives(1);
      ASSERT_EQ(end.Post(end.Message(0, kSignaled | kSolicited | kInline)), 0);
      ASSERT_TRUE(!serves || sleep_for_message(end)) << round;
    }
  };
  b_->PostReceives(1);
  const std::jthread other([&] { play(*b_, /*serves=*/false); });
  play(*a_, /*serves=*/true);
}

// Errors, and the end of a queue pair.

TEST_P(Link, ErrFlushesWhatHasNotArrivedAndWhatIsPostedLater) {
  b_->PostReceives(5);
  Deliver(0);
  Deliver(1);
  b_->MoveTo(QpState::kErr);
  EXPECT_TRUE(InOrder(b_->Await(2), 0, Status::kSuccess));
  EXPECT_EQ(Contents(b_->ReceiveBuffer(1)), Pattern(1));
  EXPECT_TRUE(InOrder(b_->Await(3), 2, Status::kFlushed));
  ExpectFlushedOrRefused(*b_, RecvWr{.wr_id = 5, .sge = b_->ReceiveBuffer(5)});
  ExpectFlushedOrRefused(*b_, b_->Message(6));
}

TEST_P(Link, AFailedSendFlushesTheReceives) {
  a_->PostReceives(3, 1);
  ASSERT_EQ(a_->Post(a_->Write(*b_->local, 0, 8)), 0);
  std::vector<Completion> all = a_->Await(4);
  std::ranges::sort(all, {}, &Completion::wr_id);
  EXPECT_EQ(all[0].status, Status::kRemoteAccessError);
  EXPECT_TRUE(InOrder(std::span(all).subspan(1), 1, Status::kFlushed));
}

TEST_P(Link, ASendToAQueuePairInErrTimesOut) {
  b_->PostReceives(1);
  b_->MoveTo(QpState::kErr);
  ExpectFatal(a_->Message(0), Status::kRetryExceeded);
}

TEST_P(Link, ASendToADestroyedQueuePairTimesOut) {
  b_->PostReceives(2);
  Deliver(0);
  b_->qp.reset();
  ExpectFatal(a_->Message(1), Status::kRetryExceeded);
}

TEST_P(Link, DrainReturnsEveryRequestEvenFromFullQueues) {
  a_->PostReceives(kTestDepth);
  b_->PostReceives(kTestDepth);
  for (uint32_t id = kTestDepth; id < 2 * kTestDepth; ++id) {
    ASSERT_EQ(a_->Post(a_->Message(id)), 0);
  }
  std::vector<uint64_t> ids;
  EXPECT_EQ(Drain(*a_->qp, *a_->cq, kTestPatience,
                  [&](const Completion& c) { ids.push_back(c.wr_id); }),
            0);
  std::ranges::sort(ids);
  EXPECT_TRUE(std::ranges::equal(ids, std::views::iota(0U, 2 * kTestDepth)));
  EXPECT_TRUE(a_->StaysEmpty());
}

TEST_P(Provider, DrainWorksBeforeRts) {
  a_->Raise(QpState::kInit, *b_);
  a_->PostReceives(3);
  std::vector<Completion> all;
  EXPECT_EQ(Drain(*a_->qp, *a_->cq, kTestPatience,
                  [&](const Completion& c) { all.push_back(c); }),
            0);
  EXPECT_EQ(all.size(), 3U);
  EXPECT_TRUE(InOrder(all, 0, Status::kFlushed));
}

TEST_P(Link, ResetDropsCompletionsAndAllowsANewLife) {
  b_->PostReceives(5, 100);
  Deliver(0);
  for (TestEnd* end : {&*a_, &*b_}) {
    end->MoveTo(QpState::kErr);
    end->MoveTo(QpState::kReset);
    end->psn = end->psn + 12345;
    EXPECT_TRUE(end->StaysEmpty());
  }
  Connect(*a_, *b_);
  Stream(2 * kTestDepth);
}

TEST_P(Link, QueuePairsShareACqAndADeadOnesCompletionsAreDropped) {
  b_->PostReceives(3);
  Deliver(0);
  std::unique_ptr<QueuePair> a_first = std::exchange(a_->qp, a_->NewQp());
  std::unique_ptr<QueuePair> b_first = std::exchange(b_->qp, b_->NewQp());
  Connect(*a_, *b_);
  b_->PostReceives(2, 10);
  Deliver(1);
  std::vector<Completion> both = b_->Await(2);
  std::ranges::sort(both, {}, &Completion::wr_id);
  EXPECT_EQ(both[0].qpn, b_first->qpn());
  EXPECT_EQ(both[1].qpn, b_->qp->qpn());

  std::swap(a_->qp, a_first);
  Deliver(2);
  std::swap(a_->qp, a_first);
  Deliver(3);
  b_first.reset();
  EXPECT_TRUE(InOrder(b_->Await(1), 11, Status::kSuccess));
  EXPECT_TRUE(b_->StaysEmpty());
}

const auto kProviders = testing::Values("shm", "verbs");
const auto kName = [](const auto& info) { return info.param; };
INSTANTIATE_TEST_SUITE_P(, Provider, kProviders, kName);
INSTANTIATE_TEST_SUITE_P(, Link, kProviders, kName);

}  // namespace
}  // namespace smcsock::wr
