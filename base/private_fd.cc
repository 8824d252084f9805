#include "base/private_fd.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>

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
constexpr int kShare = 8;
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

int Limit() {
  rlimit limit{};
  sys::Call(SYS_prlimit64, 0, RLIMIT_NOFILE, nullptr, &limit);
  return static_cast<int>(std::min<rlim_t>(limit.rlim_cur, kHighest));
}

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
  const Opening opening;
  PrivateFd result;
  const int64_t low = open();
  if (low < 0) return result;
  const int limit = Limit();
  const int64_t high =
      count < limit / kShare
          ? sys::Call(SYS_fcntl, low, F_DUPFD_CLOEXEC, limit - limit / kShare)
          : -1;
  sys::Call(SYS_close, low);
  if (high >= kTracked) sys::Call(SYS_close, high);
  if (high < 0 || high >= kTracked) return result;
  result.fd_ = static_cast<int>(high);
  bits[high / kWordBits] |= Bit(result.fd_);
  highest = std::max(highest.load(), result.fd_);
  ++count;
  return result;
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

int PrivateFd::Spare() { return Limit() / kShare - count; }

void PrivateFd::GrowTable() {
  if (!glibc::IsSingleThreaded()) return;
  const int64_t source = sys::Call(SYS_eventfd2, 0, O_CLOEXEC);
  sys::Call(SYS_close,
            sys::Call(SYS_fcntl, source, F_DUPFD_CLOEXEC, Limit() - 1));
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

void PrivateFd::CloseAllAfterFork() {
  mutex.ResetAfterFork();
  standard_closes = 0;
  for (int fd = Next(0); fd >= 0; fd = Next(fd + 1)) {
    Disown(fd);
    sys::Call(SYS_close, fd);
  }
}

}  // namespace smcsock
