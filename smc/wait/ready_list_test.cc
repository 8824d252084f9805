#include "smc/wait/ready_list.h"

#include <array>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace smcsock {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

struct FakeEntry final : ReadyList::Entry {
  explicit FakeEntry(int number) : id(number) {}
  uint32_t Pending() override { return events; }
  bool Report(uint32_t pending, epoll_event& out) override {
    out = {pending, {.fd = id}};
    return stays;
  }

  int id;
  uint32_t events = EPOLLIN;
  bool stays = false;
};

class ReadyListTest : public testing::Test {
 protected:
  ReadyListTest() {
    for (FakeEntry& entry : entries_) list_.Add(entry);
  }

  std::vector<int> Collect(size_t room = 8) {
    std::vector<epoll_event> events(room);
    events.resize(list_.Collect(events));
    std::vector<int> ids(events.size());
    for (size_t i = 0; i < ids.size(); ++i) ids[i] = events[i].data.fd;
    return ids;
  }

  std::array<FakeEntry, 3> entries_{FakeEntry(0), FakeEntry(1), FakeEntry(2)};
  ReadyList list_;
};

TEST_F(ReadyListTest, ReportsInOrderOfFirstArrival) {
  list_.Add(entries_[0]);
  EXPECT_THAT(Collect(), ElementsAre(0, 1, 2));
  EXPECT_TRUE(list_.empty());
}

TEST_F(ReadyListTest, DropsWhatIsNoLongerReady) {
  entries_[1].events = 0;
  entries_[1].stays = true;
  EXPECT_THAT(Collect(), ElementsAre(0, 2));
  EXPECT_TRUE(list_.empty());
}

TEST_F(ReadyListTest, EntriesThatStayComeOnceInEachCallAndTakeTurns) {
  for (FakeEntry& entry : entries_) entry.stays = true;
  EXPECT_THAT(Collect(), ElementsAre(0, 1, 2));
  EXPECT_THAT(Collect(2), ElementsAre(0, 1));
  EXPECT_THAT(Collect(2), ElementsAre(2, 0));
  EXPECT_THAT(Collect(0), IsEmpty());
}

TEST_F(ReadyListTest, RemovesFromAnyPlace) {
  list_.Remove(entries_[1]);
  list_.Remove(entries_[1]);
  list_.Remove(entries_[2]);
  list_.Add(entries_[1]);
  list_.Remove(entries_[0]);
  list_.Add(entries_[2]);
  EXPECT_THAT(Collect(), ElementsAre(1, 2));
}

TEST_F(ReadyListTest, AnyPendingLooksPastIdleEntriesAndReportsNothing) {
  entries_[0].events = entries_[1].events = 0;
  EXPECT_TRUE(list_.AnyPending());
  EXPECT_TRUE(list_.AnyPending());
  entries_[2].events = 0;
  EXPECT_FALSE(list_.AnyPending());
}

}  // namespace
}  // namespace smcsock
