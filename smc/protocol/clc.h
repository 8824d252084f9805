// Connection layer control: SMC-R version 1's handshake messages.

#ifndef SMCSOCK_SMC_PROTOCOL_CLC_H_
#define SMCSOCK_SMC_PROTOCOL_CLC_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/bytes.h"
#include "base/reason.h"
#include "linkgroup/link.h"
#include "wr/messenger.h"

namespace smcsock {

// Each type uses only the fields that name it.
struct Clc {
  enum class Type : uint8_t { kProposal = 1, kAccept, kConfirm, kDecline };
  static constexpr size_t kMaxSize = 68;

  // Null unless `bytes` is exactly one well-formed message.
  static std::optional<Clc> Decode(Bytes bytes);
  // `out` has room for kMaxSize. Returns the length.
  size_t Encode(MutableBytes out) const;

  Type type = Type::kProposal;
  uint64_t peer_id = 0;
  wr::QpIdentity qp;       // A Proposal has only the address.
  uint32_t timestamp = 0;  // Proposal. See PeerTraits.
  // Accept and Confirm: the sender's receive ring.
  bool first_contact = false;
  wr::Rkey rkey{};
  uint64_t ring_address = 0;  // Of its header.
  size_t ring_size = 0;
  linkgroup::Token token{};
  Reason reason = Reason::kNone;  // Decline.
};

// Ring sizes travel as a power of two above 16 KiB.
uint8_t EncodeRingSize(size_t size);
std::optional<size_t> DecodeRingSize(uint64_t code);

}  // namespace smcsock

#endif  // SMCSOCK_SMC_PROTOCOL_CLC_H_
