// Notices a program that reads through the library but waits around it, as by
// inline system calls. It hears of a ring's bytes only when the ring has
// stalled and TCP brings them again, so each of its leases costs it a long
// pause.
//
// A reader that is merely slow does not read just then, and one that is stopped
// has been woken by the ring before. Threads may race on this.

#ifndef SMCSOCK_SMC_LEASE_UNSEEN_WAITER_H_
#define SMCSOCK_SMC_LEASE_UNSEEN_WAITER_H_

#include <cstdint>

#include "base/clock.h"
#include "base/mutex.h"
#include "base/timing.h"

namespace smcsock {

class UnseenWaiter {
 public:
  void Reset() {
    state_ = State::kCleared;
    found_tcp_empty_ = false;
    misses_ = 0;
  }
  // The program may be waiting already, and then never looks at the ring.
  void OnNewLease(Nanos now) {
    state_ = found_tcp_empty_ ? State::kWaiting : State::kReading;
    empty_at_ = 0;
    since_ = now;
    waits_ = 0;
    in_doubt_at_ = 0;
  }
  // A read has found TCP empty, and has not waited.
  void OnEmptyTcp() {
    found_tcp_empty_ = true;
    if (state_ == State::kReading) state_ = State::kWaiting;
  }
  // A read has found the ring empty at `position`, and has not waited.
  void OnEmptyRing(uint64_t position, Nanos now) {
    if (state_ != State::kReading &&
        (state_ != State::kWaiting || position == empty_at_)) {
      return;
    }
    // A re-send may have ended so long a wait, which the ring's end will show.
    if (state_ == State::kWaiting && now - since_ >= timing::kStall &&
        (in_doubt_at_ == 0 || in_doubt_at_ == position)) {
      in_doubt_at_ = position;
      return;
    }
    empty_at_ = position;
    since_ = now;
    waits_ += 1;
    state_ = waits_ < kWaitsThatClear ? State::kWaiting : State::kCleared;
    if (state_ == State::kCleared) misses_ = 0;
  }
  // The ring has ended. `resend_from` is what the writer then took to be read.
  void OnRingEnded(uint64_t consumed, uint64_t produced, uint64_t resend_from,
                   Nanos now) {
    if (state_ != State::kWaiting) return;
    const bool stalled = produced > empty_at_ && now - since_ >= timing::kStall;
    since_ = now;
    state_ =
        stalled && consumed == empty_at_ ? State::kStalled : State::kCleared;
    // The re-send woke it, and it read the ring before we heard of the end.
    if (stalled && consumed > empty_at_ && resend_from <= empty_at_)
      misses_ += 1;
  }
  // After any read from the tail or from TCP.
  void OnRead() {
    found_tcp_empty_ = false;
    if (state_ != State::kStalled) return;
    state_ = State::kCleared;
    misses_ = Now() - since_ <= timing::kWokenByTcp ? misses_ + 1 : 0;
  }
  bool watching() const { return state_ != State::kCleared; }
  bool found() const { return misses_ >= kMissesThatTell; }

 private:
  enum class State : uint8_t { kReading, kWaiting, kStalled, kCleared };
  static constexpr int kMissesThatTell = 2;
  // The second wait on a ring shows that the ring has ended the first.
  static constexpr int kWaitsThatClear = 2;

  Relaxed<State> state_;
  Relaxed<int> misses_;            // Leases in a row that have ended so.
  Relaxed<int> waits_;             // In this lease.
  Relaxed<bool> found_tcp_empty_;  // In its last read.
  Relaxed<uint64_t> in_doubt_at_;
  Relaxed<uint64_t> empty_at_;
  Relaxed<Nanos> since_;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_LEASE_UNSEEN_WAITER_H_
