#include "smc/wait/poll.h"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <memory>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "base/signal_deferral.h"
#include "base/sys.h"
#include "smc/lease/lease.h"
#include "smc/socket/hand_back.h"
#include "smc/socket/lease_slot.h"
#include "smc/socket/sharing.h"
#include "smc/socket/socket.h"
#include "smc/wait/await.h"
#include "smc/wait/epoll_set.h"
#include "smc/wait/signal_mask.h"
#include "smc/wait/sleeper.h"
#include "smc/wait/spinner.h"

namespace smcsock {
namespace {

constexpr Nanos kKernelInterval = 5 * kMicrosecond;

// The sockets among a wait's descriptors, sorted into those that the kernel can
// answer for and those with a lease.
class Waitees {
 public:
  explicit Waitees(std::span<pollfd> fds) : fds_(fds) {
    for (pollfd& entry : fds) {
      Tracked* tracked = FdTable::Get(entry.fd);
      if (tracked == nullptr) continue;
      if (tracked->kind() == EpollSet::kKind) {
        static_cast<EpollSet*>(tracked)->MarkNested();
      } else {
        Add(entry);
      }
    }
    EpollSet::RefreshNested();
  }

  ~Waitees() { Release(); }
  Waitees(const Waitees&) = delete;
  Waitees& operator=(const Waitees&) = delete;

  // Our wait may have been what kept a direction from switching.
  void Release() {
    for (Plain& plain : plain_) {
      plain.pass.Leave();
      if (plain.socket->leased()) Advance(*plain.socket);
    }
    if (leased_.empty()) return;
    const SignalDeferral deferral;
    leased_.clear();
  }

  bool has_leases() const { return !leased_.empty(); }

  // Null if a lease has ended, so that the sockets must be sorted again.
  std::optional<int> Wait(Nanos deadline, const sigset_t* mask) {
    const SignalDeferral deferral;
    const SignalDeferral::WaitMask wait_mask(mask);
    size_t next = 0;
    for (pollfd& entry : fds_) {
      entry.revents = 0;
      if (next < leased_.size() && leased_[next].entry == &entry) {
        ++next;
      } else if (entry.fd >= 0) {
        kernel_.push_back(entry);
      }
    }
    if (LookAtRings() > 0 || deadline == 0 || LookAtKernel() != 0)
      return Finish();
    if (kernel_.empty() && leased_.size() == 1 && mask == nullptr) {
      return WaitForOne(deadline);
    }
    Spinner spinner(TimeLeft(deadline));
    for (Nanos due = spinner.now() + kKernelInterval; spinner.Continue();) {
      if (LookAtRings() > 0 || Ended()) return Finish();
      if (spinner.now() < due) continue;
      if (LookAtKernel() != 0) return Finish();
      due = spinner.now() + kKernelInterval;
    }
    return Sleep(deadline, mask);
  }

 private:
  struct Plain {
    Socket* socket;
    Gate::Pass pass;
  };
  struct Leased {
    pollfd* entry;
    Socket* socket;
    std::shared_ptr<Lease> lease;
  };

  void Add(pollfd& entry) {
    while (auto* socket = FdTable::Get<Socket>(entry.fd)) {
      if (socket->leased()) {
        const SignalDeferral deferral;
        auto lease = socket->ShareLease();
        // The object may have gone to another connection since the lookup.
        if (FdTable::Get(entry.fd) != socket) continue;
        if (lease) return leased_.push_back({&entry, socket, std::move(lease)});
      }
      Claim(*socket);
      if (Gate::Pass pass(socket->rx().gate); pass) {
        return plain_.push_back({socket, std::move(pass)});
      }
    }
  }

  bool Ended() const {
    return std::ranges::any_of(
        leased_, [](const Leased& leased) { return leased.lease->finished(); });
  }

  int LookAtRings() {
    rings_ready_ = 0;
    for (const auto& [entry, socket, lease] : leased_) {
      lease->events().Poll();
      if (lease->alerted()) [[unlikely]] {
        Advance(*socket);
      }
      entry->revents = static_cast<int16_t>(
          lease->Readiness() &
          (static_cast<uint16_t>(entry->events) | kAlwaysReported));
      rings_ready_ += entry->revents != 0;
    }
    kernel_is_fresh_ = false;
    return rings_ready_;
  }

