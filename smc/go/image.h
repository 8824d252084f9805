// A program's segments by their addresses. Every access is checked, since the
// addresses come from tables that may be damaged.

#ifndef SMCSOCK_SMC_GO_IMAGE_H_
#define SMCSOCK_SMC_GO_IMAGE_H_

#include <elf.h>

#include <cstdint>
#include <cstring>
#include <optional>
#include <span>

#include "smc/launch/elf_file.h"

namespace smcsock::go {

using Code = std::span<const uint8_t>;

class Image {
 public:
  // A program that is loaded, `base` above the addresses in its headers.
  Image(launch::Segments segments, uint64_t base)
      : segments_(segments), base_(base) {}
  // One that is still in its file.
  Image(launch::Segments segments, Code file)
      : segments_(segments), file_(file) {}

  launch::Segments segments() const { return segments_; }
  uint64_t base() const { return base_; }
  uint64_t AddressOf(const Elf64_Phdr& segment) const {
    return base_ + segment.p_vaddr;
  }

  // The readable segment that has all these bytes from the file, or null.
  const Elf64_Phdr* SegmentOf(uint64_t address, uint64_t size) const {
    for (const Elf64_Phdr& segment : segments_) {
      if (segment.p_type == PT_LOAD && (segment.p_flags & PF_R) != 0 &&
          Fits(address - AddressOf(segment), size, segment.p_filesz) &&
          (!file_ || Fits(segment.p_offset, segment.p_filesz, file_->size()))) {
        return &segment;
      }
    }
    return nullptr;
  }

  // Empty unless one segment has them all.
  Code At(uint64_t address, uint64_t size) const {
    const Elf64_Phdr* segment = SegmentOf(address, size);
    if (segment == nullptr) return {};
    if (!file_) return {reinterpret_cast<const uint8_t*>(address), size};
    return file_->subspan(segment->p_offset + (address - AddressOf(*segment)),
                          size);
  }

  static bool Fits(uint64_t offset, uint64_t size, uint64_t room) {
    return offset <= room && size <= room - offset;
  }

 private:
  launch::Segments segments_;
  uint64_t base_ = 0;
  std::optional<Code> file_;
};

// Null unless all of it lies in `bytes`.
template <typename T>
std::optional<T> Load(Code bytes, uint64_t offset = 0) {
  if (!Image::Fits(offset, sizeof(T), bytes.size())) return std::nullopt;
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

}  // namespace smcsock::go

#endif  // SMCSOCK_SMC_GO_IMAGE_H_
