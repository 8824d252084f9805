#include "tools/bench/histogram.h"

#include <gtest/gtest.h>

namespace smcsock::bench {
namespace {

TEST(Histogram, KeepsAnyValueClosely) {
  for (const uint64_t value : {0UL, 1UL, 255UL, 256UL, 999'999UL, UINT64_MAX}) {
    Histogram histogram;
    histogram.Add(value);
    EXPECT_NEAR(histogram.Quantile(0.5), value, value * 0.004);
  }
}

TEST(Histogram, QuantilesSpanMergedParts) {
  Histogram low;
  Histogram all;
  for (uint64_t i = 0; i < 10'000; ++i) (i < 3000 ? low : all).Add(i);
  low.AddTo(all);
  EXPECT_EQ(all.count(), 10'000);
  EXPECT_NEAR(all.Quantile(0.5), 5000, 20);
  EXPECT_NEAR(all.Quantile(0.99), 9900, 40);
}

}  // namespace
}  // namespace smcsock::bench
