#include "linkgroup/outbox.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/check.h"

namespace smcsock::linkgroup {
namespace {

constinit Mutex all_mutex{LockRank::kOutboxList};
constinit std::set<Outbox*>* all ABSL_GUARDED_BY(all_mutex) = nullptr;

}  // namespace

Outbox::Outbox(ControlChannel* channel) : channel_(channel) {
  const Lock lock(all_mutex);
  if (all == nullptr) all = new std::set<Outbox*>;
  all->insert(this);
}

Outbox::~Outbox() {
  const Lock lock(all_mutex);
  if (all != nullptr) all->erase(this);
}

void Outbox::Send(Bytes message, PrivateFd fd) {
  SMCSOCK_DCHECK(message.size() <= kMaxControlMessage);
  const Lock lock(mutex_);
  if (channel_ == nullptr ||
      (queue_.empty() && channel_->Send(message, fd.get()) !=
                             ControlChannel::Result::kWouldBlock)) {
    return;
  }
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
  return channel_->Flush() != ControlChannel::Result::kWouldBlock;
}

size_t Outbox::queued() {
  const Lock lock(mutex_);
  return queue_.size();
}

void Outbox::Close() {
  const Lock lock(mutex_);
  channel_ = nullptr;
  queue_.clear();
}

bool Outbox::Delivered() {
  if (!Flush()) return false;
  const Lock lock(mutex_);
  return channel_ == nullptr || channel_->Delivered();
}

bool Outbox::AllDelivered() {
  const Lock lock(all_mutex);
  return all == nullptr || std::ranges::count_if(*all, [](Outbox* each) {
                             return !each->Delivered();
                           }) == 0;
}

void Outbox::ResetAfterFork() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  all_mutex.ResetAfterFork();
  all = nullptr;
}

}  // namespace smcsock::linkgroup
