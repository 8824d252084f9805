#include "preload/libc_bindings.h"

#include <elf.h>
#include <link.h>
#include <sys/mman.h>

#include <atomic>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/arch.h"
#include "base/clock.h"
#include "base/symbol_table.h"
#include "base/sys.h"
#include "preload/symbols.h"

namespace smcsock::preload {
namespace {

// A positive state is the pid of the process that is at work. A fork child that
// finds its parent's there starts again.
constexpr int64_t kUntried = 0;
constexpr int64_t kDone = -1;
constexpr int64_t kFailed = -2;
constinit std::atomic<int64_t> state{kUntried};

// A shared library begins with its ELF header.
const Elf64_Phdr* FindSegment(const link_map& object, const void* address) {
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(object.l_addr);
  const auto* segments =
      reinterpret_cast<const Elf64_Phdr*>(object.l_addr + header->e_phoff);
  const uintptr_t offset = reinterpret_cast<uintptr_t>(address) - object.l_addr;
  for (const Elf64_Phdr& segment : std::span(segments, header->e_phnum)) {
    if (segment.p_type == PT_LOAD &&
        offset - segment.p_vaddr < segment.p_memsz) {
      return &segment;
    }
  }
  return nullptr;
}

bool Protect(const link_map& object, const Elf64_Phdr& segment, bool writable) {
  const uintptr_t start = object.l_addr + segment.p_vaddr;
  const uintptr_t slack = start % kPageSize;
  const int access =
      PROT_READ | ((segment.p_flags & PF_X) != 0 ? PROT_EXEC : 0) |
      (writable || (segment.p_flags & PF_W) != 0 ? PROT_WRITE : 0);
  return sys::Call(SYS_mprotect, start - slack, segment.p_memsz + slack,
                   access) == 0;
}

// Another library's wrapper that ours calls would look for libc's function, and
// find ours again.
bool CallsOnlyLibc(const SymbolTable& ours, const SymbolTable& libc) {
  bool only_libc = true;
  ours.ForEachName([&](std::string_view name) {
    only_libc &= libc.Find(name) == nullptr ||
                 PlaceOf(FindNextFunction(name)) != Place::kBeforeLibc;
  });
  return only_libc;
}

bool Redirect() {
  const link_map* object = FindLibc();
  if (object == nullptr) return false;
  const SymbolTable ours(OwnObject());
  const SymbolTable libc(*object);
  if (!CallsOnlyLibc(ours, libc)) return false;
  const Elf64_Phdr* segment = FindSegment(*object, libc.Find("write"));
  if (segment == nullptr || !Protect(*object, *segment, true)) return false;
  bool complete = true;
  ours.ForEachName([&](std::string_view name) {
    const Elf64_Sym* current = libc.Find(name);
    if (current == nullptr) return;
    if (ELF64_ST_TYPE(current->st_info) != STT_FUNC ||
        !RememberLibcFunction(*current, FindNextFunction(name))) {
      complete = false;
      return;
    }
    // The loader adds libc's base again. Every version gets the one wrapper, as
    // it does in the global scope.
    const uintptr_t value =
        reinterpret_cast<uintptr_t>(ours.Address(name)) - object->l_addr;
    libc.ForEachVersion(name, [value](const Elf64_Sym& symbol) {
      __atomic_store_n(const_cast<Elf64_Addr*>(&symbol.st_value), value,
                       __ATOMIC_RELEASE);
    });
  });
  Protect(*object, *segment, false);
  return complete;
}

}  // namespace

bool RedirectLibc() {
  for (int64_t seen = state; seen >= kUntried; seen = state) {
    const int64_t self = sys::Call(SYS_getpid);
    if (seen == self) {
      sys::SleepFor(kMillisecond);
    } else if (state.compare_exchange_strong(seen, self)) {
      state = Redirect() ? kDone : kFailed;
    }
  }
  return state == kDone;
}

}  // namespace smcsock::preload
