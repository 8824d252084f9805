// How the two ends of a TCP connection find each other out of band. The opener
// offers, the acceptor probes, and both get a control channel.

#ifndef SMCSOCK_SMC_RENDEZVOUS_RENDEZVOUS_H_
#define SMCSOCK_SMC_RENDEZVOUS_RENDEZVOUS_H_

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "base/clock.h"
#include "base/reason.h"
#include "linkgroup/control_channel.h"
#include "linkgroup/link_group.h"
#include "smc/protocol/four_tuple.h"
#include "smc/state/layout.h"
#include "wr/provider.h"

namespace smcsock {

class Socket;

// Our end of a TCP connection.
struct ConnectionEnd {
  const Endpoint& here() const {
    return is_opener ? tuple.opener : tuple.acceptor;
  }
  const Endpoint& there() const {
    return is_opener ? tuple.acceptor : tuple.opener;
  }

  FourTuple tuple;
  bool is_opener = false;
  uint64_t inode = 0;
  // It may have gone to another connection since, as its inode would tell.
  Socket* socket = nullptr;
};

// What a rendezvous has established about the process that it found.
struct PeerTraits {
  // What an opener calls the connection in every message to this peer.
  FourTuple NameOf(const ConnectionEnd& end) const {
    return translate ? translate(end) : end.tuple;
  }

  // Gives kNone if this peer has a right to the other end of the connection.
  // Each connection needs the proof, not only the one that found the peer.
  std::function<Reason(const ConnectionEnd&)> verify;
  // Set if NAT may lie between. Gives the tuple as the acceptor sees it.
  std::function<FourTuple(const ConnectionEnd&)> translate;
  // Set if a proxy could hide behind the tuple. A Proposal carries the result
  // of the first, for the acceptor to give to the second.
  uint32_t (*timestamp)(const ConnectionEnd&) = nullptr;
  Reason (*check_timestamp)(const ConnectionEnd&, uint32_t) = nullptr;
  state::Mode mode = state::Mode::kTcp;
  // Whether the channel can pass memory. Rings can then be mapped, and stay
  // valid for the peer after we have freed them.
  bool shares_memory = false;
  // Whether its connections stay on this host, as those of one namespace do.
  bool same_namespace = false;
  // Whom `verify` takes the peer for, such as a uid. A channel is used in place
  // of another only if this is the same.
  uint64_t principal = 0;
  pid_t pid = 0;  // 0 if unknown.
};

// What a rendezvous yields.
struct FoundPeer {
  std::unique_ptr<linkgroup::ControlChannel> channel;
  linkgroup::Devices devices;
  PeerTraits traits;
};

// An offer or a probe that is under way. It never blocks, and destroying it
// abandons it.
class Attempt {
 public:
  virtual ~Attempt() = default;

  // Call Step when this is readable. It stays the same throughout.
  virtual int fd() const = 0;
  // Gives the peer once it is found. If a caller fails its checks, an offer
  // goes on, and a probe is over.
  virtual std::optional<FoundPeer> Step() = 0;
  // Whether nothing more can come of it.
  virtual bool over() const = 0;
  // The best account so far of why no peer has been found.
  virtual Reason reason() const = 0;
};

// The first result of an offer or a probe. Exactly one member is set.
struct Started {
  std::unique_ptr<Attempt> attempt;
  std::optional<FoundPeer> found;
  Reason reason = Reason::kNone;
};

// One way to find the peer. strategies.cc lists them.
struct Strategy {
  // These two are for any thread, so they are quick and load no library.
  bool (*applies)(const ConnectionEnd&);
  // Why trying is of no use just now, or kNone.
  Reason (*obstacle)(const ConnectionEnd&);

  // These two are for the progress thread, unless `probe_is_immediate`.
  Started (*offer)(const ConnectionEnd&);
  Started (*probe)(const ConnectionEnd&);

  // Forgets what belongs to the parent, without touching it.
  void (*reset_after_fork)();

  // How long an Attempt may run.
  Nanos attempt_time;
  // A probe then gives no Attempt, and the application's thread makes it. So
  // the server of plain clients never starts the progress thread.
  bool probe_is_immediate;
  // Whether it finds only peers on this host.
  bool same_namespace;
  // Whether later strategies are of no use where this one applies.
  bool exclusive;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_RENDEZVOUS_RENDEZVOUS_H_
