// What a socket knows of the SYN that opened its connection. Two processes in
// different network namespaces prove by it that they hold the two ends.
//
// A socket has a record only while SMCSOCK_SHARED_DIR is set, or on a host with
// RDMA, where the SYN shows a proxy.

#ifndef SMCSOCK_SMC_SOCKET_SYN_RECORD_H_
#define SMCSOCK_SMC_SOCKET_SYN_RECORD_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/clock.h"
#include "base/mutex.h"
#include "base/settings.h"
#include "base/signal_deferral.h"
#include "smc/protocol/four_tuple.h"
#include "smc/socket/socket.h"
#include "smc/socket/syn/segment.h"

namespace smcsock::syn {

inline bool Enabled() { return settings().shared_dir[0] != '\0'; }

// It changes under the socket's send lock. Only the atomic members may be read
// without that.
struct Record {
  enum class Stamp : uint8_t {
    kUnwanted,
    kWanted,   // On the next write that suits.
    kEchoing,  // The stamped bytes are not acknowledged, so echoes may come.
  };
  enum class Place : uint8_t { kUnknown, kThisNamespace, kElsewhere };

  struct Plain {
    // An opener's label and timestamp are only close to the true ones.
    std::optional<Fields> syn;

    // An opener's. See echo.h.
    Nanos connected_at = 0;  // 0 if we did not see the call.
    uint8_t destination = 0;
    bool never_stamp = false;
    uint8_t looks_left = 0;  // At writes that might suit.
    uint8_t requests = 0;
    uint32_t acks_before_stamp = 0;
    uint64_t stamp_end = 0;  // The stream's offset after the stamped write.

    // A listener's and an acceptor's. See saved.h.
    Nanos accepted_at = 0;  // 0 if we did not see the call.
    bool saving_is_decided = false;
    bool saving_is_ours = false;
    bool fetched = false;
    std::vector<std::byte> for_application;

    // The rendezvous's.
    uint8_t failed_proofs = 0;
    uint64_t refused_offer = 0;
  };

  Relaxed<uint32_t> generation;
  std::atomic<Stamp> stamp{Stamp::kUnwanted};
  std::atomic<uint64_t> last_drain{0};  // See DrainCount.
  Relaxed<Place> peer_place;
  // Says who has proven the other end. It is stored after `name`, with release.
  std::atomic<uint64_t> proven{0};
  // The tuple as the acceptor sees it, encoded.
  std::array<Relaxed<std::byte>, FourTuple::kWireSize> name;
  Plain plain;
};

// How many sockets of this process are kEchoing, or were when they closed.
inline constinit std::atomic<int> echoing_sockets{0};

// Null if the socket's present connection has none. Needs no lock: a record is
// reused with its Socket, and never freed.
inline Record* FindRecord(const Socket& socket) {
  Record* record = socket.syn_record.load(std::memory_order_acquire);
  return record != nullptr && record->generation == socket.generation()
             ? record
             : nullptr;
}

// Defers signals and holds the send lock. False if the socket has been closed;
// otherwise its descriptor stays open meanwhile.
class LockedRecord {
 public:
  explicit LockedRecord(Socket& socket);

  explicit operator bool() const { return record_ != nullptr; }
  Record& operator*() const { return *record_; }
  Record* operator->() const { return record_; }

 private:
  const SignalDeferral deferral_;
  const Lock lock_;
  Record* record_ = nullptr;
};

}  // namespace smcsock::syn

#endif  // SMCSOCK_SMC_SOCKET_SYN_RECORD_H_
