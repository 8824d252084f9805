#include "smc/protocol/notice.h"

#include <array>

namespace smcsock {
namespace {

// All start with type (1) and id (8). Three more bytes follow, then zeros, a
// Release's number, an Ending's four, a four-tuple, or a four-tuple and a CLC
// message.
constexpr size_t kBodyOffset = 12;
constexpr size_t kPlainSize = kBodyOffset + 8;
constexpr size_t kEndingSize = kBodyOffset + 32;
constexpr size_t kClcOffset = kBodyOffset + FourTuple::kWireSize;
static_assert(kClcOffset + Clc::kMaxSize <= linkgroup::kMaxControlMessage);

// Each travels plus one, and as zero if it is not set.
constexpr std::array kNumbers = {&Ending::start, &Ending::resend_from,
                                 &Ending::end, &Ending::request};

Ending DecodeEnding(Bytes bytes) {
  Ending ending{.resent = GetField<1>(bytes, 9) != 0};
  for (size_t i = 0; i < kNumbers.size(); ++i) {
    const uint64_t word = GetField<8>(bytes, kBodyOffset + 8 * i);
    if (word != 0) ending.*kNumbers[i] = word - 1;
  }
  return ending;
}

void EncodeEnding(const Ending& ending, MutableBytes out) {
  PutField<1>(out, 9, ending.resent);
  for (size_t i = 0; i < kNumbers.size(); ++i) {
    const std::optional<uint64_t>& number = ending.*kNumbers[i];
    PutField<8>(out, kBodyOffset + 8 * i, number ? *number + 1 : 0);
  }
}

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
  } else if (notice.type == Type::kBind) {
    if (bytes.size() < kClcOffset) return std::nullopt;
    notice.tuple = FourTuple::Decode(bytes.subspan(kBodyOffset));
  } else if (notice.type == Type::kEnding) {
    if (bytes.size() < kEndingSize) return std::nullopt;
    notice.ending = DecodeEnding(bytes);
    notice.reason = static_cast<Reason>(GetField<1>(bytes, 10));
  } else if (notice.type == Type::kRelease) {
    notice.arrivals = GetField<8>(bytes, kBodyOffset);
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
  } else if (type == Type::kBind) {
    tuple.Encode(out.subspan(kBodyOffset));
    message.size = kClcOffset;
  } else if (type == Type::kEnding) {
    EncodeEnding(ending, out);
    PutField<1>(out, 10, reason);
    message.size = kEndingSize;
  } else if (type == Type::kRelease) {
    PutField<8>(out, kBodyOffset, arrivals);
  }
  return message;
}

}  // namespace smcsock
