// The reliable, ordered channel between the two processes of a link group. It
// can outlive the links, and they can outlive it.

#ifndef SMCSOCK_LINKGROUP_CONTROL_CHANNEL_H_
#define SMCSOCK_LINKGROUP_CONTROL_CHANNEL_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/bytes.h"
#include "base/private_fd.h"

namespace smcsock::linkgroup {

inline constexpr size_t kMaxControlMessage = 256;

// A message's first byte. Those from kFirstNotice on are smc/protocol's.
enum class ControlType : uint8_t {
  kMemoryGrant = 1,
  kNudge,
  kShutdown,
  kLiveness,       // Carries the file of smc/ring/liveness.h.
  kSharedChannel,  // Carries the file of smc/progress/shared_channel.h.
  kFirstNotice = 16,
};

struct ControlMessage {
  ControlType type() const { return static_cast<ControlType>(data[0]); }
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

  // After Receive has given kClosed: whether the peer is known to have read all
  // that we sent.
  virtual bool PeerReadEverything() const { return false; }
  // Whether a network lies under it, which can drop its packets without a word.
  virtual bool CanFallSilent() const { return false; }
  // Whether the peer's host has acknowledged nothing for seconds. It does
  // acknowledge for a process that is stopped.
  virtual bool Silent() const { return false; }
};

}  // namespace smcsock::linkgroup

#endif  // SMCSOCK_LINKGROUP_CONTROL_CHANNEL_H_
