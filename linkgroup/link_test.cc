#include "linkgroup/link.h"

#include <gtest/gtest.h>
#include <poll.h>

#include <cstdint>

#include "base/bytes.h"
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
  bool Woken() {
    pollfd channel{link().channel_fd(), POLLIN, 0};
    return poll(&channel, 1, 0) == 1;
  }
  // Lets the completions through, after which the link awaits none.
  void ExpectOwnSendsToWakeNoLonger() {
    link().WithholdCompletionsForTest(false);
    link().PollLocking();
    link().TakeEvents();
    ASSERT_TRUE(link().Ping());
    EXPECT_FALSE(Woken());
  }
};

TEST_F(SleeperTest, WakesForThePeerButNotForItsOwnSends) {
  ASSERT_TRUE(link().Ping());
  EXPECT_FALSE(Woken());
  wr::Message cdc{};
  PutField<1>(cdc, 0, kCdcType);
  ASSERT_TRUE(server.link().Send({}, cdc));
  EXPECT_TRUE(Woken());
}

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

}  // namespace
}  // namespace smcsock::linkgroup
