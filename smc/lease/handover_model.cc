#include "smc/lease/handover_model.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>

namespace smcsock::model {
namespace {

using Need = Handover::Need;
using Rx = Handover::Rx;
using Step = Handover::Step;
using Tx = Handover::Tx;

enum class Word : uint8_t { kNone, kGrant, kAsk, kCut, kResent, kFinal, kGone };
struct Notice {
  Word word = Word::kNone;
  uint8_t position = 0;
  bool whole = false;
};

enum class Ending : uint8_t { kNone, kFin, kReset };

// One direction. A byte's value is its offset in the application's stream.
struct Flow {
  uint8_t written = 0;
  bool unsettled = false;  // The last write has not returned.
  uint8_t read = 0;
  Ending outcome = Ending::kNone;  // What the reading application was told.
  bool abandoned = false;          // See Findings::excused.

  std::array<uint8_t, 6> tcp{};
  uint8_t tcp_sent = 0;
  uint8_t tcp_read = 0;
  Ending tcp_end = Ending::kNone;

  uint8_t start = 0;  // Of the ring, in the stream.
  uint8_t produced = 0;
  uint8_t posted = 0;  // The start, then each byte.
  uint8_t landed = 0;
  uint8_t announced = 0;  // By a CDC in the reader's CQ.
  uint8_t seen = 0;
  uint8_t consumed = 0;
  uint8_t acknowledged = 0;
  uint8_t resending = 0;
  bool in_ring = false;

  // A mapped ring's header.
  uint8_t committed = 0;
  bool cut = false;
  bool reader_cut = false;
  bool resent = false;

  std::array<Notice, 6> notices{};  // From this flow's writer.
};

struct Host {
  bool dead = false;
  bool closed = false;
  bool hung_up = false;    // The socket is in error.
  bool advancing = false;  // It holds both locks.
  bool finished = false;
  bool waiting = false;  // The application, for `wanted`.
  Need wanted = Need::kNothing;
  bool shut = false;
};

struct Plain {
  std::array<Flow, 2> flows;  // By writer.
  std::array<Host, 2> hosts;
  bool link_failed = false;
  bool troubled = false;  // By a timeout or a failed re-send.
  std::array<uint16_t, 2> handover_ids{};
};
static_assert(std::has_unique_object_representations_v<Plain>);

struct World : Plain {
  std::array<Handover, 2> handovers;
};

enum class Move : uint8_t {
  // What the library and the network are bound to do.
  kStep,
  kAdvance,
  kTakeNotice,
  kLand,
  kReport,
  kReturn,
  // An application reads what it is sent.
  kRead,
  // What need never happen.
  kStepWhileBusy,
  kGlance,
  kWrite,
  kWantStopSending,
  kWantEnd,
  kWantKernel,
  kWantDiscard,
  kPatienceOver,
  kDeadline,
  kFailResend,
  kFailLink,
  kDie,
};
constexpr auto kMoveNames = std::to_array<std::string_view>(
    {"step", "advance", "take notice", "land", "report", "return", "read",
     "step while busy", "glance", "write", "want stop-sending", "want end",
     "want kernel", "want discard", "patience over", "deadline", "fail re-send",
     "fail link", "die"});
constexpr auto kStepNames = std::to_array<std::string_view>(
    {"", " grant", " switch", " cut-tx", " ask", " resend", " tell-resent",
     " tell-final", " cut-rx", " finish-rx", " reset"});

// One move by one end. Methods are named after those of Lease.
class Turn {
 public:
  Turn(const Scenario& scenario, World& world, int end)
      : scenario_(scenario),
        world_(world),
        mapped_(scenario.mapped),
        handover_(world.handovers[end]),
        self_(world.hosts[end]),
        peer_(world.hosts[1 - end]),
        out_(world.flows[end]),
        in_(world.flows[1 - end]),
        end_(end) {}

  bool Possible(Move move) const;
  void Make(Move move);
  bool WantIsPending() const { return !self_.dead && self_.waiting; }
  bool IsSettled() const;

  Step step() const { return step_; }
  std::optional<Flaw> flaw() const { return flaw_; }
  bool excused() const { return excused_; }

