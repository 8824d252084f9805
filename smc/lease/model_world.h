// The events that the model explores, and what each does to a state.

#ifndef SMCSOCK_SMC_LEASE_MODEL_WORLD_H_
#define SMCSOCK_SMC_LEASE_MODEL_WORLD_H_

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "smc/lease/model_process.h"
#include "smc/lease/model_state.h"

namespace smcsock::model {

// Each happens at one end. A stop needs no event: any end may go without a turn
// for as long as the other has something to do, its timers included.
enum class Event : uint8_t {
  // The network's, which come soon.
  kDeliverTcp,
  kLandPost,
  kFreeLink,
  // A process's, which come soon unless it is stopped.
  kContinueRound,
  kUpgrade,
  kAdvance,
  kTakeNotice,
  kLearnOfLink,
  kLearnOfChannel,
  kRelease,
  kFinishCall,
  kBriefDeadline,
  // These come in the end.
  kRead,
  kDrainSendBuffer,
  // These come only when the network and the process have nothing else to do.
  kLongDeadline,
  kGiveUpOnWriter,
  // The rest may never come.
  kWrite,
  kAcknowledge,
  // Calls.
  kEndLazily,
  kLeaveLink,
  kShutdownWrite,
  kShutdownRead,
  kShutdownBoth,
  kLeave,
  kClose,
  kCloseShared,
  kCloseToRelative,
  // Faults.
  kKill,
  kFailLink,
  kLoseChannel,
  kFillSendBuffer,
  kNearlyFillSendBuffer,
  kFillLink,
};
inline constexpr int kEventCount = static_cast<int>(Event::kFillLink) + 1;
std::string_view NameOf(Event event);

struct Scenario {
  struct Side {
    int writes = 0;  // Of one byte each; three at most.
    int most_calls = 1;
    std::vector<Event> events;  // The calls and faults that it may have.
  };

  Process::Options options;
  bool starts_on_tcp = false;  // Or with both directions on their rings.
  bool slow_tcp = false;       // Or what is sent has arrived at once.
  int most_faults = 1;
  std::array<Side, 2> sides;
};

class World {
 public:
  // What the process has seen or done during an event.
  struct Effect {
    Process::Input input;
    bool did_reset = false;
    bool went_wrong = false;
  };

  explicit World(const Scenario& scenario);

  bool rdma() const { return scenario_.options.rdma; }
  State Start();
  // Whether the event is worth trying. It may still change nothing.
  bool Allows(const State& state, int side, Event event) const;
  Effect Apply(State& state, int side, Event event);
  // How far into its stream the end could read, if nothing else happened.
  int Readable(State state, int side);

 private:
  bool AllowsProcess(const State& state, int side, Event event) const;
  // False if the event is a process's.
  bool ApplyOutside(State& state, int side, Event event) const;
  Effect ApplyInProcess(State& state, int side, Event event);
  void Simplify(State& state) const;

  const Scenario scenario_;
  std::array<uint64_t, 2> chosen_{};  // A bit for each of a side's events.
  DriverTable drivers_;
};

}  // namespace smcsock::model

#endif  // SMCSOCK_SMC_LEASE_MODEL_WORLD_H_
