// Which peers failed lately, and how long to leave each alone. The table has a
// fixed size: when it is full, the entry that ends first makes way.

#ifndef SMCSOCK_SMC_RENDEZVOUS_REMOTE_PEER_HISTORY_H_
#define SMCSOCK_SMC_RENDEZVOUS_REMOTE_PEER_HISTORY_H_

#include <array>
#include <cstdint>

#include "base/clock.h"
#include "base/reason.h"
#include "smc/protocol/four_tuple.h"

namespace smcsock::remote {

enum class Setback : uint8_t {
  // No device reaches the host, or nothing comes back from it. That holds for
  // all its processes and is slow to learn, so the pause grows long.
  kUnreachable,
  // The host says that nobody offers there: a plain process, or an early probe.
  // Only a long run of these earns a pause.
  kNotOffered,
  // One process there failed the handshake. Others may not, so the pause stays
  // short.
  kRefused,
  // Our offer ran out. This concerns one port of the host.
  kNotProbed,
  // These two come after a rendezvous that worked, so no success ends them.
  // The first link was never confirmed.
  kNoLink,
  // The links kept losing packets.
  kLossy,
};

class PeerHistory {
 public:
  // kNone unless `peer` is to be left alone now.
  Reason Obstacle(const Endpoint& peer, Nanos now) const;
  // What the last failure with that very port showed, if it was recent and more
  // telling than silence. Otherwise kNone.
  Reason LastFinding(const Endpoint& peer, Nanos now) const;
  void NoteSetback(const Endpoint& peer, Setback setback, Reason reason,
                   Nanos now);
  void NoteSuccess(const Endpoint& peer, Nanos now);

 private:
  struct Entry {
    bool Covers(const Endpoint& other) const;

    Endpoint peer;  // Port 0 stands for the whole host.
    Setback setback{};
    Reason reason{};
    uint16_t run = 0;  // Setbacks since the last pause.
    uint16_t grace = 0;
    Nanos pause = 0;  // The last one.
    Nanos until = 0;
  };

  Entry& EntryFor(const Endpoint& peer, Setback setback);

  struct Finding {
    Endpoint peer;
    Reason reason{};
    Nanos until = 0;
  };

  std::array<Entry, 128> entries_{};
  std::array<Finding, 16> findings_{};
};

}  // namespace smcsock::remote

#endif  // SMCSOCK_SMC_RENDEZVOUS_REMOTE_PEER_HISTORY_H_
