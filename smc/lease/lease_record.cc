#include "smc/lease/lease_record.h"

#include <utility>

#include "base/log.h"
#include "smc/state/family.h"

namespace smcsock {

void LeaseRecord::Publish(state::Connection& record, size_t send_size,
                          size_t receive_size, Reason reason) {
  const bool up = send_size + receive_size != 0;
  const bool was_up = state::Get(record.mode) != state::Mode::kTcp;
  state::Set(record.sent.ring_size, send_size);
  state::Set(record.received.ring_size, receive_size);
  state::Set(record.sent.ring_used, 0);
  state::Set(record.received.ring_used, 0);
  state::Set(record.group_id, up ? group_id_ : 0);
  state::Set(record.link_number, up ? link_number_ : 0);
  state::Set(record.mode, up ? mode_ : state::Mode::kTcp);

  state::Header& header = state::header();
  if (up && !std::exchange(ever_up_, true)) {
    SMCSOCK_LOG(kInfo, "fd %d is upgraded", state::Get(record.fd));
    if (state::Get(record.upgrades) == 0) {
      state::Add(header.connections_accelerated);
    }
    state::Bump(record.upgrades);
    state::Add(header.upgrades);
  } else if (was_up && !up) {
    state::Set(record.reason, reason);
    state::Bump(record.hand_backs);
    state::Add(
        header.hand_backs[static_cast<size_t>(reason) % state::kMaxReasons]);
  }
  state::family::Report(record);
}

}  // namespace smcsock