 private:
  static Need NeedOf(Move move) {
    return static_cast<Need>(1 + static_cast<int>(move) -
                             static_cast<int>(Move::kWantStopSending));
  }
  bool Mistaken(Mistake mistake) const { return scenario_.mistake == mistake; }
  bool Started() const { return in_.landed > 0; }
  bool Unread() const { return in_.seen > in_.consumed; }
  bool TcpEnded() const {
    return in_.tcp_end != Ending::kNone || self_.hung_up;
  }
  bool Reading() const {
    return in_.outcome == Ending::kNone && self_.wanted != Need::kDiscard;
  }
  bool OnTcp() const {
    return handover_.tx() != Tx::kRing && handover_.tx() != Tx::kAsking;
  }
  bool Negotiating() const {
    return handover_.need() == Need::kNothing && !handover_.peer_gone();
  }
  void Poll() { in_.seen = std::max(in_.seen, in_.announced); }
  void LoadProduced() { in_.seen = in_.produced; }

  void Tell(Word word, uint8_t position = 0);
  void SendOnTcp(uint8_t byte);
  void Abort();
  void CloseSocket();
  void End(Need need);
  void Advance(bool check_tcp = false);
  Handover::Facts Gather(bool busy) const;
  void TakeStep(bool busy);
  bool Perform();
  void Settle();
  void TakeNotice();
  void Write();
  void Read();
  void ReadCounted();
  void ReadTcp();
  void Deliver(uint8_t byte);
  void Conclude(Ending outcome);

