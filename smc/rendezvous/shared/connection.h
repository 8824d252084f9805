// What an offer and a probe have in common: the SYN that they prove, the count
// of their failures, and the peer that they yield.

#ifndef SMCSOCK_SMC_RENDEZVOUS_SHARED_CONNECTION_H_
#define SMCSOCK_SMC_RENDEZVOUS_SHARED_CONNECTION_H_

#include <cstdint>
#include <memory>

#include "absl/functional/function_ref.h"
#include "base/reason.h"
#include "smc/rendezvous/rendezvous.h"
#include "smc/rendezvous/shared/proof.h"
#include "smc/rendezvous/unix_channel.h"
#include "smc/socket/syn/record.h"
#include "smc/socket/syn/segment.h"

namespace smcsock::shared {

// Runs `action` under the socket's send lock. False if the connection has been
// closed.
bool WithRecord(const ConnectionEnd& end,
                absl::FunctionRef<void(syn::Record&)> action);

struct Evidence {
  Reason obstacle = Reason::kNone;  // The rest holds only without one.
  syn::Fields syn;
  uint64_t refused_offer = 0;  // The serial of one whose proof was wrong.
};
Evidence EvidenceOf(const ConnectionEnd& end);

// The rest is for the progress thread.

// Like the channel's own, but a stranger gets no descriptor into this process.
UnixChannel::Result ReceiveFromStranger(const UnixChannel& channel,
                                        linkgroup::ControlMessage& message);

// Null if there is none to be had.
const Identity* OwnIdentity();
void ForgetIdentityAfterFork();

// One chance for the peer to guess the SYN. It counts as a failure unless it
// ends in Succeed.
class Guess {
 public:
  // False if there have been too many failures.
  explicit Guess(const ConnectionEnd& end);
  ~Guess();
  Guess(const Guess&) = delete;
  Guess& operator=(const Guess&) = delete;

  explicit operator bool() const { return ticket_ >= 0; }
  FoundPeer Succeed(const Proven& proven, std::unique_ptr<UnixChannel> channel);

 private:
  const ConnectionEnd end_;
  int ticket_ = -1;
};

}  // namespace smcsock::shared

#endif  // SMCSOCK_SMC_RENDEZVOUS_SHARED_CONNECTION_H_
