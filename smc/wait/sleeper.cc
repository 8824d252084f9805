#include "smc/wait/sleeper.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/signal_deferral.h"
#include "base/sys.h"
#include "smc/wait/sleep_cost.h"
#include "smc/wait/spare_alarms.h"

namespace smcsock {

Sleeper::Sleeper(std::span<Lease* const> leases)
    : leases_(leases), nodes_(leases.size()), alarm_(spare_alarms::Take()) {
  for (size_t i = 0; i < leases.size(); ++i) {
    nodes_[i].sleeper = this;
    leases[i]->watchers().AddSleeper(nodes_[i]);
    leases[i]->ExpectCdc();
    links_.push_back(&leases[i]->events());
  }
  std::ranges::sort(links_, {}, &EventSource::fd);
  links_.erase(std::ranges::unique(links_, {}, &EventSource::fd).begin(),
               links_.end());
  for (const EventSource* link : links_) {
    link->AddSleeper();
    link->Arm();
  }
}

Sleeper::~Sleeper() {
  for (const EventSource* link : links_) link->RemoveSleeper();
  for (size_t i = 0; i < leases_.size(); ++i) {
    leases_[i]->watchers().RemoveSleeper(nodes_[i]);
  }
  if (!alarm_) return;
  if (state_ == State::kRung) {
    uint64_t count = 0;
    sys::Call(SYS_read, alarm_.get(), &count, sizeof count);
  }
  spare_alarms::GiveBack(std::move(alarm_));
}

void Sleeper::Wake() {
  State state = State::kAwake;
  if (state_.compare_exchange_strong(state, State::kWoken) ||
      state != State::kAsleep ||
      !state_.compare_exchange_strong(state, State::kRung)) {
    return;
  }
  const uint64_t one = 1;
  sys::Call(SYS_write, alarm_.get(), &one, sizeof one);
}

int64_t Sleeper::Sleep(PollFds& fds, Nanos deadline, const sigset_t* mask) {
  // Without the descriptors to be woken by, we look again every so often.
  if (!alarm_ || (!links_.empty() && links_[0]->fd() < 0)) {
    deadline = std::min(deadline, Now() + kMillisecond);
  }
  State state = State::kAwake;
  if (!state_.compare_exchange_strong(state, State::kAsleep)) return 0;
  const size_t first_channel = fds.size();
  for (const EventSource* link : links_) {
    fds.push_back({link->fd(), POLLIN, 0});
  }
  fds.push_back({alarm_.get(), POLLIN, 0});
  const SleepCost cost;
  const int64_t result = sys::CallCancellable(
      SYS_ppoll, fds.data(), fds.size(),
      SignalDeferral::SleepTimeout(TimeLeft(deadline)), mask, sizeof(uint64_t));
  state = State::kAsleep;
  state_.compare_exchange_strong(state, State::kWoken);
  for (size_t i = 0; i < links_.size(); ++i) {
    links_[i]->RemoveSleeper();
    if (fds[first_channel + i].revents != 0) links_[i]->TakeEvents();
  }
  links_.clear();
  fds.resize(first_channel);
  return std::min<int64_t>(result, 0);
}

}  // namespace smcsock
