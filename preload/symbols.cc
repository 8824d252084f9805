#include "preload/symbols.h"

#include <dlfcn.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/symbol_table.h"

namespace smcsock::preload {
namespace {

struct Original {
  const Elf64_Sym* symbol;
  void* function;
};
constinit std::array<Original, 256> originals{};
constinit std::atomic<size_t> original_count{0};

void* FindInLibc(const SymbolTable& libc, std::string_view name) {
  // The table is read first, since it changes only after the list has grown.
  void* function = libc.Address(name);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  const Elf64_Sym* symbol = libc.Find(name);
  for (size_t i = 0; i < original_count; ++i) {
    if (originals[i].symbol == symbol) return originals[i].function;
  }
  return function;
}

// struct dl_find_object, which the headers of glibc 2.34 do not have.
struct FoundObject {
  std::array<uint64_t, 3> flags_and_range;
  const link_map* object;
  std::array<uint64_t, 8> rest;
};
#ifdef DLFO_EH_SEGMENT_TYPE
static_assert(sizeof(FoundObject) == sizeof(dl_find_object) &&
              offsetof(FoundObject, object) ==
                  offsetof(dl_find_object, dlfo_link_map));
#endif

// An object is known by its dynamic section.
const void* FindDynamicSection(const SymbolTable& libc, const void* address) {
  struct Search {
    uintptr_t address;
    uintptr_t dynamic = 0;
  } search{reinterpret_cast<uintptr_t>(address)};
  // A sanitizer's own dl_iterate_phdr may not be ready yet.
  const auto iterate = reinterpret_cast<decltype(&dl_iterate_phdr)>(
      libc.Address("dl_iterate_phdr"));
  const int found = iterate(
      [](dl_phdr_info* object, size_t /*size*/, void* argument) {
        auto& [wanted, dynamic] = *static_cast<Search*>(argument);
        bool holds_it = false;
        dynamic = 0;
        for (const Elf64_Phdr& segment :
             std::span(object->dlpi_phdr, object->dlpi_phnum)) {
          const uintptr_t start = object->dlpi_addr + segment.p_vaddr;
          if (segment.p_type == PT_DYNAMIC) dynamic = start;
          holds_it |=
              segment.p_type == PT_LOAD && wanted - start < segment.p_memsz;
        }
        return holds_it ? 1 : 0;
      },
      &search);
  return found != 0 ? reinterpret_cast<void*>(search.dynamic) : nullptr;
}

// Null for an object that comes after libc, and so may be unloaded.
const link_map* FindObject(const void* address) {
  const link_map* libc = FindLibc();
  if (libc == nullptr) return nullptr;
  const SymbolTable table(*libc);
  const void* dynamic = nullptr;
  // _dl_find_object takes no lock, but glibc 2.34 lacks it.
  if (const auto find = reinterpret_cast<int (*)(const void*, FoundObject*)>(
          table.Address("_dl_find_object"))) {
    FoundObject found;
    if (find(address, &found) == 0) dynamic = found.object->l_ld;
  } else {
    dynamic = FindDynamicSection(table, address);
  }
  for (const link_map* object = _r_debug.r_map;; object = object->l_next) {
    if (object->l_ld == dynamic) return object;
    if (object == libc) return nullptr;
  }
}

}  // namespace

// The objects up to libc came with the program, so no dlclose can remove one
// from under these walks. They are listed in the order in which they are
// searched.
void* FindNextFunction(std::string_view name) {
  bool past_ours = false;
  for (const link_map* object = _r_debug.r_map; object != nullptr;
       object = object->l_next) {
    const SymbolTable table(*object);
    // If libc comes before us, it is still the one to call.
    if (table.IsLibc()) return FindInLibc(table, name);
    if (void* function = past_ours ? table.Address(name) : nullptr) {
      return function;
    }
    past_ours |= object->l_ld == _DYNAMIC;
  }
  return nullptr;
}

void* FindInAnyLaterObject(std::string_view name) {
  struct Search {
    std::string_view name;
    void* function = nullptr;
  } search{name};
  // No object is removed from the list while the callback runs.
  dl_iterate_phdr(
      [](dl_phdr_info* /*first*/, size_t /*size*/, void* argument) {
        auto& [wanted, function] = *static_cast<Search*>(argument);
        for (const link_map* object = OwnObject().l_next;
             object != nullptr && function == nullptr;
             object = object->l_next) {
          function = SymbolTable(*object).Address(wanted);
        }
        return 1;
      },
      &search);
  return search.function;
}

const link_map* FindLibc() {
  const link_map* object = _r_debug.r_map;
  while (object != nullptr && !SymbolTable(*object).IsLibc()) {
    object = object->l_next;
  }
  return object;
}

Place PlaceOf(const void* address) {
  const link_map* wanted = FindObject(address);
  const link_map* libc = FindLibc();
  Place place = Place::kBeforeUs;
  for (const link_map* object = _r_debug.r_map; object != libc;
       object = object->l_next) {
    if (object == wanted) return place;
    if (object->l_ld == _DYNAMIC) place = Place::kBeforeLibc;
  }
  return Place::kElsewhere;
}

bool SameObjectExports(const void* address, std::string_view name) {
  const link_map* object = FindObject(address);
  return object != nullptr && SymbolTable(*object).Find(name) != nullptr;
}

bool OnlyWeExport(std::string_view name) {
  // The callback runs once, and no object is removed meanwhile.
  return dl_iterate_phdr(
             [](dl_phdr_info* /*first*/, size_t /*size*/, void* wanted) {
               for (const link_map* object = _r_debug.r_map; object != nullptr;
                    object = object->l_next) {
                 if (object->l_ld != _DYNAMIC &&
                     SymbolTable(*object).Find(
                         *static_cast<std::string_view*>(wanted)) != nullptr) {
                   return -1;
                 }
               }
               return 1;
             },
             &name) == 1;
}

bool RememberLibcFunction(const Elf64_Sym& symbol, void* function) {
  if (original_count == originals.size()) return false;
  originals[original_count] = {&symbol, function};
  ++original_count;
  return true;
}

}  // namespace smcsock::preload
