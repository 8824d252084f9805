#include "linkgroup/outbox.h"

#include <algorithm>
#include <utility>

namespace smcsock::linkgroup {
namespace {

// A few messages for each of tens of thousands of connections ending at once.
constexpr size_t kMaxQueued = 1 << 17;

}  // namespace

void Outbox::Send(Bytes message, PrivateFd fd) {
  const Lock lock(mutex_);
  if (channel_ == nullptr ||
      (queue_.empty() && channel_->Send(message, fd.get()) !=
                             ControlChannel::Result::kWouldBlock)) {
    return;
  }
  if (queue_.size() == kMaxQueued) overflowed_ = true;
  if (overflowed_) return;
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
