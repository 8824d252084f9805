// Learns for which destinations it pays to stamp a connection's first write.
//
// A long connection can stamp a later write instead. The first matters to one
// that then only reads, such as a download, and is wasted on every other.
// Threads may race here: the worst outcome is a stamp more or less.

#ifndef SMCSOCK_SMC_SOCKET_SYN_CREDIT_H_
#define SMCSOCK_SMC_SOCKET_SYN_CREDIT_H_

#include <array>
#include <cstdint>

#include "base/mutex.h"
#include "smc/protocol/four_tuple.h"

namespace smcsock::syn {

class Credit {
 public:
  // What a destination starts with, and gets back with each proof.
  static constexpr int kFull = 16;
  // What a loopback address starts with, and what any gets for a connection
  // that grew long without a stamp.
  static constexpr int kForMiss = 2;

  // Destinations with the same key share their credit.
  static uint8_t KeyOf(const Endpoint& destination);

  // Whether to stamp a new connection's first write.
  [[nodiscard]] bool Spend(uint8_t key);
  void OnMiss(uint8_t key) { Raise(key, kForMiss); }
  void OnProof(uint8_t key) { Raise(key, kFull); }

 private:
  void Raise(uint8_t key, int least);

  std::array<Relaxed<int8_t>, 256> change_;
};

}  // namespace smcsock::syn

#endif  // SMCSOCK_SMC_SOCKET_SYN_CREDIT_H_
