// Link layer control messages, in SMC-R version 1's layouts.

#ifndef SMCSOCK_LINKGROUP_LLC_H_
#define SMCSOCK_LINKGROUP_LLC_H_

#include <array>
#include <cstdint>
#include <optional>

#include "base/bytes.h"
#include "wr/messenger.h"
#include "wr/types.h"

namespace smcsock::linkgroup {

inline constexpr size_t kMaxLinks = 2;

// Each type uses only the fields that name it.
struct Llc {
  enum class Type : uint8_t {
    kConfirmLink = 1,
    kAddLink = 2,
    kDeleteLink = 4,
    kConfirmRkey = 6,
    kTestLink = 7,
    kDeleteRkey = 9,
  };
  static constexpr uint32_t kPathLost = 0x00010000;
  static constexpr uint32_t kProgramEnded = 0x00030000;

  // Null for a wrong length, an unknown type or a field out of range.
  static std::optional<Llc> Decode(Bytes bytes);
  wr::Message Encode() const;

  Type type = Type::kTestLink;
  bool reply = false;
  bool refused = false;     // Replies to ADD LINK and CONFIRM RKEY.
  bool all_links = false;   // DELETE LINK.
  uint8_t link_number = 0;  // CONFIRM, ADD and DELETE LINK.
  wr::QpIdentity qp;        // ADD LINK; CONFIRM LINK without PSN and MTU.
  uint32_t reason = 0;      // DELETE LINK.
  wr::Rkey rkey{};          // CONFIRM and DELETE RKEY.
  uint64_t address = 0;     // CONFIRM RKEY.
  std::array<uint8_t, 16> echo{};  // TEST LINK.
};

}  // namespace smcsock::linkgroup

#endif  // SMCSOCK_LINKGROUP_LLC_H_
