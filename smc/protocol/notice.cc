#include "smc/protocol/notice.h"

namespace smcsock {
namespace {

// All start with type (1) and id (8). Three more bytes follow, then a position,
// or a four-tuple and a CLC message.
constexpr size_t kBodyOffset = 12;
constexpr size_t kPlainSize = kBodyOffset + 8;
constexpr size_t kClcOffset = kBodyOffset + FourTuple::kWireSize;
static_assert(kClcOffset + Clc::kMaxSize <= linkgroup::kMaxControlMessage);

}  // namespace

std::optional<Notice> Notice::Decode(Bytes bytes) {
  if (bytes.size() < kPlainSize) return std::nullopt;
  Notice notice{.type = static_cast<Type>(GetField<1>(bytes, 0)),
                .id = GetField<8>(bytes, 1)};
  if (notice.type == Type::kHello) {
    notice.version = GetField<1>(bytes, 9);
  } else if (notice.type == Type::kClc) {
    if (bytes.size() < kClcOffset) return std::nullopt;
    const std::optional<Clc> clc = Clc::Decode(bytes.subspan(kClcOffset));
    const std::optional<size_t> size = DecodeRingSize(GetField<1>(bytes, 9));
    if (!clc || !size) return std::nullopt;
    notice.clc = *clc;
    notice.wanted_size = *size;
    notice.link_number = GetField<1>(bytes, 10);
    notice.mapped = GetField<1>(bytes, 11) != 0;
    notice.tuple = FourTuple::Decode(bytes.subspan(kBodyOffset));
  } else {
    notice.whole = GetField<1>(bytes, 9) != 0;
    notice.reason = static_cast<Reason>(GetField<1>(bytes, 10));
    notice.position = GetField<8>(bytes, kBodyOffset);
  }
  return notice;
}

linkgroup::ControlMessage Notice::Encode() const {
  linkgroup::ControlMessage message{.size = kPlainSize};
  const MutableBytes out = message.data;
  PutField<1>(out, 0, type);
  PutField<8>(out, 1, id);
  if (type == Type::kHello) {
    PutField<1>(out, 9, version);
  } else if (type == Type::kClc) {
    PutField<1>(out, 9, EncodeRingSize(wanted_size));
    PutField<1>(out, 10, link_number);
    PutField<1>(out, 11, mapped);
    tuple.Encode(out.subspan(kBodyOffset));
    message.size = kClcOffset + clc.Encode(out.subspan(kClcOffset));
  } else {
    PutField<1>(out, 9, whole);
    PutField<1>(out, 10, reason);
    PutField<8>(out, kBodyOffset, position);
  }
  return message;
}

}  // namespace smcsock
