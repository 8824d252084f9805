// The totals that a process shares with its fork children. They lie in shared
// memory, so they last for as long as any of those runs, however the others
// end.
//
// A process makes that memory at its first fork. Until then its own totals are
// the family's. If it has a state file by then, the memory is a memfd, which
// every member keeps open. If not, it is an anonymous mapping, so that a shell
// pays one system call and holds no descriptor.

#ifndef SMCSOCK_SMC_STATE_FAMILY_LAYOUT_H_
#define SMCSOCK_SMC_STATE_FAMILY_LAYOUT_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "smc/state/layout.h"

namespace smcsock::state {

inline constexpr const char* kFamilyMemfdName = "smcsock-family";
inline constexpr uint64_t kFamilyMagic = 0x31796c696d616673;  // "sfamily1"
inline constexpr size_t kFamilySize = 12 << 10;

// The counters of a Header that a family adds up. Only append.
inline constexpr std::array kFamilyEvents = {
    &Header::connections_accelerated,
    &Header::upgrades,
    &Header::upgrades_paid,
    &Header::spin_nanos,
    &Header::own_resets,
    &Header::peer_death_resets,
};

struct alignas(128) Totals {
  Traffic sent;
  Traffic received;
  uint64_t connections_opened;
  std::array<uint64_t, kFamilyEvents.size()> events;
};

struct Family {
  uint64_t magic;  // Set last, when the founder's totals are in.
  uint64_t id;     // The same as in the founder's Header.
  uint64_t threads;
  // Add them up. Threads take them in turn, so that few share a cache line.
  std::array<Totals, 64> stripes;
};

static_assert(sizeof(Family) <= kFamilySize);

}  // namespace smcsock::state

#endif  // SMCSOCK_SMC_STATE_FAMILY_LAYOUT_H_
