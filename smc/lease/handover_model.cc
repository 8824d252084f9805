#include "smc/lease/handover_model.h"

#include <array>
#include <deque>
#include <functional>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace smcsock::model {
namespace {

using Input = Process::Input;
// For each end, World::Readable.
using Readable = std::array<int8_t, 2>;

// The end no longer reads through the library, or at all.
constexpr int8_t kExempt = -1;

bool IsClosing(const End& end) {
  return end.kernel.closed || end.call == Call::kClose ||
         end.call == Call::kCloseShared;
}

bool IsLeaving(const End& end) { return end.left || end.call == Call::kLeave; }

// The bytes whose write has returned.
int Promised(const End& end) {
  return end.written - (end.call == Call::kWrite ? 1 : 0);
}

uint32_t ExcusesAt(const State& state, int side, bool rdma) {
  const End& self = state.ends[side];
  const End& peer = state.ends[1 - side];
  uint32_t excuses = 0;
  if ((IsClosing(self) && peer.written > self.delivered) ||
      (self.kernel.shut_for_reading && self.kernel.fin_sent &&
       peer.written > self.readable_at_shutdown)) {
    excuses |= kAsOnTcp;
  }
  // The re-send did not come in time, or cannot come.
  if (IsLeaving(self) && (self.waited_in_vain || peer.killed || peer.was_full ||
                          self.kernel.shut_for_reading)) {
    excuses |= kReaderLeft;
  }
  if (rdma && self.died_as_owner) excuses |= kRdmaOwnerKilled;
  if (self.gave_up_on_full_link) excuses |= kNoWayToTell;
  if (self.met_late_duplicate) excuses |= kLateDuplicate;
  if (rdma && state.link_failed && self.was_full) excuses |= kNoWayToSend;
  return excuses;
}

// Whether word of the ring's start lands behind bytes on TCP that the reader
// has never looked at. To the reader, that is a run in which TCP is slower.
bool OnlyDelays(const State& before, const State& after, int side) {
  const Header& ring = before.ends[side].ring;
  return ring.start == 0 && after.ends[side].ring.start != 0 &&
         ring.tcp_shown < before.ends[1 - side].kernel.arrived;
}

class Search {
 public:
  Search(const Scenario& scenario, uint32_t known_limits)
      : world_(scenario),
        accepted_(kAsOnTcp | kReaderLeft | kRdmaOwnerKilled | known_limits) {}

  Result Run();

 private:
  struct Step {
    uint32_t from = 0;
    uint8_t side = 0;
    Event event{};
  };
  struct Node {
    State state;
    Readable readable;
    uint32_t number;
  };

  Readable Visit(const State& state, Step step);
  void Expand(const Node& node);
  // Returns whether the event has changed the state.
  bool Try(const Node& node, int side, Event event, bool peer_is_late);
  bool ResetIsExcused(const State& state);
  bool Accept(uint32_t excuses);
  Violation CheckEffect(const State& state, int side,
                        const World::Effect& effect);
  bool WaitsForPeer(State state, int side);
  static bool Hangs(const End& self, const End& peer);
  void Fail(Violation violation, Step last);

