// The part of a control channel that lies in shared memory, and wakes nobody.
// It has a queue of notices in each direction, and the connections for which
// the client would like a spare lease. The peer can write all of it.

#ifndef SMCSOCK_SMC_PROGRESS_SHARED_CHANNEL_H_
#define SMCSOCK_SMC_PROGRESS_SHARED_CHANNEL_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "base/mapping.h"
#include "base/private_fd.h"
#include "linkgroup/control_channel.h"
#include "smc/protocol/four_tuple.h"
#include "smc/protocol/notice.h"

namespace smcsock {

// For one thread at a time.
class SharedChannel {
 public:
  static constexpr uint32_t kQueueLength = 64;

  // Each is null on failure. The client creates it, and sends `file`.
  static std::unique_ptr<SharedChannel> Create(PrivateFd& file);
  static std::unique_ptr<SharedChannel> Map(int file);

  // False if the queue is full, or the peer has not mapped it.
  bool HasRoom() const;
  [[nodiscard]] bool Send(const Notice& notice);
  bool HasMessage() const;
  std::optional<linkgroup::ControlMessage> Receive();

  // An offer is only a hint. A later one may displace it.
  void Offer(const FourTuple& tuple);
  // Whether any offer has been made since the last call.
  bool TakeNewOffers();
  bool IsOffered(const FourTuple& tuple) const;
  void Withdraw(const FourTuple& tuple);

 private:
  struct Queue;
  struct Layout;

  SharedChannel(Mapping memory, bool is_client);

  const Mapping memory_;
  Layout& layout_;
  Queue& out_;
  Queue& in_;
  uint32_t offers_made_ = 0;
  uint32_t sent_ = 0;
  uint32_t received_ = 0;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_PROGRESS_SHARED_CHANNEL_H_