  const Scenario& scenario_;
  World& world_;
  const bool mapped_;
  Handover& handover_;
  Host& self_;
  Host& peer_;
  Flow& out_;
  Flow& in_;
  const int end_;
  Step step_ = Step::kNone;
  std::optional<Flaw> flaw_;
  bool excused_ = false;
};

bool Turn::Possible(Move move) const {
  if (self_.dead) return false;
  const bool idle = !self_.advancing;
  const bool leased = idle && !self_.finished;
  switch (move) {
    case Move::kStep:
      return self_.advancing;
    case Move::kStepWhileBusy:
      return self_.advancing && Negotiating();
    case Move::kAdvance:
    case Move::kGlance:
      return leased;
    case Move::kTakeNotice:
      return leased && in_.notices[0].word != Word::kNone;
    case Move::kLand:
      return out_.landed < out_.posted && !world_.link_failed && !peer_.dead;
    case Move::kReport:
      return !mapped_ && !world_.link_failed && !peer_.dead &&
             world_.handovers[1 - end_].tx() != Tx::kDone &&
             in_.acknowledged < in_.consumed;
    case Move::kReturn:
      return idle && self_.waiting &&
             (self_.wanted >= Need::kEndNow ? handover_.done()
                                            : handover_.tx() == Tx::kDone);
    case Move::kRead:
      return idle && Reading();
    case Move::kWrite:
      return idle && out_.written < scenario_.bytes[end_] && !self_.shut &&
             self_.wanted != Need::kDiscard && handover_.tx() != Tx::kAsking &&
             !(OnTcp() && self_.hung_up);
    case Move::kWantStopSending:
    case Move::kWantEnd:
    case Move::kWantKernel:
    case Move::kWantDiscard:
      // Without a lease, only the kernel's part of shutdown and close is left.
      if (self_.finished && move != Move::kWantStopSending &&
          move != Move::kWantDiscard) {
        return false;
      }
      return idle && !self_.waiting && NeedOf(move) > self_.wanted &&
             std::ranges::count(scenario_.wants[end_], NeedOf(move)) != 0;
    case Move::kPatienceOver:
      return scenario_.timeouts && leased && handover_.tx() == Tx::kAsking;
    case Move::kDeadline:
      return scenario_.timeouts && leased && self_.waiting &&
             !Possible(Move::kReturn);
    case Move::kFailResend:
      return scenario_.failed_resend && self_.advancing && !world_.troubled &&
             handover_.Next(Gather(true)) == Step::kResend &&
             handover_.cut() < out_.produced;
    case Move::kFailLink:
      return scenario_.link_failure && end_ == 0 && !world_.link_failed;
    case Move::kDie:
      return scenario_.death && !peer_.dead;
  }
  return false;
}

void Turn::Make(Move move) {
  switch (move) {
    case Move::kStep:
    case Move::kStepWhileBusy:
      return TakeStep(move == Move::kStepWhileBusy);
    case Move::kAdvance:
    case Move::kGlance:
      // The two ends do not learn of a failure at the same moment.
      if (move == Move::kAdvance && world_.link_failed) End(Need::kEndLazily);
      return Advance(move == Move::kAdvance);
    case Move::kTakeNotice:
      return TakeNotice();
    case Move::kLand:
      out_.announced = out_.landed++;
      return;
    case Move::kReport:
      in_.acknowledged = in_.consumed;
      return;
    case Move::kReturn:
      self_.waiting = false;
      if (self_.wanted == Need::kDiscard) return CloseSocket();
      if (self_.wanted == Need::kStopSending && out_.tcp_end == Ending::kNone) {
        out_.tcp_end = Ending::kFin;
      }
      return;
    case Move::kRead:
      return Read();
    case Move::kWrite:
      return Write();
    case Move::kWantStopSending:
    case Move::kWantEnd:
    case Move::kWantKernel:
    case Move::kWantDiscard:
      self_.wanted = NeedOf(move);
      self_.waiting = true;
      self_.shut |= self_.wanted == Need::kStopSending;
      if (!self_.finished) End(self_.wanted);
      return Advance();
    case Move::kPatienceOver:
    case Move::kDeadline:
      world_.troubled = true;
      move == Move::kDeadline ? handover_.OnDeadline()
                              : handover_.OnPatienceOver();
      return Advance();
    case Move::kFailResend:
      world_.troubled = true;
      return handover_.OnFault();
    case Move::kFailLink:
      world_.link_failed = true;
      return;
    case Move::kDie:
      if (!self_.closed) CloseSocket();
      if (!self_.finished) Tell(Word::kGone);
      self_ = {.dead = true, .closed = true, .finished = true};
      in_.notices = {};
      return;
  }
}

// Once nothing more is bound to happen.
bool Turn::IsSettled() const {
  // After an error, the lease may last until the socket is closed.
  if (self_.dead || in_.outcome == Ending::kReset) return true;
  if (handover_.need() >= Need::kEndLazily && !handover_.done()) return false;
  if (peer_.finished && !self_.finished && Reading()) return false;
  return !Reading() || (in_.read == in_.written && !TcpEnded());
}

void Turn::Tell(Word word, uint8_t position) {
  if (peer_.finished) return;
  const bool whole =
      word != Word::kGone && handover_.need() >= Need::kEndLazily;
  *std::ranges::find(out_.notices, Word::kNone, &Notice::word) = {
      word, position, whole};
}

void Turn::SendOnTcp(uint8_t byte) {
  if (self_.hung_up) return;
  self_.hung_up = peer_.closed;
  if (!peer_.closed) out_.tcp.at(out_.tcp_sent++) = byte;
}

// The peer still reads what it has, and a FIN that came first still counts.
void Turn::Abort() {
  if (out_.tcp_end == Ending::kNone) out_.tcp_end = Ending::kReset;
  peer_.hung_up = !peer_.dead;
  self_.hung_up = true;
  in_.tcp_sent = in_.tcp_read;
  in_.tcp_end = Ending::kReset;
}

void Turn::CloseSocket() {
  self_.closed = true;
  if (in_.tcp_read < in_.tcp_sent) Abort();
  if (out_.tcp_end == Ending::kNone) out_.tcp_end = Ending::kFin;
}

void Turn::End(Need need) {
  if (need <= handover_.need()) return;
  const bool told_half = handover_.need() < Need::kEndLazily &&
                         need >= Need::kEndLazily &&
                         handover_.tx() == Tx::kDone;
  handover_.Want(need);
  if (told_half && handover_.rx() != Rx::kDone) Tell(Word::kAsk);
}

// Lease::Observe. The steps follow as moves of their own.
void Turn::Advance(bool check_tcp) {
  if (self_.finished) return;
  const bool ended = check_tcp && TcpEnded();
  const bool input = ended || (check_tcp && in_.tcp_read < in_.tcp_sent);
  const bool over =
      check_tcp && (self_.hung_up || (ended && out_.tcp_end != Ending::kNone));
  Poll();
  const bool reading = handover_.rx() == Rx::kOpen && !handover_.draining();
  if (mapped_) {
    const bool cut = in_.cut || in_.committed != in_.consumed;
    if (ended && !cut && (reading || handover_.rx() == Rx::kTcp)) {
      handover_.OnPeerGone();
    }
    if (cut) handover_.OnWriterCut();
    if (cut && in_.resent) handover_.OnResent();
    if (cut || handover_.peer_gone() || input) LoadProduced();
    if (out_.reader_cut) handover_.Want(Need::kEndLazily);
  }
  if (Started() && handover_.rx() == Rx::kOpen && !in_.in_ring) {
    in_.in_ring = in_.tcp_read == in_.start;
    if (in_.tcp_read > in_.start) {
      mapped_ || Unread() ? handover_.OnFault() : handover_.OnTcpInput();
    }
  }
  if (reading && (ended || (in_.in_ring && input))) handover_.OnTcpInput();
  if (over) End(Need::kEndLazily);
  self_.advancing = true;
  Settle();
}

// `busy`: a kernel call is in flight, so neither direction may switch.
Handover::Facts Turn::Gather(bool busy) const {
  const bool free = Negotiating() && !busy;
  return {.may_grant = free && !TcpEnded(),
          .may_switch = free && !self_.hung_up,
          .produced = out_.produced,
          .acknowledged = out_.acknowledged,
          .writes_landed = out_.landed == out_.posted,
          .unread = Unread(),
          .in_ring = in_.in_ring};
}

void Turn::TakeStep(bool busy) {
  if (Mistaken(Mistake::kImpatientAtOnce)) handover_.OnPatienceOver();
  const Handover::Facts facts = Gather(busy);
  step_ = handover_.Next(facts);
  if (step_ == Step::kReset && handover_.tx() == Tx::kDone &&
      Mistaken(Mistake::kFinishInsteadOfReset)) {
    step_ = Step::kFinishRx;
  }
  if (Perform()) handover_.Did(step_, facts);
  if (step_ == Step::kNone) self_.advancing = false;
  Settle();
}

bool Turn::Perform() {
  switch (step_) {
    case Step::kGrant:
      Tell(Word::kGrant);
      break;
    case Step::kSwitch:
      out_.start = out_.tcp_sent;
      out_.posted = 1;
      out_.landed = mapped_ ? 1 : 0;
      break;
    case Step::kCutTx:
      handover_.DidCutTx(out_.committed, std::exchange(out_.cut, true));
      break;
    case Step::kAsk:
      Tell(Word::kAsk);
      break;
    case Step::kResend: {
      const uint8_t next =
          (Mistaken(Mistake::kResendFromStart) ? 0 : handover_.cut()) +
          (Mistaken(Mistake::kResendSkipsByte) ? 1 : 0) + out_.resending;
      if (next < out_.produced) SendOnTcp(out_.start + next);
      const bool more = next + 1 < out_.produced;
      out_.resending = more ? out_.resending + 1 : 0;
      return !more;
    }
    case Step::kTellResent:
      out_.resent = mapped_;
      Tell(Word::kResent);
      break;
    case Step::kTellFinal:
      Tell(Word::kFinal, out_.produced);
      break;
    case Step::kCutRx:
      if (mapped_) in_.cut = in_.reader_cut = true;
      if (mapped_) LoadProduced();
      handover_.Want(Need::kEndLazily);
      Tell(Word::kCut, in_.consumed);
      break;
    case Step::kFinishRx:
      in_.abandoned = mapped_ && world_.troubled && Unread() && !in_.resent &&
                      self_.wanted == Need::kEndNow && !handover_.peer_gone();
      break;
    case Step::kReset: {
      const bool as_on_tcp =
          (self_.wanted == Need::kDiscard && in_.read < in_.written) ||
          (peer_.wanted == Need::kDiscard && out_.read < out_.written);
      if (!world_.troubled && !peer_.dead && !as_on_tcp && !self_.hung_up) {
        flaw_ = Flaw::kNeedlessReset;
      }
      Abort();
      break;
    }
    case Step::kNone:
      break;
  }
  return true;
}

// Lets go of the locks if no step is due.
void Turn::Settle() {
  if (handover_.Next(Gather(false)) == Step::kNone) self_.advancing = false;
  if (self_.advancing) return;
  out_.unsettled = false;
  if (!handover_.done()) return;
  self_.finished = true;
  in_.notices = {};
  // A release ends the peer's lease as a death does.
  Tell(Word::kGone);
}

void Turn::TakeNotice() {
  const Notice notice = in_.notices[0];
  std::shift_left(in_.notices.begin(), in_.notices.end(), 1);
  in_.notices.back() = {};
  switch (notice.word) {
    case Word::kGrant:
      handover_.OnGrant();
      break;
    case Word::kAsk:
      if (!Mistaken(Mistake::kIgnoreAsk)) handover_.OnAsk();
      break;
    case Word::kCut:
      if (mapped_) break;
      if (notice.position < out_.acknowledged) handover_.OnFault();
      handover_.OnReaderCut(notice.position);
      break;
    case Word::kResent:
      handover_.OnResent();
      break;
    case Word::kFinal:
      if (handover_.rx() == Rx::kDone) break;
      in_.seen = notice.position;
      handover_.OnFinal();
      break;
    case Word::kGone:
      if (Mistaken(Mistake::kResetWhenWriterDies) && peer_.dead) {
        handover_.OnFault();
      }
      handover_.OnPeerGone();
      break;
    case Word::kNone:
      break;
  }
  if (notice.whole) End(Need::kEndLazily);
  Advance();
}

void Turn::Write() {
  const uint8_t byte = out_.written++;
  if (OnTcp()) return SendOnTcp(byte);
  ++out_.produced;
  ++out_.posted;
  if (!mapped_) return;
  ++out_.landed;
  if (!world_.link_failed) out_.announced = out_.produced;
  // The cut may have come during the copy. Then the call re-sends first.
  out_.unsettled = out_.reader_cut;
  if (out_.unsettled) Advance();
}

void Turn::Read() {
  const Rx rx = handover_.rx();
  if (rx == Rx::kTcp || rx == Rx::kDone) return ReadTcp();
  if (rx == Rx::kCut && !mapped_) return;
  if (rx == Rx::kCut || !in_.in_ring) return ReadCounted();
  Poll();
  if (!Unread()) return;
  if (mapped_ && !handover_.draining()) {
    if (in_.cut && !Mistaken(Mistake::kCommitDespiteCut)) return Advance();
    if (!in_.cut) ++in_.committed;
  }
  // What has not landed is whatever the ring held before.
  Deliver(in_.consumed + 1 < in_.landed ? in_.start + in_.consumed : UINT8_MAX);
  ++in_.consumed;
}

void Turn::ReadCounted() {
  const bool cut = handover_.rx() == Rx::kCut;
  if (!cut && in_.tcp_read >= (Started() ? in_.start : in_.tcp_sent)) return;
  if (in_.tcp_read < in_.tcp_sent) {
    ReadTcp();
    if (Started() && in_.tcp_read > in_.start) {
      LoadProduced();
      if (Unread()) ++in_.consumed;
    }
    return Advance();
  }
  if (in_.tcp_end != Ending::kFin) return ReadTcp();
  // Lease::OnTcpEnd.
  if (Started() && in_.tcp_read < in_.start) {
    handover_.OnFault();
  } else if (Started() && cut) {
    if (Mistaken(Mistake::kIgnoreShortResend)) return ReadTcp();
    in_.in_ring = true;
    handover_.OnShortResend();
  }
  Advance(true);
}

void Turn::ReadTcp() {
  if (in_.tcp_read < in_.tcp_sent) return Deliver(in_.tcp[in_.tcp_read++]);
  if (in_.tcp_end != Ending::kNone) Conclude(in_.tcp_end);
}

void Turn::Deliver(uint8_t byte) {
  if (byte != in_.read++) flaw_ = Flaw::kWrongByte;
}

void Turn::Conclude(Ending outcome) {
  in_.outcome = outcome;
  if (in_.read + in_.unsettled >= in_.written) return;
  if (outcome == Ending::kFin) {
    excused_ = in_.abandoned && peer_.dead;
    if (!excused_) flaw_ = Flaw::kEarlyEnd;
  } else if (mapped_ && peer_.dead && !world_.troubled && out_.written == 0 &&
             self_.wanted < Need::kEndNow) {
    flaw_ = Flaw::kLostToDeath;
  }
}

// Clears what nothing will look at again, so that more histories meet.
void Forget(World& world, int writer) {
  Flow& flow = world.flows[writer];
  Host& sender = world.hosts[writer];
  const Host& reader = world.hosts[1 - writer];
  const bool sent =
      sender.finished || world.handovers[writer].tx() == Tx::kDone;
  const bool received =
      reader.finished || world.handovers[1 - writer].rx() == Rx::kDone;
  if (sent) flow.acknowledged = flow.resending = 0;
  if (received) {
    flow.announced = flow.seen = flow.consumed = 0;
    flow.in_ring = flow.resent = false;
  }
  if (sent && received) {
    flow.start = flow.produced = flow.posted = flow.landed = flow.committed = 0;
    flow.cut = false;
  }
  if (sender.finished) flow.reader_cut = false;
  if (sender.finished && !sender.waiting && sender.wanted == Need::kEndLazily) {
    sender.wanted = Need::kNothing;
  }
}

// Likewise for events that a direction has left behind.
Handover Saturated(Handover handover) {
  if (handover.tx() != Tx::kTcp) handover.OnGrant();
  if (handover.tx() > Tx::kAsking) handover.OnPatienceOver();
  if (handover.rx() == Rx::kDone) {
    handover.OnAsk();
    handover.OnTcpInput();
    handover.OnResent();
    handover.OnFinal();
  }
  return handover;
}

// Depth first. A state is remembered by a 64-bit hash, so the chance that one
// is missed among a million is below one in ten million.
class Search {
 public:
  explicit Search(const Scenario& scenario) : scenario_(scenario) {}

