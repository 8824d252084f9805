#include "smc/rendezvous/shared/probe.h"

#include <memory>
#include <optional>
#include <utility>

#include "smc/rendezvous/shared/connection.h"
#include "smc/rendezvous/shared/folder.h"
#include "smc/rendezvous/shared/proof.h"
#include "smc/rendezvous/unix_channel.h"

namespace smcsock::shared {
namespace {

using Result = UnixChannel::Result;

class FolderProbe final : public Attempt {
 public:
  FolderProbe(const ConnectionEnd& end, Dialed dialed, const Identity& self)
      : end_(end),
        self_(self),
        channel_(std::make_unique<UnixChannel>(std::move(dialed.socket))),
        fd_(channel_->fd()),
        offer_(std::move(dialed)) {}

  bool Greet(const syn::Fields& syn) {
    const std::optional<Greeting> greeting =
        proof_.Greet(self_, syn, offer_.id);
    return greeting && channel_->Send(*greeting, -1) == Result::kDone;
  }

  int fd() const override { return fd_; }
  bool over() const override { return over_; }
  Reason reason() const override { return reason_; }

  std::optional<FoundPeer> Step() override {
    linkgroup::ControlMessage answer;
    const Result result = ReceiveFromStranger(*channel_, answer);
    over_ = result != Result::kWouldBlock;
    if (result != Result::kDone) return std::nullopt;
    Guess guess(end_);
    Verdict verdict{};
    const std::optional<Proven> proven =
        guess ? proof_.Check(self_, answer.bytes(), end_.tuple, verdict)
              : std::nullopt;
    if (!proven) {
      reason_ = Reason::kUnproven;
      WithRecord(end_, [this](syn::Record& record) {
        record.plain.refused_offer = offer_.sighting.serial;
      });
      return std::nullopt;
    }
    // If this is lost, the channel's end will say so.
    (void)channel_->Send(verdict, -1);
    return guess.Succeed(*proven, std::move(channel_));
  }

 private:
  const ConnectionEnd end_;
  const Identity& self_;
  std::unique_ptr<UnixChannel> channel_;
  const int fd_;
  const Dialed offer_;
  AcceptorProof proof_;
  bool over_ = false;
  Reason reason_ = Reason::kNoAnswer;
};

}  // namespace

Started Probe(const ConnectionEnd& end) {
  const Evidence evidence = EvidenceOf(end);
  if (evidence.obstacle != Reason::kNone) return {.reason = evidence.obstacle};
  const Identity* self = OwnIdentity();
  if (self == nullptr) return {.reason = Reason::kKernel};
  Dialed dialed = DialOffer(NameOf(evidence.syn));
  if (!dialed.socket) return {.reason = dialed.sighting.reason};
  auto probe = std::make_unique<FolderProbe>(end, std::move(dialed), *self);
  if (!probe->Greet(evidence.syn)) return {.reason = Reason::kNoAnswer};
  return {.attempt = std::move(probe)};
}

}  // namespace smcsock::shared
