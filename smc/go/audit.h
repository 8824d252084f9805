// Finds every system call in a Go program's own code.
//
// One call that went straight to the kernel would pass the bytes in a ring. So
// if anything is unknown, the program is refused and nothing is patched.

#ifndef SMCSOCK_SMC_GO_AUDIT_H_
#define SMCSOCK_SMC_GO_AUDIT_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "smc/go/image.h"

namespace smcsock::go {

enum class Refusal : uint8_t {
  kNone,
  kUnknownTable,
  kUnknownRuntime,
  kUnknownCode,
  kUnknownCall,
  kPlugins,
  kNoThreadSlot,
  kCannotPatch,
};

// Words that follow the program's name.
const char* Describe(Refusal refusal);

// A SYSCALL instruction.
struct Site {
  enum class Shape : uint8_t {
    kConstant,   // It always makes the call `number`.
    kRegisters,  // The runtime's Syscall6, which most calls go through.
    kStack,      // The number is an argument on the stack.
    kVfork,      // The same, in a function that may return twice.
  };

  uint64_t address;
  // This many bytes before it, at least five, are instructions that can run at
  // any address. Control enters them only at the first.
  size_t lead;
  Shape shape;
  uint32_t number;
};

struct Audit {
  Refusal refusal = Refusal::kNone;
  std::vector<Site> sites;  // Complete only without a refusal.
  uint64_t text_address = 0;
  uint64_t text_size = 0;
};

// Adds the sites of one function of assembly code.
[[nodiscard]] Refusal AuditFunction(uint64_t address, Code code,
                                    std::vector<Site>& sites);

[[nodiscard]] Audit AuditProgram(const Image& image);

}  // namespace smcsock::go

#endif  // SMCSOCK_SMC_GO_AUDIT_H_
