#include "smc/rendezvous/shared/connection.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <optional>
#include <utility>

#include "base/clock.h"
#include "base/linger_guard.h"
#include "base/sys.h"
#include "smc/rendezvous/shared/guess_limit.h"
#include "smc/socket/syn/echo.h"
#include "smc/socket/syn/saved.h"
#include "wr/shm/device.h"

namespace smcsock::shared {
namespace {

using EncodedName = std::array<std::byte, FourTuple::kWireSize>;

constinit GuessLimit guesses;
constinit std::optional<Identity> identity;

// One word names both the peer and the connection, so it needs no lock.
uint64_t Mark(uint64_t principal, const ConnectionEnd& end) {
  return principal ^ end.inode;
}

// Null unless `principal` has proven this connection.
const syn::Record* ProvenRecord(const ConnectionEnd& end, uint64_t principal) {
  const syn::Record* record =
      end.socket != nullptr ? syn::FindRecord(*end.socket) : nullptr;
  return record != nullptr && record->proven.load(std::memory_order_acquire) ==
                                  Mark(principal, end)
             ? record
             : nullptr;
}

PeerTraits TraitsOf(uint64_t principal, int channel) {
  const auto verify = [principal](const ConnectionEnd& end) {
    if (ProvenRecord(end, principal) != nullptr) return Reason::kNone;
    // An opener goes on to make an offer, and an acceptor ignores the stranger.
    return end.is_opener ? Reason::kNoAnswer : Reason::kPeerUid;
  };
  const auto translate = [principal](const ConnectionEnd& end) {
    const syn::Record* record = ProvenRecord(end, principal);
    if (record == nullptr) return end.tuple;
    EncodedName name{};
    std::ranges::copy(record->name, name.begin());
    return FourTuple::Decode(name);
  };
  return {.verify = verify,
          .translate = translate,
          .mode = state::Mode::kShm,
          .shares_memory = true,
          .same_namespace = true,
          .principal = principal,
          .pid = sys::GetOption<ucred>(channel, SOL_SOCKET, SO_PEERCRED).pid};
}

}  // namespace

bool WithRecord(const ConnectionEnd& end,
                absl::FunctionRef<void(syn::Record&)> action) {
  const syn::LockedRecord record(*end.socket);
  if (!record || end.socket->inode() != end.inode) return false;
  action(*record);
  return true;
}

Evidence EvidenceOf(const ConnectionEnd& end) {
  Evidence evidence{.obstacle = Reason::kShutdown};
  WithRecord(end, [&](syn::Record& record) {
    const syn::Record::Plain& plain = record.plain;
    if (end.is_opener) {
      evidence.obstacle = syn::RequestEcho(*end.socket, record);
      if (evidence.obstacle != Reason::kNone) return;
    } else {
      syn::FetchSaved(*end.socket, record);
    }
    if (!plain.syn || plain.failed_proofs >= kMostFailuresPerConnection ||
        !guesses.Allows(Now())) {
      evidence.obstacle = Reason::kUnproven;
      return;
    }
    evidence = {.syn = *plain.syn, .refused_offer = plain.refused_offer};
  });
  return evidence;
}

UnixChannel::Result ReceiveFromStranger(const UnixChannel& channel,
                                        linkgroup::ControlMessage& message) {
  using Result = UnixChannel::Result;
  if (sys::PollNow(channel.fd(), POLLIN) == 0) return Result::kWouldBlock;
  // The kernel closes what was sent along, which could linger.
  const LingerGuard guard;
  const int64_t size =
      sys::Call(SYS_recvfrom, channel.fd(), message.data.data(),
                message.data.size(), MSG_DONTWAIT, nullptr, nullptr);
  if (size <= 0) return size == -EAGAIN ? Result::kWouldBlock : Result::kClosed;
  message.size = size;
  return Result::kDone;
}

const Identity* OwnIdentity() {
  if (!identity) identity = Identity::Create();
  return identity ? &*identity : nullptr;
}

void ForgetIdentityAfterFork() { identity.reset(); }

Guess::Guess(const ConnectionEnd& end) : end_(end) {
  WithRecord(end, [this](syn::Record& record) {
    if (record.plain.failed_proofs >= kMostFailuresPerConnection) return;
    ticket_ = guesses.Take(Now());
    if (ticket_ >= 0) ++record.plain.failed_proofs;
  });
}

Guess::~Guess() {
  // What a stranger has learnt about a closed connection is of no use to it.
  if (ticket_ >= 0 && !WithRecord(end_, [](syn::Record&) {})) {
    guesses.Refund(ticket_);
  }
}

FoundPeer Guess::Succeed(const Proven& proven,
                         std::unique_ptr<UnixChannel> channel) {
  guesses.Refund(std::exchange(ticket_, -1));
  WithRecord(end_, [&](syn::Record& record) {
    --record.plain.failed_proofs;
    EncodedName name{};
    proven.name.Encode(name);
    for (size_t i = 0; i < name.size(); ++i) record.name[i] = name[i];
    record.proven.store(Mark(proven.principal, end_),
                        std::memory_order_release);
    if (end_.is_opener) syn::OnProof(record);
  });
  PeerTraits traits = TraitsOf(proven.principal, channel->fd());
  return {.channel = std::move(channel),
          .devices = {.list = {wr::OpenShmDevice()}, .links_share = true},
          .traits = std::move(traits)};
}

}  // namespace smcsock::shared
