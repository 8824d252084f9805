// Tells from a program's file whether the preload can reach it. Nothing here
// allocates or locks, so a vfork child may call it.

#ifndef SMCSOCK_SMC_LAUNCH_PROGRAM_H_
#define SMCSOCK_SMC_LAUNCH_PROGRAM_H_

#include <array>
#include <cstdint>
#include <span>

#include "smc/launch/elf_file.h"

namespace smcsock::launch {

enum class Kind : uint8_t {
  kOrdinary,  // Also whatever cannot be read, or run.
  kStaticGo,
  kStaticGoWithLibc,
  kStatic,
  // The preload makes these fail or complain.
  kOtherLibc,
  kOtherProcessor,
  // The dynamic loader ignores the preload in these.
  kSetuid,
  kSetgid,
  kCapabilities,
};

// The kernel reads this much of a script's first line.
using InterpreterPath = std::array<char, 256>;

struct Program {
  Kind kind = Kind::kOrdinary;
  // Empty unless it is a script. `kind` is then that of this interpreter.
  InterpreterPath interpreter{};
};

Program Inspect(const char* path);

// What the headers alone say. If the answer depends on the program's dynamic
// loader, then `loader` names that, and is empty otherwise.
Kind KindOfElf(ReadFile read, InterpreterPath& loader);

// Finds `name`, which has no slash, as execvp does.
[[nodiscard]] bool FindOnPath(const char* name, std::span<char> found);

bool IsExecutable(const char* path);

// Whether the library in LD_PRELOAD would make it complain or fail.
inline bool CannotLoadUs(Kind kind) {
  return kind == Kind::kOtherLibc || kind == Kind::kOtherProcessor;
}

// Words that follow the program's name. Null for an ordinary one.
const char* Obstacle(Kind kind);

}  // namespace smcsock::launch

#endif  // SMCSOCK_SMC_LAUNCH_PROGRAM_H_
