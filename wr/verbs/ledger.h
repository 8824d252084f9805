// The requests that are outstanding on one work queue.

#ifndef SMCSOCK_WR_VERBS_LEDGER_H_
#define SMCSOCK_WR_VERBS_LEDGER_H_

#include <bit>
#include <cstdint>
#include <vector>

#include "wr/types.h"

namespace smcsock::wr::verbs {

class Ledger {
 public:
  struct Entry {
    uint64_t wr_id;
    Opcode opcode;
  };

  Ledger(uint32_t capacity, uint32_t serial)
      : entries_(std::bit_ceil(capacity)),
        capacity_(capacity),
        serial_(serial) {}

  bool full() const { return next_ - oldest_ == capacity_; }

  // Returns its ticket. The ledger must not be full.
  uint64_t Add(const Entry& entry) {
    at(next_) = entry;
    return uint64_t{serial_} << 32 | next_++;
  }
  // Takes back the latest requests, which the device refused.
  void Withdraw(uint32_t count) { next_ -= count; }

  // Retires that request, and the unsignalled ones before it. Null if the
  // ticket is not outstanding here. Valid until the next Add.
  const Entry* Retire(uint64_t ticket) {
    const auto number = static_cast<uint32_t>(ticket);
    if (ticket >> 32 != serial_ || number - oldest_ >= next_ - oldest_) {
      return nullptr;
    }
    oldest_ = number + 1;
    return &at(number);
  }
  void RetireAll() { oldest_ = next_; }

 private:
  Entry& at(uint32_t number) {
    return entries_[number & (entries_.size() - 1)];
  }

  std::vector<Entry> entries_;
  uint32_t capacity_;
  uint32_t serial_;
  uint32_t oldest_ = 0;
  uint32_t next_ = 0;
};

}  // namespace smcsock::wr::verbs

#endif  // SMCSOCK_WR_VERBS_LEDGER_H_
