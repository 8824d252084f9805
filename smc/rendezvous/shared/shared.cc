#include "smc/rendezvous/shared/shared.h"

#include "base/signal_deferral.h"
#include "smc/rendezvous/shared/connection.h"
#include "smc/rendezvous/shared/folder.h"
#include "smc/rendezvous/shared/offer.h"
#include "smc/rendezvous/shared/probe.h"
#include "smc/rendezvous/socket_owner.h"
#include "smc/socket/syn/record.h"

namespace smcsock::shared {
namespace {

using Place = syn::Record::Place;

constexpr Nanos kAttemptTime = 2 * kSecond;

// An acceptor looks for the offer here, so that the server of plain clients
// never starts the progress thread.
Reason Obstacle(const ConnectionEnd& end) {
  const Evidence evidence = EvidenceOf(end);
  if (evidence.obstacle != Reason::kNone || end.is_opener) {
    return evidence.obstacle;
  }
  const Sighting offer = LookForOffer(NameOf(evidence.syn));
  return offer.reason == Reason::kNone && offer.serial == evidence.refused_offer
             ? Reason::kUnproven
             : offer.reason;
}

void ResetAfterFork() {
  ForgetIdentityAfterFork();
  ForgetOffersAfterFork();
}

}  // namespace

constinit const Strategy kStrategy{.applies = PeerIsElsewhere,
                                   .obstacle = Obstacle,
                                   .offer = Offer,
                                   .probe = Probe,
                                   .reset_after_fork = ResetAfterFork,
                                   .attempt_time = kAttemptTime,
                                   .probe_is_immediate = false,
                                   .same_namespace = true,
                                   .exclusive = false};

bool PeerIsElsewhere(const ConnectionEnd& end) {
  if (!syn::Enabled() || end.socket == nullptr) return false;
  const syn::Record* known = syn::FindRecord(*end.socket);
  Place place = known != nullptr ? known->peer_place.get() : Place::kUnknown;
  if (place == Place::kUnknown) {
    const SocketFinder finder;
    if (!finder.valid()) return false;
    place = finder.Find(end.there(), end.here()) ? Place::kThisNamespace
                                                 : Place::kElsewhere;
    WithRecord(end, [=](syn::Record& record) { record.peer_place = place; });
  }
  return place == Place::kElsewhere;
}

void LeaveFolder() {
  const SignalDeferral deferral;
  WithdrawOffers();
}

}  // namespace smcsock::shared
