// The vocabulary of work requests. Names and numbers follow libibverbs.

#ifndef SMCSOCK_WR_TYPES_H_
#define SMCSOCK_WR_TYPES_H_

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

namespace smcsock::wr {

enum class Lkey : uint32_t {};
enum class Rkey : uint32_t {};
enum class Qpn : uint32_t {};  // 24 bits.
using Gid = std::array<uint8_t, 16>;
using Mac = std::array<uint8_t, 6>;

// The length of the prefix that two GIDs share.
constexpr int CommonBits(const Gid& a, const Gid& b) {
  int bits = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    bits += std::countl_zero(static_cast<uint8_t>(a[i] ^ b[i]));
    if (a[i] != b[i]) break;
  }
  return bits;
}

// A packet sequence number: 24 bits, and it wraps.
class Psn {
 public:
  constexpr Psn() = default;
  constexpr explicit Psn(uint64_t value)
      : value_(static_cast<uint32_t>(value & 0xffffff)) {}
  constexpr uint32_t value() const { return value_; }
  constexpr Psn operator+(uint32_t packets) const {
    return Psn(value_ + packets);
  }
  constexpr bool operator==(const Psn&) const = default;

 private:
  uint32_t value_ = 0;
};

enum class Mtu : uint8_t { k256 = 1, k512, k1024, k2048, k4096 };
constexpr uint32_t MtuBytes(Mtu mtu) { return 128U << static_cast<int>(mtu); }

enum class QpState : uint8_t { kReset, kInit, kRtr, kRts, kErr = 6 };

enum Access : uint32_t { kLocalWrite = 1 << 0, kRemoteWrite = 1 << 1 };

enum QpAttrMask : uint32_t {
  kQpState = 1 << 0,
  kQpAccessFlags = 1 << 3,
  kQpPkeyIndex = 1 << 4,
  kQpPort = 1 << 5,
  kQpAv = 1 << 7,
  kQpPathMtu = 1 << 8,
  kQpTimeout = 1 << 9,
  kQpRetryCnt = 1 << 10,
  kQpRnrRetry = 1 << 11,
  kQpRqPsn = 1 << 12,
  kQpMaxRdAtomic = 1 << 13,
  kQpMinRnrTimer = 1 << 15,
  kQpSqPsn = 1 << 16,
  kQpMaxDestRdAtomic = 1 << 17,
  kQpDestQpn = 1 << 20,
};

// What each step up requires.
inline constexpr uint32_t kInitMask =
    kQpState | kQpPkeyIndex | kQpPort | kQpAccessFlags;
inline constexpr uint32_t kRtrMask = kQpState | kQpAv | kQpPathMtu |
                                     kQpDestQpn | kQpRqPsn |
                                     kQpMaxDestRdAtomic | kQpMinRnrTimer;
inline constexpr uint32_t kRtsMask = kQpState | kQpTimeout | kQpRetryCnt |
                                     kQpRnrRetry | kQpSqPsn | kQpMaxRdAtomic;

// Where a port is. On InfiniBand, which has no MAC, the last two bytes of
// `mac` hold the LID.
struct Address {
  Gid gid{};
  Mac mac{};
  bool operator==(const Address&) const = default;
};

// How packets reach a peer, as the kernel or the subnet manager has resolved
// it.
struct Path {
  uint32_t flow_label = 0;
  uint16_t pkey = 0xffff;
  uint16_t dlid = 0;  // On InfiniBand: the peer's LID, or a router's.
  uint8_t traffic_class = 0;
  uint8_t service_level = 0;
  uint8_t hop_limit = 0;
  uint8_t packet_lifetime = 0;  // 4.096 us times 2 to this power.
  Mtu mtu = Mtu::k4096;
};

// Why a link ended. The numbers are published for smcctl: only append.
enum class LinkFailure : uint8_t {
  kNone,
  kClosed,
  kNoPath,
  kRefused,
  kUnconfirmed,
  kRetryExceeded,
  kPortDown,
  kDeviceRemoved,
  kAdapterError,
  kPeerDeleted,
  kProtocol,
  kPacketLoss,
  kPeerGone,
};

struct QpAttr {
  QpState state = QpState::kReset;
  uint32_t access = 0;
  uint16_t pkey_index = 0;
  uint8_t port = 0;
  Address dest;  // kQpAv. The source is the Device's own port and GID.
  Mtu path_mtu = Mtu::k256;
  Qpn dest_qpn{};
  Psn rq_psn;
  Psn sq_psn;
  uint8_t max_dest_rd_atomic = 0;
  uint8_t max_rd_atomic = 0;
  uint8_t min_rnr_timer = 0;
  uint8_t timeout = 0;
  uint8_t retry_cnt = 0;
  uint8_t rnr_retry = 0;
};

struct QpCapacity {
  uint32_t max_send_wr = 0;
  uint32_t max_recv_wr = 0;
  uint32_t max_inline_data = 0;
};

// One scatter/gather element is all that a work request takes.
struct Sge {
  std::byte* address = nullptr;
  uint32_t length = 0;
  Lkey lkey{};  // Ignored with kInline.
};

enum class Opcode : uint8_t { kRdmaWrite, kSend, kRecv };

enum SendFlags : uint8_t {
  kSignaled = 1 << 1,
  kSolicited = 1 << 2,
  kInline = 1 << 3,
};

struct SendWr {
  uint64_t wr_id = 0;
  const SendWr* next = nullptr;
  Opcode opcode = Opcode::kSend;
  uint8_t flags = 0;
  Sge sge;
  uint64_t remote_address = 0;  // For kRdmaWrite.
  Rkey rkey{};
};

struct RecvWr {
  uint64_t wr_id = 0;
  const RecvWr* next = nullptr;
  Sge sge;
};

enum class Status : uint8_t {
  kSuccess,
  kLocalLengthError,
  kLocalProtectionError,
  kFlushed,
  kRemoteInvalidRequest,
  kRemoteAccessError,
  kRetryExceeded,
  kRnrRetryExceeded,
  kOtherError,
};

// On failure only wr_id, status and qpn are valid.
struct Completion {
  uint64_t wr_id;
  Qpn qpn;
  uint32_t byte_length;
  Status status;
  Opcode opcode;
};

}  // namespace smcsock::wr

#endif  // SMCSOCK_WR_TYPES_H_
