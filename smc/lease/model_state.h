// All that the model knows of a connection. It has no padding and no pointers,
// so that two states are equal exactly when their bytes are.

#ifndef SMCSOCK_SMC_LEASE_MODEL_STATE_H_
#define SMCSOCK_SMC_LEASE_MODEL_STATE_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <stdexcept>
#include <type_traits>

namespace smcsock::model {

// An optional number is kept as its value plus one, as in a ring's header.
inline uint8_t Pack(std::optional<uint64_t> value) {
  return value ? *value + 1 : 0;
}
inline std::optional<uint64_t> Unpack(uint8_t word) {
  return word != 0 ? std::optional<uint64_t>(word - 1) : std::nullopt;
}

// A notice on the control channel, or a post on an RDMA link.
struct Message {
  enum Kind : uint8_t {
    kNone,
    kLeased,
    kMaySwitch,
    kEnding,
    kRelease,
    kStart,
    kByte,
  };

  uint32_t kind : 4 = kNone;
  // The fields of an Ending.
  uint32_t start : 4 = 0;
  uint32_t resend_from : 4 = 0;
  uint32_t end : 4 = 0;
  uint32_t request : 4 = 0;
  uint32_t resent : 8 = 0;
  uint32_t cut : 4 = 0;  // In a post of its own.
};

class Queue {
 public:
  bool empty() const { return messages_[0].kind == Message::kNone; }
  void Push(Message message) {
    const auto free = std::ranges::find_if(
        messages_, [](Message m) { return m.kind == Message::kNone; });
    if (free == messages_.end()) throw std::length_error("too many messages");
    *free = message;
  }
  Message Pop() {
    const Message first = messages_[0];
    std::shift_left(messages_.begin(), messages_.end(), 1);
    messages_.back() = {};
    return first;
  }

 private:
  std::array<Message, 10> messages_{};
};

// A RingHeader. The ring's bytes follow from where its writer switched.
struct Header {
  uint8_t produced = 0;
  uint8_t start = 0;
  uint8_t resend_from = 0;
  uint8_t end = 0;
  bool resent = false;
  uint8_t reverse_request = 0;
  uint8_t cut = 0;
  uint8_t consumed = 0;
  bool finished = false;
  uint8_t tcp_read = 0;
  uint8_t tcp_shown = 0;
  uint8_t outcome = 0;
  bool end_requested = false;
};

// A kernel socket. A byte's value is its offset in the application's stream.
struct Kernel {
  static constexpr uint8_t kPlenty = 0xff;

  std::array<uint8_t, 6> output{};
  uint8_t sent = 0;
  uint8_t arrived = 0;     // Of `output`, at the peer.
  uint8_t read = 0;        // Of the peer's.
  uint8_t room = kPlenty;  // In the send buffer.
  bool fin_sent = false;
  bool fin_received = false;
  bool reset_on_its_way = false;
  bool reset = false;   // By either end.
  bool purged = false;  // By this end, which drops the queued input.
  bool shut_for_reading = false;
  bool closed = false;
};

// What the application may be in the middle of.
enum class Call : uint8_t {
  kNone,
  kWrite,  // Its byte has landed in a ring that the reader may have left.
  kShutdownWrite,
  kShutdownRead,
  kShutdownBoth,
  kLeave,
  kClose,
  kCloseShared,      // The fork relatives have closed their copies already.
  kCloseToRelative,  // One of them goes on with the connection.
};

struct End {
  enum class Lease : uint8_t { kNotBegun, kRefused, kLeased, kTail, kOver };

  Queue notices;        // On their way to the peer.
  Queue posts;          // The same, on an RDMA link.
  Message refused;      // The latest Ending, if the link had no room for it.
  uint32_t driver = 0;  // See DriverTable.
  Header ring;          // The one that it reads.
  Kernel kernel;

  Lease lease = Lease::kNotBegun;
  bool keeps_tail = false;
  bool owes_release = false;
  bool awaits_writer = false;
  // A round of the driver's that has been interrupted.
  bool in_round = false;
  bool check_tcp = false;
  bool resend_blocked = false;

  // Its transport's writing side.
  uint8_t first_in_ring = 0;
  uint8_t produced = 0;
  uint8_t acknowledged = 0;
  bool sealed = false;  // The reader has chosen where the re-send starts.
  bool posts_lost = false;
  bool link_full = false;
  bool knows_link_failed = false;
  bool knows_channel_closed = false;

  // Its application.
  Call call = Call::kNone;
  uint8_t calls_made = 0;
  uint8_t written = 0;
  uint8_t delivered = 0;
  uint8_t readable_at_shutdown = 0;
  bool kept_error = false;
  bool saw_end = false;  // A clean one, or a reset.
  bool left = false;
  bool killed = false;
  bool waited_in_vain = false;  // For the peer, in order to leave.
  bool was_full = false;        // Its send buffer has held up a re-send.
  bool met_late_duplicate = false;
  bool died_as_owner = false;
  bool gave_up_on_full_link = false;
  uint8_t padding = 0;
};

struct State {
  bool operator==(const State& other) const {
    return std::memcmp(this, &other, sizeof(State)) == 0;
  }

  std::array<End, 2> ends;
  bool link_failed = false;
  bool channel_lost = false;
  uint16_t faults = 0;
};
static_assert(std::has_unique_object_representations_v<State>);

}  // namespace smcsock::model

#endif  // SMCSOCK_SMC_LEASE_MODEL_STATE_H_
