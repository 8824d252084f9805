// What a process publishes for smcctl, in a memfd that the same user or root
// opens through /proc/PID/fd. The process never waits for a reader, so values
// may be torn or stale; and a reader must not trust any of them.
//
// The file is a Header, then blocks of kBlockSize bytes. It only grows. A
// process has none until it has listened or had a TCP connection. Addresses are
// left out, because they would cost each connection system calls: a reader
// finds them from the descriptor, in /proc/PID/fd and /proc/PID/net/tcp.

#ifndef SMCSOCK_SMC_STATE_LAYOUT_H_
#define SMCSOCK_SMC_STATE_LAYOUT_H_

#include <array>
#include <cstddef>
#include <cstdint>

namespace smcsock::state {

inline constexpr const char* kMemfdName = "smcsock-state";
inline constexpr uint64_t kMagic = 0x6b636f73636d73;  // "smcsock"
// Of the Header in the library's own data, which serves until there is a file.
inline constexpr uint64_t kStandInMagic = 0xd17a9e5c6b636f73;
// Raised when a field moves or changes meaning; not when a reserved one is
// used.
inline constexpr uint32_t kVersion = 2;
inline constexpr size_t kHeaderSize = 4096;
inline constexpr size_t kBlockSize = 256;
inline constexpr size_t kMaxReasons = 128;
inline constexpr size_t kMaxLinks = 2;
inline constexpr size_t kMaxPausedPorts = 64;

enum class Mode : uint8_t { kTcp, kShm, kRdma };
enum class Role : uint8_t { kClient, kServer };
// The first byte of every block. A closed connection's block still counts in
// the totals, and is used again only for another connection.
enum class Kind : uint8_t { kFree, kConnection, kGroup, kLink, kClosed };

struct Traffic {
  uint64_t tcp_bytes;  // Only what the application moved; no re-sent bytes.
  uint64_t shm_bytes;
  uint64_t rdma_bytes;
};

inline constexpr std::array kPaths = {&Traffic::tcp_bytes, &Traffic::shm_bytes,
                                      &Traffic::rdma_bytes};

// Which connections stay on TCP. This is the only part that smcctl writes.
struct Pause {
  uint32_t generation;  // Raised by each change; 0 if there has been none.
  // The process that smcctl wrote it to. A fork child's copy names an ancestor.
  int32_t pid;
  uint32_t all;
  // The exceptions to `all`, at either end of a connection. 0 is a free slot.
  std::array<uint16_t, kMaxPausedPorts> ports;
};

struct Header {
  uint64_t magic;
  uint32_t version;
  uint32_t reserved;
  uint64_t ring_bytes;  // Allocated now.
  uint64_t ring_budget;
  uint64_t connections_opened;
  uint64_t connections_accelerated;  // Upgraded at least once.
  uint64_t upgrades;
  uint64_t resets;  // Because bytes could not be delivered.
  // Add the blocks' counts to these for a total.
  Traffic sent;
  Traffic received;
  uint64_t ring_full_stalls;
  uint64_t wakeups;
  uint64_t posts;
  uint64_t work_requests;
  uint64_t send_completions;
  uint64_t receive_completions;
  // Indexed by Reason.
  std::array<uint64_t, kMaxReasons> hand_backs;
  // Connections that ended without ever being upgraded.
  std::array<uint64_t, kMaxReasons> fallbacks;
  uint64_t upgrades_paid;  // Those that saved more than they cost.
  uint64_t own_resets;     // Where TCP would have carried on.
  uint64_t peer_death_resets;
  // Odd while a link's counts are moving from its block to this header.
  uint64_t link_moves;
  uint64_t family_id;  // See family_layout.h.
  Pause pause;
  // The progress thread reads `pause` when the pipe at this descriptor loses a
  // writer. 0 if there is no such thread, and so no ring.
  int32_t pause_bell;
  uint32_t pause_obeyed;  // The last generation that it has acted on.
  alignas(64) uint64_t spin_nanos;
};

// The sending and receiving threads each write their own cache line.
struct alignas(64) Direction {
  Traffic traffic;
  uint64_t ring_full_stalls;  // Sending only.
  uint32_t ring_size;         // 0 on TCP.
  uint32_t ring_used;         // As this end last saw it.
  Traffic reported;  // The part of `traffic` that the family's totals have.
};

// What a block's earlier connections have counted. A count moves here in three
// steps: the sum is stored with kMoving, the source is zeroed, and kMoving is
// cleared. So a reader can always tell whether to add the source.
struct Earlier {
  static constexpr uint64_t kMoving = uint64_t{1} << 63;

