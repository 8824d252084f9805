#include "smc/protocol/clc.h"

#include <algorithm>
#include <bit>

#include "base/settings.h"

namespace smcsock {
namespace {

constexpr uint32_t kEyeCatcher = 0xe2d4c3d9;  // "SMCR" in EBCDIC.
constexpr uint8_t kVersion1 = 0x10;
constexpr uint8_t kFirstContact = 0x08;
constexpr size_t kHeaderSize = 8;

size_t SizeOf(Clc::Type type) {
  switch (type) {
    case Clc::Type::kProposal:
      return 52;
    case Clc::Type::kAccept:
    case Clc::Type::kConfirm:
      return 68;
    case Clc::Type::kDecline:
      return 28;
  }
  return 0;
}

}  // namespace

uint8_t EncodeRingSize(size_t size) {
  return std::countr_zero(std::max(size, kMinRingSize) / kMinRingSize);
}

std::optional<size_t> DecodeRingSize(uint64_t code) {
  if (code > EncodeRingSize(kMaxRingSize)) return std::nullopt;
  return kMinRingSize << code;
}

std::optional<Clc> Clc::Decode(Bytes bytes) {
  if (bytes.size() < kHeaderSize) return std::nullopt;
  Clc clc{.type = static_cast<Type>(GetField<1>(bytes, 4))};
  const uint64_t flags = GetField<1>(bytes, 7);
  if (bytes.size() != SizeOf(clc.type) ||
      GetField<2>(bytes, 5) != bytes.size() || (flags & 0xf0) != kVersion1 ||
      GetField<4>(bytes, 0) != kEyeCatcher ||
      GetField<4>(bytes, bytes.size() - 4) != kEyeCatcher) {
    return std::nullopt;
  }
  clc.peer_id = GetField<8>(bytes, 8);
  if (clc.type == Type::kDecline) {
    clc.reason = static_cast<Reason>(GetField<1>(bytes, 19));
    return clc;
  }
  clc.qp.address = {GetArray<16>(bytes, 16), GetArray<6>(bytes, 32)};
  if (clc.type == Type::kProposal) {
    clc.timestamp = GetField<4>(bytes, 40);
    return clc;
  }

  const uint64_t sizes = GetField<1>(bytes, 50);
  const std::optional<size_t> ring_size = DecodeRingSize(sizes >> 4);
  clc.first_contact = (flags & kFirstContact) != 0;
  clc.qp.qpn = static_cast<wr::Qpn>(GetField<3>(bytes, 38));
  clc.rkey = static_cast<wr::Rkey>(GetField<4>(bytes, 41));
  clc.token = static_cast<linkgroup::Token>(GetField<4>(bytes, 46));
  clc.qp.mtu = static_cast<wr::Mtu>(sizes & 0x0f);
  clc.ring_address = GetField<8>(bytes, 52);
  clc.qp.psn = wr::Psn(GetField<3>(bytes, 61));
  if (!ring_size || GetField<1>(bytes, 45) != 1 ||
      clc.token == linkgroup::Token{} || clc.qp.mtu < wr::Mtu::k256 ||
      clc.qp.mtu > wr::Mtu::k4096) {
    return std::nullopt;
  }
  clc.ring_size = *ring_size;
  return clc;
}

size_t Clc::Encode(MutableBytes out) const {
  const size_t size = SizeOf(type);
  std::fill_n(out.begin(), size, std::byte{0});
  PutField<4>(out, 0, kEyeCatcher);
  PutField<1>(out, 4, type);
  PutField<2>(out, 5, size);
  PutField<1>(out, 7, kVersion1 | (first_contact ? kFirstContact : 0));
  PutField<8>(out, 8, peer_id);
  PutField<4>(out, size - 4, kEyeCatcher);
  if (type == Type::kDecline) {
    PutField<4>(out, 16, reason);
    return size;
  }
  PutArray(out, 16, qp.address.gid);
  PutArray(out, 32, qp.address.mac);
  if (type == Type::kProposal) {
    PutField<4>(out, 40, timestamp);
    return size;
  }
  PutField<3>(out, 38, qp.qpn);
  PutField<4>(out, 41, rkey);
  PutField<1>(out, 45, 1);  // One element to a buffer.
  PutField<4>(out, 46, token);
  PutField<1>(out, 50,
              EncodeRingSize(ring_size) << 4 | static_cast<int>(qp.mtu));
  PutField<8>(out, 52, ring_address);
  PutField<3>(out, 61, qp.psn.value());
  return size;
}

}  // namespace smcsock
