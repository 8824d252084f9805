#include "smc/lease/socket_io.h"

#include <poll.h>

#include <cerrno>
#include <optional>

#include "base/log.h"
#include "base/sys.h"
#include "base/timing.h"
#include "smc/state/publisher.h"
#include "smc/tcp/retry_pause.h"
#include "smc/tcp/tcp.h"

namespace smcsock {
namespace {

using When = LeaseIo::Prepared::When;

constexpr size_t kLeastWindow = 4096;

}  // namespace

SocketIo::SocketIo(LeaseSite site, Transport* transport, Channel channel,
                   bool is_inline)
    : site_(site),
      transport_(transport),
      channel_(std::move(channel)),
      is_inline_(is_inline) {
  // The lease whose tail this is may have left a note.
  noted_.receiving = transport == nullptr;
}

void SocketIo::SetHazards(ownership::Hazards hazards) {
  hazards_ = hazards;
  if (!attached_ || !site_.tcp.shared() || noted_ == hazards) return;
  ownership::NoteHazards(fd(), std::exchange(noted_, hazards), hazards);
}

LeaseIo::Rings SocketIo::LookAtRings() {
  if (transport_ == nullptr) return {};
  // In this order, so that all it sent while it lived has been taken in.
  const bool dead = transport_->PeerIsDead();
  transport_->events().PollLocking();
  return {dead, transport_->failed(), transport_->broken(),
          transport_->EndRequested()};
}

bool SocketIo::TcpIsOver() {
  return attached_ && (sys::PollNow(fd(), 0) & (POLLERR | POLLHUP)) != 0;
}

LeaseIo::Prepared SocketIo::PrepareToReceive() {
  if (!site_.watchers.AdoptAll() || !site_.receive_gate.TryClose()) return {};
  const std::optional<uint64_t> offset = tcp::ReadOffset(fd());
  return {offset ? When::kNow : When::kNever, offset.value_or(0)};
}

LeaseIo::Prepared SocketIo::PrepareToSend() {
  if (!transport_->active() || !site_.watchers.AdoptAll() ||
      !site_.send_gate.TryClose()) {
    return {};
  }
  const std::optional<uint64_t> offset =
      tcp::WriteOffset(fd(), site_.tcp.is_opener());
  if (!offset) return {When::kNever};
  // The least ring may exceed a tiny buffer, which a re-send would enlarge.
  first_window_ = tcp::Unacknowledged(fd()) == 0 ? transport_->tx().size
                                                 : tcp::ResendCapacityNow(fd());
  return {first_window_ >= kLeastWindow ? When::kNow : When::kLater, *offset};
}

bool SocketIo::Switch(uint64_t tcp_offset) {
  // Bytes that are on their way to the peer's ring die with us.
  if (transport_->ends_by_message()) SetHazards({true, hazards_.receiving});
  if (!transport_->Start(tcp_offset, first_window_)) return false;
  // No later write will flush the bytes that come before the ring's.
  tcp::Push(fd());
  return true;
}

bool SocketIo::PrepareToResend(uint64_t tcp_offset) {
  SetHazards({true, hazards_.receiving});
  return site_.tcp.IsIntact() &&
         !(site_.tcp.shared() && ownership::WasOvertaken(fd())) &&
         tcp::WriteOffset(fd(), site_.tcp.is_opener()).value_or(tcp_offset) ==
             tcp_offset;
}

LeaseIo::Written SocketIo::EndWriting(bool offer_resend) {
  const Written written{transport_->produced(),
                        transport_->EndWriting(offer_resend)};
  const uint64_t size = written.end - written.resend_from.value_or(written.end);
  if (size != 0 && !(transport_->ends_by_message() && transport_->failed())) {
    const uint64_t start = transport_->tcp_start();
    site_.tcp.NoteRepeated(start, start + size);
  }
  return written;
}

size_t SocketIo::Resend(uint64_t from) {
  const size_t size = transport_->produced() - from;
  if (!site_.tcp.IsIntact()) return size;
  const Bytes first = transport_->tx().Span(from, size);
  const auto [count, error] = tcp::Resend(
      fd(), first,
      transport_->tx().Span(from + first.size(), size - first.size()));
  // A reader that leaves the library may be waiting for these bytes.
  tcp::Push(fd());
  if (error == 0 || error == EAGAIN || error == ENOMEM || error == ENOBUFS) {
    return count;
  }
  // The connection is over, and our call has taken the news.
  if (error == ECONNRESET || error == ETIMEDOUT) site_.tcp.KeepError(error);
  return size;
}

// The answer takes a round trip, and does not need the peer's process to run.
bool SocketIo::ResendIsRefused() {
  const Nanos deadline = Now() + timing::kBriefWait;
  for (RetryPause pause; !TcpIsOver(); pause.Sleep()) {
    if (tcp::Unacknowledged(fd()) == 0 || Now() > deadline) return TcpIsOver();
  }
  return true;
}

bool SocketIo::ReaderHasAll() {
  return !transport_->reader_ended_first() && transport_->WritesLanded();
}

bool SocketIo::Cut(uint64_t from, uint64_t cut) {
  if (!transport_->Cut(cut)) return false;
  const uint64_t start = transport_->tcp_start();
  site_.tcp.NoteRepeated(start, start + cut - from);
  return true;
}

bool SocketIo::CutLanded() { return transport_->CutLanded(); }

void SocketIo::Tell(Notice::Type type) {
  if (!is_inline_) {
    Notice{.type = type, .id = channel_.wire_id}.SendTo(*channel_.outbox);
  } else if (type == Notice::Type::kMaySwitch) {
    transport_->LeaveNotices(RingHeader::kMaySwitch, /*silent=*/false);
  }
}

bool SocketIo::Announce(const Ending& ending, Reason reason) {
  if (transport_ == nullptr) return true;
  unsent_ending_ = Notice{.type = Notice::Type::kEnding,
                          .id = channel_.wire_id,
                          .ending = ending,
                          .reason = reason};
  if (!is_inline_) {
    FlushEnding(/*needs_peer=*/true);
  } else if (ending.request) {
    transport_->LeaveNotices(
        RingHeader::kEndingWithRequest | static_cast<uint32_t>(reason)
                                             << RingHeader::kReasonShift,
        /*silent=*/true);
  }
  return transport_->Announce(ending);
}

void SocketIo::FlushEnding(bool needs_peer) {
  if (!unsent_ending_) return;
  // A peer that has asked first has done its part.
  if (needs_peer && !(is_inline_ && transport_->EndRequested())) {
    unsent_ending_->SendTo(*channel_.outbox);
  }
  unsent_ending_.reset();
}

void SocketIo::ReadNoticesInRing(
    absl::FunctionRef<void(const Notice&)> on_notice) const {
  if (!is_inline_) return;
  const uint32_t bits = transport_->rx().header->notices;
  if ((bits & RingHeader::kMaySwitch) != 0) {
    on_notice({.type = Notice::Type::kMaySwitch});
  }
  if ((bits & RingHeader::kEndingWithRequest) != 0) {
    on_notice(
        {.type = Notice::Type::kEnding,
         .ending = {.request = 0},
         .reason = static_cast<Reason>(bits >> RingHeader::kReasonShift)});
  }
}

void SocketIo::Reset(Reason reason) {
  if (!attached_) return;
  SMCSOCK_LOG(kError, "fd %d is reset: %s", fd(), ReasonText(reason));
  state::Add(state::header().resets);
  site_.tcp.Reset();
}

void SocketIo::ResetAtEnd() { site_.tcp.KeepError(ECONNRESET); }

}  // namespace smcsock
