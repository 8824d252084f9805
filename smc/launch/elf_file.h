// Reads the headers of an executable. The file may be damaged or hostile.

#ifndef SMCSOCK_SMC_LAUNCH_ELF_FILE_H_
#define SMCSOCK_SMC_LAUNCH_ELF_FILE_H_

#include <elf.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/functional/function_ref.h"

namespace smcsock::launch {

using Segments = std::span<const Elf64_Phdr>;

// Fills all of `out` from `offset` in a file, or returns false.
using ReadFile =
    absl::FunctionRef<bool(uint64_t offset, std::span<std::byte> out)>;
// The same from an offset in a segment.
using ReadSegment = absl::FunctionRef<bool(
    const Elf64_Phdr& segment, uint64_t offset, std::span<std::byte> out)>;

template <typename T>
std::span<std::byte> BytesOf(T& object) {
  return std::as_writable_bytes(std::span(&object, 1));
}

// The first segment of that type, or null.
const Elf64_Phdr* FindSegment(Segments segments, uint32_t type);

// Whether Go's linker has left its build ID or its build information. It reads
// only what the dynamic loader has read already.
bool HasGoMark(Segments segments, ReadSegment read);

class ElfFile {
 public:
  enum class Status : uint8_t { kValid, kOtherProcessor, kUnknown };

  explicit ElfFile(ReadFile read);

  Status status() const { return status_; }
  const Elf64_Ehdr& header() const { return header_; }
  // Empty unless the file is valid.
  Segments segments() const { return std::span(segments_).first(count_); }

  // Whether a file of this size can be mapped at its fixed addresses, with each
  // segment on pages of its own, and be entered in its code.
  bool IsMappable(uint64_t file_size) const;

 private:
  Status status_ = Status::kUnknown;
  Elf64_Ehdr header_{};
  std::array<Elf64_Phdr, 32> segments_{};
  size_t count_ = 0;
};

}  // namespace smcsock::launch

#endif  // SMCSOCK_SMC_LAUNCH_ELF_FILE_H_
