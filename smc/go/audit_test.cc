#include "smc/go/audit.h"

#include <elf.h>

#include <string_view>

#include "gtest/gtest.h"
#include "smc/go/test_program.h"
#include "smc/launch/elf_file.h"
#include "smc/launch/program.h"

namespace smcsock::go {
namespace {

using std::literals::operator""sv;
using Shape = Site::Shape;

constexpr std::string_view kWrite = "\xb8\x01\0\0\0\x0f\x05\xc3"sv;

Refusal RefusalOf(std::string_view code) {
  return TestProgram(code).RunAudit().refusal;
}

TEST(Audit, FindsEachKnownShape) {
  const struct {
    std::string_view code;
    Shape shape;
    uint32_t number;
  } cases[] = {
      {"\xb8\x01\0\0\0\x0f\x05"sv, Shape::kConstant, 1},
      {"\x48\xc7\xc0\x19\x01\0\0\x0f\x05"sv, Shape::kConstant, 281},
      {"\x48\x8b\x44\x24\x08\x0f\x05", Shape::kStack, 0},
      {"\x48\x8b\x44\x24\x08\x41\x5c\x0f\x05", Shape::kVfork, 0},
  };
  for (const auto& [code, shape, number] : cases) {
    const Audit audit = TestProgram(code).RunAudit();
    ASSERT_EQ(audit.sites.size(), 2);
    EXPECT_EQ(audit.sites[0].shape, Shape::kRegisters);
    const Site& site = audit.sites[1];
    EXPECT_EQ(site.shape, shape);
    EXPECT_EQ(site.number, number);
    EXPECT_EQ(site.lead, code.size() - 2);
    EXPECT_EQ(site.address,
              TestProgram::kBase + TestProgram::kCode + site.lead);
  }
}

TEST(Audit, AnOperandIsNoSite) {
  const Audit audit = TestProgram("\xb8\x0f\x05\xcd\x80\xc3").RunAudit();
  EXPECT_EQ(audit.refusal, Refusal::kNone);
  EXPECT_EQ(audit.sites.size(), 1);
}

TEST(Audit, RefusesAnUnknownCall) {
  // The number comes from a register.
  EXPECT_EQ(RefusalOf("\x48\x89\xd8\x0f\x05"), Refusal::kUnknownCall);
  // What looks like a constant is the end of `mov $N, %r8d`.
  EXPECT_EQ(RefusalOf("\x41\xb8\x27\0\0\0\x0f\x05"sv), Refusal::kUnknownCall);
  // A jump skips the constant.
  EXPECT_EQ(RefusalOf("\x74\x05\xb8\x27\0\0\0\x0f\x05"sv),
            Refusal::kUnknownCall);
  // A prefix, and the calls of 32-bit programs.
  EXPECT_EQ(RefusalOf("\xb8\x27\0\0\0\x48\x0f\x05"sv), Refusal::kUnknownCall);
  EXPECT_EQ(RefusalOf("\xcd\x80"), Refusal::kUnknownCall);
  EXPECT_EQ(RefusalOf("\x0f\x34"), Refusal::kUnknownCall);
}

TEST(Audit, RefusesCodeThatItCannotFollow) {
  // A jump into an operand, an unknown opcode, and a jump through a register.
  EXPECT_EQ(RefusalOf("\xeb\x01\xb8\x0f\x05\xc3\xc3"), Refusal::kUnknownCode);
  EXPECT_EQ(RefusalOf("\x06\xb8\x27\0\0\0\x0f\x05"sv), Refusal::kUnknownCode);
  EXPECT_EQ(RefusalOf("\xff\xe3\xb8\x27\0\0\0\x0f\x05"sv),
            Refusal::kUnknownCode);
}

TEST(Audit, RefusesDamagedTables) {
  for (const size_t offset :
       {TestProgram::kHeader, TestProgram::kHeader + 8, TestProgram::kIndex + 8,
        TestProgram::kIndex + 15, TestProgram::kIndex + 16,
        TestProgram::kModule, TestProgram::kModule + 22 * 8}) {
    TestProgram program(kWrite);
    program.file[offset] ^= 0x42;
    EXPECT_EQ(program.RunAudit().refusal, Refusal::kUnknownTable) << offset;
  }
}

TEST(Audit, RefusesARuntimeWithoutSyscall6) {
  TestProgram program(kWrite);
  program.file[TestProgram::kFlags - TestProgram::kRecordSize] = 0;
  EXPECT_EQ(program.RunAudit().refusal, Refusal::kUnknownRuntime);
}

TEST(Audit, RefusesADynamicProgramWithPlugins) {
  TestProgram program(kWrite);
  program.PutText(TestProgram::kNames, "plugin.lastmoduleinit");
  EXPECT_EQ(program.RunAudit().refusal, Refusal::kNone);
  program.Put(sizeof(Elf64_Ehdr) + 2 * sizeof(Elf64_Phdr), PT_INTERP);
  EXPECT_EQ(program.RunAudit().refusal, Refusal::kPlugins);
}

TEST(ElfFile, AProgramThatIsCutShortIsNeitherMappedNorAccepted) {
  TestProgram program(kWrite);
  launch::InterpreterPath loader{};
  EXPECT_EQ(launch::KindOfElf(program, loader), launch::Kind::kStaticGo);
  EXPECT_TRUE(launch::ElfFile(program).IsMappable(program.file.size()));
  while (!program.file.empty()) {
    program.file.pop_back();
    ASSERT_FALSE(launch::ElfFile(program).IsMappable(program.file.size()));
    ASSERT_EQ(program.RunAudit().refusal, Refusal::kUnknownTable);
  }
}

}  // namespace
}  // namespace smcsock::go
