// Both ends of a link group in one thread, on the shm provider, for tests.

#ifndef SMCSOCK_LINKGROUP_TEST_GROUPS_H_
#define SMCSOCK_LINKGROUP_TEST_GROUPS_H_

#include <deque>
#include <memory>

#include "base/clock.h"
#include "linkgroup/control_channel.h"
#include "linkgroup/link_group.h"
#include "wr/types.h"

namespace smcsock::linkgroup {

// Keeps what it is given until the test delivers it.
class TestChannel final : public ControlChannel {
 public:
  int fd() const override { return -1; }
  Result Send(Bytes message, int fd) override;
  Result Receive(ControlMessage& message) override;

 private:
  std::deque<ControlMessage> queue_;
};

struct TestGroup {
  TestGroup(Role role, wr::Mtu mtu);

  LinkGroup::LinkEntry& first() { return group.links().front(); }
  Link& link() { return *first().link; }

  RingBudget budget{.limit = size_t{64} << 20};
  TestChannel sent;
  LinkGroup group;
};

// Methods throw if a group refuses something, which fails the test.
struct TestGroups {
  // Leaves each end with a link in INIT.
  explicit TestGroups(bool mapped, wr::Mtu client_mtu = wr::Mtu::k4096,
                      wr::Mtu server_mtu = wr::Mtu::k4096);

  // What CLC does on first contact. CONFIRM LINK is then on its way.
  void Connect();
  // Returns whether there was any control message to deliver.
  bool Deliver(TestGroup& from, TestGroup& to) const;
  // Runs both ends until they fall silent.
  void Settle();

  Nanos now = kSecond;
  TestGroup client;
  TestGroup server;
};

}  // namespace smcsock::linkgroup

#endif  // SMCSOCK_LINKGROUP_TEST_GROUPS_H_
