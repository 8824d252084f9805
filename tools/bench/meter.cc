#include "tools/bench/meter.h"

#include <algorithm>
#include <chrono>
#include <memory>
#include <string>
#include <thread>
#include <utility>

#include "base/clock.h"
#include "tools/bench/os.h"

namespace smcsock::bench {
namespace {

// Both clocks at one instant, retried in case we were preempted between them.
std::pair<Ticks, Nanos> ReadBothClocks() {
  std::pair<Ticks, Nanos> best;
  Ticks narrowest = UINT64_MAX;
  for (int i = 0; i < 5; ++i) {
    const Ticks before = TicksNow();
    const Nanos now = Now();
    if (const Ticks width = TicksNow() - before; width < narrowest) {
      narrowest = width;
      best = {before, now};
    }
  }
  return best;
}

double TicksPerNanosecond() {
  const auto [first_ticks, first_ns] = ReadBothClocks();
  std::this_thread::sleep_for(std::chrono::milliseconds(1));
  const auto [last_ticks, last_ns] = ReadBothClocks();
  return static_cast<double>(last_ticks - first_ticks) / (last_ns - first_ns);
}

}  // namespace

Meter::Meter(const Job& job, double seconds)
    : job_(job),
      seconds_(seconds * job.stretch),
      ticks_per_ns_(TicksPerNanosecond()) {}

Ticks Meter::After(double seconds) const {
  return TicksNow() + static_cast<Ticks>(seconds * kSecond * ticks_per_ns_);
}

void Meter::WarmUp(Load& load) {
  constexpr double kSliceSeconds = 0.01;
  const Ticks warm = After(job_.warm_up_seconds);
  const Ticks give_up = After(job_.upgrade_seconds);
  const uint64_t requests =
      static_cast<uint64_t>(job_.warm_up_requests) * job_.connections;
  const auto tally = std::make_unique<Tally>();
  const auto on_tcp = [&] {
    return job_.upgrade_seconds > 0 ? load.KernelBytes() : 0;
  };
  for (bool upgraded = false;
       TicksNow() < warm || !upgraded || tally->operations < requests;) {
    const uint64_t before = on_tcp();
    load.Run(After(kSliceSeconds), *tally);
    upgraded = on_tcp() == before || TicksNow() > give_up;
  }
  ++warm_clients_;
  while (warm_clients_ < job_.clients) load.Run(After(kSliceSeconds), *tally);
}

void Meter::Surge(Load& load, Tally& tally) {
  // Only a run that is too brief to measure anything has shorter seconds.
  const double length = std::min(1.0, 10 * seconds_);
  uint64_t kernel_bytes = load.KernelBytes();
  for (Second& second : surge_) {
    const uint64_t operations = tally.operations;
    const uint64_t bytes = tally.bytes;
    const Ticks start = TicksNow();
    load.Run(After(length), tally);
    second.rate = static_cast<double>(tally.operations - operations) * kSecond *
                  ticks_per_ns_ / (TicksNow() - start);
    const uint64_t before = std::exchange(kernel_bytes, load.KernelBytes());
    second.on_tcp =
        static_cast<double>(kernel_bytes - before) / (tally.bytes - bytes);
  }
}

void Meter::Measure(Load& load) {
  const auto tally = std::make_unique<Tally>();
  // The process's clock includes the library's own thread.
  const clockid_t cpu_clock = job_.pattern == Pattern::kThreads
                                  ? CLOCK_THREAD_CPUTIME_ID
                                  : CLOCK_PROCESS_CPUTIME_ID;
  if (!job_.surge) WarmUp(load);
  const uint64_t kernel_bytes = load.KernelBytes();
  load.Announce(Kind::kStart);
  const int64_t cpu = ReadClock(cpu_clock);
  Ticks unset = 0;
  start_.compare_exchange_strong(unset, TicksNow());
  if (job_.surge) {
    Surge(load, *tally);
  } else {
    load.Run(start_ + (After(seconds_) - TicksNow()), *tally);
  }
  end_ = TicksNow();
  cpu_ns_ += ReadClock(cpu_clock) - cpu;
  load.Announce(Kind::kStop);
  kernel_bytes_ += load.KernelBytes() - kernel_bytes;
  operations_ += tally->operations;
  bytes_ += tally->bytes;
  tally->ticks.AddTo(ticks_);
}

Metrics Meter::Result(int batch) const {
  const auto operations = static_cast<double>(operations_);
  Metrics metrics = {
      {"operations", operations},
      {"per_second", operations * kSecond * ticks_per_ns_ / (end_ - start_)}};
  // The time of the processes that a start makes is not ours.
  if (job_.pattern != Pattern::kStart) metrics["cpu_ns"] = cpu_ns_ / operations;
  if (job_.pattern == Pattern::kStream) {
    metrics["bytes_per_second"] = metrics["per_second"] * job_.size;
  }
  if (ticks_.count() > 0) {
    metrics["p50_ns"] = ticks_.Quantile(0.5) / ticks_per_ns_ / batch;
    metrics["p99_ns"] = ticks_.Quantile(0.99) / ticks_per_ns_ / batch;
  }
  if (job_.preload != Preload::kNone && bytes_ > 0) {
    metrics["off_tcp"] =
        std::max(0.0, 1 - static_cast<double>(kernel_bytes_) / bytes_);
  }
  for (int i = 0; job_.surge && i < kSurgeSeconds; ++i) {
    const std::string number = std::to_string(i + 1);
    metrics["per_second_" + number] = surge_[i].rate;
    if (job_.preload == Preload::kNone) continue;
    metrics["off_tcp_" + number] = std::max(0.0, 1 - surge_[i].on_tcp);
  }
  return metrics;
}

}  // namespace smcsock::bench
