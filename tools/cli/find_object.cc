// The linked-in unwinder finds a frame's tables with _dl_find_object, which
// glibc has only since 2.35. This is as much of it as the unwinder uses.

#include <dlfcn.h>
#include <link.h>

#include <cstdint>
#include <span>

#ifdef DLFO_EH_SEGMENT_TYPE  // Otherwise the unwinder does not ask for it.

// The name differs in C++ because libc's declaration is not hidden.
extern "C" [[gnu::visibility("hidden")]] int OwnFindObject(
    void* address, dl_find_object* result) asm("_dl_find_object");

int OwnFindObject(void* address, dl_find_object* result) {
  struct Search {
    uintptr_t address;
    uintptr_t tables = 0;
  } search{reinterpret_cast<uintptr_t>(address)};
  const int found = dl_iterate_phdr(
      [](dl_phdr_info* object, size_t /*size*/, void* argument) {
        auto& [wanted, tables] = *static_cast<Search*>(argument);
        bool holds_it = false;
        tables = 0;
        for (const ElfW(Phdr) & segment :
             std::span(object->dlpi_phdr, object->dlpi_phnum)) {
          const uintptr_t start = object->dlpi_addr + segment.p_vaddr;
          if (segment.p_type == DLFO_EH_SEGMENT_TYPE) tables = start;
          holds_it |=
              segment.p_type == PT_LOAD && wanted - start < segment.p_memsz;
        }
        return holds_it ? 1 : 0;
      },
      &search);
  if (found == 0) return -1;
  *result = {.dlfo_eh_frame = reinterpret_cast<void*>(search.tables)};
  return 0;
}

#endif
