// Counts durations to within 0.4%, at the cost of one increment each.

#ifndef SMCSOCK_TOOLS_BENCH_HISTOGRAM_H_
#define SMCSOCK_TOOLS_BENCH_HISTOGRAM_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <numeric>

namespace smcsock::bench {

class Histogram {
 public:
  void Add(uint64_t value) {
    const int shift = std::max<int>(std::bit_width(value), kBits) - kBits;
    ++counts_[shift * kPerOctave + (value >> shift)];
  }

  // Others may be adding to `total` in the same way, from any process.
  void AddTo(Histogram& total) const {
    for (size_t i = 0; i < counts_.size(); ++i) {
      if (counts_[i] != 0) std::atomic_ref(total.counts_[i]) += counts_[i];
    }
  }

  uint64_t count() const {
    return std::accumulate(counts_.begin(), counts_.end(), uint64_t{0});
  }

  // `fraction` is below 1, and count() above 0.
  double Quantile(double fraction) const {
    const auto rank = static_cast<uint64_t>(fraction * count());
    size_t i = 0;
    for (uint64_t seen = counts_[0]; seen <= rank;) seen += counts_[++i];
    const size_t shift = std::max<size_t>(i / kPerOctave, 1) - 1;
    const auto width = static_cast<double>(uint64_t{1} << shift);
    return (i - shift * kPerOctave) * width + (width - 1) / 2;
  }

 private:
  static constexpr int kBits = 8;
  static constexpr size_t kPerOctave = size_t{1} << (kBits - 1);

  std::array<uint64_t, (64 - kBits + 2) * kPerOctave> counts_{};
};

}  // namespace smcsock::bench

#endif  // SMCSOCK_TOOLS_BENCH_HISTOGRAM_H_
