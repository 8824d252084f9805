#include "smc/wait/epoll_core.h"

#include <memory>
#include <optional>

#include "base/signal_deferral.h"
#include "smc/socket/lease_slot.h"
#include "smc/wait/epoll_tag.h"

namespace smcsock {

void EpollCore::SetFd(int fd) {
  const Lock lock(mutex_);
  fd_ = fd;
}

void EpollCore::MarkNested() {
  const Lock lock(mutex_);
  if (nested_) return;
  nested_ = true;
  sources_.MoveToBackground(fd_);
  UpdateAlarm();
}

void EpollCore::ResetAfterFork() {
  mutex_.ResetAfterFork();
  const Lock lock(mutex_);
  // These are the parent's, and may be half changed.
  std::construct_at(&ready_);
  std::construct_at(&sources_);
  std::construct_at(&alarm_);
  std::construct_at(&refused_);
  has_refused_ = false;
  alerts_ = 0;
  served_ = 0;
  sleepers_.ResetAfterFork();
}

bool EpollCore::AddSource(const EventSource& source) {
  if (!alarm_.Open(fd_)) return false;
  // Pairs with EpollWaiter::Run: a waiter sees this, or we see it asleep.
  ++served_;
  ++adoptions_;
  const EpollSources::Added added = sources_.Add(source, fd_, nested_);
  if (added == EpollSources::Added::kRefused) {
    StopServingOne();
    return false;
  }
  // A new source is not armed yet, so a sleeper has to come and do that.
  if (added == EpollSources::Added::kNew && !nested_ && sleepers_.any()) {
    alarm_.Signal();
  }
  return true;
}

void EpollCore::RemoveSource(const EventSource& source) {
  ++returns_;
  sources_.Remove(source, fd_);
  StopServingOne();
}

void EpollCore::AddRefused(Member& member) {
  refused_.push_back(&member);
  has_refused_ = true;
  ++served_;
  // Sleepers must start to limit their sleeps.
  if (sleepers_.any()) alarm_.Signal();
}

void EpollCore::RemoveRefused(Member& member) {
  std::erase(refused_, &member);
  has_refused_ = !refused_.empty();
  ready_.Remove(member);
  StopServingOne();
}

void EpollCore::StopServingOne() {
  if (--served_ == 0) alarm_.Close(fd_);
}

void EpollCore::EnqueueNews(Member& member) {
  if (!nested_) return Enqueue(member);
  if (member.Pending() == 0) return;
  ready_.Add(member);
  alarm_.SignalAgain();
}

bool EpollCore::PollSources(bool thorough) {
  mutex_.lock();
  EpollSources::List busy = sources_.Busy();
  if (thorough) sources_.AddWithDeadPeer(busy);
  const bool ready = !ready_.empty();
  mutex_.unlock();
  for (const EventSource& source : busy) source.PollLocking();
  return ready || !busy.empty();
}

void EpollCore::ArmSources() {
  mutex_.lock();
  const EpollSources::List to_arm =
      nested_ ? EpollSources::List() : sources_.StopPolling();
  mutex_.unlock();
  for (const EventSource& source : to_arm) source.Arm();
}

void EpollCore::CheckEachRefused() {
  const Lock lock(mutex_);
  for (size_t i = refused_.size(); i-- > 0;) {
    Member& member = *refused_[i];
    if (member.RetryKernel()) {
      RemoveRefused(member);
    } else if (member.Pending() != 0) {
      Enqueue(member);
    }
  }
}

// A socket that has closed meanwhile is still there, with no lease or another.
bool EpollCore::ServeEachAlert() {
  mutex_.lock();
  const auto sockets = alerted_;
  const size_t count = alerts_;
  alerts_ = 0;
  mutex_.unlock();
  for (Socket* socket : std::span(sockets).first(count)) Advance(*socket);
  return count != 0;
}

int EpollCore::TakeOwnEvents(std::span<epoll_event> events) {
  for (const epoll_event& event : events) {
    if (!epoll_tag::IsOurs(event)) continue;
    const SignalDeferral deferral;
    std::optional<EventSource> source;
    {
      const Lock lock(mutex_);
      source = sources_.OnEvent(epoll_tag::Fd(event));
      if (!source && !nested_) alarm_.Silence();
    }
    if (source) source->TakeEvents();
  }
  return epoll_tag::RemoveOurs(events);
}

int EpollCore::Collect(std::span<epoll_event> events) {
  const int count = ready_.Collect(events);
  // As in the kernel, what stays ready wakes the next waiter too.
  if (!ready_.empty() && (nested_ || sleepers_.any())) alarm_.Signal();
  return count;
}

bool EpollCore::PrepareToSleep() {
  if (nested_) UpdateAlarm();
  return nested_ || !sources_.any_polled();
}

void EpollCore::AfterWait() {
  if (!sleepers_.any() && !nested_) return;
  const SignalDeferral deferral;
  ArmSources();
  const Lock lock(mutex_);
  if (nested_) return UpdateAlarm();
  if (!ready_.empty()) alarm_.Signal();
}

void EpollCore::Refresh() {
  CheckRefused();
  PollSources(/*thorough=*/true);
  const Lock lock(mutex_);
  UpdateAlarm();
}

void EpollCore::UpdateAlarm() {
  ready_.AnyPending() ? alarm_.Signal() : alarm_.Silence();
}

}  // namespace smcsock
