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
  if (in_background) {
    source.PollInBackground();
  } else if (!epoll_tag::Add(set_fd, source.fd())) {
    return Added::kRefused;
  }
  polled_.push_back(&uses_.emplace(source.fd(), Use{source, 1}).first->second);
  return Added::kNew;
}

void EpollSources::Remove(const EventSource& source, int set_fd,
                          bool in_background) {
  const auto found = uses_.find(source.fd());
  Use& use = found->second;
  if (--use.members != 0) return;
  if (!in_background) epoll_tag::Remove(set_fd, source.fd());
  if (!use.polled) use.source.RemoveSleeper();
  std::erase(polled_, &use);
  uses_.erase(found);
}

void EpollSources::MoveToBackground(int set_fd) {
  for (auto& [fd, use] : uses_) {
    epoll_tag::Remove(set_fd, fd);
    use.source.PollInBackground();
    StartPolling(use);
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
