#include "smc/socket/trigger.h"

#include <gtest/gtest.h>

#include "base/settings.h"

namespace smcsock {
namespace {

constexpr Nanos kStart = 10 * kSecond;

int CallsUntilDue(bool is_opener, bool eager, size_t bytes, Nanos pause) {
  Trigger trigger;
  trigger.Reset(is_opener, eager);
  int calls = 0;
  while (!trigger.Due(kStart + calls * pause)) {
    trigger.Count(bytes);
    ++calls;
  }
  return calls;
}

// How long steady traffic takes to bring the next attempt.
Nanos Delay(Trigger& trigger, Nanos now) {
  trigger.Count(1 << 20);
  Nanos delay = 0;
  while (!trigger.Due(now + delay)) delay += kMillisecond;
  return delay;
}

TEST(TriggerTest, WaitsForTrafficUnlessEager) {
  EXPECT_EQ(CallsUntilDue(true, true, 1, 0), 0);
  EXPECT_EQ(CallsUntilDue(true, false, 1 << 20, 0), 1);
  EXPECT_GT(CallsUntilDue(false, false, 1, 0), 8);
  // The acceptor is ready first.
  EXPECT_GT(CallsUntilDue(true, false, 1, 0),
            CallsUntilDue(false, false, 1, 0));
  // Slow but steady traffic takes well under a second.
  EXPECT_LE(CallsUntilDue(true, false, 1, 100 * kMillisecond), 5);
}

TEST(TriggerTest, AllButStopsProbingAPlainPeerOnAnotherHost) {
  Trigger trigger;
  trigger.Reset(/*is_opener=*/false, /*eager=*/false);
  trigger.SetRemote();
  int probes = 0;
  for (Nanos now = kStart; now < kStart + 3600 * kSecond; ++probes) {
    trigger.Failed(now);
    now += Delay(trigger, now);
  }
  EXPECT_LT(probes, 60);
}

TEST(TriggerTest, RunsOneAttemptAtATimeAndBacksOff) {
  Trigger trigger;
  trigger.Reset(/*is_opener=*/true, /*eager=*/false);
  Nanos last = 0;
  for (int failures = 0; failures < 5; ++failures) {
    ASSERT_TRUE(trigger.Begin());
    EXPECT_FALSE(trigger.Begin());
    trigger.Failed(kStart);
    const Nanos delay = Delay(trigger, kStart);
    EXPECT_GT(delay, last);
    last = delay;
  }
  EXPECT_FALSE(trigger.hopeful());
  for (int failures = 0; failures < 100; ++failures) trigger.Failed(kStart);
  EXPECT_EQ(Delay(trigger, kStart), 60 * kSecond);
}

TEST(TriggerTest, OnlyHandBacksInQuickSuccessionAddUp) {
  Trigger trigger;
  trigger.Reset(/*is_opener=*/true, /*eager=*/false);
  const auto after = [&](Nanos lease, Reason reason) {
    trigger.Upgraded(kStart);
    trigger.HandedBack(kStart + lease, reason);
    return Delay(trigger, kStart + lease);
  };
  const Nanos first = after(0, Reason::kStalled);
  EXPECT_LT(first, kSecond);
  EXPECT_GT(after(0, Reason::kStalled), first);
  EXPECT_EQ(after(0, Reason::kResizing), 0);
  EXPECT_EQ(after(2 * kSecond, Reason::kStalled), first);
}

TEST(TriggerTest, AStreamBetweenHostsStartsWithALargerRing) {
  Trigger trigger;
  for (int i = 0; i < 100; ++i) trigger.CountWrite(64);
  EXPECT_EQ(trigger.WantedRingSize(), kMinRingSize);
  trigger.SetRemote();
  EXPECT_EQ(trigger.WantedRingSize(), 64U << 10);
  trigger.CountRead();
  EXPECT_EQ(trigger.WantedRingSize(), kMinRingSize);
}

TEST(TriggerTest, SizesTheRingByTheLargestWrite) {
  Trigger trigger;
  EXPECT_EQ(trigger.WantedRingSize(), kMinRingSize);
  trigger.CountWrite(10'000);
  trigger.CountWrite(1);
  EXPECT_EQ(trigger.WantedRingSize(), 64U << 10);
  trigger.Outgrew(64 << 10, 1);
  EXPECT_GT(trigger.WantedRingSize(), 64U << 10);
  trigger.CountWrite(1 << 30);
  EXPECT_EQ(trigger.WantedRingSize(), Trigger::kBulkRingSize);
}

}  // namespace
}  // namespace smcsock
