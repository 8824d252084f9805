#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <array>
#include <map>

#include "tests/api/pair.h"

namespace smcsock::test {
namespace {

using Events = std::map<uint64_t, uint32_t>;

class Polling : public BothModes {
 protected:
  Events Wait(int timeout_ms) {
    std::array<smcsock_event, 8> space{};
    const auto events = poller_.Wait(space, timeout_ms);
    EXPECT_TRUE(events) << events.error();
    Events found;
    for (const smcsock_event& event : *events) found[event.tag] = event.events;
    return found;
  }

  Poller poller_ = *Poller::Create();
};
INSTANTIATE_BOTH_MODES(Polling);

TEST_P(Polling, ReportsALevelUntilItIsDrained) {
  ASSERT_FALSE(poller_.Watch(far, SMCSOCK_READABLE, 7));
  EXPECT_EQ(Wait(10), Events());
  Say(near, "x");
  EXPECT_EQ(Wait(kPatience), (Events{{7, SMCSOCK_READABLE}}));
  EXPECT_EQ(Wait(0), (Events{{7, SMCSOCK_READABLE}}));
  EXPECT_EQ(Hear(far, 1), "x");
  EXPECT_EQ(Wait(0), Events());
}

TEST_P(Polling, ReportsAnEdgeOnce) {
  ASSERT_FALSE(poller_.Watch(far, SMCSOCK_READABLE | SMCSOCK_EDGE, 7));
  Say(near, "x");
  EXPECT_EQ(Wait(kPatience), (Events{{7, SMCSOCK_READABLE}}));
  EXPECT_EQ(Wait(0), Events());
}

TEST_P(Polling, ChangesAndRemovesASocket) {
  ASSERT_FALSE(poller_.Watch(far, SMCSOCK_READABLE, 1));
  ASSERT_FALSE(poller_.Watch(far, SMCSOCK_WRITABLE, 2));
  EXPECT_EQ(Wait(kPatience), (Events{{2, SMCSOCK_WRITABLE}}));
  ASSERT_FALSE(poller_.Watch(far, 0, 0));
  EXPECT_EQ(Wait(0), Events());
  EXPECT_EQ(poller_.Watch(far, 0, 0).value(), ENOENT);
}

TEST_P(Polling, ForgetsAClosedOrReleasedSocket) {
  ASSERT_FALSE(poller_.Watch(near, SMCSOCK_WRITABLE, 1));
  ASSERT_FALSE(poller_.Watch(far, SMCSOCK_WRITABLE, 2));
  const int fd = *near.Release();
  EXPECT_FALSE(far.Close());
  EXPECT_EQ(Wait(0), Events());
  close(fd);
}

TEST_P(Polling, SeesThePeerShutDown) {
  ASSERT_FALSE(poller_.Watch(far, SMCSOCK_PEER_SHUTDOWN, 1));
  EXPECT_FALSE(near.Shutdown(SHUT_WR));
  EXPECT_EQ(Wait(kPatience), (Events{{1, SMCSOCK_PEER_SHUTDOWN}}));
}

TEST_P(Polling, ABusySocketDoesNotHideListenersOrOtherDescriptors) {
  Listener listener;
  const int event = eventfd(1, 0);
  ASSERT_FALSE(poller_.Watch(far, SMCSOCK_WRITABLE, 1));
  ASSERT_FALSE(poller_.Watch(listener.socket, SMCSOCK_READABLE, 2));
  ASSERT_FALSE(poller_.Watch(event, SMCSOCK_READABLE, 3));
  const Socket client = *Socket::Connect(listener.address(), Listener::kLength);
  Events seen;
  EXPECT_TRUE(Eventually([&] {
    seen.merge(Wait(kPatience));
    return seen.size() == 3;
  }));
  close(event);
}

// Sleeps in `foreign_wait` until the poller has the one event, many times.
#define EXPECT_WAKES(foreign_wait)                                         \
  for (int i = 0; i < 50; ++i) {                                           \
    const std::jthread sender([this, i] {                                  \
      std::this_thread::sleep_for(std::chrono::microseconds(i % 2 * 500)); \
      Say(near, "x");                                                      \
    });                                                                    \
    do {                                                                   \
      ASSERT_EQ(foreign_wait, 1);                                          \
    } while (Wait(0).empty());                                             \
    EXPECT_EQ(Hear(far, 1), "x");                                          \
  }

TEST_P(Polling, WakesAForeignPoll) {
  ASSERT_FALSE(poller_.Watch(far, SMCSOCK_READABLE, 1));
  pollfd request = {poller_.fd(), POLLIN};
  EXPECT_WAKES(poll(&request, 1, kPatience));
  if (upgraded()) {
    EXPECT_GT(far.Info()->ring_bytes_received, 0);
  }
  // It goes quiet again, so that the foreign loop does not spin.
  EXPECT_TRUE(
      Eventually([&] { return Wait(0).empty() && poll(&request, 1, 0) == 0; }));
}

TEST_P(Polling, WakesAForeignEpoll) {
  const int outer = epoll_create1(0);
  epoll_event event = {EPOLLIN};
  ASSERT_EQ(epoll_ctl(outer, EPOLL_CTL_ADD, poller_.fd(), &event), 0);
  ASSERT_FALSE(poller_.Watch(far, SMCSOCK_READABLE, 1));
  EXPECT_WAKES(epoll_wait(outer, &event, 1, kPatience));
  close(outer);
}

TEST_P(Polling, StaysReadableForAForeignLoopWhileBytesAreLeft) {
  Say(near, "xy");
  ASSERT_FALSE(poller_.Watch(far, SMCSOCK_READABLE, 1));
  pollfd request = {poller_.fd(), POLLIN};
  for (const char* letter : {"x", "y"}) {
    ASSERT_EQ(poll(&request, 1, kPatience), 1);
    EXPECT_EQ(Wait(kPatience).size(), 1);
    EXPECT_EQ(Hear(far, 1), letter);
  }
}

}  // namespace
}  // namespace smcsock::test
