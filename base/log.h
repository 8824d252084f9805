// Lines on stderr. The library is silent unless SMCSOCK_LOG asks.

#ifndef SMCSOCK_BASE_LOG_H_
#define SMCSOCK_BASE_LOG_H_

#include "base/settings.h"

namespace smcsock {

// Writes "smcsock[PID]: TEXT\n" in one call, whatever the log level. Control
// characters become '?'.
[[gnu::format(printf, 1, 2)]] void PrintLine(const char* format, ...);

}  // namespace smcsock

// SMCSOCK_LOG(kInfo, "fd %d upgraded", fd);
#define SMCSOCK_LOG(level, ...)                                    \
  do {                                                             \
    if (::smcsock::settings().log >= ::smcsock::LogLevel::level) { \
      ::smcsock::PrintLine(__VA_ARGS__);                           \
    }                                                              \
  } while (false)

#endif  // SMCSOCK_BASE_LOG_H_
