// One loaded object's exported symbols.
//
// This may run before a sanitizer's runtime has started, and may be what that
// runtime calls. So it calls nothing in libc, not even strcmp.

#ifndef SMCSOCK_BASE_SYMBOL_TABLE_H_
#define SMCSOCK_BASE_SYMBOL_TABLE_H_

#include <elf.h>
#include <link.h>

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace smcsock {

// The reads are volatile, or the compiler would call strlen.
inline std::string_view ToView(const char* text) {
  size_t size = 0;
  while (static_cast<const volatile char*>(text)[size] != '\0') ++size;
  return {text, size};
}

class SymbolTable {
 public:
  explicit SymbolTable(const link_map& object) : base_(object.l_addr) {
    for (const Elf64_Dyn* dynamic = object.l_ld;
         dynamic != nullptr && dynamic->d_tag != DT_NULL; ++dynamic) {
      switch (dynamic->d_tag) {
        case DT_STRTAB:
          Locate(*dynamic, names_);
          break;
        case DT_SYMTAB:
          Locate(*dynamic, symbols_);
          break;
        case DT_VERSYM:
          Locate(*dynamic, versions_);
          break;
        case DT_GNU_HASH:
          Locate(*dynamic, gnu_hash_);
          break;
        case DT_HASH:
          Locate(*dynamic, sysv_hash_);
          break;
      }
    }
  }

  template <typename Visitor>
  void ForEachName(Visitor visit) const {
    for (uint32_t i = 0, count = Count(); i < count; ++i) {
      if (IsExported(i)) visit(ToView(names_ + symbols_[i].st_name));
    }
  }

  template <typename Visitor>
  void ForEachVersion(std::string_view name, Visitor visit) const {
    ForEachCandidate(name, [&](uint32_t index) {
      if (IsExported(index) && HasName(index, name)) visit(symbols_[index]);
    });
  }

  // The default version, or null.
  const Elf64_Sym* Find(std::string_view name) const {
    constexpr Elf64_Versym kNotDefault = 0x8000;
    const Elf64_Sym* found = nullptr;
    ForEachVersion(name, [&](const Elf64_Sym& symbol) {
      if (versions_ == nullptr ||
          (versions_[&symbol - symbols_] & kNotDefault) == 0) {
        found = &symbol;
      }
    });
    return found;
  }

  void* Address(std::string_view name) const {
    const Elf64_Sym* symbol = Find(name);
    if (symbol == nullptr) return nullptr;
    void* address = reinterpret_cast<void*>(base_ + symbol->st_value);
    return ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC
               ? reinterpret_cast<void* (*)()>(address)()
               : address;
  }

  bool IsLibc() const { return Find("gnu_get_libc_version") != nullptr; }

 private:
  // The loader adds the base to these entries, unless they are read-only.
  template <typename T>
  void Locate(const Elf64_Dyn& entry, const T*& table) const {
    const Elf64_Addr address = entry.d_un.d_ptr;
    table =
        reinterpret_cast<const T*>(address < base_ ? base_ + address : address);
  }

  bool IsExported(uint32_t index) const {
    return symbols_[index].st_shndx != SHN_UNDEF &&
           ELF64_ST_BIND(symbols_[index].st_info) != STB_LOCAL;
  }

  bool HasName(uint32_t index, std::string_view name) const {
    const char* text = names_ + symbols_[index].st_name;
    for (const char letter : name) {
      if (*text++ != letter) return false;
    }
    return *text == '\0';
  }

  // The GNU table is four words, a filter, the buckets, and then the symbols'
  // hashes. The lowest bit of a hash marks the end of a bucket.
  uint32_t bucket_count() const { return gnu_hash_[0]; }
  const uint32_t* buckets() const {
    return gnu_hash_ + 4 + size_t{2} * gnu_hash_[2];
  }
  template <typename Visitor>
  void ForEachInBucket(uint32_t bucket, Visitor visit) const {
    const uint32_t* hashes = buckets() + bucket_count();
    for (uint32_t i = buckets()[bucket]; i != 0; ++i) {
      visit(i);
      if ((hashes[i - gnu_hash_[1]] & 1) != 0) break;
    }
  }

  uint32_t Count() const {
    if (gnu_hash_ == nullptr) return sysv_hash_ != nullptr ? sysv_hash_[1] : 0;
    // The symbols are sorted by bucket.
    uint32_t count = 0;
    for (uint32_t i = bucket_count(); i > 0 && count == 0; --i) {
      ForEachInBucket(i - 1, [&](uint32_t index) { count = index + 1; });
    }
    return count;
  }

  template <typename Visitor>
  void ForEachCandidate(std::string_view name, Visitor visit) const {
    if (gnu_hash_ == nullptr) {
      // The older table is rare, so it serves only to count the symbols.
      for (uint32_t i = 0; i < Count(); ++i) visit(i);
    } else if (bucket_count() != 0) {
      constexpr uint32_t kSeed = 5381;
      constexpr uint32_t kFactor = 33;
      uint32_t hash = kSeed;
      for (const unsigned char letter : name) hash = hash * kFactor + letter;
      ForEachInBucket(hash % bucket_count(), visit);
    }
  }

  const Elf64_Addr base_;
  const char* names_ = nullptr;
  const Elf64_Sym* symbols_ = nullptr;
  const Elf64_Versym* versions_ = nullptr;
  const uint32_t* gnu_hash_ = nullptr;
  const uint32_t* sysv_hash_ = nullptr;
};

// The object that this code is linked into.
inline const link_map& OwnObject() {
  const link_map* object = _r_debug.r_map;
  while (object->l_ld != _DYNAMIC) object = object->l_next;
  return *object;
}

}  // namespace smcsock

#endif  // SMCSOCK_BASE_SYMBOL_TABLE_H_
