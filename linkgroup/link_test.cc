#include "linkgroup/link.h"

#include <gtest/gtest.h>
#include <poll.h>

#include <cstdint>
#include <span>

#include "base/bytes.h"
#include "base/sys.h"
#include "linkgroup/test_groups.h"
#include "wr/messenger.h"

namespace smcsock::linkgroup {
namespace {

// A thread sleeps on the client's link, whose rings are not mapped. A ping is
// a send of its own that gives a completion.
class SleeperTest : public testing::Test, protected TestGroups {
 protected:
  SleeperTest() : TestGroups(/*mapped=*/false) {
    Connect();
    Settle();
    link().TakeEvents();
    link().AddSleeper();
    link().Arm();
  }

  Link& link() { return client.link(); }
  bool Woken() { return sys::PollNow(link().channel_fd(), POLLIN) != 0; }
  // Lets the completions through, after which the link awaits none.
  void ExpectOwnSendsToWakeNoLonger() {
    link().WithholdCompletionsForTest(false);
    link().PollLocking();
    link().TakeEvents();
    ASSERT_TRUE(link().Ping());
    EXPECT_FALSE(Woken());
  }
};

TEST_F(SleeperTest, WakesForItsOwnSendsWhileOneIsAwaited) {
  link().WithholdCompletionsForTest(true);
  const uint64_t count = link().Ping().value_or(0);
  ASSERT_FALSE(link().Completed(count));
  ASSERT_TRUE(link().Ping());
  EXPECT_TRUE(Woken());
  ExpectOwnSendsToWakeNoLonger();
}

TEST_F(SleeperTest, WakesForItsOwnSendsWhileTheSendQueueIsFull) {
  link().WithholdCompletionsForTest(true);
  while (link().HasRoom()) ASSERT_TRUE(link().Ping());
  EXPECT_FALSE(Woken());
  ASSERT_TRUE(link().Ping());
  EXPECT_TRUE(Woken());
  ExpectOwnSendsToWakeNoLonger();
}

TEST(LinkTest, OnlyALaterMessageCoversAWriteThatWentWithoutOne) {
  TestGroups groups(/*mapped=*/false);
  groups.Connect();
  groups.Settle();
  Link& writer = groups.client.link();
  Link& reader = groups.server.link();
  wr::Message cdc{};
  PutField<1>(cdc, 0, kCdcType);
  while (writer.Send({}, cdc)) {
  }
  // The first of these is followed by a scan, which takes the last credit.
  const wr::RdmaWrite write{};
  for (int i = 0; i < 2; ++i) {
    ASSERT_TRUE(
        writer.Send({}, cdc, true, [&] { return std::span(&write, 1); }));
  }
  const uint64_t covering = writer.ArrivalsCoveringWrites();
  while (reader.PollLocking()) {
  }
  EXPECT_EQ(reader.Arrivals(), covering - 1);
  writer.PollLocking();
  reader.PollLocking();
  EXPECT_EQ(reader.Arrivals(), covering);
}

}  // namespace
}  // namespace smcsock::linkgroup
