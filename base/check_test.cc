// This test is always a debug build.

#include "base/check.h"

#include "gtest/gtest.h"

namespace smcsock {
namespace {

static_assert(kDebugBuild);

TEST(CheckDeathTest, AFalseConditionEndsTheProcessAndIsNamed) {
  const int two = 2;
  EXPECT_DEATH(SMCSOCK_DCHECK(two == 3), "check_test.cc:[0-9]+: two == 3");
}

TEST(Check, ATrueConditionIsEvaluatedOnce) {
  int evaluations = 0;
  SMCSOCK_DCHECK(++evaluations > 0);
  EXPECT_EQ(evaluations, 1);
}

}  // namespace
}  // namespace smcsock
