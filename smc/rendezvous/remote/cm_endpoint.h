// One rdma_cm id with its own event channel, used to ask a question of whoever
// listens at an address and port, or to be asked. Nothing here blocks.
//
// It uses the datagram port space, where a request and its refusal are one
// packet each and both carry private data. The connected space would need a
// queue pair number, and the peer's kernel disconnects any real connection
// whose number a request repeats.

#ifndef SMCSOCK_SMC_RENDEZVOUS_REMOTE_CM_ENDPOINT_H_
#define SMCSOCK_SMC_RENDEZVOUS_REMOTE_CM_ENDPOINT_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "base/bytes.h"
#include "base/reason.h"
#include "smc/protocol/four_tuple.h"
#include "smc/rendezvous/remote/cm_library.h"
#include "wr/types.h"

namespace smcsock::remote {

// Private data, padded with zeros.
using Note = std::array<std::byte, 48>;

// Where traffic to the peer leaves this host.
struct Route {
  std::string device;
  uint8_t port = 0;
  wr::Gid gid{};
};

class CmEndpoint {
 public:
  enum class Outcome : uint8_t { kPending, kAnswered, kUnreachable };

  CmEndpoint() = default;
  CmEndpoint(const CmEndpoint&) = delete;
  CmEndpoint& operator=(const CmEndpoint&) = delete;
  ~CmEndpoint() { Close(); }

  // Call one of the two, once. Listen gives kNegotiating if the port is taken.
  [[nodiscard]] Reason Listen(const Endpoint& local);
  [[nodiscard]] Reason Ask(Endpoint local, const Endpoint& peer,
                           const Note& question);
  void Close();

  // Readable when Serve or TakeAnswer has work.
  int fd() const { return channel_->fd; }
  // Answers some waiting questions. False if the device or address is gone.
  [[nodiscard]] bool Serve(absl::FunctionRef<Note(const Note&)> answer);
  // A host on which nobody listens there answers with zeros.
  [[nodiscard]] Outcome TakeAnswer(Note& answer);
  // Known once a question has been served or answered.
  const Route& route() const { return route_; }

 private:
  struct Event {
    rdma_cm_event_type type;
    int status;
    rdma_cm_id* id;
    Note note;
  };

  Reason Open();
  std::optional<Event> TakeEvent();
  void NoteRoute(const rdma_cm_id& id);
  bool SendQuestion();

  const CmLibrary* cm_ = nullptr;
  rdma_event_channel* channel_ = nullptr;
  rdma_cm_id* id_ = nullptr;
  Note question_{};
  Route route_;
};

}  // namespace smcsock::remote

#endif  // SMCSOCK_SMC_RENDEZVOUS_REMOTE_CM_ENDPOINT_H_
