#include "smc/wait/epoll_trigger.h"

#include "gtest/gtest.h"

namespace smcsock {
namespace {

constexpr uint64_t kTag = 42;

class EpollTriggerTest : public testing::Test {
 protected:
  void Arm(uint32_t events) { trigger_.Arm({events, {.u64 = kTag}}); }

  // What a wait reports for a socket that is on the ready list.
  uint32_t Wait(uint32_t readiness, bool sending_ended = false) {
    const auto traffic = [this] { return traffic_; };
    const uint32_t pending =
        trigger_.Pending(readiness, sending_ended, traffic);
    if (pending == 0) return 0;
    epoll_event event{};
    stays_ = trigger_.Report(pending, event, traffic);
    EXPECT_TRUE(event.data.u64 == kTag);
    return event.events;
  }

  EpollTrigger trigger_;
  uint64_t traffic_ = 0;
  bool stays_ = false;
};

TEST_F(EpollTriggerTest, ReportsWhatWasAskedForAndAlwaysErrorsAndHangUps) {
  Arm(EPOLLIN);
  EXPECT_EQ(Wait(EPOLLOUT | EPOLLRDHUP), 0);
  EXPECT_EQ(Wait(EPOLLIN | EPOLLOUT), EPOLLIN);
  Arm(0);
  EXPECT_EQ(Wait(EPOLLIN | EPOLLERR | EPOLLHUP), EPOLLERR | EPOLLHUP);
}

TEST_F(EpollTriggerTest, LevelTriggeredRepeats) {
  Arm(EPOLLOUT);
  EXPECT_EQ(Wait(EPOLLOUT), EPOLLOUT);
  EXPECT_TRUE(stays_);
  EXPECT_EQ(Wait(EPOLLOUT), EPOLLOUT);
}

TEST_F(EpollTriggerTest, OneShotIsSilentEvenAboutErrorsUntilItIsArmedAgain) {
  Arm(EPOLLIN | EPOLLONESHOT);
  EXPECT_EQ(Wait(EPOLLIN), EPOLLIN);
  EXPECT_FALSE(stays_);
  EXPECT_EQ(Wait(EPOLLIN | EPOLLERR), 0);
  Arm(EPOLLIN | EPOLLONESHOT);
  EXPECT_EQ(Wait(EPOLLIN), EPOLLIN);
}

TEST_F(EpollTriggerTest, EachArrivalIsAnEdgeThatAlsoSaysWritable) {
  Arm(EPOLLIN | EPOLLOUT | EPOLLET);
  EXPECT_EQ(Wait(EPOLLIN | EPOLLOUT), EPOLLIN | EPOLLOUT);
  EXPECT_FALSE(stays_);
  EXPECT_EQ(Wait(EPOLLIN | EPOLLOUT), EPOLLIN | EPOLLOUT);
}

TEST_F(EpollTriggerTest, AWritableEdgeRepeatsOnlyAfterAChange) {
  Arm(EPOLLOUT | EPOLLET);
  EXPECT_EQ(Wait(EPOLLOUT), EPOLLOUT);
  EXPECT_EQ(Wait(EPOLLOUT), 0);
  traffic_ += 1;
  EXPECT_EQ(Wait(EPOLLOUT), EPOLLOUT) << "after traffic";
  EXPECT_EQ(Wait(0), 0);
  EXPECT_EQ(Wait(EPOLLOUT), EPOLLOUT) << "after it was full";
  trigger_.ForgetWritable();
  EXPECT_EQ(Wait(EPOLLOUT), EPOLLOUT) << "after news of room";
  Arm(EPOLLOUT | EPOLLET);
  EXPECT_EQ(Wait(EPOLLOUT), EPOLLOUT) << "after it was armed again";
  EXPECT_EQ(Wait(EPOLLOUT, /*sending_ended=*/true), EPOLLOUT);
}

TEST_F(EpollTriggerTest, AnUpgradeDoesNotRepeatTheKernelsEdge) {
  Arm(EPOLLOUT | EPOLLET);
  trigger_.NoteWritableAtStart();
  EXPECT_EQ(Wait(EPOLLOUT), 0);
}

}  // namespace
}  // namespace smcsock
