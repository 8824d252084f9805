#include "smc/wait/echo_filter.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "base/sys.h"
#include "smc/socket/fd_table.h"
#include "smc/socket/syn/echo.h"
#include "smc/socket/syn/record.h"
#include "smc/wait/await.h"

namespace smcsock::echo_filter {
namespace {

constexpr size_t kMaskSize = sizeof(uint64_t);
constexpr int kWordBits = 64;

// One wait, and the repeats that fit into its time.
class Rounds {
 public:
  explicit Rounds(Nanos timeout)
      : left_(timeout), deadline_(timeout == 0 ? 0 : DeadlineAfter(timeout)) {}

  void Next() {
    first_ = false;
    since_ = syn::DrainCount();
    if (left_ != 0) left_ = std::max<Nanos>(TimeLeft(deadline_), 0);
  }
  // The application's own call has the whole timeout, so it serves only once.
  bool first() const { return first_; }
  Nanos left() const { return left_; }
  timespec* KernelTimeout() {
    time_ = ToTimespec(left_);
    return deadline_ == kNever ? nullptr : &time_;
  }
  bool AnyEcho() const { return syn::AnyEchoSince(since_); }
  bool Echoed(Socket* socket) const {
    return socket != nullptr && syn::EchoedSince(*socket, since_);
  }

 private:
  bool first_ = true;
  uint64_t since_ = syn::DrainCount();
  Nanos left_;
  const Nanos deadline_;
  timespec time_{};
};

std::span<uint64_t> Words(fd_set* set, int count) {
  const size_t size = set != nullptr ? (count + kWordBits - 1) / kWordBits : 0;
  return {reinterpret_cast<uint64_t*>(set), size};
}

// select shows an error as being readable and writable.
bool AnyEchoed(std::span<const uint64_t> words, const Rounds& rounds) {
  bool any = false;
  for (size_t i = 0; i < words.size(); ++i) {
    for (uint64_t word = words[i]; word != 0; word &= word - 1) {
      const int fd = static_cast<int>(i * kWordBits) + std::countr_zero(word);
      any |= rounds.Echoed(FdTable::Get<Socket>(fd));
    }
  }
  return any;
}

bool HasError(const epoll_event& event) {
  return (event.events & EPOLLERR) != 0;
}

// Unlike the other waits, epoll may not report an event twice. So the events
// are corrected. Returns how many remain.
int Correct(EpollSet& set, std::span<epoll_event> events,
            const Rounds& rounds) {
  if (std::ranges::none_of(events, HasError)) {
    return static_cast<int>(events.size());
  }
  set.ForEachMember([&](EpollMember& member) {
    if (!rounds.Echoed(&member.socket())) return;
    const std::optional<uint64_t> data = member.Data();
    const auto event = std::ranges::find_if(events, [&](const epoll_event& e) {
      return HasError(e) && uint64_t{e.data.u64} == data;
    });
    if (event == events.end() || syn::HasTrueError(member.socket())) return;
    event->events &= ~EPOLLERR;
    if (event->events == 0) member.RestoreOneShot();
  });
  const auto empty = std::ranges::remove_if(
      events, [](const epoll_event& event) { return event.events == 0; });
  return static_cast<int>(events.size() - empty.size());
}

}  // namespace

int Poll(std::span<pollfd> fds, Nanos timeout, const sigset_t* mask,
         absl::FunctionRef<int()> kernel) {
  if (!syn::Enabled()) return smcsock::Poll(fds, timeout, mask, kernel);
  for (Rounds rounds(timeout);; rounds.Next()) {
    const int count = smcsock::Poll(fds, rounds.left(), mask, [&]() -> int {
      if (rounds.first()) return kernel();
      return static_cast<int>(
          sys::CallCancellable(SYS_ppoll, fds.data(), fds.size(),
                               rounds.KernelTimeout(), mask, kMaskSize));
    });
    if (count <= 0 || !rounds.AnyEcho()) return count;
    bool echoed = false;
    for (const pollfd& entry : fds) {
      echoed |= (entry.revents & POLLERR) != 0 &&
                rounds.Echoed(FdTable::Get<Socket>(entry.fd));
    }
    if (!echoed) return count;
  }
}

int Select(SelectSets sets, Nanos timeout, const sigset_t* mask,
           absl::FunctionRef<int()> kernel) {
  if (!syn::Enabled()) return smcsock::Select(sets, timeout, mask, kernel);
  const std::array words = {Words(sets.read, sets.count),
                            Words(sets.write, sets.count),
                            Words(sets.except, sets.count)};
  absl::InlinedVector<uint64_t, 3 * FD_SETSIZE / kWordBits> asked;
  for (const auto set : words)
    asked.insert(asked.end(), set.begin(), set.end());
  for (Rounds rounds(timeout);; rounds.Next()) {
    const int count = smcsock::Select(sets, rounds.left(), mask, [&]() -> int {
      if (rounds.first()) return kernel();
      const std::array sized_mask = {sys::Word(mask), sys::Word(kMaskSize)};
      return static_cast<int>(sys::CallCancellable(
          SYS_pselect6, sets.count, sets.read, sets.write, sets.except,
          rounds.KernelTimeout(), sized_mask.data()));
    });
    if (count <= 0 || !rounds.AnyEcho() ||
        !(AnyEchoed(words[0], rounds) || AnyEchoed(words[1], rounds))) {
      return count;
    }
    const uint64_t* next = asked.data();
    for (const auto set : words) {
      std::copy_n(next, set.size(), set.begin());
      next += set.size();
    }
  }
}

int EpollWait(EpollSet& set, int set_fd, std::span<epoll_event> events,
              Nanos timeout, const sigset_t* mask,
              absl::FunctionRef<int()> kernel) {
  if (!syn::Enabled()) return set.Wait(set_fd, events, timeout, mask, kernel);
  for (Rounds rounds(timeout);; rounds.Next()) {
    const int count =
        set.Wait(set_fd, events, rounds.left(), mask, [&]() -> int {
          if (rounds.first()) return kernel();
          return static_cast<int>(sys::CallCancellable(
              SYS_epoll_pwait2, set_fd, events.data(), events.size(),
              rounds.KernelTimeout(), mask, kMaskSize));
        });
    if (count <= 0 || !rounds.AnyEcho()) return count;
    if (const int kept = Correct(set, events.first(count), rounds)) return kept;
  }
}

}  // namespace smcsock::echo_filter
