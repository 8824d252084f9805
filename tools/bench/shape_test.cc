#include "tools/bench/shape.h"

#include <set>
#include <stdexcept>

#include "gtest/gtest.h"

namespace smcsock::bench {
namespace {

TEST(Shape, HasOneTextForAnyOrderOfItsWords) {
  EXPECT_EQ(Shape::Parse(" clients=8,reply=64  life=20").Text(),
            "life=20 clients=8");
  EXPECT_EQ(Shape::Parse("").Text(), "life=0");
}

TEST(Shape, RefusesWhatItCannotRun) {
  for (const char* text : {"lfe=1", "life", "life=-1", "life=1.5", "reply=0",
                           "clients=99999999999", "epoll=2", "exit=1"}) {
    EXPECT_THROW(Shape::Parse(text), std::invalid_argument) << text;
  }
}

TEST(Grid, ASampleFollowsItsSeedAndRepeatsNoMix) {
  EXPECT_EQ(SampleGrid(1, 7)[0].Text(), SampleGrid(9, 7)[0].Text());
  EXPECT_NE(SampleGrid(1, 7)[0].Text(), SampleGrid(1, 8)[0].Text());
  std::set<std::string> texts;
  for (const Shape& shape : SampleGrid(1'000'000, 1)) {
    EXPECT_TRUE(texts.insert(Shape::Parse(shape.Text()).Text()).second);
  }
  EXPECT_EQ(texts.size(), 4050);
}

}  // namespace
}  // namespace smcsock::bench
