#include "smc/lease/watch_list.h"

#include <memory>
#include <utility>

#include "smc/ring/transport.h"

namespace smcsock {

void WatchList::NotifyAll(uint32_t news) {
  const Lock lock(mutex_);
  for (Watcher* head : {registrations_, sleepers_}) {
    for (Watcher* w = head; w != nullptr; w = w->next_watcher) w->OnNews(news);
  }
}

void WatchList::SetLease(Lease* lease, Transport* transport) {
  mutex_.AssertHeld();
  if (transport != nullptr) transport->WantEvents(count_ != 0);
  if (lease == nullptr) {
    for (Watcher* w = registrations_; w != nullptr; w = w->next_watcher) {
      static_cast<Registration*>(w)->Return();
    }
  }
  lease_ = lease;
  transport_ = transport;
}

bool WatchList::HasSleepingRegistration() const {
  return Find([](Registration& r) { return r.HasSleepers(); }) != nullptr;
}

bool WatchList::AdoptAll() {
  const Lock lock(mutex_);
  bool all = true;
  for (Watcher* w = registrations_; w != nullptr; w = w->next_watcher) {
    all &= static_cast<Registration*>(w)->Adopt(*lease_);
  }
  return all;
}

void WatchList::AddSleeper(Watcher& sleeper) {
  const Lock lock(mutex_);
  Insert(sleepers_, sleeper);
}

void WatchList::RemoveSleeper(Watcher& sleeper) {
  const Lock lock(mutex_);
  Erase(sleepers_, sleeper);
}

void WatchList::Add(Registration& registration) {
  Insert(registrations_, registration);
}

void WatchList::Remove(Registration& registration) {
  Erase(registrations_, registration);
}

void WatchList::DestroyRegistrations() {
  const Lock lock(mutex_);
  while (registrations_ != nullptr) {
    auto* registration = static_cast<Registration*>(registrations_);
    Remove(*registration);
    registration->Destroy();
  }
}

void WatchList::Insert(Watcher*& head, Watcher& watcher) {
  watcher.next_watcher = std::exchange(head, &watcher);
  if (count_++ == 0 && transport_ != nullptr) transport_->WantEvents(true);
}

void WatchList::Erase(Watcher*& head, Watcher& watcher) {
  Watcher** link = &head;
  while (*link != nullptr && *link != &watcher) link = &(*link)->next_watcher;
  // A signal handler may have forked, or removed it on the way out.
  if (*link == nullptr) return;
  *link = watcher.next_watcher;
  if (--count_ == 0 && transport_ != nullptr) transport_->WantEvents(false);
}

void WatchList::ResetAfterFork() {
  mutex_.ResetAfterFork();
  sleepers_ = nullptr;
  count_ = 0;
  for (Watcher* w = registrations_; w != nullptr; w = w->next_watcher) ++count_;
  lease_ = nullptr;
  transport_ = nullptr;
}

}  // namespace smcsock
