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
inline constexpr uint8_t kProtocolVersion = 2;

// How one end's hand-back stands. Each report repeats the earlier ones. The
// fields are those of the ring's header (smc/ring/ring_header.h).
struct Ending {
  // The sender's own direction.
  std::optional<uint64_t> start;
  std::optional<uint64_t> resend_from;
  std::optional<uint64_t> end;
  bool resent = false;
  // Set if the other direction should end too. The sender needs no re-send
  // before this position.
  std::optional<uint64_t> request;

  bool operator==(const Ending&) const = default;
};

// Each type uses only the fields that name it.
struct Notice {
  enum class Type : uint8_t {
    kHello = 16,  // The acceptor's first word.
    kClc,
    kLeased,     // I have the lease, and will end it before I exit.
    kMaySwitch,  // Reader: my waiters can see the ring.
    kSwitched,   // Writer: I have named the ring's start.
    kEnding,
    kRelease,  // I will not touch either ring again.
    kBind,     // Server: this spare lease now serves that connection.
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
  FourTuple tuple;         // Also for kBind. A spare lease's is all zeros.
  size_t wanted_size = 0;  // Of the ring that the sender will write to.
  uint8_t link_number = 0;
  bool mapped = false;

  // kEnding.
  Ending ending;
  Reason reason = Reason::kNone;

  // kRelease: after how many messages on the link the sender's writes have
  // landed.
  uint64_t arrivals = 0;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_PROTOCOL_NOTICE_H_
