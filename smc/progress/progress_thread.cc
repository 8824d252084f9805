#include "smc/progress/progress_thread.h"

#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include <algorithm>
#include <csignal>

#include "base/allocator.h"
#include "base/settings.h"
#include "base/signal_deferral.h"
#include "base/sys.h"
#include "smc/progress/acceptors.h"
#include "smc/rendezvous/local.h"
#include "smc/rendezvous/remote/remote.h"
#include "smc/wait/sleeper.h"

namespace smcsock {
namespace {

// It holds the program's thread-local variables too.
constexpr size_t kStackSize = 1 << 20;
constexpr Nanos kLastThreadCheck = 100 * kMillisecond;
constexpr Nanos kFlushTime = 500 * kMillisecond;
constexpr Nanos kFlushPause = 200 * kMicrosecond;

bool IsLastThread() {
  // Two more links than tasks, and the main thread stays as a zombie.
  constexpr nlink_t kLinksWithTwoTasks = 4;
  struct stat tasks{};
  return sys::Call(SYS_stat, "/proc/self/task", &tasks) < 0 ||
         tasks.st_nlink <= kLinksWithTwoTasks;
}

}  // namespace

void ProgressThread::Install() {
  Switchboard::ResetAfterFork();
  linkgroup::Outbox::ResetAfterFork();
  mailbox::ResetAfterFork();
  instance_ = new ProgressThread;
}

void ProgressThread::Court(Socket& socket) {
  const SocketRef ref(socket);
  const auto fail = [&](Reason reason) {
    const Socket::Locked locked(socket);
    if (ref.valid()) socket.AttemptFailed(reason);
  };
  if (Socket::upgrades_suspended != 0) return fail(Socket::suspension_reason);
  if (MemoryIsShort()) return fail(Reason::kNoMemory);
  if (PrivateFd::SlowOpening::UnderWay()) {
    return socket.trigger().Postpone(Now(), kMillisecond);
  }
  const std::optional<Socket::Identity> identity = socket.Identify();
  if (!identity) return fail(socket.reason());
  const auto& [tuple, is_opener] = *identity;
  if (!settings().AllowsPorts(tuple.opener.port, tuple.acceptor.port)) {
    return socket.Pin(Reason::kPortExcluded, /*everywhere=*/false);
  }
  Petition petition{{ref, {tuple, is_opener, socket.inode()}}};
  if (!is_opener) {
    const Lock lock(FdTable::mutex());
    if (ref.valid()) acceptors::List(socket, tuple);
  }
  petition.is_local = local::IsLocal(petition.candidate.end);
  if (!petition.is_local) {
    socket.trigger().SetRemote();
    const Reason obstacle =
        remote::Obstacle(is_opener ? tuple.acceptor : tuple.opener);
    if (obstacle != Reason::kNone) return fail(obstacle);
  } else if (!is_opener) {
    local::Probed probed = local::Probe(petition.candidate.end);
    const bool persist = settings().upgrade == UpgradePolicy::kEager &&
                         socket.trigger().is_first_attempt();
    if (!probed.meeting && !persist) return fail(probed.reason);
    petition.meeting = std::move(probed.meeting);
    if (petition.meeting) fail(Reason::kNegotiating);
  }
  if (const Reason reason = Submit(std::move(petition));
      reason != Reason::kNone)
    fail(reason);
}

Reason ProgressThread::Submit(Petition petition) {
  const Lock lock(mutex_);
  if (Socket::upgrades_suspended != 0) return Socket::suspension_reason;
  if (const Reason reason = Start(); reason != Reason::kNone) return reason;
  petitions_.push_back(std::move(petition));
  mailbox::Wake();
  return Reason::kNone;
}

void ProgressThread::FailLinks() {
  const Lock lock(mutex_);
  if (board_ == nullptr) return;
  fail_links_ = true;
  mailbox::Wake();
}

bool ProgressThread::running() {
  const Lock lock(mutex_);
  return board_ != nullptr;
}

bool ProgressThread::kept() {
  const Lock lock(mutex_);
  return kept_;
}

void ProgressThread::Keep() {
  const Lock lock(mutex_);
  kept_ = Start() == Reason::kNone;
}

void ProgressThread::WatchForLastThread(void (*leave)()) {
  const Lock lock(mutex_);
  leave_ = leave;
  if (board_ != nullptr) mailbox::Wake();
}

void ProgressThread::Flush() {
  const auto delivered = [] {
    const SignalDeferral deferral;
    return linkgroup::Outbox::AllDelivered();
  };
  for (const Nanos start = Now(); !delivered() && Now() - start < kFlushTime;) {
    sys::SleepFor(kFlushPause);
  }
}

void ProgressThread::Clear() {
  {
    const Lock lock(mutex_);
    if (board_ == nullptr) return;
    clearing_ = true;
    mailbox::Wake();
  }
  for (;; sys::SleepFor(kFlushPause)) {
    const Lock lock(mutex_);
    if (!clearing_) return;
  }
}

void ProgressThread::Stop() {
  for (;; sys::SleepFor(50 * kMicrosecond)) {
    const Lock lock(mutex_);
    stopping_ = board_ != nullptr;
    if (stopping_) mailbox::Wake();
    // unshare fails until the kernel has let go of the thread.
    if (!stopping_ && !ending_ &&
        (thread_id_ == 0 ||
         sys::Call(SYS_tgkill, sys::Call(SYS_getpid), thread_id_, 0) < 0)) {
      thread_id_ = 0;
      return;
    }
  }
}

Reason ProgressThread::Start() {
  if (board_ != nullptr) return Reason::kNone;
  if (ending_) return Reason::kNegotiating;
  auto board = std::make_unique<Switchboard>();
  PrivateFd alarm = PrivateFd::Open(
      [] { return sys::Call(SYS_eventfd2, 0, EFD_CLOEXEC | EFD_NONBLOCK); });
  if (!alarm) return Reason::kNoDescriptors;
  if (!board->valid()) return Reason::kKernel;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_attr_setstacksize(&attributes, kStackSize);
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  pthread_t thread{};
  const int error = pthread_create(&thread, &attributes, Main, this);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  pthread_attr_destroy(&attributes);
  if (error != 0) return Reason::kNoThread;
  mailbox::Open(board->reactor().fd(), alarm.get());
  alarm_ = std::move(alarm);
  board_ = std::move(board);
  return Reason::kNone;
}

void* ProgressThread::Main(void* engine) {
  sys::Call(SYS_prctl, PR_SET_NAME, "smcsock");
  const SignalDeferral deferral;
  static_cast<ProgressThread*>(engine)->Run();
  return nullptr;
}

void ProgressThread::Run() {
  Switchboard* board = nullptr;
  {
    const Lock lock(mutex_);
    thread_id_ = static_cast<pid_t>(sys::Call(SYS_gettid));
    board = board_.get();
  }
  std::unique_ptr<Switchboard> ended;
  {
    const Reactor::Watch watch(board->reactor(), alarm_.get(),
                               mailbox::ClearAlarm);
    mailbox::Requests taken;
    while (ended == nullptr) ended = Turn(*board, taken);
  }
  Flush();
  ended.reset();
  Sleeper::ReleaseSpares();
  const Lock lock(mutex_);
  alarm_.Reset();
  ending_ = clearing_ = false;
}

std::unique_ptr<Switchboard> ProgressThread::Turn(Switchboard& board,
                                                  mailbox::Requests& taken) {
  void (*leave)() = nullptr;
  bool clear = false;
  bool fail_links = false;
  std::vector<Petition> petitions;
  {
    const Lock lock(mutex_);
    petitions.swap(petitions_);
    fail_links = std::exchange(fail_links_, false);
    leave = leave_;
    clear = clearing_;
  }
  for (Petition& petition : petitions) board.Court(std::move(petition));
  mailbox::Collect(taken);
  for (const auto& [lease, at_once] : taken.leases)
    board.Schedule(lease, at_once);
  for (const auto& link : std::exchange(taken.links, {})) board.WatchLink(link);
  if (fail_links) board.FailLinks();
  if (clear) {
    Flush();
    board.Clear();
    const Lock lock(mutex_);
    clearing_ = false;
  }

  Nanos next = board.Maintain();
  const bool last = leave != nullptr && IsLastThread();
  if (last) leave();
  if (leave != nullptr) next = std::min(next, Now() + kLastThreadCheck);
  {
    const Lock lock(mutex_);
    if (!mailbox::PrepareToSleep(board.ticking()) || !petitions_.empty() ||
        fail_links_ || clearing_) {
      next = 0;
    } else if (stopping_ || last || (board.idle() && !kept_)) {
      stopping_ = kept_ = false;
      ending_ = true;
      mailbox::Close();
      return std::move(board_);
    }
  }
  board.Wait(next);
  return nullptr;
}

}  // namespace smcsock
