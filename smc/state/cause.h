// The option, flag or call that took a connection off its rings.

#ifndef SMCSOCK_SMC_STATE_CAUSE_H_
#define SMCSOCK_SMC_STATE_CAUSE_H_

#include <bit>
#include <cstdint>

namespace smcsock::state {

struct Cause {
  // The numbers are published: only append.
  enum class Kind : uint16_t {
    kNone,
    kSetOption,
    kGetOption,
    kIoctl,
    kFcntl,
    kSendFlags,
    kReceiveFlags,
    kControlMessage,
    kSystemCall,
    kNewSystemCall,  // One that the library does not know.
    kAsync,          // O_ASYNC.
  };

  template <typename Number>
  static Cause Of(Kind kind, Number number, int level = 0) {
    return {kind, static_cast<uint16_t>(level), static_cast<uint32_t>(number)};
  }
  // Connection::cause is one word, so that no reader sees half of a change.
  static Cause FromWord(uint64_t word) { return std::bit_cast<Cause>(word); }
  uint64_t word() const { return std::bit_cast<uint64_t>(*this); }

  explicit operator bool() const { return kind != Kind::kNone; }

  Kind kind = Kind::kNone;
  uint16_t level = 0;  // Of an option or a control message.
  uint32_t number = 0;
};

}  // namespace smcsock::state

#endif  // SMCSOCK_SMC_STATE_CAUSE_H_
