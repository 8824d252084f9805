#include "smc/wait/epoll_member.h"

#include <cerrno>
#include <utility>

#include "base/settings.h"
#include "base/sys.h"
#include "smc/socket/fd_table.h"
#include "smc/state/publisher.h"
#include "smc/tcp/ownership.h"
#include "smc/tcp/tcp.h"

namespace smcsock {
namespace {

constexpr uint32_t kAllowedWithExclusive = EPOLLIN | EPOLLOUT | EPOLLERR |
                                           EPOLLHUP | EPOLLWAKEUP | EPOLLET |
                                           EPOLLEXCLUSIVE;

}  // namespace

EpollMember::EpollMember(EpollCore& core, Table& table, Socket& socket, int fd)
    : core_(core), table_(table), socket_(socket), fd_(fd) {
  socket.watchers().Add(*this);
}

void EpollMember::Destroy() {
  const Lock lock(core_.mutex());
  LeaveLease();
  EndRefusal();
  table_.erase({&socket_, fd_});
}

bool EpollMember::HasSleepers() const {
  return registered_ && core_.sleepers().any();
}

void EpollMember::OnNews(uint32_t news) {
  if (refused_) [[unlikely]] {
    // Waiters must not use the number once it may be another file's.
    const Lock lock(core_.mutex());
    if (refused_ && FdTable::Get(fd_) != &socket_) {
      EndRefusal();
      registered_ = false;
    }
  }
  if (lease_ == nullptr || !registered_) return;
  const bool room = (news & kNewRoom) != 0;
  if ((news & kNewState) != 0 || (room && trigger_.wants_output()) ||
      ((news & kNewData) != 0 && trigger_.wants_input())) {
    const Lock lock(core_.mutex());
    if (room) trigger_.ForgetWritable();
    if (lease_->alerted() && IsInline(lease_->id())) core_.NoteAlert(socket_);
    core_.EnqueueNews(*this);
  }
}

bool EpollMember::Adopt(Lease& lease) {
  if (lease_ != nullptr || !registered_) return true;
  // We cannot tell it from one that the parent has deleted, so it is left alone
  // unless we use the set.
  if (unconfirmed_ && socket_.sharing().took_over) return true;
  const Lock lock(core_.mutex());
  // Only the kernel knows whether it has fired, until it is armed again.
  if (in_kernel_ && trigger_.one_shot() &&
      !(armed_at_fork_ && lease.tail_only())) {
    return false;
  }
  armed_at_fork_ = false;
  const bool reported = KernelReportedWritable();
  if (!TakeFromKernel(lease)) return false;
  if (reported) trigger_.NoteWritableAtStart();
  // The kernel may have had an edge that it had not reported yet.
  core_.Enqueue(*this);
  return true;
}

// An upgrade repeats the kernel's last writable edge, unless we know that the
// application has had it. We can know that only before any traffic, and only
// the eager policy upgrades so early.
void EpollMember::NoteKernelEdge() {
  const bool edge = in_kernel_ && trigger_.edge_triggered() &&
                    trigger_.wants_output() &&
                    settings().upgrade == UpgradePolicy::kEager &&
                    Traffic() == 0 && sys::PollNow(fd_, POLLOUT) == POLLOUT;
  kernel_edge_ = edge ? core_.kernel_edges().Add() : 0;
}

bool EpollMember::KernelReportedWritable() const {
  return core_.kernel_edges().Reported(kernel_edge_) &&
         tcp::WriteOffset(fd_, socket_.role() == Socket::Role::kOpener) == 0U;
}

uint64_t EpollMember::Traffic() const {
  const auto sum = [](const state::Traffic& traffic) {
    return state::Get(traffic.tcp_bytes) + state::Get(traffic.shm_bytes) +
           state::Get(traffic.rdma_bytes);
  };
  const state::Connection& record = socket_.record();
  return sum(record.sent.traffic) + sum(record.received.traffic);
}

bool EpollMember::TakeFromKernel(Lease& lease) {
  if (!core_.AddSource(lease.events())) return false;
  EndRefusal();
  lease_ = &lease;
  // It is missing if a process that shares the set has deleted it.
  if (std::exchange(in_kernel_, false) &&
      ControlKernel(EPOLL_CTL_DEL, nullptr) == -ENOENT) {
    registered_ = false;
  }
  return true;
}

void EpollMember::Return() {
  if (lease_ == nullptr) return;
  const Lock lock(core_.mutex());
  if (!AddToKernel()) {
    refused_ = true;
    core_.AddRefused(*this);
  }
  LeaveLease();
  if (refused_) core_.Enqueue(*this);
}

bool EpollMember::AddToKernel() {
  // A spent one-shot stays out: added with no events, it would report hang-ups.
  if (!registered_ || trigger_.spent()) return true;
  // Any other error means that a process that shares the set has added it, or
  // that the set has been closed.
  const int error = ControlKernel(EPOLL_CTL_ADD, &trigger_.event());
  if (std::exchange(changed_while_shared_, false) && error == -EEXIST) {
    ControlKernel(EPOLL_CTL_MOD, &trigger_.event());
  }
  // A relative notes its deletion before it makes it, so we ask after adding.
  if (error == 0 && DeletedByRelative()) {
    ControlKernel(EPOLL_CTL_DEL, nullptr);
    registered_ = false;
    return true;
  }
  in_kernel_ = error != -ENOSPC && error != -ENOMEM;
  return in_kernel_;
}

bool EpollMember::DeletedByRelative() const {
  return SharesEndingLease() && ownership::IsDeleted(socket_.fd(), this);
}

bool EpollMember::RetryKernel() {
  core_.mutex().AssertHeld();
  // A spent one-shot stays with us, so that arming it again cannot fail.
  refused_ = trigger_.spent() || !AddToKernel();
  return !refused_;
}

void EpollMember::EndRefusal() {
  if (!refused_) return;
  refused_ = false;
  core_.RemoveRefused(*this);
}

void EpollMember::ShowToKernel() {
  const Lock lock(core_.mutex());
  // The parent may have deleted an inherited one since.
  if (!registered_ || in_kernel_ || lease_ != nullptr || inherited_) return;
  const epoll_event spent{EPOLLONESHOT, trigger_.event().data};
  const int error = ControlKernel(
      EPOLL_CTL_ADD, trigger_.spent() ? &spent : &trigger_.event());
  in_kernel_ = error == 0 || error == -EEXIST;
  if (in_kernel_) EndRefusal();
}

std::optional<uint64_t> EpollMember::Data() {
  const Lock lock(core_.mutex());
  if (!registered_) return std::nullopt;
  return uint64_t{trigger_.event().data.u64};
}

void EpollMember::RestoreOneShot() {
  const Lock lock(core_.mutex());
  if (in_kernel_ && trigger_.one_shot()) {
    ControlKernel(EPOLL_CTL_MOD, &trigger_.event());
  }
}

void EpollMember::LeaveLease() {
  if (lease_ == nullptr) return;
  trigger_.ForgetWritable();
  kernel_edge_ = 0;
  core_.Dequeue(*this);
  core_.RemoveSource(std::exchange(lease_, nullptr)->events());
}

void EpollMember::ResetAfterFork() {
  const Lock lock(core_.mutex());
  // The parent puts it back in the kernel's set when we claim the socket.
  if (std::exchange(lease_, nullptr) != nullptr) {
    armed_at_fork_ = in_kernel_ = registered_ && !trigger_.spent();
  }
  refused_ = false;
  changed_while_shared_ = false;
  ForgetList();
  trigger_.ForgetWritable();
  kernel_edge_ = 0;
  inherited_ = unconfirmed_ = registered_;
}

void EpollMember::Confirm() {
  if (!std::exchange(unconfirmed_, false) || !socket_.sharing().took_over)
    return;
  {
    const Lock lock(core_.mutex());
    if (lease_ == nullptr) (void)AddToKernel();
  }
  if (Lease* lease = socket_.watchers().lease()) (void)Adopt(*lease);
}

int EpollMember::ControlKernel(int operation, const epoll_event* event) {
  return static_cast<int>(
      sys::Call(SYS_epoll_ctl, core_.fd(), operation, fd_, event));
}

// These are the kernel's checks, in the kernel's order.
int EpollMember::Validate(int operation, const epoll_event* event) const {
  if (operation == EPOLL_CTL_DEL) return registered_ ? 0 : -ENOENT;
  if (event == nullptr) return -EFAULT;
  if ((event->events & EPOLLEXCLUSIVE) != 0 &&
      (operation == EPOLL_CTL_MOD ||
       (event->events & ~kAllowedWithExclusive) != 0)) {
    return -EINVAL;
  }
  if (operation == EPOLL_CTL_ADD) return registered_ ? -EEXIST : 0;
  if (operation != EPOLL_CTL_MOD) return -EINVAL;
  if (!registered_) return -ENOENT;
  return (trigger_.event().events & EPOLLEXCLUSIVE) != 0 ? -EINVAL : 0;
}

std::optional<int> EpollMember::Control(int operation,
                                        const epoll_event* event) {
  core_.mutex().AssertHeld();
  Lease* lease = socket_.watchers().lease();
  const bool deleting = operation == EPOLL_CTL_DEL;
  const bool deleted = DeletedByRelative();
  if (deleted) registered_ = false;
  const bool only_ours = registered_ && !in_kernel_;
  int result = lease != nullptr || only_ours ? Validate(operation, event) : 0;
  if (result != 0) return result;
  if (lease != nullptr && lease_ == nullptr && !deleting &&
      !TakeFromKernel(*lease)) {
    return std::nullopt;
  }
  if ((changes_parents_ || deleted) && operation != EPOLL_CTL_MOD) {
    ownership::SetDeleted(socket_.fd(), this, deleting);
  }
  // A relative that has taken the socket over may have put it back.
  changed_while_shared_ = SharesEndingLease();
  if (changed_while_shared_) ControlKernel(EPOLL_CTL_DEL, nullptr);
  const bool served = lease_ != nullptr || refused_;
  if (!served) {
    // A process that shares the set may have put it back in the kernel's.
    result = ControlKernel(operation, event);
    if (only_ours && result == -ENOENT) {
      result = deleting ? 0 : ControlKernel(EPOLL_CTL_ADD, event);
    }
    if (result != 0) return result;
    in_kernel_ = !deleting;
  }
  registered_ = !deleting;
  trigger_.Arm(deleting ? epoll_event{} : *event);
  NoteKernelEdge();
  if (deleting) {
    EndRefusal();
  } else if (served) {
    core_.Enqueue(*this);
  }
  return 0;
}

uint32_t EpollMember::Pending() {
  if (!registered_ || trigger_.spent() || DeletedByRelative()) return 0;
  const auto traffic = [this] { return Traffic(); };
  if (lease_ == nullptr) [[unlikely]] {
    const uint32_t readiness = sys::PollNow(fd_, trigger_.Wanted(UINT16_MAX));
    return trigger_.Pending(readiness, /*sending_ended=*/false, traffic);
  }
  // Only a CDC brings a member back to the ready list. One that stays on it
  // need not ask the peer for CDCs.
  if (!trigger_.edge_triggered() && !core_.nested()) {
    const bool following = lease_->following();
    const uint32_t pending = trigger_.Wanted(lease_->Readiness());
    if (pending != 0 || !following) return pending;
  }
  lease_->ExpectCdc();
  const uint32_t readiness = lease_->Readiness();
  return trigger_.Pending(readiness, lease_->tx_ended(), traffic);
}

bool EpollMember::Report(uint32_t pending, epoll_event& out) {
  return trigger_.Report(pending, out, [this] { return Traffic(); });
}

}  // namespace smcsock
