// Those who wait for a socket: its epoll registrations, and sleeping threads.

#ifndef SMCSOCK_SMC_LEASE_WATCH_LIST_H_
#define SMCSOCK_SMC_LEASE_WATCH_LIST_H_

#include <cstdint>

#include "base/mutex.h"

namespace smcsock {

class Lease;
class Transport;

// Every call comes under the WatchList's lock.
class Watcher {
 public:
  // `news` holds News bits. It has none when one of the socket's
  // descriptors is closing.
  virtual void OnNews(uint32_t news) = 0;

  Watcher* next_watcher = nullptr;

 protected:
  ~Watcher() = default;
};

// A place in an epoll set. It outlasts leases.
class Registration : public Watcher {
 public:
  // Takes the socket's readiness over from the kernel, if it can.
  [[nodiscard]] virtual bool Adopt(Lease& lease) = 0;
  // Gives it back.
  virtual void Return() = 0;
  // Whether the kernel knows it by this descriptor.
  virtual bool Uses(int fd) const = 0;
  virtual bool HasSleepers() const = 0;
  // The socket is closing. Deletes the registration.
  virtual void Destroy() = 0;

 protected:
  ~Registration() = default;
};

class WatchList {
 public:
  // Guards everything here. It comes after a link's lock, and before a set's.
  Mutex& mutex() { return mutex_; }

  // These take the lock.
  void Notify(uint32_t news) {
    if (count_.load() != 0) NotifyAll(news);
  }
  // Whether every registration can now see the rings.
  [[nodiscard]] bool AdoptAll();
  void AddSleeper(Watcher& sleeper);
  void RemoveSleeper(Watcher& sleeper);
  void DestroyRegistrations();

  // These need it. Adding and removing also need the descriptor table's lock,
  // so that a fork child finds the list whole.
  Lease* lease() const { return lease_; }
  // Either may be null. Without a lease, the registrations go back to the
  // kernel.
  void SetLease(Lease* lease, Transport* transport);
  bool HasSleepingRegistration() const;
  void Add(Registration& registration);
  void Remove(Registration& registration);
  template <typename Predicate>
  Registration* Find(Predicate predicate) const {
    for (Watcher* w = registrations_; w != nullptr; w = w->next_watcher) {
      auto* registration = static_cast<Registration*>(w);
      if (predicate(*registration)) return registration;
    }
    return nullptr;
  }

  void ResetAfterFork();

 private:
  void NotifyAll(uint32_t news);
  void Insert(Watcher*& head, Watcher& watcher);
  void Erase(Watcher*& head, Watcher& watcher);

  Mutex mutex_{LockRank::kWatchList};
  std::atomic<uint32_t> count_{0};
  Watcher* registrations_ = nullptr;
  Watcher* sleepers_ = nullptr;
  Lease* lease_ = nullptr;
  Transport* transport_ = nullptr;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_LEASE_WATCH_LIST_H_
