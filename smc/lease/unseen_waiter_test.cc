#include "smc/lease/unseen_waiter.h"

#include <gtest/gtest.h>

namespace smcsock {
namespace {

// So late that the wait was a stall, and that any read follows at once.
Nanos Later() { return Now() + 60 * kSecond; }

template <typename Lease>
bool IsFoundAfterTwo(Lease lease) {
  UnseenWaiter waiter;
  waiter.Reset();
  lease(waiter);
  EXPECT_FALSE(waiter.found());
  lease(waiter);
  return waiter.found();
}

TEST(UnseenWaiterTest, IsFoundThoughItBeganToWaitBeforeTheLease) {
  EXPECT_TRUE(IsFoundAfterTwo([](UnseenWaiter& waiter) {
    waiter.OnEmptyTcp();
    waiter.OnNewLease(Now());
    waiter.OnRingEnded(0, 64, 0, Later());
    waiter.OnRead();
  }));
}

TEST(UnseenWaiterTest, IsFoundThoughItReadsBeforeTheEndIsKnown) {
  EXPECT_TRUE(IsFoundAfterTwo([](UnseenWaiter& waiter) {
    waiter.OnNewLease(Now());
    waiter.OnEmptyRing(0, Now());
    waiter.OnRingEnded(64, 64, 0, Later());
  }));
}

TEST(UnseenWaiterTest, IsFoundThoughItWaitsAgainBeforeTheEndIsKnown) {
  EXPECT_TRUE(IsFoundAfterTwo([](UnseenWaiter& waiter) {
    waiter.OnNewLease(Now());
    waiter.OnEmptyRing(0, Now());
    waiter.OnEmptyRing(64, Later());
    waiter.OnEmptyRing(64, Later());
    waiter.OnRingEnded(64, 64, 0, Later());
  }));
}

TEST(UnseenWaiterTest, AReaderThatHadReadBeforeTheEndIsNotOne) {
  EXPECT_FALSE(IsFoundAfterTwo([](UnseenWaiter& waiter) {
    waiter.OnNewLease(Now());
    waiter.OnEmptyRing(0, Now());
    waiter.OnRingEnded(64, 64, 64, Later());
  }));
}

TEST(UnseenWaiterTest, NorIsOneThatTheRingHasWoken) {
  EXPECT_FALSE(IsFoundAfterTwo([](UnseenWaiter& waiter) {
    waiter.OnNewLease(Now());
    waiter.OnEmptyRing(0, Now());
    waiter.OnEmptyRing(64, Later());
    waiter.OnEmptyRing(128, Later());
    waiter.OnRingEnded(128, 192, 128, Later());
    waiter.OnRead();
  }));
}

}  // namespace
}  // namespace smcsock
