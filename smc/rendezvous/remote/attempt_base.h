// What an offer and a probe have in common.

#ifndef SMCSOCK_SMC_RENDEZVOUS_REMOTE_ATTEMPT_BASE_H_
#define SMCSOCK_SMC_RENDEZVOUS_REMOTE_ATTEMPT_BASE_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "base/clock.h"
#include "base/private_fd.h"
#include "base/reason.h"
#include "smc/key/key_file.h"
#include "smc/protocol/four_tuple.h"
#include "smc/rendezvous/remote/handshake.h"
#include "smc/rendezvous/remote/peer_history.h"
#include "smc/rendezvous/rendezvous.h"
#include "wr/verbs/cm_id.h"

namespace smcsock::remote {

class AttemptBase : public Attempt {
 public:
  static Started Start(std::unique_ptr<AttemptBase> attempt);

  int fd() const final { return epoll_.get(); }
  bool over() const final { return over_; }
  Reason reason() const final;

 protected:
  using Note = wr::CmId::Note;
  using Event = wr::CmId::Event;

  // The probe asks with port 0. The offer answers with its control port.
  static constexpr size_t kPortAt = 4;

  AttemptBase(const FourTuple& tuple, Role role) : tuple_(tuple), role_(role) {}

  // Makes cm_ listen or ask.
  virtual Reason Begin() = 0;

  // Binds `id` to our address, and checks the device that has it.
  Reason Bind(wr::CmId& id, uint16_t port) const;
  // Binds `id` and has it look for the path to the peer.
  Reason Resolve(wr::CmId& id) const;
  // The private data that names this connection.
  Note MakeNote(uint16_t port) const;
  bool Watch(int fd, uint32_t events);
  void Unwatch(int fd);
  Handshake BeginHandshake(PrivateFd socket) const;
  // Ends the attempt, and gives the peer unless the device cannot be opened.
  std::optional<FoundPeer> Succeed(
      std::unique_ptr<linkgroup::ControlChannel> channel, wr::Route route);
  void End(Reason reason);
  void RecordSetback(Setback setback) const;
  // Whether it was given the time to succeed, and did not.
  bool TimedOut() const;

  const FourTuple tuple_;
  wr::CmId cm_;
  Reason reason_ = Reason::kNoAnswer;
  // Since when both ends have known the control port, with no call through.
  Nanos awaiting_call_since_ = kNever;

 private:
  const Endpoint& peer() const {
    return role_ == Role::kOpener ? tuple_.acceptor : tuple_.opener;
  }
  const Endpoint& self() const {
    return role_ == Role::kOpener ? tuple_.opener : tuple_.acceptor;
  }
  Reason Prepare();
  // What this attempt has found out by itself.
  Reason Finding() const;

  const Role role_;
  key::Key key_{};
  // Not kNone if key_ is made up, so that the peer learns what is wrong.
  Reason key_fault_ = Reason::kNone;
  Reason earlier_finding_ = Reason::kNone;
  PrivateFd epoll_;
  Nanos started_ = Now();
  bool over_ = false;
};

}  // namespace smcsock::remote

#endif  // SMCSOCK_SMC_RENDEZVOUS_REMOTE_ATTEMPT_BASE_H_
