#include "smc/lease/model_process.h"

#include <cstddef>
#include <functional>
#include <string_view>
#include <type_traits>
#include <utility>

namespace smcsock::model {
namespace {

using Lease = End::Lease;
using Need = Handover::Need;
using Step = Handover::Step;

// Drivers that differ only in their reason would be different states.
constexpr Reason kReason = Reason::kRequested;
// No run writes enough to fill it.
constexpr size_t kRingSize = 8;
constexpr int kMostSteps = 24;
constexpr int kLooksPerRead = 3;

Need NeedOf(Call call) {
  switch (call) {
    case Call::kNone:
      return Need::kNothing;
    case Call::kShutdownWrite:
    case Call::kShutdownBoth:
      return Need::kStopSending;
    case Call::kWrite:
    case Call::kShutdownRead:
      return Need::kEndLazily;
    case Call::kLeave:
      return Need::kEndNow;
    case Call::kCloseShared:
    case Call::kCloseToRelative:
      return Need::kClose;
    case Call::kClose:
      break;
  }
  return Need::kDiscard;
}

bool ShowsToPeer(Step step, bool rdma) {
  return step == Step::kEndWriting || step == Step::kResend ||
         step == Step::kCutResend || step == Step::kReset ||
         (!rdma && (step == Step::kRequestEnd || step == Step::kSeal));
}

}  // namespace

DriverTable::DriverTable() {
  LeaseDriver driver;
  driver.Want(Need::kNothing, kReason);
  NumberOf(driver);
}

uint32_t DriverTable::NumberOf(const LeaseDriver& driver) {
  static_assert(std::has_unique_object_representations_v<Handover>);
  const std::string_view bytes(
      reinterpret_cast<const char*>(&driver.handover()), sizeof(Handover));
  std::vector<uint32_t>& numbers =
      by_handover_[std::hash<std::string_view>()(bytes)];
  for (const uint32_t number : numbers) {
    if (drivers_[number] == driver) return number;
  }
  numbers.push_back(drivers_.size());
  drivers_.push_back(driver);
  return numbers.back();
}

Process::Process(State& state, int side, const Options& options,
                 DriverTable& drivers)
    : self_(state.ends[side]),
      peer_(state.ends[1 - side]),
      options_(options),
      drivers_(drivers),
      io_(state, side, options.rdma, options.mistake),
      reader_({.header = &header_, .size = kRingSize}, options.rdma, io_.tcp()),
      driver_(drivers[self_.driver]),
      split_rounds_(options.split_rounds) {
  Load(self_.ring, header_);
}

Process::~Process() {
  self_.ring = Save(header_);
  if (!has_driver()) {
    self_.driver = 0;
  } else if (driver_ != drivers_[self_.driver]) {
    self_.driver = drivers_.NumberOf(driver_);
  }
}

void Process::Begin() {
  if (self_.lease != Lease::kNotBegun || self_.knows_channel_closed) return;
  const Tcp& tcp = io_.tcp();
  if (self_.call != Call::kNone || self_.left || !tcp.takes_writes() ||
      tcp.input_ended() || self_.kernel.shut_for_reading) {
    self_.lease = Lease::kRefused;
    split_rounds_ = false;
    return Want(Need::kEndLazily);
  }
  self_.lease = Lease::kLeased;
  if (options_.rdma) io_.Tell(Notice::Type::kLeased);
  Advance(false);
}

void Process::Want(Need need) {
  if (!has_driver()) return;
  driver_.Want(need, kReason);
  Advance(false);
}

void Process::Advance(bool check_tcp) {
  if (!has_driver()) return;
  LeaseDriver::Round round{
      .io = io_, .reader = reader_, .check_tcp = check_tcp};
  driver_.Observe(round);
  Run(round);
}

void Process::ContinueRound() {
  if (!self_.in_round) return;
  LeaseDriver::Round round{.io = io_,
                           .reader = reader_,
                           .check_tcp = self_.check_tcp,
                           .resend_blocked = self_.resend_blocked};
  Run(round);
}

void Process::Run(LeaseDriver::Round& round) {
  round.others_can_cope = true;
  self_.in_round = self_.check_tcp = self_.resend_blocked = false;
  for (int steps = 0;; ++steps) {
    const Handover before = driver_.handover();
    const uint8_t sent = self_.kernel.sent;
    if (!driver_.Step(round)) break;
    if (steps == kMostSteps || driver_.reason() == Reason::kPeerMisbehaved) {
      went_wrong_ = true;
      return;
    }
    // A re-send of nothing is no occasion for the peer to act.
    const bool idle = round.step == Step::kResend && self_.kernel.sent == sent;
    if (split_rounds_ && !idle && ShowsToPeer(round.step, options_.rdma) &&
        (round.step == Step::kSeal || driver_.handover() != before)) {
      self_.in_round = true;
      self_.check_tcp = round.check_tcp && driver_.reads_ring_only();
      self_.resend_blocked = round.resend_blocked &&
                             driver_.handover().tx() != Handover::Tx::kDone;
      return;
    }
  }
  const StreamReader::Status& stream = round.stream;
  self_.awaits_writer = stream.awaits_link && !stream.lost &&
                        (stream.unexplained || stream.end_known);
  DetachIfFinished();
}

void Process::DetachIfFinished() {
  if (!driver_.handover().done()) return;
  self_.owes_release |= self_.lease != Lease::kTail;
  const bool goes_on = self_.call == Call::kCloseToRelative ||
                       driver_.handover().need() < Need::kClose;
  self_.lease = Lease::kOver;
  self_.awaits_writer = false;
  if (!self_.keeps_tail || reader_.finished() || !goes_on) return;
  self_.lease = Lease::kTail;
  driver_ = LeaseDriver::OfTail(kReason);
  // The call was the other process's, and has nothing more to do.
  if (self_.call == Call::kCloseToRelative) self_.call = Call::kNone;
  Advance(false);
}

void Process::Receive(Message message) {
  self_.ring = Save(header_);
  Land(message, self_.ring);
  Load(self_.ring, header_);
}

void Process::TakeNotice() {
  if (self_.lease == Lease::kNotBegun || peer_.notices.empty()) return;
  const Message message = peer_.notices.Pop();
  Notice notice{.type = Notice::Type::kLeased};
  if (message.kind == Message::kMaySwitch) {
    notice.type = Notice::Type::kMaySwitch;
  } else if (message.kind == Message::kEnding) {
    notice.type = Notice::Type::kEnding;
    notice.ending = EndingIn(message);
    if (options_.rdma) Receive(message);
  } else if (message.kind == Message::kRelease) {
    notice.type = Notice::Type::kRelease;
    if (options_.rdma && !header_.start.Load() && !reader_.WriterHasEnded()) {
      Receive({.resend_from = Pack(0), .end = Pack(0), .resent = 1});
    }
  }
  // A tail's driver hears nothing, but its header is kept up to date.
  if (self_.lease != Lease::kLeased) return;
  driver_.OnNotice(notice);
  Advance(false);
}

void Process::OnChannelClosed() {
  self_.knows_channel_closed = true;
  if (self_.lease != Lease::kLeased) return;
  driver_.OnChannelClosed(kReason);
  if (options_.mistake == Mistake::kTakeChannelLossForDeath) {
    driver_.OnPeerGone(kReason);
  }
  Advance(true);
}

void Process::Release() {
  if (!self_.owes_release || !(io_.WritesLanded() || self_.knows_link_failed)) {
    return;
  }
  self_.owes_release = false;
  io_.Tell(Notice::Type::kRelease);
}

// LeaseTimer::WatchWriter, and AwaitWriter for a tail.
void Process::GiveUpOnWriter() {
  if (!self_.awaits_writer ||
      (self_.lease != Lease::kTail && !io_.tcp().input_ended())) {
    return;
  }
  driver_.OnPeerGone(kReason);
  Advance(false);
}

void Process::EndLazily() {
  if (self_.lease == Lease::kLeased) Want(Need::kEndLazily);
}

// Lease::LeaveLink without force, after a lazy end.
void Process::LeaveLink() {
  if (self_.lease != Lease::kLeased ||
      driver_.handover().need() != Need::kEndLazily ||
      driver_.handover().rx() != Handover::Rx::kOpen ||
      (options_.rdma && !reader_.WriterHasEnded())) {
    return;
  }
  self_.keeps_tail = true;
  driver_.handover().OnDetach();
  Advance(false);
}

void Process::Write() {
  const Handover::Tx tx =
      has_driver() ? driver_.handover().tx() : Handover::Tx::kDone;
  if (tx == Handover::Tx::kResending) return;
  if (tx != Handover::Tx::kRing) {
    if (io_.tcp().takes_writes() && io_.tcp().Send(self_.written)) {
      ++self_.written;
    }
    return;
  }
  // The look before the write may have been just too early, so there is none.
  if (!io_.Commit()) return;
  ++self_.written;
  if (!options_.rdma && peer_.ring.end_requested) BeginCall(Call::kWrite);
}

Process::Input Process::Read() {
  split_rounds_ = false;
  ContinueRound();
  for (int i = 0; i < kLooksPerRead; ++i) {
    if (!has_driver() || driver_.handover().rx() != Handover::Rx::kOpen) {
      return ReadKernel();
    }
    if (driver_.reads_ring_only() && !reader_.WriterHasEnded() &&
        !io_.peer_is_dead()) {
      const uint64_t position = header_.position();
      if (header_.produced > position) return TakeFromRing(position);
      Advance(io_.tcp().queued() != 0 || io_.tcp().input_ended());
      continue;
    }
    const Input input = ReadMerged();
    Advance(false);
    if (input.kind != Input::kNothing) return input;
  }
  return {};
}

Process::Input Process::ReadKernel() {
  Tcp& tcp = io_.tcp();
  if (tcp.queued() != 0) return {Input::kByte, tcp.Receive()};
  if (!tcp.input_ended()) return {};
  Advance(true);
  const bool error = tcp.ends_in_error() || (self_.kept_error && !self_.left);
  return {error ? Input::kReset : Input::kEnd};
}

Process::Input Process::ReadMerged() {
  const StreamReader::Status stream = reader_.Update();
  if (stream.complete || stream.broken || stream.reset_due) return {};
  if (stream.before_ring == 0 && stream.in_ring != 0) {
    return TakeFromRing(stream.position);
  }
  if (stream.before_ring == 0 &&
      !(stream.after_ring != 0 && stream.after_ring_is_next &&
        stream.end_known)) {
    return {};
  }
  reader_.SetTcpOffset(stream.tcp_offset + 1);
  return {Input::kByte, io_.tcp().Receive()};
}

Process::Input Process::TakeFromRing(uint64_t position) {
  if (!reader_.Consume(position, 1)) return {};
  return {Input::kByte, static_cast<uint8_t>(peer_.first_in_ring + position)};
}

void Process::BeginCall(Call call) {
  self_.call = call;
  if (call == Call::kCloseToRelative) self_.keeps_tail = true;
  if (has_driver() &&
      (call == Call::kShutdownRead || call == Call::kShutdownBoth)) {
    if (driver_.handover().rx() == Handover::Rx::kOpen) {
      reader_.Waive();
      driver_.OnWaived(reader_);
    }
    driver_.Want(Need::kEndLazily, kReason);
  }
  Want(NeedOf(call));
}

bool Process::CallCanFinish() const {
  if (!has_driver() || self_.call == Call::kShutdownRead) return true;
  // A reader that has not sealed the ring will find the byte there.
  if (self_.call == Call::kWrite && !self_.sealed) return true;
  return driver_.handover().Meets(NeedOf(self_.call));
}

void Process::FinishCall() {
  if (self_.call == Call::kNone) return;
  if (!CallCanFinish()) {
    // The lease that was asked may have given way to its tail.
    if (self_.lease == Lease::kTail) Want(NeedOf(self_.call));
    return;
  }
  const Call call = std::exchange(self_.call, Call::kNone);
  Kernel& kernel = self_.kernel;
  kernel.fin_sent |=
      call == Call::kShutdownWrite || call == Call::kShutdownBoth;
  kernel.shut_for_reading |=
      call == Call::kShutdownRead || call == Call::kShutdownBoth;
  self_.left |= call == Call::kLeave;
  if (call == Call::kClose || call == Call::kCloseShared) io_.tcp().Close();
}

void Process::OnBriefDeadline() {
  if (NeedOf(self_.call) < Need::kClose || CallCanFinish()) return;
  driver_.handover().OnDeadline();
  Advance(false);
}

void Process::OnLongDeadline() {
  if (self_.call == Call::kNone || self_.call == Call::kWrite ||
      CallCanFinish()) {
    return;
  }
  if (NeedOf(self_.call) >= Need::kEndNow) driver_.handover().OnDeadline();
  driver_.handover().OnResendDeadline();
  Advance(false);
}

}  // namespace smcsock::model
