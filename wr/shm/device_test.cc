// What only the shm provider does, and what a bad peer cannot do to it.

#include "wr/shm/device.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <random>
#include <thread>
#include <utility>
#include <vector>

#include "base/mapping.h"
#include "gtest/gtest.h"
#include "wr/shm/doorbell.h"
#include "wr/shm/layout.h"
#include "wr/test_end.h"

namespace smcsock::wr::shm {
namespace {

using Kind = GrantBody::Kind;

MemoryGrant MakeGrant(const GrantBody& body, PrivateFd fd) {
  MemoryGrant grant{.fd = std::move(fd)};
  std::memcpy(grant.data.data(), &body, sizeof body);
  return grant;
}

// Two connected ends, and the view that a bad peer has of their queues.
struct Pair {
  Pair() : a_queue(Intercept(a, b)), b_queue(Intercept(b, a)) { Connect(a, b); }

  static Mapping Intercept(const TestEnd& from, const TestEnd& to) {
    Mapping last;
    while (std::optional<MemoryGrant> grant = from.pd->TakeGrant()) {
      EXPECT_NE(ftruncate(grant->fd.get(), 0), 0) << "it can be shrunk";
      last = Mapping::Shared(grant->fd.get(), QueueSize(kTestDepth));
      EXPECT_EQ(to.pd->Admit(std::move(*grant)), 0);
    }
    return last;
  }

  void Forge(uint32_t number, Psn psn, uint32_t length) const {
    QueueView(b_queue.data(), kTestDepth).slot(number).header =
        Slot::Header(number, psn, length);
  }