  Findings Run() && {
    const Handover fresh(scenario_.mapped);
    Visit({{}, {fresh, fresh}});
    return std::move(findings_);
  }

 private:
  struct Taken {
    int end;
    Move move;
    Step step;
  };

  void Visit(const World& world) {
    ++findings_.states;
    bool library_moves = false;
    bool reader_moves = false;
    World next = world;
    for (int end = 0; end < 2; ++end) {
      for (size_t i = 0; i < kMoveNames.size(); ++i) {
        const auto move = static_cast<Move>(i);
        Turn turn(scenario_, next, end);
        if (!turn.Possible(move)) continue;
        turn.Make(move);
        if (Follow(world, next, turn, {end, move, turn.step()})) {
          library_moves |= move < Move::kRead;
          reader_moves |= move == Move::kRead;
        }
        next = world;
      }
    }
    for (int end = 0; end < 2 && !library_moves; ++end) {
      const Turn turn(scenario_, next, end);
      if (turn.WantIsPending() || (!reader_moves && !turn.IsSettled())) {
        Record(Flaw::kStuck);
      }
    }
  }

  // Returns whether the move changed anything. No move can be undone, so there
  // are no cycles, and a search for dead ends finds every way to hang.
  bool Follow(const World& from, World& to, const Turn& turn, Taken taken) {
    Forget(to, 0);
    Forget(to, 1);
    const Handover& handover = to.handovers[taken.end];
    uint16_t& id = to.handover_ids[taken.end];
    if (to.hosts[taken.end].finished) {
      id = UINT16_MAX;
    } else if (handover != from.handovers[taken.end]) {
      id = ids_.try_emplace(Saturated(handover), ids_.size() + 1).first->second;
    }
    if (BytesOf(to) == BytesOf(from)) return false;
    findings_.steps.insert(taken.step);
    findings_.excused += turn.excused();
    path_.push_back(taken);
    if (const std::optional<Flaw> flaw = turn.flaw()) {
      Record(*flaw);
    } else if (IsNew(to)) {
      Visit(to);
    }
    path_.pop_back();
    return true;
  }