  Traffic sent;
  Traffic received;
  uint64_t ring_full_stalls;
};

struct Connection {
  Kind kind;
  Mode mode;
  uint8_t reason;  // A Reason; meaningful on TCP.
  uint8_t link_number;
  int32_t fd;         // One of its descriptors.
  uint64_t serial;    // Unique in the process; tells a reused block apart.
  uint32_t group_id;  // 0 on TCP.
  uint32_t upgrades;
  uint32_t hand_backs;
  uint64_t cause;  // A Cause: the detail of some reasons.
  Direction sent;
  Direction received;
  Earlier earlier;
};

enum class Control : uint8_t { kOpen, kSilent, kClosed };

struct FailedLink {
  uint8_t number;  // 0 if the entry is unused.
  uint8_t port;
  uint8_t cause;                // A wr::LinkFailure.
  std::array<char, 45> device;  // Padded with zeros.
};

struct Group {
  Kind kind;
  Mode mode;  // kShm or kRdma: the provider is "shm" or "verbs".
  Role role;
  uint8_t most_links;  // The most that it has had at once.
  uint32_t id;         // From 1; unique in the process.
  uint32_t connections;
  int32_t peer_pid;                      // 0 if remote or hidden.
  std::array<uint8_t, 16> peer_address;  // IPv6 or v4-mapped.
  // The control connection. Its address and ports are 0 on one host.
  std::array<uint8_t, 16> control_address;
  uint16_t control_port;
  uint16_t peer_control_port;
  Control control;
  std::array<FailedLink, 3> failed_links;  // The latest come last.
};

struct Link {
  Kind kind;
  uint8_t number;
  uint8_t qp_state;  // A wr::QpState.
  uint8_t port;
  uint32_t group_id;
  std::array<char, 64> device;  // Padded with zeros.
  std::array<uint8_t, 16> gid;
  std::array<uint8_t, 16> peer_gid;
  uint32_t qpn;
  uint32_t peer_qpn;
  uint32_t psn;  // The initial ones, as exchanged.
  uint32_t peer_psn;
  uint32_t mtu;  // In bytes.
  uint32_t connections;
  // The rest of the remembered attributes.
  uint32_t access;
  uint32_t max_send_wr;
  uint32_t max_recv_wr;
  uint32_t max_inline_data;
  uint16_t pkey_index;
  uint8_t max_rd_atomic;
  uint8_t max_dest_rd_atomic;
  uint8_t min_rnr_timer;
  uint8_t timeout;
  uint8_t retry_cnt;
  uint8_t rnr_retry;
  // Its pool.
  uint32_t rings_in_use;
  uint32_t rings_free;
  uint64_t ring_bytes;
  // The resolved path.
  uint32_t flow_label;
  uint16_t pkey;
  uint8_t traffic_class;
  uint8_t service_level;
  uint8_t hop_limit;
  uint8_t packet_lifetime;
  uint8_t global_route;
  uint8_t gid_index;
  // Written on the data path.
  alignas(64) uint64_t posts;
  uint64_t work_requests;
  uint64_t send_completions;
  uint64_t receive_completions;
  uint64_t wakeups;                // Events taken from the completion channel.
  std::array<char, 16> interface;  // The GID's. Padded with zeros.
};

static_assert(sizeof(Header) <= kHeaderSize);
static_assert(sizeof(Connection) <= kBlockSize && sizeof(Group) <= kBlockSize &&
              sizeof(Link) <= kBlockSize);

}  // namespace smcsock::state

#endif  // SMCSOCK_SMC_STATE_LAYOUT_H_
