#include "smc/rendezvous/remote/control_socket.h"

#include <gtest/gtest.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <vector>

#include "base/clock.h"
#include "base/sys.h"

namespace smcsock::remote {
namespace {

constexpr Endpoint kLoopback{
    {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 127, 0, 0, 1}};

struct Connection {
  Connection() {
    const Listener listener = Listen(kLoopback);
    here = StartConnecting(kLoopback, {kLoopback.address, listener.port});
    pollfd caller{.fd = listener.socket.get(), .events = POLLIN};
    EXPECT_EQ(poll(&caller, 1, -1), 1);
    there = AcceptFrom(listener.socket.get(), kLoopback).socket;
  }
  // Each then has too low a TTL, so the far end is as if behind a firewall.
  void DropPackets() const {
    ASSERT_EQ(sys::SetIntOption(there.get(), IPPROTO_IP, IP_MINTTL, 255), 0);
  }
  IoResult Write(size_t size) const {
    size_t done = 0;
    return WriteRest(here.get(), std::vector<std::byte>(size), done);
  }
  bool Silent() const { return IsSilent(here.get()); }

  PrivateFd here;
  PrivateFd there;
};

TEST(ControlSocket, FallsSilentOnlyIfPacketsAreDropped) {
  const Connection idle;
  const Connection stopped_peer;
  while (stopped_peer.Write(1 << 16) == IoResult::kDone) {
  }
  const Connection dropped_while_idle;
  dropped_while_idle.DropPackets();
  const Connection dropped_with_a_message;
  dropped_with_a_message.DropPackets();
  ASSERT_EQ(dropped_with_a_message.Write(1), IoResult::kDone);

  const Nanos give_up = Now() + 40 * kSecond;
  while (!dropped_while_idle.Silent() || !dropped_with_a_message.Silent()) {
    ASSERT_LT(Now(), give_up);
    sys::SleepFor(50 * kMillisecond);
  }
  EXPECT_FALSE(idle.Silent());
  EXPECT_FALSE(stopped_peer.Silent());
}

}  // namespace
}  // namespace smcsock::remote
