#include "smc/process/process.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>

#include <atomic>
#include <cstdlib>

#include "base/private_fd.h"
#include "base/settings.h"
#include "base/signal_deferral.h"
#include "base/sys.h"
#include "smc/lease/lease_timer.h"
#include "smc/process/all_leases.h"
#include "smc/process/descriptors.h"
#include "smc/process/fork_locks.h"
#include "smc/process/inheritance.h"
#include "smc/process/summary.h"
#include "smc/progress/acceptors.h"
#include "smc/progress/progress_thread.h"
#include "smc/rendezvous/remote/remote.h"
#include "smc/rendezvous/shared/shared.h"
#include "smc/rendezvous/socket_owner.h"
#include "smc/rendezvous/strategies.h"
#include "smc/socket/all_sockets.h"
#include "smc/socket/fd_table.h"
#include "smc/socket/hand_back.h"
#include "smc/socket/lease_slot.h"
#include "smc/socket/sharing.h"
#include "smc/socket/socket.h"
#include "smc/state/family.h"
#include "smc/state/publisher.h"
#include "smc/wait/epoll_set.h"
#include "smc/wait/spare_alarms.h"

namespace smcsock::process {
namespace {

constinit std::atomic<pid_t> own_pid{0};  // 0 until started.
constinit std::atomic<bool> sandboxed{false};
constinit std::atomic<bool> has_listener{false};
constinit std::atomic<bool> main_has_exited{false};
constinit std::atomic<bool> exited{false};
constinit std::atomic<bool> exits_late{false};
constinit std::atomic<bool> has_fork_handlers{false};
// Suspensions that a fork child inherits, unlike other threads' pauses.
constinit std::atomic<int> lasting_suspensions{0};

bool Active() { return Started() && Tracking() && !InVforkChild(); }

template <typename Visitor>
void ForEachSet(Visitor visit) {
  for (int fd = FdTable::Next(0); fd >= 0; fd = FdTable::Next(fd + 1)) {
    auto* set = FdTable::Get<EpollSet>(fd);
    if (set != nullptr && set->fd() == fd) visit(*set);
  }
}

void StopProgressThread() {
  const SignalDeferral deferral;
  ProgressThread::Get().Stop();
}

void Suspend(Reason reason) {
  suspension_reason = reason;
  ++upgrades_suspended;
}

void HandBackForExit() {
  Suspend(Reason::kShutdown);
  all_leases::EndForExit();
}

// Returns whether our descriptors have been closed. See LeaveLinks for `must`.
bool EndProgressThread(bool must) {
  Suspend(Reason::kNoDescriptors);
  const bool left = all_leases::LeaveLinks(Reason::kNoDescriptors, must);
  if (left) StopProgressThread();
  --upgrades_suspended;
  return left;
}

void BeforeFork() {
  fork_locks::Take([] {
    ForEachSocket([](Socket& socket) { smcsock::BeforeFork(socket); });
    ForEachSet([](EpollSet& set) { set.BeforeFork(); });
    state::BeforeFork(/*may_call=*/Tracking());
  });
}

void OnMainThreadExit(void* /*unused*/) {
  const SignalDeferral deferral;
  const Lock lock(FdTable::mutex());
  main_has_exited = true;
  if (Started()) ProgressThread::Get().WatchForLastThread(HandBackForExit);
}

[[gnu::destructor]] void AtExit() {
  if (!exits_late) Exit();
}

}  // namespace

void RegisterForkHandlers() {
  if (has_fork_handlers.exchange(true)) return;
  pthread_atfork(BeforeFork, fork_locks::Release, AfterForkInChild);
}

bool HasForkHandlers() { return has_fork_handlers; }

void ExitAfterEveryHandler() {
  // Not atexit, whose functions run with this library's destructors.
  exits_late = on_exit([](int, void*) { Exit(); }, nullptr) == 0;
  std::at_quick_exit(Exit);
}

void WatchMainThread() {
  // A key's destructor runs for pthread_exit and cancellation, but not for
  // exit.
  static constinit pthread_key_t key = 0;
  static constinit bool has_key = false;
  if (!has_key) has_key = pthread_key_create(&key, OnMainThreadExit) == 0;
  if (has_key) pthread_setspecific(key, &key);
}

void Start() {
  if (Started()) return;
  RegisterForkHandlers();
  const SignalDeferral deferral;
  const Lock lock(FdTable::mutex());
  if (Started()) return;
  ProgressThread::Install();
  if (main_has_exited)
    ProgressThread::Get().WatchForLastThread(HandBackForExit);
  own_pid = static_cast<pid_t>(sys::Call(SYS_getpid));
}

bool Started() { return own_pid.load(std::memory_order_acquire) != 0; }
bool Tracking() { return !sandboxed.load(std::memory_order_relaxed); }

bool InVforkChild() {
  return Started() && Tracking() && sys::Call(SYS_getpid) != own_pid;
}

void NoteListener() {
  if (has_listener.exchange(true) || !Tracking() || InVforkChild()) return;
  // So that smcctl finds a server before its first connection.
  const SignalDeferral deferral;
  state::Open();
}

int64_t Fork(absl::FunctionRef<int64_t()> fork) {
  BeforeFork();
  const int64_t child = fork();
  child == 0 ? AfterForkInChild() : fork_locks::Release();
  return child;
}

void AfterForkInChild() {
  fork_locks::ResetInChild();
  PrivateFd::CloseAllAfterFork(/*except=*/state::family::Descriptor());
  main_has_exited = false;
  WatchMainThread();
  state::ResetAfterFork();
  if (!Started()) return SignalDeferral::Leave();
  if (Tracking()) own_pid = static_cast<pid_t>(sys::Call(SYS_getpid));
  exited = false;
  upgrades_suspended = lasting_suspensions.load();
  acceptors::ResetAfterFork();
  ServiceHistory::ResetAfterFork();
  descriptors::ResetAfterFork();
  ResetStrategiesAfterFork();
  spare_alarms::ResetAfterFork();
  ProgressThread::Install();
  ForEachSocket([](Socket& socket) { socket.ResetAfterFork(); });
  ForEachSet([](EpollSet& set) { set.ResetAfterFork(); });
  descriptors::AfterForkInChild();
  SignalDeferral::Leave();
}

Suspension::Suspension(For purpose, const char* program) : purpose_(purpose) {
  if (!Started() || !Tracking()) return;
  if (purpose == For::kExec || purpose == For::kSpawn) {
    token_ = inheritance::Bequeath(program, purpose == For::kSpawn);
  }
  if (purpose == For::kSpawn || InVforkChild()) return;
  suspended_ = true;
  Suspend(Reason::kSandbox);
  if (purpose == For::kExec || purpose == For::kDaemon) {
    all_leases::EndBeforeReplacement(
        purpose == For::kExec ? Reason::kExec : Reason::kSandbox,
        /*forks=*/purpose == For::kDaemon);
    // What a peer has not been told yet would be lost with the process.
    ProgressThread::Flush();
    shared::LeaveFolder();
    return;
  }
  // Afterwards we could not reach the owner of a socket that we share.
  if (purpose == For::kNamespace) {
    ForEachSocket([](Socket& socket) { Claim(socket); });
  }
  // Our thread changes with the others, so it may stay for a silent peer.
  const bool left = all_leases::LeaveLinks(
      Reason::kSandbox, /*must=*/purpose != For::kCredentials);
  const bool credentials =
      purpose == For::kCredentials || purpose == For::kThreadCredentials;
  const SignalDeferral deferral;
  ProgressThread& thread = ProgressThread::Get();
  if (left) credentials ? thread.StopUnlessKept() : thread.Stop();
  if (!credentials) return;
  IsAmbiguousUid(0);
  if (has_listener) remote::PrepareForConfinement();
}

void Suspension::OnSpawnFailed() const {
  if (token_) inheritance::Revoke(*token_);
}

Suspension::~Suspension() {
  if (purpose_ == For::kExec) OnSpawnFailed();
  // A fork child has dropped the suspension already.
  if (!suspended_ || upgrades_suspended == lasting_suspensions) return;
  if (purpose_ == For::kNamespace) ForgetUidMap();
  --upgrades_suspended;
}

void BeforeThreadLimit(uint64_t limit) {
  if (!has_listener || !Active() || upgrades_suspended != 0 ||
      settings().upgrade == UpgradePolicy::kOff) {
    return;
  }
  rlimit before{};
  sys::Call(SYS_prlimit64, 0, RLIMIT_NPROC, nullptr, &before);
  const SignalDeferral deferral;
  // Only such a limit is meant to forbid forking, and loses nothing to us.
  if (limit <= 1 && limit < before.rlim_cur) ProgressThread::Get().Keep();
}

void EnterSandbox() {
  if (!Tracking() || InVforkChild()) return;
  if (Started()) {
    StopUpgrading(Reason::kSandbox);
    // The record locks keep every other holder on TCP as long as we have them.
    ForEachSocket([](Socket& socket) { Pin(socket, Reason::kSandbox, false); });
    ForEachSet([](EpollSet& set) { set.PinMembers(Reason::kSandbox); });
    StopProgressThread();
    const SignalDeferral deferral;
    const Lock lock(FdTable::mutex());
    for (int fd = FdTable::Next(0); fd >= 0; fd = FdTable::Next(fd + 1))
      FdTable::Set(fd, nullptr);
  }
  sandboxed = true;
}

void StopUpgrading(Reason reason) {
  if (!Tracking() || lasting_suspensions != 0 || InVforkChild()) return;
  ++lasting_suspensions;
  Suspend(reason);
  ForEachSocket([reason](Socket& socket) { Claim(socket, reason); });
  all_leases::EndNow(reason);
}

void Exit() {
  if (SignalDeferral::Inside() || !Active() || exited.exchange(true)) return;
  HandBackForExit();
  ProgressThread::Flush();
  shared::LeaveFolder();
  ForEachSocket([](Socket& socket) { state::family::Report(socket.record()); });
  if (settings().summary) PrintSummary();
}

void Vacate(int fd) {
  {
    const SignalDeferral deferral;
    state::Vacate(fd);
  }
  if (!PrivateFd::IsPrivate(fd)) return;
  // The others are known to the kernel by number, in epoll sets. Start afresh.
  Suspend(Reason::kNoDescriptors);
  if (Active()) {
    EndProgressThread(/*must=*/true);
    // The number may be that of a lease which only reads a tail.
    if (PrivateFd::IsPrivate(fd)) all_leases::EndNow(Reason::kNoDescriptors);
  }
  --upgrades_suspended;
  constexpr int kTries = 1000;  // For threads that were asleep to let go.
  for (int i = 0; i < kTries && PrivateFd::IsPrivate(fd); ++i)
    sys::SleepFor(kMillisecond);
}

bool ReleaseDescriptors() {
  if (!Active() || !PrivateFd::AnyBelowLimit()) return false;
  {
    const SignalDeferral deferral;
    if (!ProgressThread::Get().running()) return false;
  }
  return EndProgressThread(/*must=*/false);
}

void HandBackAll() {
  if (Active()) all_leases::EndLazily(Reason::kRequested);
}

void DisableStallTimer() { LeaseTimer::rescues_disabled = true; }

void FailLinks() {
  const SignalDeferral deferral;
  if (Active()) ProgressThread::Get().FailLinks();
}

}  // namespace smcsock::process
