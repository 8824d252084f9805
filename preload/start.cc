// What runs when the library is loaded, and the hook by which tests inject
// faults.

#include <string_view>

#include "base/section.h"
#include "base/settings.h"
#include "preload/wrap.h"
#include "smc/process/process.h"

namespace smcsock::preload {
namespace {

// Makes no system call: every process that is started pays for this.
[[gnu::constructor]] void Load() {
  settings();
  Section::routes_signals = true;
  process::RegisterForkHandlers();
  process::WatchMainThread();
}

}  // namespace

// "hand-back" hands back every connection; "qp-error" forces every QP to ERR.
extern "C" int smcsock_fault(const char* name) {
  const std::string_view fault = name != nullptr ? name : "";
  if (fault == "hand-back") {
    process::HandBackAll();
  } else if (fault == "qp-error") {
    process::FailLinks();
  } else {
    return ToErrno(-EINVAL);
  }
  return 0;
}

}  // namespace smcsock::preload
