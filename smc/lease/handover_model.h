// A small world around two Handovers, and a search of all that can happen in
// it.
//
// The world has a TCP stream, a ring and an ordered control channel in each
// direction. It drives Handover as smc/socket/lease_steps.cc does, and moves
// bytes as smc/io does, so a change to those belongs here too. The peer may
// act, and either end may die, between any two steps or re-sent bytes. TCP
// itself has no delay: an end that has not looked yet stands for that.

#ifndef SMCSOCK_SMC_LEASE_HANDOVER_MODEL_H_
#define SMCSOCK_SMC_LEASE_HANDOVER_MODEL_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "smc/lease/handover.h"

namespace smcsock::model {

// Seeded on purpose, to show that the search finds such things.
enum class Mistake : uint8_t {
  kNone,
  kResendFromStart,
  kResendSkipsByte,
  kFinishInsteadOfReset,
  kResetWhenWriterDies,
  kIgnoreAsk,
  kIgnoreShortResend,
  kCommitDespiteCut,
  kImpatientAtOnce,
};

struct Scenario {
  bool mapped = false;
  // For each end: how much it may write (at most 3), and what it may want.
  std::array<uint8_t, 2> bytes{};
  std::array<std::vector<Handover::Need>, 2> wants;
  bool death = false;
  bool link_failure = false;
  bool timeouts = false;
  bool failed_resend = false;
  Mistake mistake = Mistake::kNone;
};

enum class Flaw : uint8_t {
  kWrongByte,      // A gap or a repeat.
  kEarlyEnd,       // End of stream before the last accepted byte.
  kNeedlessReset,  // Though nothing died, timed out or closed with bytes
                   // unread.
  kLostToDeath,  // On mapped rings, a killed writer's bytes must still arrive.
  kStuck,
};

struct Findings {
  size_t states = 0;
  // Early ends that are a documented limit: the reader gave up on a stopped
  // writer and left its bytes in a mapped ring, and then the writer was killed.
  size_t excused = 0;
  std::set<Handover::Step> steps;
  // The shortest way that was found to each.
  std::map<Flaw, std::vector<std::string>> flaws;
};

Findings Explore(const Scenario& scenario);

}  // namespace smcsock::model

#endif  // SMCSOCK_SMC_LEASE_HANDOVER_MODEL_H_
