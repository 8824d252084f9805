#include "smc/wait/sleep_cost.h"

#include <algorithm>
#include <cstdint>
#include <ctime>

#include "base/glibc.h"
#include "base/sys.h"

namespace smcsock {
namespace {

constexpr uint32_t kSleepsPerSample = 32;
constexpr Nanos kLeastCost = 4 * kMicrosecond;
constexpr Nanos kMostCost = 20 * kMicrosecond;
constexpr Nanos kSamplesAveraged = 4;

SMCSOCK_THREAD_LOCAL uint32_t sleeps = 0;

Nanos ThreadCpu() {
  timespec time{};
  sys::Call(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, &time);
  return FromTimespec(time);
}

}  // namespace

SleepCost::SleepCost() {
  if (sleeps++ % kSleepsPerSample != 0) return;
  before_ = Now();
  cpu_before_ = ThreadCpu();
}

SleepCost::~SleepCost() {
  if (cpu_before_ == 0) return;
  const Nanos cpu = ThreadCpu() - cpu_before_;
  // A call that never left the core says nothing of a sleep.
  if (Now() - before_ < cpu + kMicrosecond) return;
  // Waking a thread costs about as much as being woken.
  const Nanos sample = std::clamp(2 * cpu, kLeastCost, kMostCost);
  cost_.store(Get() + (sample - Get()) / kSamplesAveraged,
              std::memory_order_relaxed);
}

}  // namespace smcsock
