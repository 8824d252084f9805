// Offers and probes on a real device, within one process. The lab runs this.

#include "smc/rendezvous/remote/remote.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <gtest/gtest.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <string>
#include <vector>

#include "base/settings.h"
#include "base/sys.h"
#include "smc/key/key_file.h"
#include "smc/rendezvous/remote/control_socket.h"
#include "smc/rendezvous/remote/handshake.h"
#include "smc/rendezvous/remote/rdma_availability.h"
#include "smc/rendezvous/remote/test_wire.h"
#include "wr/verbs/cm_id.h"

namespace smcsock::remote {
namespace {

using Result = linkgroup::ControlChannel::Result;

std::vector<int> LowDescriptors() {
  std::vector<int> open;
  for (int fd = 0; fd < 100; ++fd) {
    if (fcntl(fd, F_GETFD) >= 0) open.push_back(fd);
  }
  return open;
}

// An attempt, stepped as the progress thread would: only when it is readable.
struct Side {
  explicit Side(Started started) : attempt(std::move(started.attempt)) {
    EXPECT_STREQ(ReasonName(started.reason), "none");
  }
  void Step() {
    if (!attempt->over() && sys::PollNow(attempt->fd(), POLLIN) != 0) {
      found = attempt->Step();
    }
  }

  std::unique_ptr<Attempt> attempt;
  std::optional<FoundPeer> found;
};

[[nodiscard]] bool Eventually(absl::FunctionRef<bool()> done) {
  for (const Nanos end = Now() + 30 * kSecond; Now() < end;) {
    if (done()) return true;
    sys::SleepFor(kMillisecond);
  }
  return false;
}

class RemoteTest : public ::testing::Test {
 protected:
  void SetUp() override {
    // NOLINTNEXTLINE(concurrency-mt-unsafe)
    const char* const text = std::getenv("RDMA_TEST_ADDRESS");
    if (text == nullptr) {
      GTEST_SKIP() << "no RDMA device: RDMA_TEST_ADDRESS is not set";
    }
    Endpoint self = {{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff}};
    ASSERT_EQ(inet_pton(AF_INET, text, &self.address[12]), 1);
    tuple_ = {{self.address, 40000}, {self.address, 6379}};
    key_path_.copy(MutableSettingsForTest().key_file.data(), PATH_MAX - 1);
    ASSERT_EQ(key::Generate(key_path_.c_str(), key::IfExists::kReplace), 0);
    const key::Key wanted = key::Load(key_path_.c_str()).key;
    ASSERT_TRUE(Eventually([&] {
      key::Key key{};
      return rdma_availability::CheckHost(key) == Reason::kNone &&
             key == wanted;
    }));
  }
  void TearDown() override { unlink(key_path_.c_str()); }

  void ExpectRendezvous(Side& offer) {
    Side probe(Probe(tuple_));
    ASSERT_TRUE(offer.attempt && probe.attempt);
    ASSERT_TRUE(Eventually([&] {
      offer.Step();
      probe.Step();
      return offer.attempt->over() && probe.attempt->over();
    })) << ReasonName(probe.attempt->reason());
    ASSERT_TRUE(offer.found && probe.found);
    for (const Side* side : {&offer, &probe}) {
      const wr::DeviceInfo& info = side->found->devices.list.at(0)->info();
      // On InfiniBand a GID is no IP address.
      EXPECT_TRUE(info.interface.empty() ||
                  info.address.gid == tuple_.opener.address);
    }
    ASSERT_EQ(probe.found->channel->Send(AsBytes("hi"), -1), Result::kDone);
    linkgroup::ControlMessage message;
    EXPECT_TRUE(Eventually([&] {
      return offer.found->channel->Receive(message) == Result::kDone;
    }));
  }
  void ExpectRendezvous() {
    Side offer(Offer(tuple_));
    ExpectRendezvous(offer);
  }

  void ExpectNoOffer(Side& offer, const FourTuple& tuple) {
    Side probe(Probe(tuple));
    ASSERT_TRUE(Eventually([&] {
      if (offer.attempt) offer.Step();
      probe.Step();
      return probe.attempt->over();
    }));
    EXPECT_EQ(probe.attempt->reason(), Reason::kNoAnswer);
    EXPECT_EQ(Obstacle(tuple.opener), Reason::kNone);
  }

