#include "smc/syscalls/table.h"

#include <sys/syscall.h>

#include <array>
#include <concepts>
#include <cstddef>
#include <optional>
#include <utility>

#include "base/arch.h"
#include "base/clock.h"
#include "base/signal_deferral.h"
#include "smc/process/process.h"
#include "smc/socket/hand_back.h"
#include "smc/syscalls/confinement.h"
#include "smc/syscalls/data.h"
#include "smc/syscalls/descriptors.h"
#include "smc/syscalls/kernel_queues.h"
#include "smc/syscalls/lookup.h"
#include "smc/syscalls/messages.h"
#include "smc/syscalls/options.h"
#include "smc/syscalls/processes.h"
#include "smc/syscalls/sockets.h"
#include "smc/syscalls/splice.h"
#include "smc/syscalls/waiting.h"
#include "smc/tcp/served.h"

namespace smcsock::syscalls {
namespace {

// A register, which becomes whatever integer or pointer a parameter needs.
struct Word {
  // NOLINTBEGIN(google-explicit-constructor)
  template <std::integral T>
  operator T() const {
    return static_cast<T>(value);
  }
  template <typename T>
  operator T*() const {
    return reinterpret_cast<T*>(value);
  }
  // NOLINTEND(google-explicit-constructor)

  int64_t value;
};

template <typename... Parameters>
consteval size_t CountParameters(int64_t (* /*function*/)(Parameters...)) {
  return sizeof...(Parameters);
}

// Calls `kFunction` with `leading`, as many registers as it takes, and `real`.
template <auto kFunction, typename Real, typename... Leading>
int64_t Invoke(const Arguments& arguments, Real real, Leading&... leading) {
  constexpr size_t kCount = CountParameters(kFunction) - sizeof...(leading) - 1;
  return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    return kFunction(leading..., Word{arguments[kIndex]}..., real);
  }(std::make_index_sequence<kCount>());
}

template <auto kFunction>
int64_t Handle(const Arguments& arguments, RawCall real) {
  return Invoke<kFunction>(arguments, [&] { return real(arguments); });
}

template <auto kFunction>
int64_t HandleData(const Arguments& arguments, RawCall real) {
  Socket* socket = Find(Word{arguments[0]});
  if (socket == nullptr) return real(arguments);
  return Invoke<kFunction>(arguments, [&] { return real(arguments); }, *socket);
}

// preadv2 and pwritev2 have an unused argument before their flags.
template <auto kFunction>
int64_t HandleDataWithOffset(const Arguments& arguments, RawCall real) {
  Arguments used = arguments;
  used[4] = arguments[5];
  return HandleData<kFunction>(
      used, [&](const Arguments& /*used*/) { return real(arguments); });
}

int64_t HandleCloseRange(const Arguments& arguments, RawCall real) {
  return Invoke<CloseRange>(arguments, [&](unsigned first, unsigned last) {
    return real({first, last, arguments[2]});
  });
}

auto RealSelect(const Arguments& arguments, RawCall real) {
  return [&arguments, real](int count) {
    Arguments changed = arguments;
    changed[0] = count;
    return real(changed);
  };
}

int64_t HandleSelect(const Arguments& arguments, RawCall real) {
  return Invoke<Select>(arguments, RealSelect(arguments, real));
}

// Unlike libc's, the kernel's ppoll and pselect6 report the time that was left.
// `wait` must make its real call through the one that it is given.
int64_t WaitReportingTime(timespec* timeout, RawCall real,
                          absl::FunctionRef<int64_t(RawCall)> wait) {
  const Nanos duration =
      timeout != nullptr && IsValid(*timeout) ? FromTimespec(*timeout) : 0;
  if (duration == 0 || duration == kNever) return wait(real);
  const Nanos deadline = DeadlineAfter(duration);
  bool by_kernel = false;
  const int64_t result = wait([&](const Arguments& used) {
    by_kernel = true;
    return real(used);
  });
  if (!by_kernel) *timeout = ToTimespec(std::max<Nanos>(TimeLeft(deadline), 0));
  return result;
}

// The kernel refuses any other size at once.
bool IsValidMask(int64_t mask, int64_t size) {
  return mask == 0 || size == sizeof(uint64_t);
}

int64_t HandlePpoll(const Arguments& arguments, RawCall real) {
  if (!IsValidMask(arguments[3], arguments[4])) return real(arguments);
  return WaitReportingTime(Word{arguments[2]}, real, [&](RawCall call) {
    return Handle<Ppoll>(arguments, call);
  });
}

// The last argument points to the mask's address and size.
int64_t HandlePselect6(const Arguments& arguments, RawCall real) {
  const int64_t* mask = Word{arguments[5]};
  if (mask != nullptr && !IsValidMask(mask[0], mask[1])) return real(arguments);
  Arguments used = arguments;
  used[5] = mask != nullptr ? *mask : 0;
  return WaitReportingTime(Word{arguments[4]}, real, [&](RawCall call) {
    return Invoke<Pselect>(used, RealSelect(arguments, call));
  });
}

// A call that is newer than our table may do anything with any socket among its
// arguments, now or later.
int64_t HandleUnknown(const Arguments& arguments, RawCall real) {
  std::array<std::optional<Hold>, Arguments().size()> holds;
  for (size_t i = 0; i < holds.size(); ++i) {
    if (Socket* socket = Find(Word{arguments[i]})) {
      socket->SetCause({state::Cause::Kind::kNewSystemCall});
      holds[i].emplace(*socket, Reason::kRareCall, Socket::Need::kEndNow);
    }
  }
  const int64_t result = real(arguments);
  for (size_t i = 0; i < holds.size() && result != -ENOSYS; ++i) {
    Socket* socket = holds[i] ? Find(Word{arguments[i]}) : nullptr;
    if (socket != nullptr) Pin(*socket, Reason::kRareCall, /*everywhere=*/true);
  }
  return result;
}

}  // namespace

