#include "smc/rendezvous/strategies.h"

#include <array>

#include "smc/rendezvous/local.h"
#include "smc/rendezvous/remote/remote.h"
#include "smc/rendezvous/shared/shared.h"

namespace smcsock {
namespace {

// The first applies only with a shared folder, and not within one namespace.
constexpr std::array kStrategies{&shared::kStrategy, &local::kStrategy,
                                 &remote::kStrategy};

}  // namespace

std::span<const Strategy* const> AllStrategies() { return kStrategies; }

void ResetStrategiesAfterFork() {
  for (const Strategy* strategy : kStrategies) strategy->reset_after_fork();
}

Reason MoreTelling(Reason earlier, Reason later) {
  // Nobody has set the later strategy up, so the user expects the earlier one.
  const bool unused = later == Reason::kNoKey ||
                      later == Reason::kNoRdmaDevice ||
                      later == Reason::kOtherNamespace;
  return earlier != Reason::kNone && unused ? earlier : later;
}

StrategyCursor::StrategyCursor(std::span<const Strategy* const> list,
                               const ConnectionEnd& end)
    : rest_(list) {
  while (!rest_.empty() && !rest_.front()->applies(end)) {
    rest_ = rest_.subspan(1);
  }
}

void StrategyCursor::Advance(const ConnectionEnd& end) {
  *this = {rest_.subspan(rest_.front()->exclusive ? rest_.size() : 1), end};
}

}  // namespace smcsock
