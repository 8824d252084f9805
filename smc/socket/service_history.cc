#include "smc/socket/service_history.h"

#include <netinet/in.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace smcsock {
namespace {

constexpr int kTableBits = 7;
constexpr uint64_t kMixer = 0x9e3779b97f4a7c15;

constexpr uint32_t kConnectionsAveraged = 8;
// A process that ends sooner than this would never make up for a first contact.
constexpr uint32_t kFirstThreshold = 128;
constexpr uint32_t kLaterThreshold = 32;
constexpr uint32_t kSleepingByChance = 3;
constexpr uint32_t kMostSleepingLeases = 9;
constexpr uint32_t kMostUnpaidGroups = 6;
constexpr uint32_t kMostGroupsCounted = 24;
// Among many workers on crowded cores, a group may never pay. This keeps first
// contacts to a few hundredths of what the traffic costs on TCP.
constexpr uint32_t kCrowdedPatience = 8;
// An acceptor that finds no offer goes on to probe only some connections, and
// an opener offers on enough in a row to meet one of those.
constexpr uint32_t kFreeProbes = 16;
constexpr uint32_t kProbeOneIn = 4;
constexpr uint32_t kOffersInARow = 6;
constexpr uint32_t kMostOfferDoublings = 9;

constinit std::array<ServiceHistory, size_t{1} << kTableBits> table;

uint64_t Mix(uint64_t key, uint64_t word) { return (key ^ word) * kMixer; }

}  // namespace

ServiceHistory& ServiceHistory::Of(uint64_t key) {
  ServiceHistory& history = table[key >> (64 - kTableBits)];
  if (history.key_ != key) {
    history.Forget();
    history.unpaid_groups_ = 0;
    history.key_ = key;
  }
  return history;
}

ServiceHistory& ServiceHistory::OfDestination(const sockaddr* address,
                                              socklen_t size) {
  // The first word has the port, and IPv4's address. IPv6's is in the others.
  std::array<uint64_t, 3> words{};
  const size_t used = address->sa_family == AF_INET6 ? sizeof words : 8;
  std::memcpy(words.data(), address, std::min<size_t>(size, used));
  uint64_t key = 0;
  for (const uint64_t word : words) key = Mix(key + (key >> 32), word);
  return Of(key);
}

ServiceHistory& ServiceHistory::OfListener(const void* listener,
                                           uint32_t generation) {
  return Of(Mix(Mix(0, reinterpret_cast<uintptr_t>(listener)), generation));
}

void ServiceHistory::ResetAfterFork() {
  // A store would copy the page, which most children never use.
  for (ServiceHistory& history : table) {
    if (history.has_had_connections_ || history.groups_ != 0) history.Forget();
  }
}

void ServiceHistory::Forget() {
  has_had_connections_ = false;
  long_share_ = 0;
  very_long_share_ = 0;
  sleeping_leases_ = 0;
  sleepy_for_ = 0;
  groups_ = 0;
  on_tcp_ = 0;
  early_attempts_ = 0;
}

void ServiceHistory::OnClosed(uint64_t worth, uint64_t on_tcp, bool in_vain) {
  const auto average = [=](Relaxed<uint32_t>& share, uint32_t cost) {
    // The first request and its reply always go through TCP.
    const uint32_t sample = worth >= cost + 2 ? kWhole : 0;
    share = in_vain ? share / 2
                    : (share * (kConnectionsAveraged - 1) + sample) /
                          kConnectionsAveraged;
  };
  average(long_share_, kSpareCost);
  average(very_long_share_, kSpareCost * kSleepingShare);
  if (sleepy()) sleepy_for_ = sleepy_for_ - 1;
  has_had_connections_ = true;
  if (worth > SpareCost()) on_tcp_ += on_tcp;
}

void ServiceHistory::OnLease(bool slept) {
  sleeping_leases_ = slept ? std::min(sleeping_leases_ + 1, kMostSleepingLeases)
                           : sleeping_leases_ / 2;
  sleepy_for_ =
      sleeping_leases_ < kSleepingByChance ? 0 : 4U << sleeping_leases_;
}

void ServiceHistory::OnCrowded() {
  sleeping_leases_ = std::max(sleeping_leases_.get(), kSleepingByChance - 1);
  OnLease(/*slept=*/true);
}

void ServiceHistory::OnGroupBegan() {
  groups_ += 1;
  on_tcp_ = 0;
  early_attempts_ = 0;
}

void ServiceHistory::OnGroupEnded(bool paid) {
  groups_ = std::max(groups_.get(), 1U) - 1;
  unpaid_groups_ = paid ? unpaid_groups_ / 2
                        : std::min(unpaid_groups_ + 1, kMostUnpaidGroups);
}

// The more workers a service has, the less of its traffic each group carries.
uint32_t ServiceHistory::TrafficForAnotherGroup() const {
  const uint32_t groups = std::min(groups_.get(), kMostGroupsCounted);
  return (kFirstThreshold << unpaid_groups_) * (sleepy() ? kSleepingShare : 1) *
         (1 + groups * groups / 8);
}

uint32_t ServiceHistory::OfferDoublings() const {
  return std::min(early_attempts_ / kOffersInARow, kMostOfferDoublings);
}

// The acceptor is ready first, so that the opener's proposal finds it.
uint32_t ServiceHistory::Threshold(bool is_opener) const {
  // Once connections come and go, the longer ones get spares.
  const bool only_exchange = groups_ != 0 && !has_had_connections_;
  const uint32_t threshold =
      only_exchange ? kLaterThreshold : TrafficForAnotherGroup();
  return is_opener ? threshold << OfferDoublings() : threshold / 4 * 3;
}

bool ServiceHistory::TakeEarlyOffer() {
  const uint64_t times = sleepy() && groups_ != 0 ? kCrowdedPatience : 1;
  if (!spares_pay() || on_tcp_ < times * Threshold(/*is_opener=*/true)) {
    return false;
  }
  early_attempts_ += 1;
  if (early_attempts_ % kOffersInARow == 0) on_tcp_ = 0;
  return true;
}

bool ServiceHistory::TakeEarlyProbes() {
  if (!spares_pay()) return false;
  early_attempts_ += 1;
  return early_attempts_ <= kFreeProbes || early_attempts_ % kProbeOneIn == 0;
}

}  // namespace smcsock
