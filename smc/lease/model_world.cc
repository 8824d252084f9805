#include "smc/lease/model_world.h"

#include "smc/lease/model_io.h"
#include "smc/lease/model_tcp.h"

namespace smcsock::model {
namespace {

using Lease = End::Lease;

constexpr auto kNames = std::to_array<std::string_view>({
    "TCP delivers",
    "post lands",
    "link has room",
    "round goes on",
    "upgrade",
    "advance",
    "take notice",
    "learn of failed link",
    "learn of closed channel",
    "release",
    "system call",
    "brief deadline",
    "read",
    "send buffer drains",
    "long deadline",
    "give up on writer",
    "write",
    "hear of reads",
    "end lazily",
    "leave link",
    "SHUT_WR",
    "SHUT_RD",
    "SHUT_RDWR",
    "leave library",
    "close",
    "close shared socket",
    "close, but a relative goes on",
    "kill",
    "link fails",
    "channel is lost",
    "send buffer fills",
    "send buffer nearly fills",
    "link fills",
});
static_assert(kNames.size() == kEventCount);

uint64_t Bit(Event event) { return uint64_t{1} << static_cast<int>(event); }

Call CallOf(Event event) {
  static_assert(static_cast<int>(Event::kCloseToRelative) -
                    static_cast<int>(Event::kShutdownWrite) ==
                static_cast<int>(Call::kCloseToRelative) -
                    static_cast<int>(Call::kShutdownWrite));
  return static_cast<Call>(static_cast<int>(Call::kShutdownWrite) +
                           static_cast<int>(event) -
                           static_cast<int>(Event::kShutdownWrite));
}

void FailLink(State& state) {
  state.link_failed = true;
  for (End& end : state.ends) {
    end.posts_lost |= !end.posts.empty();
    end.posts = {};
    end.link_full = false;
  }
}

// Its kernel still delivers what it has written to sockets.
void Kill(End& self, End& peer) {
  self.killed = true;
  self.died_as_owner = self.lease == Lease::kLeased || self.owes_release;
  self.left |= self.call == Call::kLeave;
  // Its call has not returned, so the byte may or may not count.
  if (self.call != Call::kWrite) self.call = Call::kNone;
  self.posts = {};
  self.refused = {};
  self.lease = Lease::kOver;
  self.driver = 0;
  self.in_round = self.check_tcp = self.resend_blocked = false;
  self.owes_release = self.awaits_writer = self.link_full = false;
  if (!self.kernel.closed) Tcp(self, peer).Close();
}

}  // namespace

std::string_view NameOf(Event event) { return kNames[static_cast<int>(event)]; }

World::World(const Scenario& scenario) : scenario_(scenario) {
  for (const int side : {0, 1}) {
    for (const Event event : scenario.sides[side].events) {
      chosen_[side] |= Bit(event);
    }
  }
}

State World::Start() {
  State state;
  if (scenario_.starts_on_tcp) return state;
  for (State before;; before = state) {
    for (const Event event : {Event::kUpgrade, Event::kTakeNotice,
                              Event::kLandPost, Event::kAdvance}) {
      for (const int side : {0, 1}) {
        if (Allows(state, side, event)) Apply(state, side, event);
      }
    }
    if (state == before) return state;
  }
}

bool World::Allows(const State& state, int side, Event event) const {
  const End& self = state.ends[side];
  const End& peer = state.ends[1 - side];
  if (event >= Event::kEndLazily && (chosen_[side] & Bit(event)) == 0) {
    return false;
  }
  if (event >= Event::kKill && state.faults >= scenario_.most_faults) {
    return false;
  }
  const bool leased = self.lease == Lease::kLeased;
  switch (event) {
    case Event::kDeliverTcp:
      return scenario_.slow_tcp;
    case Event::kLandPost:
      return !self.posts.empty();
    case Event::kFreeLink:
      return self.link_full;
    case Event::kDrainSendBuffer:
      return self.kernel.room != Kernel::kPlenty;
    case Event::kAcknowledge:
      return rdma() && leased && !state.link_failed && !peer.killed &&
             drivers_[self.driver].handover().tx() == Handover::Tx::kRing;
    case Event::kKill:
      return !self.killed;
    case Event::kFailLink:
      return !state.link_failed;
    case Event::kLoseChannel:
      return !state.channel_lost;
    case Event::kFillSendBuffer:
    case Event::kNearlyFillSendBuffer:
      return leased && self.kernel.room == Kernel::kPlenty &&
             !self.kernel.reset && !self.kernel.fin_sent;
    case Event::kFillLink:
      return rdma() && leased && !state.link_failed && !self.link_full;
    default:
      return !self.killed && AllowsProcess(state, side, event);
  }
}

bool World::AllowsProcess(const State& state, int side, Event event) const {
  const End& self = state.ends[side];
  const End& peer = state.ends[1 - side];
  // A round holds the socket's locks.
  if (self.in_round) return event == Event::kContinueRound;
  const bool may_call = self.call == Call::kNone && !self.kernel.closed;
  switch (event) {
    case Event::kContinueRound:
      return false;
    case Event::kUpgrade:
      return self.lease == Lease::kNotBegun;
    case Event::kAdvance:
      return self.lease == Lease::kLeased || self.lease == Lease::kTail;
    case Event::kTakeNotice:
      return !peer.notices.empty();
    case Event::kLearnOfLink:
      return state.link_failed && !self.knows_link_failed;
    case Event::kLearnOfChannel:
      return (state.channel_lost || peer.killed) && peer.notices.empty() &&
             !self.knows_channel_closed;
    case Event::kRelease:
      return self.owes_release;
    case Event::kFinishCall:
    case Event::kBriefDeadline:
    case Event::kLongDeadline:
      return self.call != Call::kNone;
    case Event::kGiveUpOnWriter:
      return self.awaits_writer;
    case Event::kRead:
      return may_call && !self.saw_end;
    case Event::kWrite:
      return may_call && self.written < scenario_.sides[side].writes;
    default:
      return may_call && self.calls_made < scenario_.sides[side].most_calls;
  }
}

World::Effect World::Apply(State& state, int side, Event event) {
  if (event >= Event::kKill) ++state.faults;
  Effect effect;
  if (!ApplyOutside(state, side, event)) {
    effect = ApplyInProcess(state, side, event);
  }
  Simplify(state);
  return effect;
}

bool World::ApplyOutside(State& state, int side, Event event) const {
  End& self = state.ends[side];
  End& peer = state.ends[1 - side];
  switch (event) {
    case Event::kDeliverTcp:
      Tcp(self, peer).Deliver();
      break;
    case Event::kLandPost:
      peer.killed ? FailLink(state) : Land(self.posts.Pop(), peer.ring);
      break;
    case Event::kFreeLink:
    case Event::kFillLink:
      self.link_full = event == Event::kFillLink;
      break;
    case Event::kLearnOfLink:
      self.knows_link_failed = true;
      break;
    case Event::kDrainSendBuffer:
      self.kernel.room = Kernel::kPlenty;
      break;
    case Event::kFillSendBuffer:
    case Event::kNearlyFillSendBuffer:
      self.kernel.room = event == Event::kFillSendBuffer ? 0 : 1;
      break;
    case Event::kAcknowledge:
      self.acknowledged = peer.ring.consumed;
      break;
    case Event::kKill:
      Kill(self, peer);
      if (scenario_.options.mistake == Mistake::kEmptyRingAtDeath) {
        peer.ring.produced = peer.ring.consumed;
      }
      break;
    case Event::kFailLink:
      FailLink(state);
      break;
    case Event::kLoseChannel:
      state.channel_lost = true;
      self.notices = peer.notices = {};
      break;
    default:
      return false;
  }
  return true;
}

World::Effect World::ApplyInProcess(State& state, int side, Event event) {
  End& self = state.ends[side];
  if (event >= Event::kEndLazily) ++self.calls_made;
  if (event == Event::kShutdownBoth || event == Event::kShutdownRead) {
    self.readable_at_shutdown = Readable(state, side);
  }
  Process process(state, side, scenario_.options, drivers_);
  Process::Input input;
  switch (event) {
    case Event::kContinueRound:
      process.ContinueRound();
      break;
    case Event::kUpgrade:
      process.Begin();
      break;
    case Event::kAdvance:
      process.Advance(true);
      break;
    case Event::kTakeNotice:
      process.TakeNotice();
      break;
    case Event::kLearnOfChannel:
      process.OnChannelClosed();
      break;
    case Event::kRelease:
      process.Release();
      break;
    case Event::kFinishCall:
      process.FinishCall();
      break;
    case Event::kBriefDeadline:
      process.OnBriefDeadline();
      break;
    case Event::kLongDeadline:
      process.OnLongDeadline();
      break;
    case Event::kGiveUpOnWriter:
      process.GiveUpOnWriter();
      break;
    case Event::kRead:
      input = process.Read();
      if (input.kind == Process::Input::kByte) ++self.delivered;
      self.saw_end = input.kind >= Process::Input::kEnd;
      break;
    case Event::kWrite:
      process.Write();
      break;
    case Event::kEndLazily:
      process.EndLazily();
      break;
    case Event::kLeaveLink:
      process.LeaveLink();
      break;
    default:
      process.BeginCall(CallOf(event));
  }
  return {input, process.did_reset(), process.went_wrong()};
}

// Does at once what the scenario does not delay, and forgets what can no longer
// matter, so that there are fewer states.
void World::Simplify(State& state) const {
  auto& [first, second] = state.ends;
  while (!scenario_.slow_tcp &&
         (Tcp(first, second).Deliver() || Tcp(second, first).Deliver())) {
  }
  for (const int side : {0, 1}) {
    End& self = state.ends[side];
    End& peer = state.ends[1 - side];
    if (self.lease != Lease::kOver) continue;
    peer.notices = {};
    self.keeps_tail = false;
    self.knows_channel_closed = true;
    self.knows_link_failed = state.link_failed;
    if (peer.lease == Lease::kOver) {
      self.ring = {};
      self.owes_release = self.sealed = false;
      self.posts_lost &= self.was_full;
      self.first_in_ring = self.produced = self.acknowledged = 0;
      self.posts = {};
      self.refused = {};
    } else if (rdma()) {
      self.ring = {.consumed = self.ring.consumed};
    }
  }
}

int World::Readable(State state, int side) {
  const End& self = state.ends[side];
  int count = self.delivered;
  if (count == state.ends[1 - side].written) return count;
  Process process(state, side, scenario_.options, drivers_);
  while (count < state.ends[1 - side].written &&
         process.Read().kind == Process::Input::kByte) {
    ++count;
  }
  return count;
}

}  // namespace smcsock::model
