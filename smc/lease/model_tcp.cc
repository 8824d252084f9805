#include "smc/lease/model_tcp.h"

#include <algorithm>

namespace smcsock::model {

bool Tcp::Send(uint8_t byte) {
  if (own().room == 0) return false;
  if (own().room != Kernel::kPlenty) --own().room;
  own().output.at(own().sent++) = byte;
  return true;
}

void Tcp::Close() {
  own().closed = true;
  if (queued() != 0) {
    RefuseInput();
  } else {
    own().fin_sent = true;
  }
}

void Tcp::Abort() {
  own().reset_on_its_way |= !own().reset;
  own().purged = true;
  Stop();
}

void Tcp::RefuseInput() {
  if (own().reset) return;
  self_.met_late_duplicate = true;
  own().reset_on_its_way = true;
  Stop();
}

// What has not been delivered is dropped.
void Tcp::Stop() {
  own().reset = true;
  own().room = Kernel::kPlenty;
  while (own().sent > own().arrived) own().output[--own().sent] = 0;
}

bool Tcp::Deliver() {
  Kernel& remote = peer_.kernel;
  if (own().reset_on_its_way) {
    own().reset_on_its_way = false;
    Tcp(peer_, self_).Stop();
    return true;
  }
  if (own().reset || remote.reset) return false;
  if (own().arrived < own().sent) {
    if (remote.closed || (remote.shut_for_reading && remote.fin_sent)) {
      Tcp(peer_, self_).RefuseInput();
    } else {
      ++own().arrived;
    }
    return true;
  }
  if (!own().fin_sent || remote.fin_received) return false;
  remote.fin_received = true;
  return true;
}

TcpInput::State Tcp::Look(uint64_t counted) {
  // As in tcp::LookAtInput, a reset without a FIN makes the offset too low.
  uint64_t offset = own().purged ? 0 : own().read;
  if (offset != 0 && own().reset && !own().fin_received) --offset;
  return {std::max(offset, counted), queued(), input_ended()};
}

size_t Tcp::Discard(size_t size) {
  size = std::min(size, queued());
  own().read += size;
  return size;
}

}  // namespace smcsock::model
