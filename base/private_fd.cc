#include "base/private_fd.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>

#include "base/above_limit.h"
#include "base/clock.h"
#include "base/glibc.h"
#include "base/linger_guard.h"
#include "base/signal_deferral.h"
#include "base/sys.h"

namespace smcsock {
namespace {

// Every fork copies the descriptor table up to its highest number, so "high"
// stops here however large the limit is.
constexpr int kHighest = 16384;
// An application that has filled the range pushes ours past it.
constexpr int kTracked = 1 << 18;
constexpr int kMostAboveLimit = 2048;
// The parts of the soft limit that we may take.
constexpr int kShare = 8;
constexpr int kLargeShare = 3;
constexpr int kWordBits = 64;
// A program that has not reopened a standard descriptor by then does without.
constexpr Nanos kReopeningTime = 100 * kMillisecond;
constexpr Nanos kReopeningPause = 100 * kMicrosecond;

constinit std::array<std::atomic<uint64_t>, kTracked / kWordBits> bits{};
constinit std::atomic<int> count{0};
constinit std::atomic<int> highest{-1};
constinit Mutex mutex{LockRank::kPrivateFds};
constinit std::atomic<int> standard_closes{0};  // Those under way.
constinit std::atomic<Nanos> last_standard_close{0};
SMCSOCK_THREAD_LOCAL bool is_own_thread = false;

// Where the limits, as they are now, let our descriptors go.
class Room {
 public:
  Room() {
    sys::Call(SYS_prlimit64, 0, RLIMIT_NOFILE, nullptr, &limit_);
    top_ = static_cast<int>(std::min<rlim_t>(limit_.rlim_cur, kHighest));
    if (top_ == kHighest) return;
    above_ = static_cast<int>(
        std::min<rlim_t>(limit_.rlim_max - limit_.rlim_cur, kMostAboveLimit));
  }

  rlim_t soft_limit() const { return limit_.rlim_cur; }
  // How many we may have, whatever the application uses.
  int assured() const { return std::max(above_, top_ / kShare); }
  int Capacity() const {
    const int large = top_ / kLargeShare;
    return large > assured() && IsLittleUsed() ? large : assured();
  }

  // These return a copy of `fd`, or a negative number.
  int64_t Place(int fd, bool lasting) const {
    if (count >= assured() && count >= Capacity()) return -1;
    int64_t copy = lasting ? Above(fd, top_) : -1;
    // What has found no place above the limit must keep to the share below it.
    const bool may_go_below = !lasting || CountBelow() < top_ / kShare;
    if (copy < 0 && may_go_below) copy = Below(fd, kShare);
    if (copy < 0 && !lasting) copy = Above(fd, top_);
    if (copy < 0 && CountBelow() < top_ / kLargeShare && IsLittleUsed()) {
      copy = Below(fd, kLargeShare);
    }
    return copy;
  }
  int64_t Last(int fd) const {
    return above_ > 0 ? Above(fd, top_ + above_ - 1)
                      : sys::Call(SYS_fcntl, fd, F_DUPFD_CLOEXEC, top_ - 1);
  }

 private:
  int64_t Above(int fd, int from) const {
    if (above_ == 0) return -1;
    return DuplicateAboveLimit(fd, from, limit_, is_own_thread);
  }
  int64_t Below(int fd, int share) const {
    return sys::Call(SYS_fcntl, fd, F_DUPFD_CLOEXEC, top_ - top_ / share);
  }
  int CountBelow() const {
    if (above_ == 0 || count < top_ / kShare) return count;
    int below = 0;
    for (int fd = PrivateFd::Next(0); fd >= 0 && fd < top_;
         fd = PrivateFd::Next(fd + 1)) {
      ++below;
    }
    return below;
  }
  // The kernel hands out the lowest free number, so a few samples tell whether
  // the application has gone much past a third of its limit.
  bool IsLittleUsed() const {
    for (int sixteenths = 6; sixteenths <= 9; ++sixteenths) {
      const int fd = top_ * sixteenths / 16;
      if (!PrivateFd::IsPrivate(fd) && sys::Call(SYS_fcntl, fd, F_GETFD) >= 0) {
        return false;
      }
    }
    return true;
  }

