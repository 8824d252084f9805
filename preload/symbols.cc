#include "preload/symbols.h"

#include <dlfcn.h>
#include <elf.h>
#include <link.h>

#include <cstddef>
#include <cstdint>

namespace smcsock::preload {
namespace {

// Everything here may run before a sanitizer's runtime has started, and may be
// what that runtime calls. So it calls nothing in libc, not even strcmp.
bool Equals(const char* text, std::string_view name) {
  for (const char letter : name) {
    if (*text++ != letter) return false;
  }
  return *text == '\0';
}

// One loaded object's exported functions.
class SymbolTable {
 public:
  SymbolTable(Elf64_Addr base, const Elf64_Dyn* dynamic) : base_(base) {
    for (; dynamic != nullptr && dynamic->d_tag != DT_NULL; ++dynamic) {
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

  const Elf64_Sym* Find(std::string_view name) const {
    if (gnu_hash_ != nullptr) return FindByGnuHash(name);
    // The older table is rare, so it serves only to count the symbols.
    for (uint32_t i = 0; sysv_hash_ != nullptr && i < sysv_hash_[1]; ++i) {
      if (Defines(i, name)) return &symbols_[i];
    }
    return nullptr;
  }

  void* Address(std::string_view name) const {
    const Elf64_Sym* symbol = Find(name);
    if (symbol == nullptr) return nullptr;
    void* address = reinterpret_cast<void*>(base_ + symbol->st_value);
    return ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC
               ? reinterpret_cast<void* (*)()>(address)()
               : address;
  }

 private:
  // The loader adds the base to these entries, unless they are read-only.
  template <typename T>
  void Locate(const Elf64_Dyn& entry, const T*& table) const {
    const Elf64_Addr address = entry.d_un.d_ptr;
    table =
        reinterpret_cast<const T*>(address < base_ ? base_ + address : address);
  }

  bool Defines(uint32_t index, std::string_view name) const {
    constexpr Elf64_Versym kNotDefault = 0x8000;
    const Elf64_Sym& symbol = symbols_[index];
    return symbol.st_shndx != SHN_UNDEF &&
           ELF64_ST_BIND(symbol.st_info) != STB_LOCAL &&
           (versions_ == nullptr || (versions_[index] & kNotDefault) == 0) &&
           Equals(names_ + symbol.st_name, name);
  }

  // The table is four words, a filter, the buckets, and then the symbols'
  // hashes. The lowest bit of a hash marks the end of a bucket.
  const Elf64_Sym* FindByGnuHash(std::string_view name) const {
    constexpr uint32_t kSeed = 5381;
    constexpr uint32_t kFactor = 33;
    uint32_t hash = kSeed;
    for (const unsigned char letter : name) hash = hash * kFactor + letter;
    const uint32_t bucket_count = gnu_hash_[0];
    const uint32_t first_hashed = gnu_hash_[1];
    if (bucket_count == 0) return nullptr;
    const uint32_t* buckets = gnu_hash_ + 4 + 2 * gnu_hash_[2];
    const uint32_t* hashes = buckets + bucket_count;
    for (uint32_t i = buckets[hash % bucket_count]; i != 0; ++i) {
      const uint32_t other = hashes[i - first_hashed];
      if ((other | 1) == (hash | 1) && Defines(i, name)) return &symbols_[i];
      if ((other & 1) != 0) break;
    }
    return nullptr;
  }

  const Elf64_Addr base_;
  const char* names_ = nullptr;
  const Elf64_Sym* symbols_ = nullptr;
  const Elf64_Versym* versions_ = nullptr;
  const uint32_t* gnu_hash_ = nullptr;
  const uint32_t* sysv_hash_ = nullptr;
};

}  // namespace

// The objects up to libc came with the program, so no dlclose can remove one
// from under this walk. They are listed in the order in which they are
// searched.
void* FindNextFunction(std::string_view name) {
  bool past_ours = false;
  for (const link_map* object = _r_debug.r_map; object != nullptr;
       object = object->l_next) {
    const SymbolTable table(object->l_addr, object->l_ld);
    // If libc comes before us, it is still the one to call.
    if (table.Find("gnu_get_libc_version") != nullptr) {
      return table.Address(name);
    }
    if (void* function = past_ours ? table.Address(name) : nullptr) {
      return function;
    }
    past_ours |= object->l_ld == _DYNAMIC;
  }
  return nullptr;
}

// Unlike dl_iterate_phdr and dladdr, _dl_find_object takes no lock.
bool SameObjectExports(const void* address, std::string_view name) {
  dl_find_object found;
  if (_dl_find_object(const_cast<void*>(address), &found) != 0) return false;
  const link_map& object = *found.dlfo_link_map;
  return SymbolTable(object.l_addr, object.l_ld).Find(name) != nullptr;
}

}  // namespace smcsock::preload
