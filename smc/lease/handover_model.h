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
  // Limits that follow from the rules. They count only where a test names them.
  //
  // Re-sent bytes, which the reader had read from the ring, reach its socket
  // too late to be discarded before it closes. The writer must re-send without
  // asking, the reader must be able to read meanwhile, and its close must not
  // wait. A writer that stops just before its send so meets a closed socket.
  kLateDuplicate = 8,
  // The control channel is gone, and the RDMA link has failed or stays full. So
  // the reader cannot learn where the re-send starts. That depends on whether
  // its last report arrived, and TCP carries nothing but the stream.
  kNoWayToTell = 16,
  // The RDMA link has failed, and the send buffer has no room for the re-send.
  // So the bytes, or word of a cut, have nowhere to go. A close or a shutdown
  // then waits for room, and resets if none comes, which drops its own input.
  kNoWayToSend = 32,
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
