#include "smc/progress/test_peers.h"

#include <fcntl.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <utility>

#include "base/settings.h"
#include "smc/progress/acceptors.h"
#include "wr/shm/device.h"

namespace smcsock {
namespace {

class Channel final : public linkgroup::ControlChannel {
 public:
  explicit Channel(TestChannelEnd& end) : end_(end) {}
  ~Channel() override { end_.closed = true; }

  int fd() const override { return -1; }
  bool PeerReadEverything() const override { return end_.peer_read_everything; }
  bool CanFallSilent() const override { return end_.can_fall_silent; }
  bool Silent() const override { return end_.silent; }

  Result Send(Bytes message, int fd) override {
    if (end_.full) return Result::kWouldBlock;
    linkgroup::ControlMessage& copy = end_.sent.emplace_back();
    std::ranges::copy(message, copy.data.begin());
    copy.size = message.size();
    copy.fd = PrivateFd::Open([fd] { return fcntl(fd, F_DUPFD_CLOEXEC, 0); });
    return Result::kDone;
  }

  Result Receive(linkgroup::ControlMessage& message) override {
    if (end_.inbox.empty()) {
      return end_.ended ? Result::kClosed : Result::kWouldBlock;
    }
    message = std::move(end_.inbox.front());
    end_.inbox.pop_front();
    return Result::kDone;
  }

 private:
  TestChannelEnd& end_;
};

}  // namespace

TestSockets::TestSockets() {
  const SignalDeferral deferral;
  const Lock lock(FdTable::mutex());
  opener.Open(tcp.opener);
  opener.OnConnected(Socket::Role::kOpener);
  acceptor.Open(tcp.acceptor);
  acceptor.OnConnected(Socket::Role::kAcceptor);
  acceptors::List(acceptor, End(false).end.tuple);
}

TestSockets::~TestSockets() {
  const SignalDeferral deferral;
  const Lock lock(FdTable::mutex());
  acceptors::Unlist(acceptor);
  opener.Retire();
  acceptor.Retire();
}

Candidate TestSockets::End(bool is_opener) {
  Socket& socket = is_opener ? opener : acceptor;
  return {SocketRef(socket),
          {FourTuple::Of(socket.fd(), is_opener).value_or(FourTuple{}),
           is_opener, socket.inode()}};
}

TestMailbox::TestMailbox(Reactor& reactor)
    : alarm_(PrivateFd::Open([] { return eventfd(0, EFD_NONBLOCK); })) {
  mailbox::Open(reactor.fd(), alarm_.get());
}

FoundPeer TestChannelEnd::Find() {
  return {.channel = std::make_unique<Channel>(*this),
          .devices = {.list = {wr::OpenShmDevice()}, .links_share = true},
          .traits = {.verify = [this](const ConnectionEnd&) { return proof; },
                     .mode = state::Mode::kShm,
                     .shares_memory = true,
                     .same_namespace = true}};
}

TestPeers::TestPeers(TestSockets& origin, bool mapped) {
  MutableSettingsForTest().map_rings = mapped;
  client.id = table.Add(client.channel.Find(), origin.End(true), now).id();
  server.id = table.Add(server.channel.Find(), origin.End(false), now).id();
}

Nanos TestPeers::Turn() {
  for (const Side* side : {&client, &server}) {
    const TestChannelEnd& channel = side->channel;
    if (!channel.closed && (channel.ended || !channel.inbox.empty())) {
      Get(*side)->Receive(now);
    }
  }
  mailbox::Requests requests;
  mailbox::Collect(requests);
  for (const auto& [lease, at_once] : requests.leases) {
    scheduler_.Schedule(lease, at_once, now);
  }
  const Nanos next = table.Maintain(now);
  const PeerReport report = table.TakeReport();
  was_short_of_rings |= report.short_of_rings;
  outcomes_.insert(outcomes_.end(), report.outcomes.begin(),
                   report.outcomes.end());
  return table.dirty() || !mailbox::PrepareToSleep(false) ? now : next;
}

bool TestPeers::Deliver(Side& from, Side& to) {
  const bool any = !from.channel.sent.empty();
  for (auto& sent = from.channel.sent; !sent.empty(); sent.pop_front()) {
    to.channel.inbox.push_back(std::move(sent.front()));
  }
  return any;
}

void TestPeers::Settle() {
  for (bool busy = true; busy;) {
    busy = Turn() <= now;
    busy |= Deliver(client, server);
    busy |= Deliver(server, client);
  }
}

Reason TestPeers::Upgrade(TestSockets& sockets) {
  Settle();
  const Reason refusal = Get(client)->Propose(sockets.End(true), now);
  if (refusal != Reason::kNone) return refusal;
  Settle();
  return OutcomeOf(sockets.opener).value_or(Reason::kNegotiating);
}

std::optional<Reason> TestPeers::OutcomeOf(const Socket& socket) const {
  std::optional<Reason> last;
  for (const UpgradeOutcome& outcome : outcomes_) {
    if (outcome.socket.socket == &socket) last = outcome.reason;
  }
  return last;
}

}  // namespace smcsock
