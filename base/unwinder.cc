// The unwinder's functions, for the clean-up code in the libraries' frames.
//
// A frame must be unwound by the unwinder that is already at work on it, so a
// copy of our own would abort a cancelled thread. Linking libgcc_s would slow
// the start of every process, and some images lack it. But whoever starts to
// unwind has loaded one by then, and these pass the calls on to it.

#include <dlfcn.h>
#include <link.h>
#include <unwind.h>

#include <cstdlib>
#include <string_view>

#include "base/symbol_table.h"

// A sanitizer's runtime loads libgcc_s in any case, and watches these calls.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)

namespace smcsock {
namespace {

constexpr std::string_view kUnwinder = "libgcc_s.so.1";

// As the loader would bind it: a program's own unwinder, which comes before
// libc, wins over the one that glibc loads.
void* FindInLoadedObjects(std::string_view name) {
  bool past_libc = false;
  for (const link_map* object = _r_debug.r_map; object != nullptr;
       object = object->l_next) {
    const SymbolTable table(*object);
    past_libc |= table.IsLibc();
    if (past_libc && !ToView(object->l_name).ends_with(kUnwinder)) continue;
    if (void* function = table.Address(name)) return function;
  }
  return nullptr;
}

// dlsym would wait for a dlclose, whose destructors may be joining this thread.
// The lock of dl_iterate_phdr only keeps the list still.
void* FindLoaded(const char* name) {
  struct Search {
    const char* name;
    void* function = nullptr;
  } search{name};
  dl_iterate_phdr(
      [](dl_phdr_info* /*first*/, size_t /*size*/, void* argument) {
        auto& [wanted, function] = *static_cast<Search*>(argument);
        function = FindInLoadedObjects(wanted);
        return 1;
      },
      &search);
  return search.function;
}

void* Find(const char* name) {
  if (void* function = FindLoaded(name)) return function;
  // The exception is our own, or the program keeps its unwinder to itself.
  void* const library = dlopen(kUnwinder.data(), RTLD_NOW);
  void* const function = library != nullptr ? dlsym(library, name) : nullptr;
  if (function == nullptr) std::abort();  // As glibc does without an unwinder.
  return function;
}

}  // namespace

// The name differs in C++ because the one in <unwind.h> is not hidden.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define SMCSOCK_FORWARD(type, name, parameters, ...)                          \
  extern "C"                                                                  \
      [[gnu::visibility("hidden")]] type Forward##name parameters asm(#name); \
  type Forward##name parameters {                                             \
    return reinterpret_cast<decltype(&name)>(Find(#name))(__VA_ARGS__);       \
  }
// NOLINTEND(bugprone-macro-parentheses)

using Frame = _Unwind_Context*;
using Thrown = _Unwind_Exception*;

SMCSOCK_FORWARD(void, _Unwind_DeleteException, (Thrown thrown), thrown)
SMCSOCK_FORWARD(_Unwind_Ptr, _Unwind_GetDataRelBase, (Frame frame), frame)
SMCSOCK_FORWARD(_Unwind_Ptr, _Unwind_GetIPInfo, (Frame frame, int* before),
                frame, before)
SMCSOCK_FORWARD(void*, _Unwind_GetLanguageSpecificData, (Frame frame), frame)
SMCSOCK_FORWARD(_Unwind_Ptr, _Unwind_GetRegionStart, (Frame frame), frame)
SMCSOCK_FORWARD(_Unwind_Ptr, _Unwind_GetTextRelBase, (Frame frame), frame)
SMCSOCK_FORWARD(_Unwind_Reason_Code, _Unwind_RaiseException, (Thrown thrown),
                thrown)
SMCSOCK_FORWARD(void, _Unwind_Resume, (Thrown thrown), thrown)
SMCSOCK_FORWARD(_Unwind_Reason_Code, _Unwind_Resume_or_Rethrow, (Thrown thrown),
                thrown)
SMCSOCK_FORWARD(void, _Unwind_SetGR,
                (Frame frame, int index, _Unwind_Word value), frame, index,
                value)
SMCSOCK_FORWARD(void, _Unwind_SetIP, (Frame frame, _Unwind_Ptr address), frame,
                address)

}  // namespace smcsock

#endif
