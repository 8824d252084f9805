// How a libc function is wrapped.

#ifndef SMCSOCK_PRELOAD_WRAP_H_
#define SMCSOCK_PRELOAD_WRAP_H_

#include <atomic>
#include <cerrno>
#include <cstdint>

#include "base/signal_deferral.h"
#include "preload/symbols.h"
#include "smc/io/call.h"
#include "smc/process/process.h"
#include "smc/socket/fd_table.h"
#include "smc/socket/socket.h"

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

// Null also when the caller is a library that we called ourselves.
template <typename T = Socket>
T* Find(int fd) {
  T* found = FdTable::Get<T>(fd);
  return found != nullptr && !SignalDeferral::Inside() ? found : nullptr;
}

// Whether no descriptor can be of any concern.
inline bool Bypassed() {
  return !process::Started() || !process::Tracking() ||
         SignalDeferral::Inside();
}

// From libc's way of failing to ours, and back.
template <typename T>
T ToCode(T result) {
  return result < 0 ? -errno : result;
}
template <typename T>
T ToErrno(T code) {
  if (code >= 0) return code;
  errno = static_cast<int>(-code);
  return -1;
}

// Hands back, and makes a call that rings cannot serve.
template <typename Real>
auto ByKernel(const Call& call, Real real,
              Socket::Need need = Socket::Need::kEndNow,
              Reason reason = Reason::kRareCall) {
  return static_cast<decltype(real())>(
      ToErrno(call.HandBackFor([&] { return ToCode(real()); }, need, reason)));
}

// Our bookkeeping after a call must not change its errno.
class KeepErrno {
 public:
  KeepErrno() : saved_(errno) {}
  ~KeepErrno() { errno = saved_; }
  KeepErrno(const KeepErrno&) = delete;
  KeepErrno& operator=(const KeepErrno&) = delete;

 private:
  int saved_;
};

}  // namespace smcsock::preload

#endif  // SMCSOCK_PRELOAD_WRAP_H_
