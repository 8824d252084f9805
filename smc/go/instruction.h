// Finds where an x86-64 instruction ends, and where it may jump to.

#ifndef SMCSOCK_SMC_GO_INSTRUCTION_H_
#define SMCSOCK_SMC_GO_INSTRUCTION_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "smc/go/image.h"

namespace smcsock::go {

struct Instruction {
  enum class Kind : uint8_t {
    kPlain,
    kBranch,  // A jump or a call, by `distance` from the instruction's end.
    kIndirectJump,
    kSyscall,
    kOldSyscall,  // INT 0x80 or SYSENTER.
  };

  size_t size;
  Kind kind;
  int32_t distance;
};

// Decodes the start of `code`. Null if that is unknown or cut short.
std::optional<Instruction> Decode(Code code);

}  // namespace smcsock::go

#endif  // SMCSOCK_SMC_GO_INSTRUCTION_H_
