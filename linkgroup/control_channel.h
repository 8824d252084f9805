// The reliable, ordered channel between the two processes of a link group. It
// outlives the links, and its end tells that the peer is gone.

#ifndef SMCSOCK_LINKGROUP_CONTROL_CHANNEL_H_
#define SMCSOCK_LINKGROUP_CONTROL_CHANNEL_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/bytes.h"
#include "base/private_fd.h"

namespace smcsock::linkgroup {

inline constexpr size_t kMaxControlMessage = 256;

struct ControlMessage {
  Bytes bytes() const { return Bytes(data).first(size); }

  std::array<std::byte, kMaxControlMessage> data{};
  size_t size = 0;
  PrivateFd fd;  // Only on one host, and only if there was room for it.
};

// Never blocks. One thread may send while another receives.
class ControlChannel {
 public:
  enum class Result : uint8_t {
    kDone,
    kWouldBlock,
    kClosed,  // Also for a message that is too long or fails its MAC.
  };

  virtual ~ControlChannel() = default;

  // For epoll. Level-triggered input is exact: Receive buffers no whole
  // message.
  virtual int fd() const = 0;
  // Takes the whole message, or none of it. `fd` is -1 or is passed along.
  [[nodiscard]] virtual Result Send(Bytes message, int fd) = 0;
  // Writes what an earlier Send took but the socket did not.
  [[nodiscard]] virtual Result Flush() { return Result::kDone; }
  // Whether what has been written would survive our closing.
  virtual bool Delivered() const { return true; }
  [[nodiscard]] virtual Result Receive(ControlMessage& message) = 0;
};

}  // namespace smcsock::linkgroup

#endif  // SMCSOCK_LINKGROUP_CONTROL_CHANNEL_H_
