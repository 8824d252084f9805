#include "smc/mailbox/mailbox.h"

#include <sys/epoll.h>

#include <utility>

#include "base/mutex.h"
#include "base/sys.h"

namespace smcsock::mailbox {
namespace {

// Room for this many leases, so that a read or write that asks allocates
// nothing.
constexpr size_t kRoom = 255;

struct State {
  int epoll;
  int alarm;
  bool signalled = false;
  bool ticking = false;
  Requests requests;
};

constinit Mutex mutex{LockRank::kMailbox};
constinit State* state ABSL_GUARDED_BY(mutex) = nullptr;

void Signal() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
  if (std::exchange(state->signalled, true)) return;
  const uint64_t one = 1;
  sys::Call(SYS_write, state->alarm, &one, sizeof one);
}

}  // namespace

void Schedule(LeaseId lease, bool at_once) {
  const Lock lock(mutex);
  if (state == nullptr) return;
  state->requests.leases.push_back({lease, at_once});
  if ((at_once && !IsInline(lease)) || !state->ticking) Signal();
}

bool WatchTcp(int operation, int fd, uint32_t events, LeaseId lease) {
  const epoll_event event{events,
                          {.u64 = kTcpEventBit | static_cast<uint64_t>(lease)}};
  const Lock lock(mutex);
  return state != nullptr &&
         sys::Call(SYS_epoll_ctl, state->epoll, operation, fd, &event) == 0;
}

void WatchLink(std::shared_ptr<linkgroup::Link> link) {
  const Lock lock(mutex);
  if (state == nullptr) return;
  state->requests.links.push_back(std::move(link));
  Signal();
}

void Wake() {
  const Lock lock(mutex);
  if (state != nullptr) Signal();
}

void WakeSoon() {
  const Lock lock(mutex);
  if (state != nullptr && !state->ticking) Signal();
}

void Open(int epoll, int alarm) {
  const Lock lock(mutex);
  state = new State{epoll, alarm};
  state->requests.leases.reserve(kRoom);
}

void Close() {
  std::unique_ptr<State> deleted_after_unlocking;
  const Lock lock(mutex);
  deleted_after_unlocking.reset(std::exchange(state, nullptr));
}

void ClearAlarm() {
  const Lock lock(mutex);
  uint64_t count = 0;
  sys::Call(SYS_read, state->alarm, &count, sizeof count);
  state->signalled = false;
}

void Collect(Requests& requests) {
  requests.leases.clear();
  requests.leases.reserve(kRoom);
  requests.links.clear();
  const Lock lock(mutex);
  std::swap(requests, state->requests);
}

bool PrepareToSleep(bool ticking) {
  const Lock lock(mutex);
  state->ticking = ticking;
  return state->requests.leases.empty() && state->requests.links.empty();
}

void ResetAfterFork() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  mutex.ResetAfterFork();
  state = nullptr;
}

}  // namespace smcsock::mailbox
