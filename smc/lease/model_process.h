// One process of the model. It calls the real driver and reader as Lease,
// smc/socket and smc/io do.

#ifndef SMCSOCK_SMC_LEASE_MODEL_PROCESS_H_
#define SMCSOCK_SMC_LEASE_MODEL_PROCESS_H_

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "smc/lease/driver.h"
#include "smc/lease/model_io.h"
#include "smc/lease/model_state.h"
#include "smc/lease/stream_reader.h"
#include "smc/ring/ring_header.h"

namespace smcsock::model {

// Numbers the drivers, which are large and have padding. Number 0 is a new one.
class DriverTable {
 public:
  DriverTable();
  const LeaseDriver& operator[](uint32_t number) const {
    return drivers_[number];
  }
  uint32_t NumberOf(const LeaseDriver& driver);

 private:
  std::vector<LeaseDriver> drivers_;
  std::unordered_map<uint64_t, std::vector<uint32_t>> by_handover_;
};

// Lives for one event, and leaves its changes in the state when it is
// destroyed. A call that cannot be made changes nothing.
class Process {
 public:
  struct Options {
    bool rdma = false;
    // Whether the peer and the faults can come between a round's steps.
    bool split_rounds = false;
    Mistake mistake = Mistake::kNone;
  };
  struct Input {
    enum Kind : uint8_t { kNothing, kByte, kEnd, kReset };
    Kind kind = kNothing;
    uint8_t byte = 0;
  };

  Process(State& state, int side, const Options& options, DriverTable& drivers);
  ~Process();

  bool did_reset() const { return io_.did_reset(); }
  // Whether the driver has kept stepping, or has blamed its honest peer.
  bool went_wrong() const { return went_wrong_; }

  // The progress thread's.
  void Begin();
  void Advance(bool check_tcp);
  void ContinueRound();
  void TakeNotice();
  void OnChannelClosed();
  void Release();
  void GiveUpOnWriter();
  void EndLazily();
  void LeaveLink();

  // The application's.
  void Write();
  Input Read();
  void BeginCall(Call call);
  // Makes the system call, if the hand-back is far enough.
  void FinishCall();
  void OnBriefDeadline();
  void OnLongDeadline();

 private:
  bool has_driver() const {
    return self_.lease != End::Lease::kNotBegun &&
           self_.lease != End::Lease::kOver;
  }
  bool CallCanFinish() const;
  void Want(Handover::Need need);
  void Receive(Message message);
  void Run(LeaseDriver::Round& round);
  void DetachIfFinished();
  Input ReadKernel();
  Input ReadMerged();
  Input TakeFromRing(uint64_t position);

  RingHeader header_{};
  End& self_;
  End& peer_;
  const Options& options_;
  DriverTable& drivers_;
  Io io_;
  StreamReader reader_;
  LeaseDriver driver_;
  bool split_rounds_;
  bool went_wrong_ = false;
};

}  // namespace smcsock::model

#endif  // SMCSOCK_SMC_LEASE_MODEL_PROCESS_H_
