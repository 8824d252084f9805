#include "smc/wait/epoll_sources.h"

#include <utility>

#include "smc/wait/epoll_tag.h"

namespace smcsock {

EpollSources::Added EpollSources::Add(const EventSource& source, int set_fd,
                                      bool in_background) {
  if (const auto known = uses_.find(source.fd()); known != uses_.end()) {
    ++known->second.members;
    return Added::kKnown;
  }
  const bool in_kernel_set = !in_background || !source.PollInBackground();
  if (in_kernel_set && !epoll_tag::Add(set_fd, source.fd())) {
    return Added::kRefused;
  }
  polled_.push_back(
      &uses_.emplace(source.fd(), Use{source, 1, in_kernel_set}).first->second);
  return Added::kNew;
}

void EpollSources::Remove(const EventSource& source, int set_fd) {
  const auto found = uses_.find(source.fd());
  Use& use = found->second;
  if (--use.members != 0) return;
  if (use.in_kernel_set) epoll_tag::Remove(set_fd, source.fd());
  if (!use.polled) use.source.RemoveSleeper();
  std::erase(polled_, &use);
  uses_.erase(found);
}

void EpollSources::MoveToBackground(int set_fd) {
  for (auto& [fd, use] : uses_) {
    use.in_kernel_set = !use.source.PollInBackground();
    if (!use.in_kernel_set) epoll_tag::Remove(set_fd, fd);
    StartPolling(use);
  }
}

void EpollSources::AddWithDeadPeer(List& list) const {
  if (polled_.size() == uses_.size()) return;
  for (const auto& [fd, use] : uses_) {
    if (!use.polled && use.source.PeerJustDied()) list.push_back(use.source);
  }
}

EpollSources::List EpollSources::StopPolling() {
  List to_arm;
  for (Use* use : polled_) {
    use->polled = false;
    use->source.AddSleeper();
    to_arm.push_back(use->source);
  }
  polled_.clear();
  return to_arm;
}

std::optional<EventSource> EpollSources::OnEvent(int fd) {
  const auto found = uses_.find(fd);
  if (found == uses_.end()) return std::nullopt;
  StartPolling(found->second);
  return found->second.source;
}

void EpollSources::StartPolling(Use& use) {
  if (std::exchange(use.polled, true)) return;
  use.source.RemoveSleeper();
  polled_.push_back(&use);
}

}  // namespace smcsock
