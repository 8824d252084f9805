#include "wr/messenger.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <random>

#include "wr/shm/device.h"
#include "wr/test_end.h"

namespace smcsock::wr {
namespace {

using Priority = Messenger::Priority;

// Sends numbered messages, and checks the numbers that it gets.
struct End {
  bool Send(Priority priority = Priority::kData) {
    if (!messenger->HasCredit(priority) || !messenger->HasRoom(priority)) {
      return false;
    }
    Message message{};
    PutField<8>(message, 0, sent++);
    messenger->Post({}, &message, 0);
    return true;
  }
  void Poll() {
    messenger->Poll(
        [this](Bytes message) { EXPECT_EQ(GetField<8>(message, 0), got++); });
  }

  TestEnd base{OpenShmDevice()};
  std::unique_ptr<Messenger> messenger =
      Must(Messenger::Create(*base.device, *base.pd));
  uint64_t sent = 0;
  uint64_t got = 0;
};

class MessengerTest : public testing::Test {
 protected:
  void SetUp() override {
    a_.base.CarryGrantsTo(b_.base);
    b_.base.CarryGrantsTo(a_.base);
    ASSERT_TRUE(a_.messenger->ReadyToReceive(b_.messenger->local()));
    ASSERT_TRUE(b_.messenger->ReadyToReceive(a_.messenger->local()));
    ASSERT_TRUE(a_.messenger->ReadyToSend());
    ASSERT_TRUE(b_.messenger->ReadyToSend());
  }

  End a_, b_;
};

TEST_F(MessengerTest, EachPriorityLeavesCreditsForTheNext) {
  for (const Priority priority : {Priority::kData, Priority::kControl,
                                  Priority::kLastResort, Priority::kCredit}) {
    while (a_.Send(priority)) a_.Poll();
    EXPECT_EQ(a_.sent, Messenger::kReceiveDepth - static_cast<int>(priority));
  }
  EXPECT_FALSE(a_.messenger->failed());

  b_.Poll();
  EXPECT_EQ(b_.got, Messenger::kReceiveDepth);
  EXPECT_TRUE(b_.messenger->OwesCredits());
  ASSERT_TRUE(b_.Send(Priority::kCredit));
  EXPECT_FALSE(b_.messenger->OwesCredits());
  a_.Poll();
  EXPECT_TRUE(a_.Send());
}

// RNR is not retried, so a send without a receive would fail the queue pair.
TEST_F(MessengerTest, CreditsPreventRnrWhileTheCountersWrap) {
  std::mt19937 random(1);
  for (int round = 0; round < 5000 && std::min(a_.got, b_.got) < 70000;
       ++round) {
    End& end = random() % 2 == 0 ? a_ : b_;
    for (uint32_t burst = random() % 700; burst > 0 && end.Send(); --burst) {
    }
    if (random() % 3 != 0) end.Poll();
    if (end.messenger->OwesCredits()) end.Send(Priority::kCredit);
    ASSERT_FALSE(end.messenger->failed());
  }
  EXPECT_GE(std::min(a_.got, b_.got), 70000U);
}

TEST_F(MessengerTest, IgnoringCreditsIsRnr) {
  for (uint32_t i = 0; i <= Messenger::kReceiveDepth; ++i) {
    Message message{};
    a_.messenger->Post({}, &message, kSignaled);
    a_.Poll();
    EXPECT_EQ(a_.messenger->failed(), i == Messenger::kReceiveDepth);
  }
}

TEST_F(MessengerTest, SignalsFewSendsAndCountsThemAll) {
  constexpr uint64_t kCount = 128;
  for (uint64_t i = 0; i < kCount; ++i) ASSERT_TRUE(a_.Send());
  a_.Poll();
  b_.Poll();
  const Messenger::Counters& counters = a_.messenger->counters();
  EXPECT_EQ(counters.posts, kCount);
  EXPECT_EQ(counters.work_requests, kCount);
  EXPECT_EQ(counters.send_completions, kCount / 32);
  EXPECT_EQ(a_.messenger->completed(), kCount);
  EXPECT_EQ(b_.messenger->counters().receive_completions, kCount);
}

TEST_F(MessengerTest, OnlyCompletionsFreeTheSendQueue) {
  while (a_.Send()) {
  }
  EXPECT_TRUE(a_.messenger->HasCredit(Priority::kData));
  EXPECT_TRUE(a_.Send(Priority::kControl));
  a_.Poll();
  EXPECT_TRUE(a_.Send());
  EXPECT_FALSE(a_.messenger->failed());
}

TEST_F(MessengerTest, WriteAndMessageAreOnePost) {
  constexpr uint32_t kSize = 5000;
  const Sge source = a_.base.Buffer(0, kSize);
  std::ranges::copy(Pattern(7, kSize), source.address);
  const MemoryRegion& target = *b_.base.shared;
  const RdmaWrite write{source, true, target.remote_address(), target.rkey()};
  Message message{};
  a_.messenger->Post({&write, 1}, &message, 0);
  EXPECT_EQ(a_.messenger->counters().posts, 1U);
  EXPECT_EQ(a_.messenger->counters().work_requests, 2U);
  b_.Poll();
  EXPECT_EQ(b_.got, 1U);
  EXPECT_TRUE(
      std::ranges::equal(target.bytes().first(kSize), Pattern(7, kSize)));
}

TEST_F(MessengerTest, AFailedCompletionFailsTheMessenger) {
  const RdmaWrite write{a_.base.Buffer(0), true, 0, Rkey{0xbad}};
  a_.messenger->Post({&write, 1}, nullptr, 0);
  a_.Poll();
  EXPECT_TRUE(a_.messenger->failed());
  EXPECT_EQ(a_.messenger->completed(), 0U);
  EXPECT_EQ(a_.messenger->qp().remembered().state, QpState::kErr);
}

}  // namespace
}  // namespace smcsock::wr
