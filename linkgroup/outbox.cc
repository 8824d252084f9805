#include "linkgroup/outbox.h"

#include <algorithm>
#include <utility>

namespace smcsock::linkgroup {

void Outbox::Send(Bytes message, PrivateFd fd) {
  const Lock lock(mutex_);
  if (channel_ == nullptr ||
      (queue_.empty() && channel_->Send(message, fd.get()) !=
                             ControlChannel::Result::kWouldBlock)) {
    return;
  }
  SetClogged(true);
  ControlMessage& queued = queue_.emplace_back();
  std::ranges::copy(message, queued.data.begin());
  queued.size = message.size();
  queued.fd = std::move(fd);
}

bool Outbox::Flush() {
  const Lock lock(mutex_);
  if (channel_ == nullptr) return true;
  for (; !queue_.empty(); queue_.pop_front()) {
    if (channel_->Send(queue_.front().bytes(), queue_.front().fd.get()) ==
        ControlChannel::Result::kWouldBlock) {
      return false;
    }
  }
  SetClogged(channel_->Flush() == ControlChannel::Result::kWouldBlock);
  return !clogged_;
}

size_t Outbox::queued() {
  const Lock lock(mutex_);
  return queue_.size();
}

void Outbox::Close() {
  const Lock lock(mutex_);
  channel_ = nullptr;
  queue_.clear();
  SetClogged(false);
}

void Outbox::SetClogged(bool clogged) {
  if (std::exchange(clogged_, clogged) != clogged) backlog_ += clogged ? 1 : -1;
}

}  // namespace smcsock::linkgroup
