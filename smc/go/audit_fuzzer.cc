// No file may make the readers of executables leave it, and every site that the
// audit accepts must be a SYSCALL, apart from the others, in one segment.

#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "smc/go/audit.h"
#include "smc/go/image.h"
#include "smc/go/test_program.h"
#include "smc/launch/elf_file.h"
#include "smc/launch/program.h"

namespace smcsock::go {
namespace {

void Check(const TestProgram& program) {
  launch::InterpreterPath loader{};
  launch::KindOfElf(program, loader);
  const launch::ElfFile elf(program);
  elf.IsMappable(program.file.size());
  const Image image(elf.segments(), program.file);
  const Audit audit = AuditProgram(image);
  if (audit.refusal != Refusal::kNone) return;
  const Code text = image.At(audit.text_address, audit.text_size);
  uint64_t free_from = 0;
  for (const Site& site : audit.sites) {
    const uint64_t offset = site.address - audit.text_address;
    if (Load<uint16_t>(text, offset) != 0x050f ||
        offset < free_from + site.lead) {
      std::abort();
    }
    free_from = offset + sizeof(uint16_t);
  }
}

void Fuzz(Code input) {
  // The input as a whole file.
  TestProgram program("");
  program.file.assign(input.begin(), input.end());
  Check(program);

  // As a function of a sound program.
  constexpr size_t kRoom = TestProgram::kHeader - TestProgram::kCode;
  Check(TestProgram({reinterpret_cast<const char*>(input.data()),
                     std::min(input.size(), kRoom)}));

  // As damage to a sound program: a place and a byte, over and over.
  constexpr size_t kMostChanges = 16;
  program = TestProgram("\xb8\x01\x01\x01\x01\x0f\x05\xc3");
  for (size_t i = 0; i < kMostChanges && 3 * i + 2 < input.size(); ++i) {
    program.file[*Load<uint16_t>(input, 3 * i) % TestProgram::kSize] =
        input[3 * i + 2];
    Check(program);
  }
}

}  // namespace
}  // namespace smcsock::go

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  smcsock::go::Fuzz({data, size});
  return 0;
}
