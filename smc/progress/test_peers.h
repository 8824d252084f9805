// Both ends of a control channel in one thread, with real sockets and shm
// links. The test carries the messages and keeps the time.

#ifndef SMCSOCK_SMC_PROGRESS_TEST_PEERS_H_
#define SMCSOCK_SMC_PROGRESS_TEST_PEERS_H_

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "base/clock.h"
#include "base/private_fd.h"
#include "base/signal_deferral.h"
#include "linkgroup/control_channel.h"
#include "smc/progress/candidate.h"
#include "smc/progress/lease_scheduler.h"
#include "smc/progress/peer_table.h"
#include "smc/progress/reactor.h"
#include "smc/socket/socket.h"
#include "smc/tcp/test_connection.h"

namespace smcsock {

// A SignalDeferral that a fixture can hold, since its destructor cannot throw.
class TestDeferral {
 public:
  TestDeferral() { SignalDeferral::Enter(); }
  ~TestDeferral() { SignalDeferral::Leave(); }
  TestDeferral(const TestDeferral&) = delete;
  TestDeferral& operator=(const TestDeferral&) = delete;
};

// A TCP connection whose ends are ready to be upgraded.
class TestSockets {
 public:
  TestSockets();
  ~TestSockets();
  TestSockets(const TestSockets&) = delete;
  TestSockets& operator=(const TestSockets&) = delete;

  Candidate End(bool is_opener);
  bool leased() const { return opener.leased() && acceptor.leased(); }

  const TestConnection tcp;
  Socket opener;
  Socket acceptor;
};

// Keeps the process's mailbox open, as the progress thread does.
class TestMailbox {
 public:
  explicit TestMailbox(Reactor& reactor);
  ~TestMailbox() { mailbox::Close(); }
  TestMailbox(const TestMailbox&) = delete;
  TestMailbox& operator=(const TestMailbox&) = delete;

 private:
  const PrivateFd alarm_;
};

// One end of a control channel, as the test sees it.
struct TestChannelEnd {
  // Gives a peer with this end of the channel.
  FoundPeer Find();

  std::deque<linkgroup::ControlMessage> sent;
  std::deque<linkgroup::ControlMessage> inbox;
  bool full = false;   // Send gives kWouldBlock.
  bool ended = false;  // Receive gives kClosed once the inbox is empty.
  bool peer_read_everything = false;
  bool can_fall_silent = false;
  bool silent = false;
  Reason proof = Reason::kNone;  // What checking the peer gives.
  bool closed = false;           // By the Peer.
};

// Sockets must outlive it.
class TestPeers {
 public:
  struct Side {
    PeerId id{};
    TestChannelEnd channel;
  };

  // The server's Hello is then waiting to be delivered.
  TestPeers(TestSockets& origin, bool mapped);

  // Null once it is over.
  Peer* Get(const Side& side) { return table.Find(side.id); }
  // Gives each peer one turn. Returns when they want the next.
  Nanos Turn();
  // Returns whether there was any message.
  static bool Deliver(Side& from, Side& to);
  // Runs both ends until they have nothing to say.
  void Settle();
  // Proposes the connection, and settles.
  Reason Upgrade(TestSockets& sockets);
  // The last outcome that was reported for the socket, if any.
  std::optional<Reason> OutcomeOf(const Socket& socket) const;

  const TestDeferral deferral;
  Nanos now = Now();
  Side client;
  Side server;
  bool was_short_of_rings = false;
  Reactor reactor;
  const TestMailbox mailbox{reactor};
  PeerTable table{reactor, ownership::RequestBox().id()};

 private:
  LeaseScheduler scheduler_{table};
  std::vector<UpgradeOutcome> outcomes_;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_PROGRESS_TEST_PEERS_H_
