#include "smc/launch/elf_file.h"

#include <algorithm>
#include <cstring>
#include <string_view>

#include "base/arch.h"

namespace smcsock::launch {
namespace {

bool HasGoNote(const Elf64_Phdr& segment, ReadSegment read) {
  constexpr uint32_t kGoBuildId = 4;
  constexpr int kMostNotes = 16;
  const auto padded = [](uint64_t size) { return (size + 3) / 4 * 4; };
  struct {
    Elf64_Nhdr header;
    std::array<char, 4> name;
  } note{};
  uint64_t offset = 0;
  for (int i = 0; i < kMostNotes && offset + sizeof note <= segment.p_filesz &&
                  read(segment, offset, BytesOf(note));
       ++i) {
    if (note.header.n_type == kGoBuildId &&
        note.name == std::array<char, 4>{'G', 'o'}) {
      return true;
    }
    offset += sizeof note.header + padded(note.header.n_namesz) +
              padded(note.header.n_descsz);
  }
  return false;
}

bool StartsWithBuildInfo(const Elf64_Phdr& segment, ReadSegment read) {
  constexpr std::string_view kMagic = "\xff Go buildinf:";
  std::array<char, kMagic.size()> start{};
  return segment.p_filesz >= start.size() && read(segment, 0, BytesOf(start)) &&
         std::ranges::equal(start, kMagic);
}

}  // namespace

const Elf64_Phdr* FindSegment(Segments segments, uint32_t type) {
  const auto found = std::ranges::find(segments, type, &Elf64_Phdr::p_type);
  return found != segments.end() ? &*found : nullptr;
}

bool HasGoMark(Segments segments, ReadSegment read) {
  return std::ranges::any_of(segments, [read](const Elf64_Phdr& segment) {
    if (segment.p_type == PT_NOTE) return HasGoNote(segment, read);
    return segment.p_type == PT_LOAD && (segment.p_flags & PF_W) != 0 &&
           StartsWithBuildInfo(segment, read);
  });
}

ElfFile::ElfFile(ReadFile read) {
  if (!read(0, BytesOf(header_)) ||
      std::memcmp(header_.e_ident, ELFMAG, SELFMAG) != 0) {
    return;
  }
  if (header_.e_ident[EI_CLASS] != ELFCLASS64 ||
      header_.e_machine != EM_X86_64) {
    status_ = Status::kOtherProcessor;
    return;
  }
  if ((header_.e_type == ET_EXEC || header_.e_type == ET_DYN) &&
      header_.e_phentsize == sizeof(Elf64_Phdr) && header_.e_phnum != 0 &&
      header_.e_phnum <= segments_.size() &&
      read(header_.e_phoff, std::as_writable_bytes(
                                std::span(segments_).first(header_.e_phnum)))) {
    count_ = header_.e_phnum;
    status_ = Status::kValid;
  }
}

bool ElfFile::IsMappable(uint64_t file_size) const {
  constexpr uint64_t kAddressLimit = uint64_t{1} << 47;
  uint64_t free_from = kPageSize;
  bool has_entry = false;
  for (const Elf64_Phdr& segment : segments()) {
    if (segment.p_type != PT_LOAD) continue;
    const bool writable = (segment.p_flags & PF_W) != 0;
    if (segment.p_vaddr < free_from || segment.p_vaddr >= kAddressLimit ||
        segment.p_memsz >= kAddressLimit || segment.p_filesz == 0 ||
        segment.p_filesz > segment.p_memsz || segment.p_offset > file_size ||
        segment.p_filesz > file_size - segment.p_offset ||
        segment.p_offset % kPageSize != segment.p_vaddr % kPageSize ||
        (segment.p_flags & PF_R) == 0 ||
        (segment.p_memsz > segment.p_filesz && !writable)) {
      return false;
    }
    has_entry |= (segment.p_flags & PF_X) != 0 &&
                 header_.e_entry - segment.p_vaddr < segment.p_filesz;
    free_from = (segment.p_vaddr + segment.p_memsz + kPageSize - 1) /
                kPageSize * kPageSize;
  }
  return header_.e_type == ET_EXEC && has_entry;
}

}  // namespace smcsock::launch
