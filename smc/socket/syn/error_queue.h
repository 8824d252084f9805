// The kernel's side of an echo: asking for one, and taking it off the queue.

#ifndef SMCSOCK_SMC_SOCKET_SYN_ERROR_QUEUE_H_
#define SMCSOCK_SMC_SOCKET_SYN_ERROR_QUEUE_H_

#include <sys/socket.h>

#include <array>
#include <cstddef>
#include <optional>

#include "smc/socket/syn/segment.h"

namespace smcsock::syn {

// The control message that stamps a write.
class StampRequest {
 public:
  StampRequest();
  // With no data yet.
  msghdr header() {
    return {.msg_control = bytes_.data(), .msg_controllen = bytes_.size()};
  }

 private:
  alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(int))> bytes_{};
};

struct Echoes {
  bool any = false;
  std::optional<Segment> last;  // Of those that could be parsed.
};
// Empties the error queue.
Echoes TakeEchoes(int fd);

}  // namespace smcsock::syn

#endif  // SMCSOCK_SMC_SOCKET_SYN_ERROR_QUEUE_H_
