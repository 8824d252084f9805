// What one epoll registration reports, by the rules for level-triggered,
// edge-triggered and one-shot ones.

#ifndef SMCSOCK_SMC_WAIT_EPOLL_TRIGGER_H_
#define SMCSOCK_SMC_WAIT_EPOLL_TRIGGER_H_

#include <sys/epoll.h>

#include <cstdint>
#include <optional>

namespace smcsock {

// An upgrade, or other news that leaves a socket as writable as it was, must
// not look like an edge. So once an edge-triggered registration has reported
// that it is writable, it does not repeat that until something has changed.
//
// Each `traffic` returns how many bytes the socket has moved. It is called only
// when that matters.
class EpollTrigger {
 public:
  const epoll_event& event() const { return event_; }
  bool edge_triggered() const { return (event_.events & EPOLLET) != 0; }
  bool one_shot() const { return (event_.events & EPOLLONESHOT) != 0; }
  bool wants_input() const { return (event_.events & kInput) != 0; }
  bool wants_output() const { return (event_.events & kOutput) != 0; }
  // Whether it is one-shot, and has been reported since it was armed.
  bool spent() const { return spent_; }

  // For EPOLL_CTL_ADD and EPOLL_CTL_MOD.
  void Arm(const epoll_event& event) {
    event_ = event;
    spent_ = false;
    ForgetWritable();
  }

  // The kernel reported it writable, before there was any traffic.
  void NoteWritableAtStart() { writable_at_ = 0; }
  // The next time that it is writable counts as an edge.
  void ForgetWritable() { writable_at_.reset(); }

  // The part of a socket's readiness that the application asked for.
  uint32_t Wanted(uint32_t readiness) const {
    return spent_ ? 0 : readiness & (event_.events | EPOLLERR | EPOLLHUP);
  }

  // The same, or 0 if it would only repeat a writable edge.
  template <typename Traffic>
  uint32_t Pending(uint32_t readiness, bool sending_ended, Traffic traffic) {
    const uint32_t wanted = Wanted(readiness);
    if ((wanted & kOutput) == 0) ForgetWritable();
    const bool repeats = writable_at_ && (wanted & ~kOutput) == 0 &&
                         !sending_ended && *writable_at_ == traffic();
    return repeats ? 0 : wanted;
  }

  // Fills in `out`. Returns whether it may be reported again without news.
  template <typename Traffic>
  bool Report(uint32_t pending, epoll_event& out, Traffic traffic) {
    out = {pending, event_.data};
    if (edge_triggered() && (pending & kOutput) != 0) writable_at_ = traffic();
    spent_ = one_shot();
    return !edge_triggered() && !one_shot();
  }

 private:
  static constexpr uint32_t kInput = EPOLLIN | EPOLLRDNORM;
  static constexpr uint32_t kOutput = EPOLLOUT | EPOLLWRNORM;

  epoll_event event_{};
  bool spent_ = false;
  // The traffic at the time of the last writable edge.
  std::optional<uint64_t> writable_at_;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_WAIT_EPOLL_TRIGGER_H_
