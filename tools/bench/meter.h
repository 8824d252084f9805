// Warms a load up, and then measures it.

#ifndef SMCSOCK_TOOLS_BENCH_METER_H_
#define SMCSOCK_TOOLS_BENCH_METER_H_

#include <array>
#include <atomic>
#include <cstdint>

#include "tools/bench/histogram.h"
#include "tools/bench/job.h"
#include "tools/bench/message.h"

namespace smcsock::bench {

// The time stamp counter. Reading it takes some 10 ns.
using Ticks = uint64_t;
inline Ticks TicksNow() { return __builtin_ia32_rdtsc(); }

struct Tally {
  uint64_t operations = 0;
  uint64_t bytes = 0;  // Both ways.
  Histogram ticks;
};

// One client's work.
class Load {
 public:
  virtual ~Load() = default;

  // Works until about `deadline`, and leaves nothing in flight.
  virtual void Run(Ticks deadline, Tally& tally) = 0;
  // Tells the server, if there is one, and waits for its answer.
  virtual void Announce(Kind /*kind*/) {}
  virtual uint64_t KernelBytes() const { return 0; }
};

// Sums over all of a job's clients. It may lie in memory that they share.
class Meter {
 public:
  Meter(const Job& job, double seconds);

  // Each client calls this. They measure together, once all are warm.
  void Measure(Load& load);
  // `batch` is the number of operations in each timed sample.
  Metrics Result(int batch = 1) const;

 private:
  struct Second {
    double rate;
    double on_tcp;
  };

  Ticks After(double seconds) const;
  void WarmUp(Load& load);
  void Surge(Load& load, Tally& tally);

  const Job job_;
  const double seconds_;
  const double ticks_per_ns_;
  std::atomic<int> warm_clients_{0};
  std::atomic<Ticks> start_{0};  // The first client's.
  std::atomic<Ticks> end_{0};    // The last client's.
  std::atomic<uint64_t> operations_{0};
  std::atomic<uint64_t> bytes_{0};
  std::atomic<uint64_t> kernel_bytes_{0};
  std::atomic<int64_t> cpu_ns_{0};
  Histogram ticks_;
  std::array<Second, kSurgeSeconds> surge_{};
};

}  // namespace smcsock::bench

#endif  // SMCSOCK_TOOLS_BENCH_METER_H_