  World world_;
  const uint32_t accepted_;
  // By a 64-bit hash. Among a million states, the chance that any two share
  // one is below one in ten million.
  std::unordered_map<uint64_t, Readable> seen_;
  std::vector<Step> steps_;  // How each state was first reached.
  std::deque<Node> queue_;
  Result result_;
};

Result Search::Run() {
  Visit(world_.Start(), {});
  for (; !queue_.empty() && result_.violation == Violation::kNone;
       queue_.pop_front()) {
    Expand(queue_.front());
  }
  result_.states = steps_.size();
  return result_;
}

Readable Search::Visit(const State& state, Step step) {
  const std::string_view bytes(reinterpret_cast<const char*>(&state),
                               sizeof state);
  const auto [entry, is_new] =
      seen_.try_emplace(std::hash<std::string_view>()(bytes));
  if (!is_new) return entry->second;
  for (const int side : {0, 1}) {
    const End& end = state.ends[side];
    entry->second[side] = IsClosing(end) || IsLeaving(end)
                              ? kExempt
                              : world_.Readable(state, side);
  }
  queue_.push_back(
      {state, entry->second, static_cast<uint32_t>(steps_.size())});
  steps_.push_back(step);
  return entry->second;
}

void Search::Expand(const Node& node) {
  // Returns whether any event from `first` to `last` has changed the state.
  const auto try_each = [&](int side, Event first, Event last,
                            bool peer_is_late = false) {
    bool changed = false;
    for (int i = static_cast<int>(first); i <= static_cast<int>(last); ++i) {
      changed |= Try(node, side, static_cast<Event>(i), peer_is_late);
    }
    return changed;
  };
  bool network_busy = false;
  std::array<bool, 2> process_busy{};
  bool pending = false;
  for (const int side : {0, 1}) {
    network_busy |= try_each(side, Event::kDeliverTcp, Event::kFreeLink);
    process_busy[side] =
        try_each(side, Event::kContinueRound, Event::kBriefDeadline);
    pending |= try_each(side, Event::kRead, Event::kDrainSendBuffer);
    try_each(side, Event::kWrite, Event::kFillLink);
  }
  for (const int side : {0, 1}) {
    const State& state = node.state;
    if (WaitsForPeer(state, side)) {
      Fail(Violation::kWaitsForPeer, steps_[node.number]);
    }
    if (network_busy || process_busy[side]) continue;
    const bool peer_is_late = process_busy[1 - side] ||
                              state.ends[0].kernel.room != Kernel::kPlenty ||
                              state.ends[1].kernel.room != Kernel::kPlenty;
    pending |= try_each(side, Event::kLongDeadline, Event::kGiveUpOnWriter,
                        peer_is_late);
  }
  const auto& [first, second] = node.state.ends;
  if (!network_busy && !process_busy[0] && !process_busy[1] && !pending &&
      (Hangs(first, second) || Hangs(second, first))) {
    Fail(Violation::kHang, steps_[node.number]);
  }
}

bool Search::Try(const Node& node, int side, Event event, bool peer_is_late) {
  if (!world_.Allows(node.state, side, event)) return false;
  State state = node.state;
  End& self = state.ends[side];
  const bool leaving = self.call == Call::kLeave;
  const World::Effect effect = world_.Apply(state, side, event);
  const Step step{node.number, static_cast<uint8_t>(side), event};
  if (effect.went_wrong) Fail(Violation::kDriverWentWrong, step);
  if (state == node.state) return false;
  self.waited_in_vain |=
      event == Event::kLongDeadline && leaving && peer_is_late;
  self.gave_up_on_full_link |=
      event == Event::kGiveUpOnWriter && state.channel_lost &&
      node.state.ends[1 - side].refused.kind != Message::kNone;
  Fail(CheckEffect(state, side, effect), step);
  const Readable readable = Visit(state, step);
  for (const int i : {0, 1}) {
    if (readable[i] == kExempt || readable[i] >= node.readable[i]) continue;
    if (world_.rdma() && OnlyDelays(node.state, state, i)) continue;
    const uint32_t excuses =
        effect.did_reset && i == side
            ? ExcusesAt(state, side, world_.rdma()) & kNoWayToSend
            : 0;
    if (!Accept(excuses)) Fail(Violation::kByteTakenBack, step);
  }
  return true;
}

bool Search::ResetIsExcused(const State& state) {
  uint32_t excuses =
      ExcusesAt(state, 0, world_.rdma()) | ExcusesAt(state, 1, world_.rdma());
  if (world_.rdma() && state.link_failed && state.channel_lost) {
    excuses |= kNoWayToTell;
  }
  return Accept(excuses);
}

bool Search::Accept(uint32_t excuses) {
  excuses &= accepted_;
  // Of several, only the first is needed.
  result_.excuses_needed |= excuses & -excuses;
  return excuses != 0;
}

Violation Search::CheckEffect(const State& state, int side,
                              const World::Effect& effect) {
  const End& self = state.ends[side];
  const End& peer = state.ends[1 - side];
  const Input& input = effect.input;
  if (input.kind == Input::kByte && input.byte != self.delivered - 1) {
    return Violation::kWrongByte;
  }
  // After SHUT_RD, TCP too reports an end whenever it has nothing to read.
  if (input.kind == Input::kEnd && self.delivered < Promised(peer) &&
      !self.kernel.shut_for_reading) {
    return Violation::kEarlyEnd;
  }
  if ((effect.did_reset || input.kind == Input::kReset) &&
      !ResetIsExcused(state)) {
    return Violation::kNeedlessReset;
  }
  return Violation::kNone;
}

// Runs one end alone, with its adapter and its brief deadline. Only a reader
// that leaves may need more, and a write whose bytes TCP has no room for.
bool Search::WaitsForPeer(State state, int side) {
  const End& self = state.ends[side];
  if (self.call == Call::kNone || self.call == Call::kLeave ||
      self.call == Call::kWrite) {
    return false;
  }
  for (State before; self.call != Call::kNone && state != before;) {
    before = state;
    for (const Event event :
         {Event::kContinueRound, Event::kFinishCall, Event::kLandPost,
          Event::kFreeLink, Event::kAdvance, Event::kBriefDeadline}) {
      if (self.call != Call::kNone && world_.Allows(state, side, event)) {
        world_.Apply(state, side, event);
      }
    }
  }
  return self.call != Call::kNone &&
         !Accept(ExcusesAt(state, side, world_.rdma()) & kNoWayToSend);
}

// For a state in which nothing more is bound to happen.
bool Search::Hangs(const End& self, const End& peer) {
  if (self.killed) return false;
  if (self.call != Call::kNone) return true;
  if (self.kernel.closed || self.saw_end) return false;
  return self.delivered < Promised(peer) || peer.kernel.fin_sent ||
         peer.kernel.reset;
}

void Search::Fail(Violation violation, Step last) {
  if (violation == Violation::kNone || result_.violation != Violation::kNone) {
    return;
  }
  result_.violation = violation;
  for (Step step = last;; step = steps_[step.from]) {
    result_.trace.insert(0, (step.side == 0 ? "A: " : "B: ") +
                                std::string(NameOf(step.event)) + "\n");
    if (step.from == 0) return;
  }
}

}  // namespace

Result Explore(const Scenario& scenario, uint32_t known_limits) {
  return Search(scenario, known_limits).Run();
}

}  // namespace smcsock::model
