#include "wr/link_failure.h"

namespace smcsock::wr {

FailureWords Describe(LinkFailure failure) {
  switch (failure) {
    case LinkFailure::kNone:
      return {"none", "it works"};
    case LinkFailure::kClosed:
      return {"closed", "this end closed it"};
    case LinkFailure::kNoPath:
      return {"no_path", "no path leads to the peer's port"};
    case LinkFailure::kRefused:
      return {"refused", "the driver refused a request"};
    case LinkFailure::kUnconfirmed:
      return {"unconfirmed", "the peer's messages do not arrive"};
    case LinkFailure::kRetryExceeded:
      return {"retry_exceeded", "the peer's port acknowledges nothing"};
    case LinkFailure::kPortDown:
      return {"port_down", "the port went down"};
    case LinkFailure::kDeviceRemoved:
      return {"device_removed", "the device was removed"};
    case LinkFailure::kAdapterError:
      return {"adapter_error", "the adapter reported an error"};
    case LinkFailure::kPeerDeleted:
      return {"peer_deleted", "it failed at the peer's end"};
    case LinkFailure::kProtocol:
      return {"protocol", "the peer broke the protocol"};
    case LinkFailure::kPacketLoss:
      return {"packet_loss", "it keeps losing packets"};
    case LinkFailure::kPeerGone:
      return {"peer_gone", "the peer process is gone"};
  }
  return {"unknown", "a reason from a later release"};
}

}  // namespace smcsock::wr
