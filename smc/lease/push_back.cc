#include "smc/lease/push_back.h"

#include <algorithm>

#include "base/timing.h"

namespace smcsock {
namespace {

// A ring is at most what TCP's send buffer takes, and the receive buffer comes
// on top of that.
constexpr size_t kRingsThatFillTcp = 4;
constexpr size_t kLeastThatFillsTcp = 512 << 10;

}  // namespace

void PushBack::OnFull(Nanos now, uint64_t produced, uint64_t acknowledged,
                      size_t ring_size) {
  const bool moved = acknowledged != last_acknowledged_;
  // A slow reader holds the writer back for long without catching up. One that
  // has caught up may have left a quarter of the ring unreported.
  const bool still_behind =
      as_on_tcp_ && acknowledged + ring_size / 4 < last_produced_;
  // The reader has caught up since the last time, or has had the time to.
  if (last_full_ == 0 || produced - last_produced_ > ring_size ||
      (moved && !still_behind && now - last_full_ > timing::kStall)) {
    after_backlog_ &= last_full_ == 0 && produced <= ring_size;
    first_produced_ = produced;
    last_progress_ = now;
    emptying_ = moved && !has_read_ && recurring_since_ != 0 &&
                now - std::max(last_full_, recurring_since_) <= timing::kStall;
  } else if (moved) {
    last_progress_ = now;
    emptying_ = true;
  }
  last_full_ = now;
  last_produced_ = produced;
  last_acknowledged_ = acknowledged;
  as_on_tcp_ = patient_ || after_backlog_ ||
               produced - first_produced_ >=
                   std::max(kRingsThatFillTcp * ring_size, kLeastThatFillsTcp);
  if (as_on_tcp_) shows_before_ = produced + ring_size + 1;
}

void PushBack::OnRefused(uint64_t produced) {
  shows_before_ = std::max(shows_before_.get(), produced + 1);
}

}  // namespace smcsock
