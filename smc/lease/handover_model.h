// Tries every order of a scenario's events on two ends that run the real
// LeaseDriver, Handover and StreamReader, and checks the promises in each
// state.
//
// A driver's step, a read and a write are indivisible here, and a lease may
// advance at any time. So the model says nothing of memory order or wake-ups.

#ifndef SMCSOCK_SMC_LEASE_HANDOVER_MODEL_H_
#define SMCSOCK_SMC_LEASE_HANDOVER_MODEL_H_

#include <cstddef>
#include <cstdint>
#include <string>

#include "smc/lease/model_world.h"

namespace smcsock::model {

enum class Violation : uint8_t {
  kNone,
  kWrongByte,
  kByteTakenBack,
  kEarlyEnd,
  kNeedlessReset,
  kHang,
  kWaitsForPeer,
  kDriverWentWrong,
};

// Each excuses a reset and nothing else, unless it says otherwise.
enum Excuse : uint32_t {
  kNoExcuse = 0,
  // An end has closed, or died, with bytes that it will never read.
  kAsOnTcp = 1,
  // The two exceptions of the design.
  kReaderLeft = 2,
  kRdmaOwnerKilled = 4,
  // Known limits, which count only where a test names them.
  // Re-sent bytes, which the reader had read from the ring, reach its socket
  // too late to be discarded before it closes.
  kLateDuplicate = 8,
  // The control channel is gone, and the RDMA link has failed or stays full. So
  // the reader cannot learn where the re-send starts.
  kNoWayToTell = 16,
  // The send buffer has no room for a re-send that cannot be given up: the
  // bytes have not landed, or a fork relative may write on. A close or a
  // shutdown then waits for room, and resets if none comes, which drops its
  // own input.
  kNoWayToSend = 32,
  // On RDMA, TCP has overtaken word of the ring's start. Its bytes cannot be
  // read from when that word arrives until word of the ring's end does.
  // This excuses that, and no reset.
  kStartOvertaken = 64,
};

struct Result {
  Violation violation = Violation::kNone;
  std::string trace;  // A shortest way to the violation.
  size_t states = 0;
  uint32_t excuses_needed = 0;
};

// `known_limits` is a set of Excuse.
Result Explore(const Scenario& scenario, uint32_t known_limits = 0);

}  // namespace smcsock::model

#endif  // SMCSOCK_SMC_LEASE_HANDOVER_MODEL_H_