Handler HandlerFor(int64_t number) {
  // clang-format off
  switch (number) {
    case SYS_read:           return HandleData<Read>;
    case SYS_write:          return HandleData<Write>;
    case SYS_recvfrom:       return HandleData<RecvFrom>;
    case SYS_sendto:         return HandleData<SendTo>;
    case SYS_readv:          return HandleData<Readv>;
    case SYS_writev:         return HandleData<Writev>;
    case SYS_preadv2:        return HandleDataWithOffset<Preadv2>;
    case SYS_pwritev2:       return HandleDataWithOffset<Pwritev2>;
    case SYS_recvmsg:        return Handle<RecvMsg>;
    case SYS_sendmsg:        return Handle<SendMsg>;
    case SYS_recvmmsg:       return Handle<RecvMmsg>;
    case SYS_sendmmsg:       return Handle<SendMmsg>;
    case SYS_sendfile:       return Handle<SendFile>;
    case SYS_splice:         return Handle<Splice>;

    case SYS_socket:         return Handle<OpenSocket>;
    case SYS_connect:        return Handle<Connect>;
    case SYS_listen:         return Handle<Listen>;
    case SYS_accept:
    case SYS_accept4:        return Handle<Accept>;
    case SYS_shutdown:       return Handle<Shutdown>;
    case SYS_setsockopt:     return Handle<SetSockOpt>;
    case SYS_getsockopt:     return Handle<GetSockOpt>;
    case SYS_ioctl:          return Handle<Ioctl>;
    case SYS_fcntl:          return Handle<Fcntl>;

    case SYS_close:          return Handle<Close>;
    case SYS_close_range:    return HandleCloseRange;
    case SYS_dup:            return Handle<Dup>;
    case SYS_dup3:           return Handle<Dup3>;

    case SYS_ppoll:          return HandlePpoll;
    case SYS_pselect6:       return HandlePselect6;
    case SYS_epoll_create1:  return Handle<EpollCreate>;
    case SYS_epoll_ctl:      return Handle<EpollCtl>;
    case SYS_epoll_pwait:    return Handle<EpollPwait>;
    case SYS_epoll_pwait2:   return Handle<EpollPwait2>;

    case SYS_clone:          return Handle<Clone>;
    case SYS_clone3:         return Handle<Clone3>;
    case SYS_execve:         return Handle<Exec>;
    case SYS_execveat:       return Handle<ExecAt>;
    case SYS_exit_group:     return Handle<ExitGroup>;

    case SYS_setuid:
    case SYS_setreuid:
    case SYS_setresuid:
    case SYS_setgid:
    case SYS_setregid:
    case SYS_setresgid:
    case SYS_setgroups:
    case SYS_capset:
    case SYS_landlock_restrict_self:
                             return Handle<ChangeThreadCredentials>;
    case SYS_chroot:         return Handle<ChangeCredentials>;
    case SYS_unshare:
    case SYS_setns:          return Handle<ChangeNamespace>;
    case SYS_prctl:          return Handle<Prctl>;
    case SYS_seccomp:        return Handle<Seccomp>;
    case SYS_setrlimit:      return Handle<SetRlimit>;
    case SYS_prlimit64:      return Handle<Prlimit>;
    case SYS_mlockall:       return Handle<Mlockall>;
    case SYS_io_uring_enter:  // The queue may come from another process.
    case SYS_io_uring_register:
    case SYS_io_uring_setup: return Handle<IoUringSetup>;
    case SYS_io_submit:      return Handle<IoSubmit>;

#if SMCSOCK_HAS_OLD_SYSCALLS
    case SYS_dup2:           return Handle<Dup2>;
    case SYS_poll:           return Handle<Poll>;
    case SYS_select:         return HandleSelect;
    case SYS_epoll_create:   return Handle<EpollCreate>;
    case SYS_epoll_wait:     return Handle<EpollWait>;
    case SYS_fork:           return Handle<Fork>;
#endif

    default:
      return served::KnowsSystemCall(number) ? nullptr : HandleUnknown;
  }
  // clang-format on
}

bool HandlersAreOff() {
  return SignalDeferral::Inside() || !process::Tracking();
}

}  // namespace smcsock::syscalls
