#include "smc/rendezvous/shared/guess_limit.h"

#include <gtest/gtest.h>

namespace smcsock::shared {
namespace {

TEST(GuessLimit, EachFailureCountsForOnePeriod) {
  GuessLimit limit;
  for (int i = 0; i < GuessLimit::kMostFailures; ++i) {
    EXPECT_GE(limit.Take(i * kSecond), 0);
  }
  EXPECT_FALSE(limit.Allows(GuessLimit::kPeriod - 1));
  EXPECT_GE(limit.Take(GuessLimit::kPeriod), 0);
  EXPECT_LT(limit.Take(GuessLimit::kPeriod), 0);
}

TEST(GuessLimit, SuccessesAreFree) {
  GuessLimit limit;
  for (int i = 0; i < 10 * GuessLimit::kMostFailures; ++i) {
    const int ticket = limit.Take(kSecond);
    ASSERT_GE(ticket, 0);
    limit.Refund(ticket);
  }
}

}  // namespace
}  // namespace smcsock::shared
