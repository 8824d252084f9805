// The members of an epoll set that may have something to report, in turn.

#ifndef SMCSOCK_SMC_WAIT_READY_LIST_H_
#define SMCSOCK_SMC_WAIT_READY_LIST_H_

#include <sys/epoll.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

namespace smcsock {

// It never allocates, and is not thread-safe.
class ReadyList {
 public:
  class Entry {
   public:
    // The events that it would report now.
    virtual uint32_t Pending() = 0;
    // Fills in `out`. Returns whether it stays on the list.
    virtual bool Report(uint32_t pending, epoll_event& out) = 0;

   protected:
    ~Entry() = default;
    // For a fork child, which abandons the list.
    void ForgetList() { listed_ = false; }

   private:
    friend class ReadyList;

    Entry* previous_ = nullptr;
    Entry* next_ = nullptr;
    bool listed_ = false;
  };

  bool empty() const { return head_ == nullptr; }

  // An entry that is listed already keeps its place.
  void Add(Entry& entry) {
    if (std::exchange(entry.listed_, true)) return;
    entry.next_ = nullptr;
    entry.previous_ = std::exchange(tail_, &entry);
    (entry.previous_ != nullptr ? entry.previous_->next_ : head_) = &entry;
  }

  void Remove(Entry& entry) {
    if (!std::exchange(entry.listed_, false)) return;
    (entry.previous_ != nullptr ? entry.previous_->next_ : head_) = entry.next_;
    (entry.next_ != nullptr ? entry.next_->previous_ : tail_) = entry.previous_;
  }

  // Reports each entry at most once, and returns the count. One that stays goes
  // to the back, so that all get their turn when `events` is short.
  int Collect(std::span<epoll_event> events) {
    size_t count = 0;
    const Entry* const last = tail_;
    for (bool more = last != nullptr; more && count < events.size();) {
      Entry& entry = *head_;
      more = &entry != last;
      Remove(entry);
      const uint32_t pending = entry.Pending();
      if (pending != 0 && entry.Report(pending, events[count++])) Add(entry);
    }
    return static_cast<int>(count);
  }

  // Whether Collect would report anything. Drops the idle entries that it
  // meets.
  bool AnyPending() {
    while (!empty() && head_->Pending() == 0) Remove(*head_);
    return !empty();
  }

 private:
  Entry* head_ = nullptr;
  Entry* tail_ = nullptr;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_WAIT_READY_LIST_H_
