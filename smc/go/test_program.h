// The file of a tiny static program with Go's tables, for tests.

#ifndef SMCSOCK_SMC_GO_TEST_PROGRAM_H_
#define SMCSOCK_SMC_GO_TEST_PROGRAM_H_

#include <elf.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <vector>

#include "smc/go/audit.h"
#include "smc/go/image.h"
#include "smc/launch/elf_file.h"

namespace smcsock::go {

// It has two functions: the runtime's Syscall6, and `code`.
class TestProgram {
 public:
  // Places in the file. The first segment is loaded at kBase.
  static constexpr uint64_t kBase = 0x400000;
  static constexpr size_t kText = 0x100;
  static constexpr size_t kCode = kText + 0x10;
  static constexpr size_t kHeader = 0x200;
  static constexpr size_t kNames = kHeader + 0x48;
  static constexpr size_t kIndex = 0x280;
  static constexpr size_t kRecords = kIndex + 0x18;
  static constexpr size_t kRecordSize = 0x30;
  static constexpr size_t kFlags = kRecords + kRecordSize + 41;
  static constexpr size_t kData = 0x300;
  static constexpr size_t kModule = kData + 0x10;
  static constexpr size_t kSize = 0x400;

  explicit TestProgram(std::string_view code) {
    constexpr uint32_t kSecond = kCode - kText;
    const uint32_t end = kSecond + code.size();
    Put(0, Elf64_Ehdr{.e_ident = {0x7f, 'E', 'L', 'F', ELFCLASS64},
                      .e_type = ET_EXEC,
                      .e_machine = EM_X86_64,
                      .e_entry = kBase + kText,
                      .e_phoff = sizeof(Elf64_Ehdr),
                      .e_phentsize = sizeof(Elf64_Phdr),
                      .e_phnum = 3});
    Put(sizeof(Elf64_Ehdr),
        std::to_array<Elf64_Phdr>(
            {{PT_LOAD, PF_R | PF_X, 0, kBase, 0, kData, kData},
             {PT_LOAD, PF_R | PF_W, kData, kBase + 0x1000 + kData, 0,
              kSize - kData, kSize}}));
    std::fill(&file[kText], &file[kCode], 0xcc);  // Padding.
    PutText(kText, "\x48\x89\xce\x48\x89\xdf\x0f\x05\xc3");
    PutText(kCode, code);
    Put(kHeader,
        std::to_array<uint64_t>({0x08010000fffffff1, 2, 0, 0, kNames - kHeader,
                                 0, 0, 0, kIndex - kHeader}));
    Put(kIndex,
        std::to_array<uint32_t>({0, kRecords - kIndex, kSecond,
                                 kRecords + kRecordSize - kIndex, end}));
    Put(kRecords + kRecordSize, kSecond);
    file[kFlags - kRecordSize] = file[kFlags] = 4;
    PutText(kData, "\xff Go buildinf:");
    Put(kModule, std::to_array<uint64_t>(
                     {kBase + kHeader, kBase + kNames, kIndex - kNames}));
    Put(kModule + 13 * sizeof(uint64_t),
        std::to_array<uint64_t>({kBase + kIndex, kData - kIndex, 0,
                                 kBase + kIndex, 3, 0, 0, kBase + kText,
                                 kBase + kText + end, kBase + kText}));
  }

  template <typename T>
  void Put(size_t offset, const T& value) {
    std::memcpy(&file[offset], &value, sizeof value);
  }
  void PutText(size_t offset, std::string_view text) {
    std::ranges::copy(text, &file[offset]);
  }

  // As a ReadFile.
  bool operator()(uint64_t offset, std::span<std::byte> out) const {
    if (!Image::Fits(offset, out.size(), file.size())) return false;
    std::ranges::copy(std::as_bytes(Code(file).subspan(offset, out.size())),
                      out.begin());
    return true;
  }

  Audit RunAudit() const {
    const launch::ElfFile elf(*this);
    return AuditProgram(Image(elf.segments(), file));
  }

  std::vector<uint8_t> file = std::vector<uint8_t>(kSize);
};

}  // namespace smcsock::go

#endif  // SMCSOCK_SMC_GO_TEST_PROGRAM_H_
