#include "smc/process/descriptors.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <optional>
#include <vector>

#include "base/allocator.h"
#include "base/private_fd.h"
#include "base/settings.h"
#include "base/signal_deferral.h"
#include "base/sys.h"
#include "smc/io/blocked_call.h"
#include "smc/process/process.h"
#include "smc/progress/acceptors.h"
#include "smc/progress/upgrade_request.h"
#include "smc/socket/all_sockets.h"
#include "smc/socket/fd_table.h"
#include "smc/socket/hand_back.h"
#include "smc/socket/sharing.h"
#include "smc/socket/syn/echo.h"
#include "smc/socket/syn/saved.h"
#include "smc/state/cause.h"
#include "smc/state/publisher.h"
#include "smc/tcp/heirs.h"
#include "smc/tcp/ownership.h"
#include "smc/tcp/tcp.h"
#include "smc/wait/epoll_set.h"

namespace smcsock::descriptors {
namespace {

using Need = Socket::Need;

// Retired objects, under the table's lock.
template <typename T>
constinit std::vector<T*>* spare = nullptr;

template <typename T>
std::vector<T*>& Spares() {
  if (spare<T> == nullptr) spare<T> = new std::vector<T*>;
  return *spare<T>;
}

template <typename T>
T* Track(int fd) {
  if (!process::Tracking()) return nullptr;
  // Whatever had the number was closed without libc.
  if (FdTable::Get(fd) != nullptr) Close(fd, [] { return 0; });
  if (fd >= FdTable::kSize || MemoryIsShort()) return nullptr;
  process::Start();
  const SignalDeferral deferral;
  const Lock lock(FdTable::mutex());
  T* object = nullptr;
  if (Spares<T>().empty()) {
    object = new T;
  } else {
    object = Spares<T>().back();
    Spares<T>().pop_back();
  }
  object->descriptors = 1;
  object->Open(fd);
  FdTable::Set(fd, object);
  return object;
}

Socket* TrackSocket(int fd) {
  Socket* socket = Track<Socket>(fd);
  if (socket != nullptr && fd <= STDERR_FILENO)
    smcsock::Pin(*socket, Reason::kStdio, true);
  return socket;
}

// Under the table's lock. Returns whether `fd` was the last descriptor.
template <typename T>
bool Unbind(int fd, T& object) {
  FdTable::Set(fd, nullptr);
  if (--object.descriptors == 0) return true;
  if (object.fd() != fd) return false;
  int other = FdTable::Next(0);
  while (FdTable::Get(other) != &object) other = FdTable::Next(other + 1);
  object.MoveTo(other);
  return false;
}

void ForgetSet(int fd, EpollSet& set) {
  const SignalDeferral deferral;
  const Lock lock(FdTable::mutex());
  if (FdTable::Get(fd) != &set || !Unbind(fd, set)) return;
  set.Retire();
  Spares<EpollSet>().push_back(&set);
}

// Returns whether the socket lives on under another descriptor.
bool ForgetSocket(int fd, Socket& socket) {
  const SignalDeferral deferral;
  const Lock lock(FdTable::mutex());
  if (FdTable::Get(fd) != &socket) return false;
  const bool last = Unbind(fd, socket);
  socket.OnDescriptorGone();
  if (!last) return true;
  socket.watchers().DestroyRegistrations();
  acceptors::Unlist(socket);
  socket.Retire();
  Spares<Socket>().push_back(&socket);
  return false;
}

void CloseKeeper(Socket& socket) {
  const int fd = socket.blocked_calls().keeper;
  Close(fd, [fd] {
    const SignalDeferral deferral;
    const Lock lock(PrivateFd::opening_mutex());
    // The application may have put a file of its own there.
    if (!PrivateFd::IsPrivate(fd)) return 0;
    PrivateFd::Disown(fd);
    return static_cast<int>(sys::Call(SYS_close, fd));
  });
}

// Gives the socket a descriptor of ours, for its blocked calls to go on with.
bool OpenKeeper(int fd, Socket& socket) {
  const SignalDeferral deferral;
  if (!socket.tcp().IsIntact()) return false;
  PrivateFd keeper = PrivateFd::Open(
      [fd] { return sys::Call(SYS_fcntl, fd, F_DUPFD_CLOEXEC, 0); });
  if (!keeper) return false;
  const Lock lock(FdTable::mutex());
  if (FdTable::Get(fd) != &socket) return false;
  ++socket.descriptors;
  socket.blocked_calls().close_keeper = nullptr;
  socket.blocked_calls().keeper = keeper.get();
  FdTable::Set(keeper.Release(), &socket);
  return true;
}

bool IsInherited(Socket& socket) {
  return socket.pinned() && socket.reason() == Reason::kExec;
}

// An heir's lock must be taken again wherever the kernel drops it.
void AttendIfInherited(Socket& socket) {
  if (IsInherited(socket) && !heirs::Attend(socket.fd())) {
    ownership::Pin(socket.fd());
  }
}

// Everything that must come before the kernel closes `fd`, and after.
class Closing {
 public:
  explicit Closing(int fd) {
    Tracked* tracked = FdTable::Get(fd);
    if (tracked == nullptr || process::InVforkChild()) return;
    if (tracked->kind() == EpollSet::kKind) {
      ForgetSet(fd, static_cast<EpollSet&>(*tracked));
      return;
    }
    auto& socket = static_cast<Socket&>(*tracked);
    bool last = false;
    bool stays_registered = false;
    {
      const SignalDeferral deferral;
      const Lock lock(FdTable::mutex());
      if (FdTable::Get(fd) != &socket) return;
      last = socket.descriptors == 1;
      // So that no event comes of the hand-back.
      if (last && !socket.shared()) socket.watchers().DestroyRegistrations();
      keeps_ = last && BlockedCall::OutlastsClose(socket);
      last &= !keeps_;
      const Lock watchers(socket.watchers().mutex());
      const auto uses_fd = [fd](Registration& r) { return r.Uses(fd); };
      stays_registered = !last && socket.watchers().Find(uses_fd) != nullptr;
    }
    // The kernel keeps that registration, under a number that we cannot name.
    if (stays_registered) smcsock::Pin(socket, Reason::kRareCall, false);
    if (!last) {
      hold_.emplace(socket);
      // The close drops the record locks that keep other holders away.
      if (socket.shared())
        BeginHandBack(socket, Need::kEndLazily, Reason::kShared);
    }
    if (keeps_ && !OpenKeeper(fd, socket)) last = true;
    if (last) hold_.emplace(socket, Reason::kShutdown, NeedForClose(socket));
    if (ForgetSocket(fd, socket)) {
      survivor_ = &socket;
    } else {
      hold_.reset();
    }
  }
  ~Closing() {
    if (survivor_ == nullptr) return;
    AttendIfInherited(*survivor_);
    Relock(*survivor_);
    if (!keeps_) return;
    survivor_->blocked_calls().close_keeper = CloseKeeper;
    BlockedCall::CloseKeeperIfUnused(*survivor_);
  }
  Closing(const Closing&) = delete;
  Closing& operator=(const Closing&) = delete;

