// Decides what a write does when the ring is full.
//
// TCP's buffers are larger than a ring. So a full ring may hold a writer up
// only briefly, and only while the reader is emptying it; otherwise the write
// goes to TCP. That changes once the writer has been ahead of the reader for so
// long that TCP's buffers would be full too, or if it had filled them before
// it switched.

#ifndef SMCSOCK_SMC_LEASE_PUSH_BACK_H_
#define SMCSOCK_SMC_LEASE_PUSH_BACK_H_

#include <cstddef>
#include <cstdint>
#include <utility>

#include "base/clock.h"
#include "base/mutex.h"

namespace smcsock {

class PushBack {
 public:
  bool has_been_full() const { return last_full_ != 0; }
  // The ring first fills while TCP's send buffer still has a backlog.
  void OnBacklog() { after_backlog_ = true; }
  // The connection's last lease has just ended for a full ring, and yet the
  // stream goes on. So its reader is more likely to lack a core than to wait.
  void OnRecurring(Nanos now) { recurring_since_ = now; }
  // The same between hosts, where word of the reader's progress may take longer
  // than a write should wait. The ring then holds the writer back as TCP would.
  void OnRecurringBetweenHosts() { patient_ = true; }
  // Call each time that a write finds too little room.
  void OnFull(Nanos now, uint64_t produced, uint64_t acknowledged,
              size_t ring_size);
  // A write has returned without all of its bytes, for lack of room.
  void OnRefused(uint64_t produced);
  // Before OnFull. A writer that has read since may be waited for in turn.
  void NoteConsumed(uint64_t consumed) {
    has_read_ = std::exchange(last_consumed_, consumed) != consumed;
  }

  // Whether a write may block, time out or be interrupted, as on a full socket.
  bool as_on_tcp() const { return as_on_tcp_; }
  // Whether the reader has made room since the ring became full.
  bool reader_is_emptying() const { return emptying_; }
  // When it last did, or else when the ring became full.
  Nanos last_progress() const { return last_progress_; }
  // Whether a lack of room makes the socket unwritable. Needs no lock.
  bool Shows(uint64_t produced) const { return produced < shows_before_; }

 private:
  bool as_on_tcp_ = false;
  bool emptying_ = false;
  bool has_read_ = false;
  bool patient_ = false;
  bool after_backlog_ = false;   // Until the reader first catches up.
  uint64_t first_produced_ = 0;  // In this spell of being full.
  uint64_t last_produced_ = 0;
  uint64_t last_consumed_ = 0;
  uint64_t last_acknowledged_ = 0;
  Nanos recurring_since_ = 0;
  Nanos last_full_ = 0;
  Nanos last_progress_ = 0;
  Relaxed<uint64_t> shows_before_;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_LEASE_PUSH_BACK_H_
