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
    OnNewLease();
    misses_ = 0;
  }
  void OnNewLease() { state_ = State::kReading; }
  // A read has found the ring empty at `position`, and has not waited.
  void OnEmptyRing(uint64_t position) {
    if (state_ == State::kReading) {
      empty_at_ = position;
      since_ = Now();
      state_ = State::kWaiting;
    } else if (state_ == State::kWaiting && position != empty_at_) {
      state_ = State::kCleared;
      misses_ = 0;
    }
  }
  // The writer has ended the ring.
  void OnRingEnded(uint64_t consumed, uint64_t produced, Nanos now) {
    if (state_ != State::kWaiting) return;
    const bool stalled = consumed == empty_at_ && produced > consumed &&
                         now - since_ >= timing::kStall;
    since_ = now;
    state_ = stalled ? State::kStalled : State::kCleared;
  }
  // After any read from the tail or from TCP.
  void OnRead() {
    if (state_ != State::kStalled) return;
    state_ = State::kCleared;
    misses_ = Now() - since_ <= timing::kWokenByTcp ? misses_ + 1 : 0;
  }
  bool found() const { return misses_ >= kMissesThatTell; }

 private:
  enum class State : uint8_t { kReading, kWaiting, kStalled, kCleared };
  static constexpr int kMissesThatTell = 2;

  Relaxed<State> state_;
  Relaxed<int> misses_;  // Leases in a row that have ended so.
  Relaxed<uint64_t> empty_at_;
  Relaxed<Nanos> since_;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_LEASE_UNSEEN_WAITER_H_