 private:
  std::optional<Hold> hold_;
  Socket* survivor_ = nullptr;
  bool keeps_ = false;  // Whether blocked calls outlast the last descriptor.
};

// A vfork child has its own descriptors but its parent's memory, so it can only
// use the locks on the socket. The parent's progress thread still runs.
void HandBackFromVforkChild(Socket& socket, int fd, Reason reason) {
  syn::StopEchoes(socket);
  constexpr auto kWish = ownership::Wish::kEverything;
  std::optional<ownership::Claimed> claimed;
  while (!(claimed = ownership::TryClaim(fd, kWish))) {
    ownership::AwaitClaim(fd, kWish, reason);
  }
  if (claimed->broken) ownership::Reset(fd);
  // A lease that is left only reads a tail, and no thread looks after it.
  if (claimed->locked) FinishHandBack(socket, Need::kEndNow, reason, Now());
}

void PinFromVforkChild(Socket& socket, int fd, Reason reason) {
  if (sys::SocketInode(fd) == 0) return;
  ownership::Pin(fd);
  HandBackFromVforkChild(socket, fd, reason);
}

bool CanDuplicate(int fd, int target) {
  rlimit limit{.rlim_cur = RLIM_INFINITY};
  // A sandbox may forbid that call, and has left us no descriptors.
  if (process::Tracking()) {
    sys::Call(SYS_prlimit64, 0, RLIMIT_NOFILE, nullptr, &limit);
  }
  return static_cast<rlim_t>(target) < limit.rlim_cur &&
         sys::Call(SYS_fcntl, fd, F_GETFD) >= 0;
}

}  // namespace

Socket* OnSocket(int fd) { return TrackSocket(fd); }

void OnConnected(Socket& socket, Socket::Role role) {
  if (socket.connected()) return;
  socket.OnConnected(role);
  if (settings().upgrade == UpgradePolicy::kEager ||
      socket.trigger().SpareIsDue())
    RequestUpgrade(socket);
}

Socket* OnAccept(int listener, int fd) {
  if (!process::Tracking()) return nullptr;
  if (FdTable::Get<Socket>(listener) == nullptr) {
    // A Multipath TCP listener, which is Go's default, gives a plain client a
    // plain socket.
    if (!tcp::IsTcp(fd)) return nullptr;
    process::NoteListener();
    if (tcp::IsTcp(listener)) Track<Socket>(listener);
  }
  Socket* socket = TrackSocket(fd);
  if (socket == nullptr) return nullptr;
  // It has inherited the option.
  auto* parent = FdTable::Get<Socket>(listener);
  if (parent != nullptr && parent->pinned() &&
      parent->reason() == Reason::kSocketOption) {
    socket->SetCause(
        state::Cause::FromWord(state::Get(parent->record().cause)));
    smcsock::Pin(*socket, Reason::kSocketOption, /*everywhere=*/true);
  }
  if (parent != nullptr) syn::OnAccept(*parent, *socket);
  if (parent != nullptr) {
    socket->trigger().SetService(
        &ServiceHistory::OfListener(parent, parent->generation()));
  }
  OnConnected(*socket, Socket::Role::kAcceptor);
  return socket;
}

Socket* OnReceived(int fd) {
  if (!process::Tracking() || !tcp::IsTcp(fd)) return nullptr;
  if (sys::GetIntOption(fd, SOL_SOCKET, SO_ACCEPTCONN) > 0) {
    process::NoteListener();
    Track<Socket>(fd);
    return nullptr;
  }
  // We may have it already: it was sent to us by ourselves, or by our parent.
  const uint64_t inode = sys::SocketInode(fd);
  for (int other = FdTable::Next(0); other >= 0;
       other = FdTable::Next(other + 1)) {
    auto* known = FdTable::Get<Socket>(other);
    if (other != fd && known != nullptr && known->shared() &&
        known->inode() == inode) {
      OnDuplicate(other, fd);
      return FdTable::Get<Socket>(fd);
    }
  }
  Socket* socket = TrackSocket(fd);
  if (socket == nullptr) return nullptr;
  MarkShared(*socket);
  // It may be only passing through, so even the eager policy waits for traffic.
  socket->OnConnected(Socket::Role::kReceived);
  return socket;
}

void OnEpollCreate(int fd) { Track<EpollSet>(fd); }

int Close(int fd, absl::FunctionRef<int()> close) {
  const Closing closing(fd);
  return close();
}

void CloseRange(int first, int last) {
  for (int fd = FdTable::Next(first); fd >= 0 && fd <= last;
       fd = FdTable::Next(fd + 1)) {
    if (PrivateFd::IsPrivate(fd)) continue;
    Close(fd, [fd] { return static_cast<int>(sys::Call(SYS_close, fd)); });
  }
}

void OnDuplicate(int fd, int copy) {
  Tracked* tracked = FdTable::Get(fd);
  if (tracked == nullptr && FdTable::Get(copy) == nullptr) return;
  if (process::InVforkChild()) {
    if (auto* socket = FdTable::Get<Socket>(fd))
      PinFromVforkChild(*socket, copy, Reason::kExec);
    return;
  }
  Close(copy, [] { return 0; });
  if (tracked == nullptr) return;
  if (copy <= STDERR_FILENO) Pin(fd, Reason::kStdio);
  if (copy >= FdTable::kSize) return Pin(fd, Reason::kUnseen);
  const SignalDeferral deferral;
  const Lock lock(FdTable::mutex());
  if (FdTable::Get(fd) != tracked) return;
  ++tracked->descriptors;
  FdTable::Set(copy, tracked);
}

int Replace(int fd, int target, absl::FunctionRef<int()> duplicate) {
  const bool occupied =
      PrivateFd::IsPrivate(target) || FdTable::Get(target) != nullptr;
  // A call that will fail must leave the target as it is.
  if (fd == target || (occupied && !CanDuplicate(fd, target)))
    return duplicate();
  if (PrivateFd::IsPrivate(target) && !process::InVforkChild()) {
    // A keeper moves on as any last descriptor does.
    FdTable::Get(target) != nullptr ? PrivateFd::Disown(target)
                                    : process::Vacate(target);
  }
  int result = 0;
  {
    const Closing closing(target);
    const SignalDeferral deferral;
    const Lock lock(PrivateFd::opening_mutex());
    result = duplicate();
  }
  if (result >= 0) OnDuplicate(fd, target);
  return result;
}

void BeforePassing(int fd) {
  if (auto* set = FdTable::Get<EpollSet>(fd))
    return set->PinMembers(Reason::kPassed);
  auto* socket = FdTable::Get<Socket>(fd);
  if (socket == nullptr) return;
  // The receiver may lack the library, so we never upgrade it again. If it has
  // the library it may, once we have closed our copy.
  // An heir, though, answers for its copy to the program that started it.
  MarkShared(*socket);
  smcsock::Pin(*socket, Reason::kPassed, /*everywhere=*/IsInherited(*socket));
}

void Pin(int fd, Reason reason) {
  auto* socket = FdTable::Get<Socket>(fd);
  if (socket == nullptr) return;
  if (process::InVforkChild()) return PinFromVforkChild(*socket, fd, reason);
  smcsock::Pin(*socket, reason, /*everywhere=*/true);
}

void Bequeath(int fd, heirs::Token token) {
  auto* socket = FdTable::Get<Socket>(fd);
  if (socket == nullptr || sys::SocketInode(fd) == 0) return;
  std::optional<Hold> hold;
  if (!process::InVforkChild()) {
    hold.emplace(*socket, Reason::kExec, Need::kEndNow);
  }
  if (!heirs::Leave(fd, token)) return Pin(fd, Reason::kExec);
  hold ? syn::StopEchoes(*socket)
       : HandBackFromVforkChild(*socket, fd, Reason::kExec);
  MarkShared(*socket);
}

void PinForWriting(int fd, Reason reason) {
  auto* socket = FdTable::Get<Socket>(fd);
  if (socket == nullptr || process::InVforkChild()) return Pin(fd, reason);
  smcsock::Pin(*socket, reason, /*everywhere=*/true, Need::kEndLazily);
  FinishHandBack(*socket, Need::kEndLazily, reason, Now());
}

void ResetAfterFork() {
  // Another thread may have been inside a stale call on one of these.
  spare<Socket> = nullptr;
  spare<EpollSet> = nullptr;
}

void AfterForkInChild() {
  ForEachSocket([](Socket& socket) {
    const int keeper = socket.blocked_calls().keeper;
    // It has been closed with our other descriptors.
    if (FdTable::Get(keeper) == &socket) {
      Close(keeper, [] { return 0; });
    } else {
      AttendIfInherited(socket);
    }
  });
}

}  // namespace smcsock::descriptors