  TestEnd a{OpenShmDevice()};
  TestEnd b{OpenShmDevice()};
  Mapping a_queue;
  Mapping b_queue;
};

class Shm : public testing::Test, protected Pair {
 protected:
  int Admit(const GrantBody& body, size_t file_size = kPageSize) {
    return a.pd->Admit(MakeGrant(body, SealedMemfd("test", file_size)));
  }
};

TEST_F(Shm, AMappedRegionIsThePeersAndOutlivesItsRevocation) {
  const uint64_t address = b.shared->remote_address();
  const Rkey rkey = b.shared->rkey();
  EXPECT_NE(address, reinterpret_cast<uintptr_t>(b.shared->bytes().data()));
  EXPECT_FALSE(a.pd->MapRemote(address + 1, rkey, kTestRegionSize));
  EXPECT_FALSE(a.pd->MapRemote(address + 1, rkey, SIZE_MAX));
  EXPECT_FALSE(a.pd->MapRemote(b.local->remote_address(), b.local->rkey(), 1));
  const std::shared_ptr<std::byte> mapped =
      a.pd->MapRemote(address + 9, rkey, 1);
  ASSERT_TRUE(mapped);
  *mapped = std::byte{42};
  EXPECT_EQ(b.shared->bytes()[9], std::byte{42});
  b.shared.reset();
  b.CarryGrantsTo(a);
  EXPECT_FALSE(a.pd->MapRemote(address, rkey, 1));
  EXPECT_EQ(*mapped, std::byte{42});
}

TEST_F(Shm, UntouchedPagesAreNotResident) {
  std::array<unsigned char, kTestRegionSize / kPageSize> resident{};
  ASSERT_EQ(mincore(b.shared->bytes().data(), kTestRegionSize, resident.data()),
            0);
  EXPECT_EQ(std::ranges::count(resident, 1), 0);
}

TEST(ShmCost, ALinkKeepsOneDescriptorAtEachEnd) {
  const int spare = PrivateFd::Spare();
  const Pair pair;
  EXPECT_EQ(PrivateFd::Spare(), spare - 2);
}

TEST_F(Shm, ASendMustFitItsSlot) {
  ASSERT_EQ(b.Post(RecvWr{.sge = b.Buffer(0, 100)}), 0);
  ASSERT_EQ(a.Post(SendWr{.sge = a.Buffer(0, kMaxSendSize + 1)}), 0);
  EXPECT_EQ(a.Next().status, Status::kLocalLengthError);
}

TEST_F(Shm, MayHaveWorkIsFalseWhenIdle) {
  b.PostReceives(2);
  EXPECT_FALSE(b.cq->MayHaveWork());
  ASSERT_EQ(a.Post(a.Message(0)), 0);
  for (const TestEnd* end : {&a, &b}) {
    EXPECT_TRUE(end->cq->MayHaveWork());
    end->Next();
    EXPECT_FALSE(end->cq->MayHaveWork());
  }
  b.MoveTo(QpState::kErr);
  EXPECT_TRUE(b.cq->MayHaveWork());
  b.Next();
  Forge(2, a.psn + 1, 0);
  EXPECT_FALSE(b.cq->MayHaveWork());
}

TEST_F(Shm, AFailureCountsAsSolicited) {
  ASSERT_EQ(a.cq->Arm(/*solicited_only=*/true), 0);
  ASSERT_EQ(a.Post(a.Message(0)), 0);
  EXPECT_TRUE(a.cq->TakeEvents());
}

// Chiefly for the sanitizers.
TEST_F(Shm, OtherThreadsMayWatchAndRegisterMeanwhile) {
  const std::jthread other([this](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      b.cq->MayHaveWork();
      Must(b.pd->AllocateRegion(kPageSize, kLocalWrite));
    }
  });
  for (uint32_t round = 0; round < 200; ++round) {
    b.PostReceives(1);
    ASSERT_EQ(a.Post(a.Message(round, /*flags=*/0)), 0);
    ASSERT_EQ(b.Next().status, Status::kSuccess);
    a.qp = a.NewQp();
    b.qp = b.NewQp();
    Connect(a, b);
  }
}

TEST_F(Shm, RefusesMalformedGrants) {
  EXPECT_EQ(Admit({.version = 0, .kind = Kind::kRegion, .size = 1}), EPROTO);
  EXPECT_EQ(Admit({.size = 1}), EPROTO);
  EXPECT_EQ(Admit({.kind = Kind::kRegion, .size = 0}), EPROTO);
  EXPECT_EQ(Admit({.kind = Kind::kRegion, .size = kPageSize + 1}), EPROTO);
  EXPECT_EQ(Admit({.kind = Kind::kRegion, .size = kMaxRegionSize + 1},
                  2 * kMaxRegionSize),
            EPROTO);
  EXPECT_EQ(Admit({.kind = Kind::kQueue, .size = 0}), EPROTO);
  EXPECT_EQ(Admit({.kind = Kind::kQueue, .size = 3}), EPROTO);
  EXPECT_EQ(Admit({.kind = Kind::kQueue, .size = 1024}), EPROTO);
  EXPECT_EQ(Admit({.kind = Kind::kRegion, .size = 1}), 0);
  EXPECT_EQ(Admit({.kind = Kind::kRegion, .size = 1}), EPROTO);  // Twice.
}

// EPROTO would reset every connection with that peer.
TEST_F(Shm, DoesNotBlameThePeerForOurLackOfAddressSpace) {
  const auto admit = [this] {
    const rlimit none{};
    setrlimit(RLIMIT_AS, &none);
    return Admit({.kind = Kind::kRegion, .size = kPageSize});
  };
  EXPECT_EXIT(_exit(admit()), testing::ExitedWithCode(ENOMEM), "");
}

TEST_F(Shm, RefusesADoorbellThatIsNoSocketOrComesTwice) {
  const GrantBody body{.kind = Kind::kDoorbell};
  EXPECT_EQ(Admit(body), EPROTO);
  Doorbell bell;
  ASSERT_EQ(bell.Open(), 0);
  EXPECT_EQ(a.pd->Admit(MakeGrant(body, bell.NewRinger())), 0);
  EXPECT_EQ(a.pd->Admit(MakeGrant(body, bell.NewRinger())), EPROTO);
}

// Otherwise it would work while the peer spins, and stall when it sleeps.
TEST_F(Shm, AQueueWhoseDoorbellWasLostCannotBeReached) {
  a.qp = a.NewQp();
  b.qp = b.NewQp();
  while (std::optional<MemoryGrant> grant = b.pd->TakeGrant()) {
    GrantBody body;
    std::memcpy(static_cast<void*>(&body), grant->data.data(), sizeof body);
    const bool lost = body.kind == Kind::kDoorbell;
    if (lost) grant->fd.Reset();
    EXPECT_EQ(a.pd->Admit(std::move(*grant)), lost ? EMFILE : 0);
  }
  Connect(a, b);
  b.PostReceives(1);
  ASSERT_EQ(a.Post(a.Message(0)), 0);
  EXPECT_EQ(a.Next().status, Status::kRetryExceeded);
}

TEST_F(Shm, RefusesMemoryThatCouldShrink) {
  PrivateFd fd = PrivateFd::Open([] { return memfd_create("unsealed", 0); });
  ASSERT_TRUE(ResizeFile(fd.get(), kPageSize));
  const GrantBody body{.kind = Kind::kRegion, .size = kPageSize};
  EXPECT_EQ(a.pd->Admit(MakeGrant(body, std::move(fd))), EPROTO);
  EXPECT_EQ(a.pd->Admit(MakeGrant(body, {})), EMFILE);
}

TEST_F(Shm, LimitsHowMuchAPeerCanGrant) {
  uint32_t key = 0;
  while (key < 1000 &&
         Admit({.kind = Kind::kQueue, .key = key, .size = 1}) == 0) {
    ++key;
  }
  EXPECT_GT(key, 8U);
  EXPECT_LT(key, 1000U);
}

TEST_F(Shm, AdmitsMoreRegionsAsWeHaveMoreOfOurOwn) {
  uint32_t key = 0;
  const auto fill = [&] {
    while (key < 1000 &&
           Admit({.kind = Kind::kRegion, .key = key, .size = 1}) == 0) {
      ++key;
    }
    return key;
  };
  const uint32_t before = fill();
  EXPECT_LT(before, 300U);
  std::vector<Created<MemoryRegion>> ours;
  for (const TestEnd* end : {&a, &b}) {
    for (int i = 0; i < 100; ++i) {
      ours.push_back(end->pd->AllocateRegion(kPageSize, kLocalWrite));
    }
  }
  EXPECT_EQ(fill(), before + 100);
}

TEST(ShmForgery, ASlotWithABadLengthOrPsnEndsTheQueuePair) {
  for (const auto& [skipped, length] :
       {std::pair(0U, kMaxSendSize + 1), std::pair(1U, kTestMessageSize)}) {
    const Pair pair;
    ASSERT_EQ(pair.b.Post(RecvWr{.sge = pair.b.Buffer(0, 255)}), 0);
    pair.Forge(1, pair.a.psn + skipped, length);
    EXPECT_EQ(pair.b.Next().status, Status::kFlushed);
    EXPECT_EQ(pair.b.qp->Query().state, QpState::kErr);
  }
}

TEST_F(Shm, ASlotWithNoReceiveEndsTheQueuePair) {
  Forge(1, a.psn, 0);
  EXPECT_TRUE(b.StaysEmpty());
  EXPECT_EQ(b.qp->Query().state, QpState::kErr);
}

// Keeps an end busy, and checks that it gets back only what it posted.
void Exercise(const TestEnd& end, uint64_t& next_receive) {
  const int error = end.Post(end.Message(0, kSignaled | kSolicited));
  EXPECT_TRUE(error == 0 || error == ENOMEM);
  EXPECT_EQ(end.cq->Arm(/*solicited_only=*/false), 0);
  end.cq->TakeEvents();
  std::array<Completion, 4 * kTestDepth> batch{};
  const size_t count = end.cq->Poll(batch);
  EXPECT_LE(count, 2 * kTestDepth);
  for (const Completion& completion : std::span(batch).first(count)) {
    if (completion.opcode != Opcode::kRecv) continue;
    EXPECT_EQ(completion.wr_id, next_receive);
    EXPECT_LE(completion.byte_length, kTestMessageSize);
    end.PostReceives(1, kTestDepth + next_receive++);
  }
}

TEST(ShmForgery, ScribblingAtWorstEndsTheQueuePair) {
  int failed = 0;
  for (uint32_t seed = 1; seed <= 100; ++seed) {
    std::minstd_rand random(seed);
    const Pair pair;
    pair.a.PostReceives(kTestDepth);
    pair.b.PostReceives(kTestDepth);
    std::array<uint64_t, 2> next_receive{};
    for (int step = 0; step < 200; ++step) {
      // From a few bytes a step, which reach deep, up to all of them.
      for (size_t i = 0; i < size_t{1} << (seed % 14); ++i) {
        const Mapping& queue = random() % 2 == 0 ? pair.a_queue : pair.b_queue;
        queue.data()[random() % queue.size()] =
            static_cast<std::byte>(random());
      }
      Exercise(pair.a, next_receive[0]);
      Exercise(pair.b, next_receive[1]);
    }
    failed += pair.a.qp->Query().state == QpState::kErr ? 1 : 0;
  }
  EXPECT_GT(failed, 0);
}

}  // namespace
}  // namespace smcsock::wr::shm