  rlimit limit_{};
  int top_ = 0;    // The soft limit, as far as we use it.
  int above_ = 0;  // How many we may put above it.
};

bool HasStandardDescriptors() {
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    if (sys::Call(SYS_fcntl, fd, F_GETFD) < 0) return false;
  }
  return true;
}

// Under the lock.
bool ApplicationAwaitsNumber() {
  return Now() - last_standard_close < kReopeningTime &&
         (standard_closes != 0 || !HasStandardDescriptors());
}

uint64_t Bit(int fd) { return uint64_t{1} << (fd % kWordBits); }

}  // namespace

PrivateFd PrivateFd::Open(absl::FunctionRef<int64_t()> open) {
  return Open(open, /*lasting=*/true);
}

PrivateFd PrivateFd::OpenBriefly(absl::FunctionRef<int64_t()> open) {
  return Open(open, /*lasting=*/false);
}

PrivateFd PrivateFd::Open(absl::FunctionRef<int64_t()> open, bool lasting) {
  const Opening opening;
  PrivateFd result;
  const int64_t low = open();
  if (low < 0) return result;
  const int64_t high = Room().Place(static_cast<int>(low), lasting);
  sys::Call(SYS_close, low);
  if (high >= kTracked) sys::Call(SYS_close, high);
  if (high < 0 || high >= kTracked) return result;
  result.fd_ = static_cast<int>(high);
  bits[high / kWordBits] |= Bit(result.fd_);
  highest = std::max(highest.load(), result.fd_);
  ++count;
  return result;
}

void PrivateFd::Keep() {
  PrivateFd kept =
      Open([this] { return sys::Call(SYS_fcntl, fd_, F_DUPFD_CLOEXEC, 0); });
  if (kept) std::swap(fd_, kept.fd_);
}

void PrivateFd::Reset() {
  if (fd_ < 0) return;
  const LingerGuard guard(std::exchange(exposed_, false));
  const Lock lock(mutex);
  Disown(fd_);
  sys::Call(SYS_close, std::exchange(fd_, -1));
}

void PrivateFd::Disown(int fd) {
  if (!IsPrivate(fd)) return;
  bits[fd / kWordBits] &= ~Bit(fd);
  --count;
}

bool PrivateFd::IsPrivate(int fd) {
  return fd >= 0 && fd <= highest.load(std::memory_order_relaxed) &&
         (bits[fd / kWordBits].load(std::memory_order_relaxed) & Bit(fd)) != 0;
}

int PrivateFd::Next(int from) {
  for (int fd = std::max(from, 0); fd <= highest;
       fd = (fd / kWordBits + 1) * kWordBits) {
    const uint64_t word = bits[fd / kWordBits] >> (fd % kWordBits);
    if (word != 0) return fd + std::countr_zero(word);
  }
  return -1;
}

int PrivateFd::Spare() { return Room().Capacity() - count; }

bool PrivateFd::Plentiful() { return count < Room().assured() / 2; }

bool PrivateFd::AnyBelowLimit() {
  const int lowest = Next(0);
  return lowest >= 0 && static_cast<rlim_t>(lowest) < Room().soft_limit();
}

void PrivateFd::GrowTable() {
  if (!glibc::IsSingleThreaded()) return;
  const int64_t source = sys::Call(SYS_eventfd2, 0, O_CLOEXEC);
  sys::Call(SYS_close, Room().Last(static_cast<int>(source)));
  sys::Call(SYS_close, source);
}

Mutex& PrivateFd::opening_mutex() { return mutex; }

PrivateFd::Opening::Opening() {
  mutex.lock();
  if (!is_own_thread) return;
  // The limit is for a program that keeps closing them.
  const Nanos deadline = Now() + kSecond;
  while (ApplicationAwaitsNumber() && Now() < deadline) {
    mutex.unlock();
    sys::SleepFor(kReopeningPause);
    mutex.lock();
  }
}

PrivateFd::StandardClose::StandardClose(int fd)
    : standard_(fd >= 0 && fd <= STDERR_FILENO) {
  if (!standard_) return;
  // An opening that is under way has not seen this, so it must finish first.
  const SignalDeferral deferral;
  const Lock lock(mutex);
  ++standard_closes;
  last_standard_close = Now();
}

PrivateFd::StandardClose::~StandardClose() {
  if (standard_) --standard_closes;
}

void PrivateFd::MarkOwnThread() { is_own_thread = true; }

void PrivateFd::CloseAllAfterFork(int except) {
  mutex.ResetAfterFork();
  standard_closes = 0;
  for (int fd = Next(0); fd >= 0; fd = Next(fd + 1)) {
    if (fd == except) continue;
    Disown(fd);
    sys::Call(SYS_close, fd);
  }
}

}  // namespace smcsock
