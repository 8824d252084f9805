// The messages that smc/ sends on a control channel.

#ifndef SMCSOCK_SMC_PROTOCOL_NOTICE_H_
#define SMCSOCK_SMC_PROTOCOL_NOTICE_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/bytes.h"
#include "base/reason.h"
#include "linkgroup/outbox.h"
#include "smc/protocol/clc.h"
#include "smc/protocol/four_tuple.h"

namespace smcsock {

// Releases with different numbers leave their connections on TCP.
inline constexpr uint8_t kProtocolVersion = 1;

// Each type uses only the fields that name it.
struct Notice {
  enum class Type : uint8_t {
    kHello = 16,  // The acceptor's first word.
    kClc,
    kGrant,     // Receiver: my waiters can see the ring.
    kSwitched,  // Sender: I have named the offset.
    kAsk,       // Sender: please cut.
    kCut,       // Receiver: I consumed up to `position`, and no more.
    kResent,    // Sender: everything after the cut is on TCP.
    kFinal,     // Sender: the ring holds up to `position`; then comes TCP.
    kRelease,   // I will not touch either ring again.
    kLeased,    // Without mapped rings: I will hand back before I leave.
  };

  // Null if malformed. A later release may add types, and bytes at the end of
  // any notice but kClc.
  static std::optional<Notice> Decode(Bytes bytes);
  linkgroup::ControlMessage Encode() const;
  void SendTo(linkgroup::Outbox& outbox) const {
    outbox.Send(Encode().bytes());
  }

  Type type = Type::kHello;
  // The lease, as the opener numbered it. In a Hello, the process.
  uint64_t id = 0;
  uint8_t version = kProtocolVersion;  // kHello.

  // kClc.
  Clc clc;
  FourTuple tuple;
  size_t wanted_size = 0;  // Of the ring that the sender will write to.
  uint8_t link_number = 0;
  bool mapped = false;

  // From kAsk to kFinal.
  uint64_t position = 0;
  bool whole = false;  // The other direction should end too.
  Reason reason = Reason::kNone;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_PROTOCOL_NOTICE_H_
