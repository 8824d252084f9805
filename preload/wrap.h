// How a libc function is wrapped.

#ifndef SMCSOCK_PRELOAD_WRAP_H_
#define SMCSOCK_PRELOAD_WRAP_H_

#include <pthread.h>

#include <atomic>
#include <cerrno>
#include <cstdint>

#include "preload/symbols.h"

// Defines the exported symbol `name`. It gets another name in C++, so that it
// is free of libc's declaration, whose noexcept would abort a cancelled thread.
// The build makes the export list from these lines.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define SMCSOCK_WRAP(type, name, parameters)                                 \
  extern "C" type Wrap_##name parameters asm(#name);                         \
  [[maybe_unused]] static constinit std::atomic<void*> next_##name{nullptr}; \
  type Wrap_##name parameters
// NOLINTEND(bugprone-macro-parentheses)

// Another name for a wrapper in the same file.
#define SMCSOCK_ALIAS(name, target)                         \
  extern "C" decltype(Wrap_##target) Wrap_##name asm(#name) \
      __attribute__((alias(#target)))

// The function that the program would have called without us.
#define SMCSOCK_NEXT(name)                  \
  reinterpret_cast<decltype(&Wrap_##name)>( \
      ::smcsock::preload::Resolve(next_##name, #name))

// The same as an object that takes no room, and looks only when it is called.
#define SMCSOCK_LAZY_NEXT(name) \
  [](auto... arguments) { return SMCSOCK_NEXT(name)(arguments...); }

// The program's own call, as the system-call layer takes it.
#define SMCSOCK_REAL(name, ...) \
  [&] { return ::smcsock::preload::ToCode(SMCSOCK_NEXT(name)(__VA_ARGS__)); }

extern "C" [[noreturn]] void __chk_fail();

namespace smcsock::preload {

// On first use, since a wrapper may run before any constructor of ours.
inline void* Resolve(std::atomic<void*>& cache, const char* name) {
  void* function = cache.load(std::memory_order_relaxed);
  if (function == nullptr) [[unlikely]] {
    function = FindNextFunction(name);
    cache.store(function, std::memory_order_relaxed);
  }
  return function;
}

// From libc's way of failing to the kernel's, and back.
inline int64_t ToCode(int64_t result) { return result == -1 ? -errno : result; }
template <typename T = int>
T ToErrno(int64_t code) {
  constexpr int64_t kLowestError = -4095;
  if (code >= 0 || code < kLowestError) [[likely]] {
    return static_cast<T>(code);
  }
  errno = static_cast<int>(-code);
  return -1;
}

// For a call that rings may serve without reaching libc's, which is one.
inline void CancellationPoint() { pthread_testcancel(); }

// Our bookkeeping may call libc, but must not change the program's errno.
class KeepErrno {
 public:
  KeepErrno() : saved_(errno) {}
  ~KeepErrno() { errno = saved_; }
  KeepErrno(const KeepErrno&) = delete;
  KeepErrno& operator=(const KeepErrno&) = delete;

  // Like ToErrno: if `code` is an error, then that is the errno to keep.
  template <typename T = int>
  T Unless(int64_t code) {
    const T result = ToErrno<T>(code);
    if (result == -1) saved_ = errno;
    return result;
  }

 private:
  int saved_;
};

}  // namespace smcsock::preload

#endif  // SMCSOCK_PRELOAD_WRAP_H_