  static std::string_view BytesOf(const Plain& plain) {
    return {reinterpret_cast<const char*>(&plain), sizeof plain};
  }

  bool IsNew(const Plain& plain) {
    if (2 * findings_.states > visited_.size()) {
      const auto old =
          std::exchange(visited_, std::vector<uint64_t>(4 * visited_.size()));
      for (const uint64_t hash : old) {
        if (hash != 0) Insert(hash);
      }
    }
    return Insert(std::hash<std::string_view>()(BytesOf(plain)));
  }

  bool Insert(uint64_t hash) {
    for (size_t i = hash;; ++i) {
      uint64_t& slot = visited_[i & (visited_.size() - 1)];
      if (slot == 0 || slot == hash) return std::exchange(slot, hash) == 0;
    }
  }

  void Record(Flaw flaw) {
    std::vector<std::string>& trace = findings_.flaws[flaw];
    if (!trace.empty() && trace.size() <= path_.size()) return;
    trace.clear();
    for (const Taken& taken : path_) {
      trace.emplace_back(taken.end == 0 ? "A " : "B ")
          .append(kMoveNames[static_cast<size_t>(taken.move)])
          .append(kStepNames[static_cast<size_t>(taken.step)]);
    }
  }

  const Scenario& scenario_;
  Findings findings_;
  std::map<Handover, uint16_t> ids_;
  std::vector<uint64_t> visited_ = std::vector<uint64_t>(1 << 12);
  std::vector<Taken> path_;
};

}  // namespace

Findings Explore(const Scenario& scenario) { return Search(scenario).Run(); }

}  // namespace smcsock::model
