#include "linkgroup/llc.h"

namespace smcsock::linkgroup {
namespace {

constexpr uint8_t kReply = 0x80;
constexpr uint8_t kNoEyeCatcher = 0x03;
constexpr uint8_t kLinkRejected = 0x40;
constexpr uint8_t kNoAlternativePath = 1;
constexpr uint8_t kAllLinks = 0x40;
constexpr uint8_t kOrderly = 0x20;
constexpr uint8_t kRkeyRefused = 0x20;

}  // namespace

std::optional<Llc> Llc::Decode(Bytes bytes) {
  if (bytes.size() != wr::kMessageSize ||
      GetField<1>(bytes, 1) != wr::kMessageSize) {
    return std::nullopt;
  }
  const uint64_t flags = GetField<1>(bytes, 3);
  Llc llc{.type = static_cast<Type>(GetField<1>(bytes, 0)),
          .reply = (flags & kReply) != 0};
  switch (llc.type) {
    case Type::kConfirmLink:
      llc.qp.address = {GetArray<16>(bytes, 10), GetArray<6>(bytes, 4)};
      llc.qp.qpn = static_cast<wr::Qpn>(GetField<3>(bytes, 26));
      llc.link_number = GetField<1>(bytes, 29);
      return llc;
    case Type::kAddLink:
      llc.refused = (flags & kLinkRejected) != 0;
      llc.qp = {{GetArray<16>(bytes, 12), GetArray<6>(bytes, 4)},
                static_cast<wr::Qpn>(GetField<3>(bytes, 28)),
                wr::Psn(GetField<3>(bytes, 33)),
                static_cast<wr::Mtu>(GetField<1>(bytes, 32) & 0x0f)};
      llc.link_number = GetField<1>(bytes, 31);
      if (llc.qp.mtu < wr::Mtu::k256 || llc.qp.mtu > wr::Mtu::k4096) break;
      return llc;
    case Type::kDeleteLink:
      llc.all_links = (flags & kAllLinks) != 0;
      llc.link_number = GetField<1>(bytes, 4);
      llc.reason = GetField<4>(bytes, 5);
      return llc;
    case Type::kConfirmRkey:
      llc.refused = (flags & kRkeyRefused) != 0;
      llc.rkey = static_cast<wr::Rkey>(GetField<4>(bytes, 5));
      llc.address = GetField<8>(bytes, 9);
      return llc;
    case Type::kTestLink:
      llc.echo = GetArray<16>(bytes, 4);
      return llc;
    case Type::kDeleteRkey:
      if (GetField<1>(bytes, 4) != 1) break;
      llc.rkey = static_cast<wr::Rkey>(GetField<4>(bytes, 8));
      return llc;
  }
  return std::nullopt;
}

wr::Message Llc::Encode() const {
  wr::Message bytes{};
  uint8_t flags = reply ? kReply : 0;
  switch (type) {
    case Type::kConfirmLink:
      flags |= kNoEyeCatcher;
      PutArray(bytes, 4, qp.address.mac);
      PutArray(bytes, 10, qp.address.gid);
      PutField<3>(bytes, 26, qp.qpn);
      PutField<1>(bytes, 29, link_number);
      PutField<1>(bytes, 34, kMaxLinks);
      break;
    case Type::kAddLink:
      if (refused) {
        flags |= kLinkRejected;
        PutField<1>(bytes, 2, kNoAlternativePath);
      }
      PutArray(bytes, 4, qp.address.mac);
      PutArray(bytes, 12, qp.address.gid);
      PutField<3>(bytes, 28, qp.qpn);
      PutField<1>(bytes, 31, link_number);
      PutField<1>(bytes, 32, qp.mtu);
      PutField<3>(bytes, 33, qp.psn.value());
      break;
    case Type::kDeleteLink:
      if (all_links) flags |= kAllLinks | kOrderly;
      PutField<1>(bytes, 4, link_number);
      PutField<4>(bytes, 5, reason);
      break;
    case Type::kConfirmRkey:
      if (refused) flags |= kRkeyRefused;
      PutField<4>(bytes, 5, rkey);
      PutField<8>(bytes, 9, address);
      break;
    case Type::kTestLink:
      PutArray(bytes, 4, echo);
      break;
    case Type::kDeleteRkey:
      PutField<1>(bytes, 4, 1);
      PutField<4>(bytes, 8, rkey);
      break;
  }
  PutField<1>(bytes, 0, type);
  PutField<1>(bytes, 1, wr::kMessageSize);
  PutField<1>(bytes, 3, flags);
  return bytes;
}

}  // namespace smcsock::linkgroup