  int64_t LookAtKernel() {
    if (kernel_.empty()) return 0;
    timespec now{};
    error_ =
        sys::Call(SYS_ppoll, kernel_.data(), kernel_.size(), &now, nullptr, 0);
    kernel_is_fresh_ = true;
    return error_;
  }

  bool KernelIsReady() const {
    return std::ranges::any_of(
        kernel_, [](const pollfd& fd) { return fd.revents != 0; });
  }

  std::optional<int> Finish() {
    if (!kernel_is_fresh_) LookAtKernel();
    if (Ended()) return std::nullopt;
    if (error_ < 0 && (error_ != -EINTR || rings_ready_ == 0)) return error_;
    int count = rings_ready_;
    auto next = kernel_.begin();
    auto leased = leased_.begin();
    for (pollfd& entry : fds_) {
      if (leased != leased_.end() && leased->entry == &entry) {
        ++leased;
      } else if (entry.fd >= 0) {
        entry.revents = (next++)->revents;
        count += entry.revents != 0;
      }
    }
    return count;
  }

  std::optional<int> WaitForOne(Nanos deadline) {
    Lease& lease = *leased_[0].lease;
    for (;;) {
      const uint32_t epoch = lease.epoch();
      if (LookAtRings() > 0 || Ended()) return Finish();
      const Waited waited = Await(lease, epoch, deadline, [this] {
        return LookAtRings() > 0 || Ended();
      });
      if (waited == Waited::kInterrupted) return -EINTR;
      if (waited == Waited::kTimedOut) return Finish();
    }
  }

  std::optional<int> Sleep(Nanos deadline, const sigset_t* mask) {
    absl::InlinedVector<Lease*, 8> leases;
    for (const Leased& leased : leased_) leases.push_back(leased.lease.get());
    for (;;) {
      if (SignalDeferral::Signalled()) return -EINTR;
      Sleeper sleeper({leases.data(), leases.size()});
      if (LookAtRings() > 0 || Ended()) return Finish();
      const int64_t result = sleeper.Sleep(kernel_, deadline, mask);
      if (result == -EINTR) return -EINTR;
      // Our own descriptors may have made the list longer than the kernel
      // takes.
      if (result < 0) {
        for (const Leased& leased : leased_) {
          BeginHandBack(*leased.socket, Lease::Need::kEndLazily,
                        Reason::kNoDescriptors);
        }
        sys::SleepFor(kMillisecond);
      }
      if (LookAtRings() > 0 || KernelIsReady() || Ended() ||
          TimeLeft(deadline) <= 0) {
        kernel_is_fresh_ = KernelIsReady();
        return Finish();
      }
    }
  }

