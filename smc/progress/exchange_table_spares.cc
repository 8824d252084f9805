// The part of ExchangeTable that keeps spare leases.

#include <algorithm>
#include <optional>

#include "base/settings.h"
#include "smc/progress/exchange_table.h"

namespace smcsock {
namespace {

using Phase = ClcExchange::Phase;

// Rings that are still awaited from a peer that has stopped answering.
constexpr size_t kMostUnreleased = 4 * SpareSupply::kMost;

}  // namespace

void ExchangeTable::WantSpares(const Endpoint& acceptor, Nanos now) {
  NoteServed(acceptor);
  if (!has_spares()) spares_used_at_ = now;
  supply_.OnDemand(std::ranges::count_if(spares_, [this](uint64_t wire_id) {
    return drivers_.find(wire_id)->second.exchange().phase() == Phase::kSpare;
  }));
}

void ExchangeTable::Recycle(Nanos now) {
  AdvanceAll(ending_, now);
  Refill(now);
}

void ExchangeTable::Refill(Nanos now) {
  if (context_.channel_closed || context_.group.defunct()) return;
  const bool active = context_.group.active_links() > 0;
  // Until a link is active, there is only one exchange at a time.
  const size_t most = active                 ? SpareSupply::kMost
                      : negotiating_.empty() ? 1
                                             : 0;
  while (spares_.size() < std::min(supply_.Wanted(now), most) &&
         released_.size() < kMostUnreleased) {
    const uint64_t wire_id = next_wire_id_++;
    ExchangeDriver& driver = AddSpare(wire_id, {}, now);
    // The first ones cannot wait for the server to pass.
    if (active && has_bound_a_spare_) driver.UseSharedChannel();
    Advance(wire_id, now);
  }
}

ExchangeDriver& ExchangeTable::AddSpare(uint64_t wire_id,
                                        const Notice& proposal, Nanos now) {
  spares_.insert(wire_id);
  // The ring grows in place once its connection has shown what it needs.
  const RingSizes sizes{.wanted = std::max(settings().ring_size, kMinRingSize)};
  return drivers_
      .try_emplace(wire_id, context_, wire_id, std::nullopt, sizes, proposal,
                   now)
      .first->second;
}

void ExchangeTable::OnSpareProposal(const Notice& proposal, Nanos now,
                                    bool shared) {
  if (context_.is_client()) {
    peer_misbehaved_ = true;
    return;
  }
  if (context_.shared_channel == nullptr ||
      spares_.size() >= SpareSupply::kMost ||
      released_.size() >= kMostUnreleased ||
      (shared && context_.group.active_links() == 0)) {
    return context_.SendDecline(proposal.id, Reason::kRingBudget);
  }
  if (!has_spares()) spares_used_at_ = now;
  ExchangeDriver& driver = AddSpare(proposal.id, proposal, now);
  if (shared) driver.UseSharedChannel();
  Advance(proposal.id, now);
}

bool ExchangeTable::BindSpare(const Candidate& candidate, Nanos now) {
  const auto ready = std::ranges::find_if(spares_, [this](uint64_t wire_id) {
    return drivers_.find(wire_id)->second.exchange().phase() == Phase::kSpare;
  });
  if (ready == spares_.end()) return false;
  const uint64_t wire_id = *ready;
  ExchangeDriver& driver = drivers_.find(wire_id)->second;
  const auto [refusal, sizes] = candidate.ExamineForSpare(
      context_.peer, driver.exchange().sizes().wanted);
  // Without this, a stranger's offer would hide the true one each time.
  context_.shared_channel->Withdraw(candidate.end.tuple);
  if (refusal != Reason::kNone) return false;
  driver.Bind(candidate, sizes.largest);
  Advance(wire_id, now);
  return true;
}

void ExchangeTable::WithdrawSpares(Nanos now) {
  supply_.OnIdle();
  while (has_spares()) {
    const uint64_t wire_id = *spares_.begin();
    drivers_.find(wire_id)->second.Withdraw();
    Advance(wire_id, now);
  }
}

void ExchangeTable::OnSpareGone(const ExchangeDriver& driver, Nanos now) {
  const ClcExchange& exchange = driver.exchange();
  if (exchange.failure() == Reason::kNone) {
    supply_.OnUsed();
    has_bound_a_spare_ = true;
    last_change_ = spares_used_at_ = now;
    return;
  }
  supply_.OnFailed(now);
  peer_misbehaved_ |= exchange.failure() == Reason::kPeerMisbehaved;
  // One end may now have a first link that the other lacks.
  if (exchange.first_contact() && context_.group.active_links() == 0) {
    context_.group.Shutdown();
  }
}

}  // namespace smcsock
