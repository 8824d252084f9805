#include "smc/socket/socket.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/log.h"
#include "base/settings.h"
#include "base/signal_deferral.h"
#include "base/sys.h"
#include "smc/mailbox/mailbox.h"
#include "smc/socket/lease.h"
#include "smc/state/publisher.h"
#include "smc/tcp/tcp.h"

namespace smcsock {
namespace {

constexpr uint32_t kEarlyProbes = 4;

bool Eager() { return settings().upgrade == UpgradePolicy::kEager; }

void AddTraffic(state::Traffic& total, state::Traffic& part) {
  state::Add(total.tcp_bytes, state::Get(part.tcp_bytes));
  state::Add(total.shm_bytes, state::Get(part.shm_bytes));
  state::Add(total.rdma_bytes, state::Get(part.rdma_bytes));
}

}  // namespace

Socket::Hold::Hold(Socket& socket, Reason reason, Need need, bool claim)
    : socket_(socket) {
  ++socket.holds_;
  socket.HandBack(need, reason);
  if (claim && socket.needs_claim_) socket.ClaimSlowly(reason);
}

void Socket::Open(int fd) {
  fd_ = fd;
  role_ = Role::kUnconnected;
  shared_ = false;
  needs_claim_ = false;
  has_lock_ = false;
  error_ = 0;
  inode_ = 0;
  record_ = &unpublished_;
  const bool off = settings().upgrade == UpgradePolicy::kOff;
  pinned_ = off;
  reason_ = off ? Reason::kDisabled : Reason::kLittleTraffic;
}

void Socket::Retire() {
  const Locked locked(*this);
  NextGeneration();
  pinned_ = true;
  state::Connection* record = record_;
  record_ = &unpublished_;
  if (record == &unpublished_) return;
  state::Header& header = state::header();
  AddTraffic(header.sent, record->sent.traffic);
  AddTraffic(header.received, record->received.traffic);
  state::Add(header.ring_full_stalls,
             state::Get(record->sent.ring_full_stalls));
  if (state::Get(record->upgrades) == 0) {
    state::Add(header.fallbacks[static_cast<size_t>(reason_.get())]);
  }
  state::FreeBlock(record);
}

void Socket::MoveTo(int fd) {
  fd_ = fd;
  state::Set(record().fd, fd);
}

void Socket::OnDescriptorGone() {
  const Locked locked(*this);
  watchers_.Notify(0);
}

void Socket::BeforeFork() {
  if (shared_ && !needs_claim_) return;
  const Locked locked(*this);
  shared_ = true;
  if (has_lock_) return;
  // Whoever is inside a call already cannot be told to claim first.
  const Lock lock(watchers_.mutex());
  has_lock_ = (tx_.gate.busy() || rx_.gate.busy() ||
               watchers_.Find([](Registration& r) {
                 return r.HasSleepers();
               }) != nullptr) &&
              ownership::TryClaim(fd_);
  needs_claim_ = !has_lock_;
}

void Socket::ResetAfterFork() {
  for (Side* side : {&tx_, &rx_}) {
    side->mutex.ResetAfterFork();
    side->gate.ResetAfterFork();
  }
  watchers_.ResetAfterFork();
  leased_ = false;
  holds_ = 0;
  has_lock_ = false;
  needs_claim_ = true;
  record_ = &unpublished_;
  listed_as.reset();
  if (!pinned_) reason_ = Reason::kLittleTraffic;
  trigger_.Reset(role_ == Role::kOpener, Eager());
}

void Socket::OnConnected(Role role) {
  const SignalDeferral deferral;
  {
    const Locked locked(*this);
    if (connected()) return;
    role_ = role;
    trigger_.Reset(role == Role::kOpener, Eager());
    Publish();
  }
}

void Socket::Publish() {
  if (!connected() || record_ != &unpublished_) return;
  auto* record = static_cast<state::Connection*>(
      state::AllocateBlock(state::Kind::kConnection));
  if (record == nullptr) return;
  state::Set(record->fd, fd_.get());
  state::Set(record->reason, reason_.get());
  state::Set(
      record->serial,
      std::atomic_ref(state::header().connections_opened).fetch_add(1) + 1);
  record_ = record;
}

void Socket::SetReason(Reason reason) {
  reason_ = reason;
  state::Set(record().reason, reason);
}

void Socket::SetReasonUnlessLeased(Reason reason) {
  if (!leased() && !pinned_ && reason != Reason::kNone) SetReason(reason);
}

void Socket::AttemptFailed(Reason reason) {
  if (leased()) return;
  // An acceptor's first probes come before the offer, and tell nothing.
  const bool premature =
      role_ == Role::kAcceptor && reason == Reason::kNoAnswer &&
      (trigger_.failures() < kEarlyProbes ||
       (reason_ != Reason::kLittleTraffic && reason_ != Reason::kNegotiating));
  if (!premature) SetReasonUnlessLeased(reason);
  trigger_.Failed(Now());
}

uint64_t Socket::inode() {
  if (inode_ == 0) inode_ = sys::SocketInode(fd_);
  return inode_;
}

void Socket::ClaimSlowly(Reason reason) {
  for (bool first = true;; first = false) {
    if (!first) ownership::Claim(fd_, reason);
    const SignalDeferral deferral;
    const Locked locked(*this);
    // Under the locks, so as never to downgrade a lease's write lock.
    if (!needs_claim_) return;
    if (!ownership::TryClaim(fd_)) continue;
    has_lock_ = true;
    needs_claim_ = false;
    return Publish();
  }
}

bool Socket::AfterTcp(int64_t result, bool wrote) {
  if (result > 0) {
    state::Bump((wrote ? record().sent : record().received).traffic.tcp_bytes,
                result);
    if (wrote) trigger_.CountWrite(result);
  }
  if (leased()) {
    // Our call may have been what kept a direction from switching.
    Advance(/*check_tcp=*/result <= 0 && result != -EAGAIN);
    return false;
  }
  return result > 0 && trigger_.Count(result);
}

bool Socket::UpgradeIsDue() {
  return !pinned_ && connected() && trigger_.Due(Now()) &&
         !SignalDeferral::InHandler();
}

void Socket::Advance(bool check_tcp) {
  const SignalDeferral deferral;
  const Locked locked(*this);
  // The copy keeps the lease alive while it detaches itself.
  if (const auto lease = watchers_.GetLease()) lease->Advance(check_tcp);
}

void Socket::BeginHandBack(Need need, Reason reason) {
  const SignalDeferral deferral;
  const Locked locked(*this);
  if (const auto lease = watchers_.GetLease()) lease->Want(need, reason);
}

void Socket::FinishHandBack(Need need, Reason reason, Nanos began) {
  for (Nanos pause = 10 * kMicrosecond; leased();
       pause = std::min(2 * pause, 2 * kMillisecond)) {
    {
      const SignalDeferral deferral;
      const Locked locked(*this);
      const auto lease = watchers_.GetLease();
      if (lease == nullptr) return;
      // The lease that was asked may have ended, and another begun.
      if (lease->need() < need) {
        began = Now();
        lease->Want(need, reason);
      }
      if (lease->Pursue(need, Now() - began)) return;
    }
    sys::SleepFor(pause);
  }
}

void Socket::HandBack(Need need, Reason reason) {
  // Attach sets this before it looks at holds_ and pinned_ for the last time.
  if (leased()) FinishHandBack(need, reason, Now());
}

void Socket::Pin(Reason reason, bool everywhere) {
  const Hold hold(*this, reason);
  if (!pinned_) SetReason(reason);
  pinned_ = true;
  if (everywhere) ownership::Pin(fd_);
}

void Socket::MarkShared() {
  const SignalDeferral deferral;
  const Locked locked(*this);
  shared_ = true;
  needs_claim_ = !has_lock_;
}

void Socket::Relock() {
  {
    const SignalDeferral deferral;
    const Locked locked(*this);
    if (!std::exchange(has_lock_, false) || !shared_) return;
    needs_claim_ = true;
  }
  Claim();
}

void Socket::RefreshBlocking() {
  if (!leased()) return;
  const SignalDeferral deferral;
  const Locked locked(*this);
  RefreshBlockingLocked();
}

void Socket::RefreshBlockingLocked() {
  const tcp::Blocking blocking = tcp::GetBlocking(fd_);
  nonblocking_ = blocking.nonblocking;
  rx_.timeout = blocking.receive_timeout;
  tx_.timeout = blocking.send_timeout;
}

std::optional<Socket::Identity> Socket::Identify() {
  if (role_ == Role::kReceived) {
    const std::optional<bool> is_opener = tcp::IsOpener(fd_);
    if (!is_opener) return std::nullopt;
    role_ = *is_opener ? Role::kOpener : Role::kAcceptor;
    trigger_.SetOpener(*is_opener);
  }
  const bool is_opener = role_ == Role::kOpener;
  const std::optional<FourTuple> tuple = FourTuple::Of(fd_, is_opener);
  if (!tuple || inode() == 0) return std::nullopt;
  return Identity{*tuple, is_opener};
}

Reason Socket::Obstacle() {
  if (pinned_) return reason_;
  if (upgrades_suspended != 0) return suspension_reason;
  if (holds_ != 0) return Reason::kRareCall;
  if (lease() != nullptr) return Reason::kNegotiating;
  // The descriptor may have been closed without libc, and reused.
  if (sys::SocketInode(fd_) != inode()) return Reason::kForeignIo;
  // SHUT_RD leaves it established, but looking as if the peer had gone.
  if (!tcp::IsEstablished(fd_) || sys::PollNow(fd_, POLLRDHUP) != 0) {
    return Reason::kShutdown;
  }
  return tcp::NeedsKernel(fd_) ? Reason::kSocketOption : Reason::kNone;
}

Reason Socket::Attach(std::shared_ptr<Lease> lease, ownership::OwnerId owner) {
  if (this->lease() != nullptr) return Reason::kNegotiating;
  // First, so that whoever adds an obstacle after this look also hands back.
  leased_ = true;
  Reason reason = Obstacle();
  if (reason == Reason::kNone && !ownership::Acquire(fd_, owner)) {
    reason = Reason::kShared;
  }
  if (reason == Reason::kNone) {
    has_lock_ = true;
    needs_claim_ = false;
    if (!mailbox::WatchTcp(fd_, lease->id())) {
      ownership::Release(fd_);
      reason = Reason::kNoMemory;
    }
  }
  if (reason != Reason::kNone) {
    leased_ = false;
    return reason;
  }
  Publish();
  RefreshBlockingLocked();
  trigger_.Upgraded(Now());
  SetReason(Reason::kNegotiating);
  watchers_.SetLease(std::move(lease));
  return Reason::kNone;
}

void Socket::Detach(Reason reason) {
  SMCSOCK_LOG(kInfo, "fd %d is on TCP: %s", fd(), ReasonText(reason));
  mailbox::UnwatchTcp(fd_);
  watchers_.SetLease(nullptr);
  ownership::Release(fd_);
  if (!pinned_) SetReason(reason);
  trigger_.HandedBack(Now(), reason);
  leased_ = false;
}

}  // namespace smcsock