  std::span<pollfd> fds_;
  absl::InlinedVector<Plain, 8> plain_;
  absl::InlinedVector<Leased, 8> leased_;
  PollFds kernel_;
  int rings_ready_ = 0;
  bool kernel_is_fresh_ = false;
  int64_t error_ = 0;
};

int64_t KernelPoll(std::span<pollfd> fds, Nanos deadline,
                   const sigset_t* mask) {
  timespec left = ToTimespec(std::max<Nanos>(TimeLeft(deadline), 0));
  return sys::CallCancellable(SYS_ppoll, fds.data(), fds.size(),
                              deadline == kNever ? nullptr : &left, mask,
                              sizeof(uint64_t));
}

// Null if no socket had a lease: `kernel` has then been called, and has the
// result.
std::optional<int> PollIfLeased(std::span<pollfd> fds, Nanos timeout,
                                const sigset_t* mask,
                                absl::FunctionRef<void()> kernel) {
  Nanos deadline = 0;
  for (bool first = true;; first = false) {
    Waitees waitees(fds);
    const OnJump on_jump([&waitees] { waitees.Release(); });
    if (!waitees.has_leases()) {
      if (!first) return KernelPoll(fds, deadline, mask);
      kernel();
      return std::nullopt;
    }
    if (first && timeout != 0) deadline = DeadlineAfter(timeout);
    const std::optional<int> count = waitees.Wait(deadline, mask);
    if (count == -EINTR) DeliverUnderMask(mask);
    if (count == 0) return DeliverUnderMask(mask);
    if (count) return count;
  }
}

// An fd_set may be larger than its type says, so the FD_ macros will not do.
constexpr int kWordBits = 64;
uint64_t* Words(fd_set* set) { return reinterpret_cast<uint64_t*>(set); }

struct SelectKind {
  fd_set* SelectSets::* set;
  int16_t asks;
  int16_t answers;
};
constexpr std::array<SelectKind, 3> kSelectKinds = {{
    {&SelectSets::read, POLLIN, POLLIN | POLLHUP | POLLERR},
    {&SelectSets::write, POLLOUT, POLLOUT | POLLERR},
    {&SelectSets::except, POLLPRI, POLLPRI},
}};

PollFds ToPollFds(const SelectSets& sets) {
  PollFds fds;
  for (int base = 0; base < sets.count; base += kWordBits) {
    std::array<uint64_t, kSelectKinds.size()> words{};
    for (size_t i = 0; i < words.size(); ++i) {
      fd_set* set = sets.*kSelectKinds[i].set;
      if (set != nullptr) words[i] = Words(set)[base / kWordBits];
    }
    for (uint64_t any = words[0] | words[1] | words[2]; any != 0;
         any &= any - 1) {
      const int bit = std::countr_zero(any);
      if (base + bit >= sets.count) break;
      pollfd& entry = fds.emplace_back(pollfd{.fd = base + bit});
      for (size_t i = 0; i < words.size(); ++i) {
        if ((words[i] >> bit & 1) != 0) entry.events |= kSelectKinds[i].asks;
      }
    }
  }
  return fds;
}

bool Answers(const pollfd& entry, const SelectKind& kind) {
  return (entry.events & kind.asks) != 0 && (entry.revents & kind.answers) != 0;
}

int FromPollFds(const PollFds& fds, const SelectSets& sets) {
  int count = 0;
  for (const SelectKind& kind : kSelectKinds) {
    if (sets.*kind.set == nullptr) continue;
    uint64_t* words = Words(sets.*kind.set);
    std::fill_n(words, (sets.count + kWordBits - 1) / kWordBits, 0);
    for (const pollfd& entry : fds) {
      if (!Answers(entry, kind)) continue;
      words[entry.fd / kWordBits] |= uint64_t{1} << (entry.fd % kWordBits);
      ++count;
    }
  }
  return count;
}

}  // namespace

int Poll(std::span<pollfd> fds, Nanos timeout, const sigset_t* mask,
         absl::FunctionRef<int()> kernel) {
  int result = 0;
  const std::optional<int> count =
      PollIfLeased(fds, timeout, mask, [&] { result = kernel(); });
  return count.value_or(result);
}

int Select(SelectSets sets, Nanos timeout, const sigset_t* mask,
           absl::FunctionRef<int()> kernel) {
  PollFds fds = ToPollFds(sets);
  const Nanos deadline = timeout == 0 ? 0 : DeadlineAfter(timeout);
  for (bool first = true;; first = false) {
    int result = 0;
    const std::span<pollfd> all(fds.data(), fds.size());
    const std::optional<int> count = PollIfLeased(all, timeout, mask, [&] {
      result =
          first ? kernel() : static_cast<int>(KernelPoll(all, deadline, mask));
    });
    if (!count && first) return result;
    result = count.value_or(result);
    if (result < 0) return result;
    bool answered = result == 0;
    for (pollfd& entry : fds) {
      if ((entry.revents & POLLNVAL) != 0) return -EBADF;
      const bool answers = std::ranges::any_of(
          kSelectKinds, [&](const SelectKind& k) { return Answers(entry, k); });
      answered |= answers;
      // A hang-up that this set has no way to report would end every wait.
      if (entry.revents != 0 && !answers) entry = {.fd = -1};
    }
    if (answered) return FromPollFds(fds, sets);
    if (timeout != 0) timeout = std::max<Nanos>(TimeLeft(deadline), 0);
  }
}

}  // namespace smcsock
