// How the two ends of a TCP connection find each other out of band. The opener
// offers, the acceptor probes, and a meeting gives both a control channel.

#ifndef SMCSOCK_SMC_RENDEZVOUS_RENDEZVOUS_H_
#define SMCSOCK_SMC_RENDEZVOUS_RENDEZVOUS_H_

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "base/clock.h"
#include "base/reason.h"
#include "linkgroup/control_channel.h"
#include "smc/protocol/four_tuple.h"
#include "wr/provider.h"

namespace smcsock {

struct Meeting {
  std::unique_ptr<linkgroup::ControlChannel> channel;
  // The device that reaches the peer, then any other with a port that might.
  std::vector<std::shared_ptr<wr::Device>> devices;
  // On one host: who holds the other end of the channel. Between hosts it is
  // empty, and the peer has proved the key.
  std::optional<uid_t> peer_uid;
  pid_t peer_pid = 0;
};

// One offer or one probe, driven by the progress thread. It never blocks, and
// destroying it abandons it.
class Attempt {
 public:
  virtual ~Attempt() = default;

  // Call Step when this is readable. It stays the same throughout.
  virtual int fd() const = 0;
  // Gives the meeting once there is one. An offer outlasts a caller that fails
  // its checks; a probe is then over.
  virtual std::optional<Meeting> Step() = 0;
  // Whether nothing more can come of it.
  virtual bool over() const = 0;
  // The best account so far of why there has been no meeting.
  virtual Reason reason() const = 0;
};

struct Started {
  std::unique_ptr<Attempt> attempt;
  Reason reason = Reason::kNone;  // Why `attempt` is null.
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_RENDEZVOUS_RENDEZVOUS_H_
