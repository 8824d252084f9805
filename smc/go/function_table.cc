#include "smc/go/function_table.h"

#include <array>
#include <cstring>

namespace smcsock::go {
namespace {

// The layouts are those of pcHeader, functab, _func and moduledata in Go's
// package runtime.
struct Header {
  uint32_t magic;
  std::array<uint8_t, 4> processor;
  uint64_t functions;
  uint64_t files;
  uint64_t unused;
  // These are offsets from the header.
  uint64_t names;
  std::array<uint64_t, 3> other_tables;
  uint64_t entries;
};

struct IndexEntry {
  uint32_t code;    // From the start of the text.
  uint32_t record;  // From the start of the index.
};

struct Slice {
  uint64_t address;
  uint64_t size;
  uint64_t capacity;
};

constexpr uint32_t kMagicOf118 = 0xfffffff0;
constexpr uint32_t kMagicOf120 = 0xfffffff1;
constexpr size_t kFlagsOffsetOf118 = 37;
constexpr size_t kFlagsOffsetOf120 = 41;
constexpr uint8_t kAssemblyFlag = 4;
// Two bytes of padding, and the sizes of the shortest instruction and a
// pointer.
constexpr std::array<uint8_t, 4> kAmd64 = {0, 0, 1, 8};
constexpr uint64_t kMostPadding = 64;

}  // namespace

struct FunctionTable::Module {
  uint64_t header;
  Slice names;
  std::array<Slice, 3> other_tables;
  Slice entries;
  Slice index;
  uint64_t buckets;
  uint64_t lowest_code;
  uint64_t highest_code;
  uint64_t text;
};

std::optional<FunctionTable> FunctionTable::Find(const Image& image) {
  for (const Elf64_Phdr& segment : image.segments()) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) == 0) continue;
    const uint64_t start = image.AddressOf(segment);
    const Code data = image.At(start, segment.p_filesz);
    for (uint64_t offset = -start % alignof(Module);
         offset + sizeof(Module) <= data.size(); offset += alignof(Module)) {
      // The names follow the header, which rules out nearly every word.
      std::array<uint64_t, 2> words;
      std::memcpy(words.data(), &data[offset], sizeof words);
      if (words[1] - words[0] - sizeof(Header) > kMostPadding) continue;
      if (auto table = Open(image, *Load<Module>(data, offset))) return table;
    }
  }
  return std::nullopt;
}

// The module repeats what the header and the index say. If Go changes any of
// these layouts, they no longer agree.
std::optional<FunctionTable> FunctionTable::Open(const Image& image,
                                                 const Module& module) {
  const auto header = Load<Header>(image.At(module.header, sizeof(Header)));
  if (!header ||
      (header->magic != kMagicOf118 && header->magic != kMagicOf120) ||
      header->processor != kAmd64 ||
      module.names.address != module.header + header->names ||
      module.entries.address != module.header + header->entries ||
      module.index.address != module.entries.address ||
      module.index.size != header->functions + 1) {
    return std::nullopt;
  }
  FunctionTable table;
  table.size_ = header->functions;
  table.flags_offset_ =
      header->magic == kMagicOf118 ? kFlagsOffsetOf118 : kFlagsOffsetOf120;
  table.names_ = image.At(module.names.address, module.names.size);
  table.entries_ = image.At(module.entries.address, module.entries.size);
  if (table.names_.empty() ||
      table.size_ >= table.entries_.size() / sizeof(IndexEntry)) {
    return std::nullopt;
  }
  const uint32_t first = Load<IndexEntry>(table.entries_)->code;
  const uint32_t end =
      Load<IndexEntry>(table.entries_, table.size_ * sizeof(IndexEntry))->code;
  const Elf64_Phdr* segment = image.SegmentOf(module.text, end);
  if (module.lowest_code != module.text + first ||
      module.highest_code != module.text + end || segment == nullptr ||
      (segment->p_flags & PF_X) == 0) {
    return std::nullopt;
  }
  table.text_address_ = module.text;
  table.text_ = image.At(module.text, end);
  return table;
}

std::optional<FunctionTable::Function> FunctionTable::Get(size_t index) const {
  const auto pair =
      Load<std::array<IndexEntry, 2>>(entries_, index * sizeof(IndexEntry));
  if (!pair) return std::nullopt;
  const auto [entry, next] = *pair;
  const auto flags = Load<uint8_t>(entries_, entry.record + flags_offset_);
  if (!flags || Load<uint32_t>(entries_, entry.record) != entry.code ||
      next.code < entry.code || next.code > text_.size()) {
    return std::nullopt;
  }
  return Function{text_address_ + entry.code,
                  text_.subspan(entry.code, next.code - entry.code),
                  (*flags & kAssemblyFlag) != 0};
}

bool FunctionTable::HasFunction(std::string_view name) const {
  return memmem(names_.data(), names_.size(), name.data(), name.size()) !=
         nullptr;
}

}  // namespace smcsock::go
