// The event sources of an epoll set's members. Many members share each one.
//
// A source is either polled by the threads that wait on the set, or armed so
// that an arrival shows in the kernel's set. It is polled from its first event
// until a thread is about to sleep.

#ifndef SMCSOCK_SMC_WAIT_EPOLL_SOURCES_H_
#define SMCSOCK_SMC_WAIT_EPOLL_SOURCES_H_

#include <map>
#include <optional>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "smc/ring/event_source.h"

namespace smcsock {

// It is not thread-safe. Polling or arming a source calls back into its epoll
// sets, so this class only returns the sources, for use outside the set's lock.
class EpollSources {
 public:
  using List = absl::InlinedVector<EventSource, 4>;
  enum class Added { kNew, kKnown, kRefused };

  // For one member. A new source is polled. With `in_background` the progress
  // thread watches it if it can, and the kernel's set does not.
  Added Add(const EventSource& source, int set_fd, bool in_background);
  void Remove(const EventSource& source, int set_fd);
  void MoveToBackground(int set_fd);

  bool any_polled() const { return !polled_.empty(); }
  // The polled sources that may have work.
  List Busy() const {
    List busy;
    for (const Use* use : polled_) {
      if (use->source.MayHaveWork()) busy.push_back(use->source);
    }
    return busy;
  }
  // The polled sources, unless there are many.
  List FewPolled() const {
    List few;
    if (polled_.size() > few.capacity()) return few;
    for (const Use* use : polled_) few.push_back(use->source);
    return few;
  }
  // Adds the armed sources whose peer has died, which gives no event at once.
  void AddWithDeadPeer(List& list) const;
  // Stops polling, and returns the sources that the caller must arm.
  List StopPolling();
  // The kernel has reported `fd`. Returns its source, which is polled from now
  // on, or null if it is not a source's.
  std::optional<EventSource> OnEvent(int fd);

 private:
  struct Use {
    EventSource source;
    int members = 0;
    bool in_kernel_set = true;
    bool polled = true;
  };

  void StartPolling(Use& use);

  std::map<int, Use> uses_;  // By the source's descriptor.
  std::vector<Use*> polled_;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_WAIT_EPOLL_SOURCES_H_