  // Asks as a probe does, and returns where the offer takes calls.
  Endpoint FindControlPort(Side& offer) {
    wr::CmId::Note note{};
    PutField<4>(note, 0, 0x534d4351);
    tuple_.Encode(MutableBytes(note).subspan(8));
    using Kind = wr::CmId::Event::Kind;
    wr::CmId cm;
    EXPECT_EQ(cm.Bind(tuple_.acceptor.address, 0), 0);
    EXPECT_EQ(cm.Resolve(tuple_.opener.address, tuple_.opener.port), 0);
    EXPECT_TRUE(Eventually([&] {
      offer.Step();
      const auto event = cm.TakeEvent().value_or(wr::CmId::Event{});
      if (event.kind == Kind::kPathFound) {
        EXPECT_EQ(cm.Ask(note), 0);
      }
      if (event.kind == Kind::kAnswer) note = event.note;
      return event.kind == Kind::kAnswer;
    }));
    return {tuple_.opener.address, static_cast<uint16_t>(GetField<2>(note, 4))};
  }

  // Returns once the offer has greeted the caller.
  PrivateFd Call(Side& offer, const Endpoint& port) {
    PrivateFd socket = StartConnecting(tuple_.acceptor, port);
    EXPECT_TRUE(Eventually([&] {
      offer.Step();
      return sys::PollNow(socket.get(), POLLIN) != 0;
    }));
    return socket;
  }

  void ExpectInChild(absl::FunctionRef<void()> body) {
    const pid_t child = fork();
    if (child == 0) {
      PrivateFd::CloseAllAfterFork();
      ResetAfterFork();
      body();
      std::fflush(stdout);
      _exit(HasFailure() ? 1 : 0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }

  const std::string key_path_ =
      ::testing::TempDir() + "key" + std::to_string(getpid());
  FourTuple tuple_;
};

TEST_F(RemoteTest, MeetsWithoutTakingOrLeakingDescriptors) {
  const std::vector<int> low = LowDescriptors();
  ExpectRendezvous();
  const int spare = PrivateFd::Spare();
  {
    Side offer(Offer(tuple_));
    ExpectRendezvous(offer);
    EXPECT_EQ(LowDescriptors(), low);
  }
  EXPECT_EQ(PrivateFd::Spare(), spare);
}

TEST_F(RemoteTest, EarlyProbeCanBeRepeated) {
  Side nobody({});
  ExpectNoOffer(nobody, tuple_);
  ExpectRendezvous();
}

TEST_F(RemoteTest, OfferIsForOneConnection) {
  Side offer(Offer(tuple_));
  FourTuple other = tuple_;
  ++other.acceptor.port;
  ExpectNoOffer(offer, other);
  EXPECT_EQ(Offer(other).reason, Reason::kNegotiating);
  ExpectRendezvous(offer);
}

TEST_F(RemoteTest, OfferOutlastsSilentCallers) {
  Side offer(Offer(tuple_));
  const Endpoint port = FindControlPort(offer);
  // The offer has found its path by the time that it takes a call.
  const PrivateFd first = Call(offer, port);
  const int spare = PrivateFd::Spare();
  std::vector<PrivateFd> callers(20);
  for (PrivateFd& caller : callers) caller = Call(offer, port);
  EXPECT_EQ(spare - PrivateFd::Spare(), callers.size() + 3);
  ExpectRendezvous(offer);
}

TEST_F(RemoteTest, OfferRefusesReplayAndOutlastsIt) {
  // What a true acceptor said about this very connection, with the true key.
  const key::Key key = key::Load(key_path_.c_str()).key;
  Side offer(Offer(tuple_));
  TestWire openers;
  TestWire acceptors;
  const Handshake opener(openers.TakeSocket(), key, Role::kOpener, tuple_);
  Handshake acceptor(acceptors.TakeSocket(), key, Role::kAcceptor, tuple_);
  acceptors.Write(openers.Read());
  acceptor.Step();
  const std::string recorded = acceptors.Read();

  const PrivateFd caller = Call(offer, FindControlPort(offer));
  size_t done = 0;
  ASSERT_EQ(WriteRest(caller.get(), AsBytes(recorded), done), Result::kDone);
  ASSERT_TRUE(Eventually([&] {
    offer.Step();
    return offer.attempt->reason() == Reason::kKeyMismatch;
  }));
  ExpectRendezvous(offer);
}

TEST_F(RemoteTest, MeetsInForkChild) {
  ExpectRendezvous();
  ExpectInChild([&] { ExpectRendezvous(); });
  ExpectRendezvous();
}

TEST_F(RemoteTest, MeetsAfterSetuidWithRootsKey) {
  if (geteuid() != 0) GTEST_SKIP() << "setuid needs root";
  ExpectInChild([&] {
    ExpectRendezvous();
    PrepareForConfinement();
    ASSERT_EQ(setuid(12345), 0);
    sys::SleepFor(kSecond);  // The key file is due for another look.
    ExpectRendezvous();
  });
}

}  // namespace
}  // namespace smcsock::remote
