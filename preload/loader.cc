// The calls by which a program can bind straight to libc.
//
// $ORIGIN, RUNPATH and RTLD_NEXT depend on who calls, which the loader learns
// from the return address. So each wrapper does its work first, and then jumps
// to the real function.

#include <dlfcn.h>
#include <link.h>

#include <string_view>

#include "base/arch.h"
#include "base/reason.h"
#include "base/symbol_table.h"
#include "preload/libc_bindings.h"
#include "preload/symbols.h"
#include "preload/wrap.h"
#include "smc/process/process.h"
#include "smc/syscalls/table.h"

// A sanitizer's runtime calls dlsym before instrumented code can run.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)

#define SMCSOCK_NAKED __attribute__((naked))

namespace smcsock::preload {
namespace {

void StayOnTcp(Reason reason) {
  const KeepErrno keep;
  process::StopUpgrading(reason);
}

void BeforeOpening(int flags) {
  if ((flags & RTLD_DEEPBIND) != 0 && !syscalls::HandlersAreOff() &&
      !RedirectLibc()) {
    StayOnTcp(Reason::kForeignIo);
  }
}

void BeforeLookup(const void* handle, std::string_view name,
                  const void* caller) {
  if (SymbolTable(OwnObject()).Find(name) == nullptr ||
      syscalls::HandlersAreOff()) {
    return;
  }
  if (name.starts_with("io_uring_")) return StayOnTcp(Reason::kIoUring);
  if (FindNextFunction(name) == nullptr) return;
  const Place place = PlaceOf(caller);
  // This is a wrapper that ours calls, and it needs libc's own function.
  if (place == Place::kBeforeLibc && SameObjectExports(caller, name)) return;
  // Sanitizers and the like look up much that they never call on a socket.
  const bool is_chaining = handle == RTLD_NEXT && place != Place::kElsewhere;
  if (!RedirectLibc() && !is_chaining) StayOnTcp(Reason::kForeignIo);
}

// Whether a lookup without a version comes to us before libc.
bool FindsOurs(const void* handle, const void* caller) {
  // The program's own handle stands for the global scope.
  return handle == RTLD_DEFAULT || handle == _r_debug.r_map ||
         (handle == RTLD_NEXT && PlaceOf(caller) == Place::kBeforeUs);
}

// A program may look for a function to learn whether this libc has it.
bool WrapsNothing(std::string_view name) {
  return SymbolTable(OwnObject()).Find(name) != nullptr &&
         FindNextFunction(name) == nullptr && !name.starts_with("smcsock_") &&
         !name.starts_with("io_uring_") && OnlyWeExport(name);
}

}  // namespace

SMCSOCK_WRAP(SMCSOCK_NAKED void*, dlopen, (const char*, int)) {
  SMCSOCK_JUMP_TO_CHOICE(BeforeDlopen);
}
extern "C" [[gnu::used]] auto BeforeDlopen(const char* /*path*/, int flags) {
  BeforeOpening(flags);
  return SMCSOCK_NEXT(dlopen);
}

SMCSOCK_WRAP(SMCSOCK_NAKED void*, dlmopen, (Lmid_t, const char*, int)) {
  SMCSOCK_JUMP_TO_CHOICE(BeforeDlmopen);
}
extern "C" [[gnu::used]] auto BeforeDlmopen(Lmid_t space, const char* /*path*/,
                                            int flags) {
  // Another namespace gets a libc of its own.
  if (space != LM_ID_BASE) {
    StayOnTcp(Reason::kForeignIo);
  } else {
    BeforeOpening(flags);
  }
  return SMCSOCK_NEXT(dlmopen);
}

SMCSOCK_WRAP(SMCSOCK_NAKED void*, dlsym, (void*, const char*)) {
  SMCSOCK_JUMP_TO_CHOICE(BeforeDlsym);
}

// Fails as the program's own lookup would have without us, and sets dlerror.
static void* FailToFind(void* /*handle*/, const char* name) {
  // As a tail call, it would search from the program and find our wrapper.
  void* volatile nothing = SMCSOCK_NEXT(dlsym)(RTLD_NEXT, name);
  return nothing;
}

extern "C" [[gnu::used]] auto BeforeDlsym(void* handle, const char* name,
                                          void* /*unused*/, void* caller) {
  if (!FindsOurs(handle, caller)) {
    BeforeLookup(handle, ToView(name), caller);
  } else if (WrapsNothing(ToView(name))) {
    return &FailToFind;
  }
  return SMCSOCK_NEXT(dlsym);
}

// Our wrappers have no version, so this passes them by in any scope.
SMCSOCK_WRAP(SMCSOCK_NAKED void*, dlvsym, (void*, const char*, const char*)) {
  SMCSOCK_JUMP_TO_CHOICE(BeforeDlvsym);
}
extern "C" [[gnu::used]] auto BeforeDlvsym(void* handle, const char* name,
                                           const char* /*version*/,
                                           void* caller) {
  BeforeLookup(handle, ToView(name), caller);
  return SMCSOCK_NEXT(dlvsym);
}

}  // namespace smcsock::preload

#endif
