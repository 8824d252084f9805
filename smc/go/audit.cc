#include "smc/go/audit.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <string_view>

#include "smc/go/function_table.h"
#include "smc/go/instruction.h"

namespace smcsock::go {
namespace {

using Shape = Site::Shape;

constexpr std::string_view kSyscall = "\x0f\x05";

// What is known to come just before a SYSCALL. A question mark is any byte.
struct Lead {
  std::string_view bytes;
  Shape shape;
};
constexpr auto kLeads = std::to_array<Lead>({
    {"\xb8????", Shape::kConstant},          // mov $N, %eax
    {"\x48\xc7\xc0????", Shape::kConstant},  // mov $N, %rax
    // mov %rcx, %rsi; mov %rbx, %rdi
    {"\x48\x89\xce\x48\x89\xdf", Shape::kRegisters},
    {"\x48\x8b\x44\x24?", Shape::kStack},  // mov N(%rsp), %rax
    // mov 8(%rsp), %rax; pop %r12
    {"\x48\x8b\x44\x24\x08\x41\x5c", Shape::kVfork},
});

// What is known about each byte of a function.
enum Mark : uint8_t { kStart = 1, kTarget = 2 };

bool MayCallKernel(Code code) {
  return std::ranges::any_of(
      std::to_array<std::string_view>({kSyscall, "\x0f\x34", "\xcd\x80"}),
      [code](std::string_view bytes) {
        return memmem(code.data(), code.size(), bytes.data(), bytes.size()) !=
               nullptr;
      });
}

std::optional<Site> Recognize(Code code, const std::vector<uint8_t>& marks,
                              size_t offset) {
  const auto same = [](char wanted, uint8_t byte) {
    return wanted == '?' || static_cast<uint8_t>(wanted) == byte;
  };
  for (const auto& [bytes, shape] : kLeads) {
    if (bytes.size() > offset) continue;
    const size_t first = offset - bytes.size();
    if ((marks[first] & kStart) == 0 ||
        !std::ranges::equal(bytes, code.subspan(first, bytes.size()), same)) {
      continue;
    }
    // A jump past the lead would bring another number, or skip our patch.
    for (size_t i = first + 1; i <= offset; ++i) {
      if ((marks[i] & kTarget) != 0) return std::nullopt;
    }
    const uint32_t number = shape == Shape::kConstant
                                ? *Load<uint32_t>(code, offset - sizeof number)
                                : 0;
    return Site{offset, bytes.size(), shape, number};
  }
  return std::nullopt;
}

}  // namespace

const char* Describe(Refusal refusal) {
  switch (refusal) {
    case Refusal::kNone:
      return "is a Go program";
    case Refusal::kUnknownTable:
      return "is a Go program whose function table smcsock cannot read";
    case Refusal::kUnknownRuntime:
      return "is a Go program from before 1.19, or with an unknown runtime";
    case Refusal::kUnknownCode:
      return "is a Go program with assembly code that smcsock cannot follow";
    case Refusal::kUnknownCall:
      return "is a Go program with a system call that smcsock does not know";
    case Refusal::kPlugins:
      return "is a Go program that can load plugins";
    case Refusal::kNoThreadSlot:
      return "is a Go program that cannot share its threads with glibc";
    case Refusal::kCannotPatch:
      return "is a Go program whose code smcsock may not change";
  }
  return "";
}

Refusal AuditFunction(uint64_t address, Code code, std::vector<Site>& sites) {
  if (code.empty() || !MayCallKernel(code)) return Refusal::kNone;
  std::vector<uint8_t> marks(code.size());
  std::vector<size_t> calls;
  bool jumps_anywhere = false;
  for (size_t offset = 0; offset < code.size();) {
    const std::optional<Instruction> next = Decode(code.subspan(offset));
    if (!next) return Refusal::kUnknownCode;
    marks[offset] |= kStart;
    if (next->kind == Instruction::Kind::kOldSyscall) {
      return Refusal::kUnknownCall;
    }
    if (next->kind == Instruction::Kind::kSyscall) {
      if (next->size != kSyscall.size()) return Refusal::kUnknownCall;
      calls.push_back(offset);
    }
    jumps_anywhere |= next->kind == Instruction::Kind::kIndirectJump;
    offset += next->size;
    const size_t target = offset + next->distance;
    if (next->kind == Instruction::Kind::kBranch && target < code.size()) {
      marks[target] |= kTarget;
    }
  }
  // A jump into an instruction makes its operand code, which we have not read.
  if (std::ranges::count(marks, kTarget) != 0 ||
      (jumps_anywhere && !calls.empty())) {
    return Refusal::kUnknownCode;
  }
  for (const size_t offset : calls) {
    std::optional<Site> site = Recognize(code, marks, offset);
    if (!site) return Refusal::kUnknownCall;
    site->address += address;
    sites.push_back(*site);
  }
  return Refusal::kNone;
}

Audit AuditProgram(const Image& image) {
  const std::optional<FunctionTable> table = FunctionTable::Find(image);
  if (!table) return {Refusal::kUnknownTable};
  Audit audit{.text_address = table->text_address(),
              .text_size = table->text().size()};
  for (size_t i = 0; i < table->size(); ++i) {
    const std::optional<FunctionTable::Function> function = table->Get(i);
    if (!function) return {Refusal::kUnknownTable};
    // Go's compiler has no way to emit a system call.
    if (!function->is_assembly) continue;
    const Refusal refusal =
        AuditFunction(function->address, function->code, audit.sites);
    // An old runtime has unknown calls too, but its age says more.
    if (refusal != Refusal::kNone) audit.refusal = refusal;
  }
  // This also shows that the table flags assembly code where we look.
  if (std::ranges::count(audit.sites, Shape::kRegisters, &Site::shape) == 0) {
    return {Refusal::kUnknownRuntime};
  }
  // A plugin would bring code that has had no audit.
  if (launch::FindSegment(image.segments(), PT_INTERP) != nullptr &&
      table->HasFunction("plugin.lastmoduleinit")) {
    return {Refusal::kPlugins};
  }
  return audit;
}

}  // namespace smcsock::go
