#include "preload/symbols.h"

#include <dlfcn.h>

#include <array>
#include <atomic>
#include <cstddef>

#include "preload/symbol_table.h"

namespace smcsock::preload {
namespace {

struct Original {
  const Elf64_Sym* symbol;
  void* function;
};
constinit std::array<Original, 256> originals{};
constinit std::atomic<size_t> original_count{0};

bool IsLibc(const SymbolTable& table) {
  return table.Find("gnu_get_libc_version") != nullptr;
}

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

// Unlike dl_iterate_phdr and dladdr, _dl_find_object takes no lock.
const link_map* FindObject(const void* address) {
  dl_find_object found;
  return _dl_find_object(const_cast<void*>(address), &found) == 0
             ? found.dlfo_link_map
             : nullptr;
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
    if (IsLibc(table)) return FindInLibc(table, name);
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
  while (object != nullptr && !IsLibc(SymbolTable(*object))) {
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

bool RememberLibcFunction(const Elf64_Sym& symbol, void* function) {
  if (original_count == originals.size()) return false;
  originals[original_count] = {&symbol, function};
  ++original_count;
  return true;
}

}  // namespace smcsock::preload
