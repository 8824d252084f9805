// One id of the kernel's RDMA connection manager, with its own event channel.
// Nothing here blocks. Call LoadVerbs first.
//
// It writes the commands of <rdma/rdma_user_cm.h> itself. librdmacm would wait
// for the ibacm daemon, and keeps a context and descriptors in globals that the
// application shares.
//
// It uses the datagram port space, where a request and its refusal are one
// packet each and both carry private data. The connected space would need a
// queue pair number, and the peer's kernel disconnects any real connection
// whose number a request repeats.

#ifndef SMCSOCK_WR_VERBS_CM_ID_H_
#define SMCSOCK_WR_VERBS_CM_ID_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/private_fd.h"
#include "wr/types.h"
#include "wr/verbs/port_choice.h"

namespace smcsock::wr {

inline constexpr const char* kCmDevice = "/dev/infiniband/rdma_cm";

// Calls that return int give 0 or an errno value. Addresses are IPv6 or
// v4-mapped.
class CmId {
 public:
  // Private data, padded with zeros.
  using Note = std::array<std::byte, 48>;

  struct Event {
    enum class Kind : uint8_t {
      kPathFound,
      kQuestion,
      kAnswer,  // A host on which nobody listens there answers with zeros.
      kFailure,
      kOther,
    };
    Kind kind = Kind::kOther;
    uint32_t asker = 0;  // For Answer.
    Note note{};
  };

  CmId() = default;
  ~CmId() { Close(); }
  CmId(const CmId&) = delete;
  CmId& operator=(const CmId&) = delete;

  // First, and once. Port 0 picks one. Gives ENODEV if no device has the
  // address, and EPROTONOSUPPORT for iWARP, where Listen would open a TCP port.
  [[nodiscard]] int Bind(const Gid& address, uint16_t port);
  [[nodiscard]] int Listen(int backlog);
  // Leads to kPathFound or kFailure. Obeys SMCSOCK_RDMA_TOS.
  [[nodiscard]] int Resolve(const Gid& address, uint16_t port);
  // After kPathFound. Leads to kAnswer or kFailure.
  [[nodiscard]] int Ask(const Note& question);
  // Every kQuestion needs one.
  void Answer(uint32_t asker, const Note& answer);
  void Close();

  // Readable while an event waits.
  int fd() const { return channel_.get(); }
  std::optional<Event> TakeEvent();
  // The device and port are known after Bind, and the rest after kPathFound.
  const Route& route() const { return route_; }

 private:
  template <typename Command>
  int Run(uint32_t code, const Command& command, size_t response_size = 0);
  void Destroy(uint32_t id);
  int FindDevice();
  int ReadPath();

  PrivateFd channel_;
  std::optional<uint32_t> id_;
  Gid address_{};
  Route route_;
};

}  // namespace smcsock::wr

#endif  // SMCSOCK_WR_VERBS_CM_ID_H_
