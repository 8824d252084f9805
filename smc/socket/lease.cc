// What the data path and the waiters ask of a lease. Its changes of state are
// in lease_steps.cc.

#include "smc/socket/lease.h"

#include <algorithm>
#include <utility>

#include "base/sys.h"
#include "smc/tcp/tcp.h"

namespace smcsock {

Lease::Lease(Terms terms, std::shared_ptr<linkgroup::Link> link,
             std::shared_ptr<linkgroup::Ring> ring)
    : RingPair(std::move(link), std::move(ring)),
      terms_(std::move(terms)),
      handover_(mapped()) {}

void Lease::OnNews(uint32_t news) {
  if (!attached_) return;
  if ((news & kState) != 0) [[unlikely]] {
    if (!alert_.exchange(true)) mailbox::Schedule(id(), true);
    if (mapped()) WakeSleepers();
  }
  socket().watchers().Notify(news);
}

void Lease::StartTicking() {
  ticking_ = true;
  mailbox::Schedule(id(), false);
}

uint32_t Lease::MixedReadiness() {
  uint32_t events =
      sys::PollNow(socket().fd(), kReadable | kWritable | POLLPRI | POLLRDHUP);
  const Path tx = tx_path_;
  if (tx != Path::kKernel && (events & kAlwaysReported) == 0) {
    events &= ~kWritable;
    if (tx == Path::kRing && Writable()) events |= kWritable;
  }
  const Path rx = rx_path_;
  if (rx == Path::kPaused) return events & kWritable;
  if (rx != Path::kKernel && !resend_awaited_ && ReachedRing() &&
      Available() != 0) {
    events |= kReadable;
  }
  return events;
}

bool Lease::ReachedRing() const {
  return rx_path_ == Path::kRing ||
         tcp_read_ >= StartOffset().value_or(UINT64_MAX);
}

bool Lease::MixedCanRead() {
  const Path rx = rx_path_;
  if (rx == Path::kPaused) return false;
  return (rx == Path::kRing && Available() != 0) ||
         sys::PollNow(socket().fd(), POLLIN) != 0;
}

size_t Lease::CountedLimit() {
  if (handover_.rx() == Handover::Rx::kCut) return SIZE_MAX;
  // TCP first: if the ring had not started even after that look, then all those
  // bytes come before it.
  const size_t unread = StartOffset() ? 0 : tcp::Unread(socket().fd());
  const std::optional<uint64_t> start = StartOffset();
  return start ? *start - std::min(*start, tcp_read_.get()) : unread;
}

void Lease::OnCountedRead(size_t size) {
  tcp_read_ += size;
  const std::optional<uint64_t> start = StartOffset();
  if (!start || tcp_read_ <= *start) return;
  // These are the ring's bytes, re-sent. Keep our place in it, in case the
  // writer dies before the rest.
  LoadProduced();
  Skip(std::min({size, static_cast<size_t>(tcp_read_ - *start), Known()}));
}

bool Lease::TakeResendWait() {
  if (handover_.rx() != Handover::Rx::kCut || resend_awaited_ || Known() == 0) {
    return false;
  }
  resend_awaited_ = true;
  return true;
}

int64_t Lease::CountUnread(int64_t on_tcp) {
  if (rx_path_ == Path::kPaused) return 0;
  if (on_tcp < 0 || handover_.rx() != Handover::Rx::kOpen) return on_tcp;
  // Bytes that are still on their way through TCP come before the ring's.
  if (rx_path_ != Path::kRing &&
      tcp_read_ + on_tcp < StartOffset().value_or(UINT64_MAX))
    return on_tcp;
  return on_tcp + static_cast<int64_t>(Available());
}

}  // namespace smcsock
