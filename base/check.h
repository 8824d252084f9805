// Assertions for debug builds, which include those with a sanitizer. They are
// for our own invariants, never for what a peer or an application gives us.

#ifndef SMCSOCK_BASE_CHECK_H_
#define SMCSOCK_BASE_CHECK_H_

#include <string_view>

#include "base/sys.h"

namespace smcsock {

#ifdef NDEBUG
inline constexpr bool kDebugBuild = false;
#else
inline constexpr bool kDebugBuild = true;
#endif

// It avoids libc, whose write and abort would come back through our wrappers.
[[noreturn]] inline void FailCheck(std::string_view message) {
  sys::Call(SYS_write, 2, message.data(), message.size());
  __builtin_trap();
}

}  // namespace smcsock

#define SMCSOCK_QUOTE(text) #text
#define SMCSOCK_QUOTE_VALUE(macro) SMCSOCK_QUOTE(macro)
#define SMCSOCK_DCHECK(condition)                                            \
  do {                                                                       \
    if (::smcsock::kDebugBuild && !(condition)) {                            \
      ::smcsock::FailCheck("smcsock: check failed at " __FILE__              \
                           ":" SMCSOCK_QUOTE_VALUE(__LINE__) ": " #condition \
                                                             "\n");          \
    }                                                                        \
  } while (false)

#endif  // SMCSOCK_BASE_CHECK_H_
