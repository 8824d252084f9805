// Starts a program in the way that suits it. A static Go program gets the
// loader, and one that the preload would break starts without the preload.
// Nothing here allocates or locks, so a vfork child may call it.

#ifndef SMCSOCK_SMC_LAUNCH_LAUNCH_H_
#define SMCSOCK_SMC_LAUNCH_LAUNCH_H_

#include <cstdint>

#include "absl/functional/function_ref.h"

namespace smcsock::launch {

using Strings = char* const*;

// Runs this file with the caller's arguments. Returns 0 or -errno, if at all.
using Start = absl::FunctionRef<int64_t(const char* path, Strings environment)>;
// Says that `path`, for the reason in `obstacle`, stays on TCP.
using Report = void (*)(const char* path, const char* obstacle);

// One line on stderr, if the user of `smcctl run` or of SMCSOCK_LOG wants it.
void ReportFromLibrary(const char* path, const char* obstacle);

struct Request {
  enum class Lookup : uint8_t {
    kPath,
    kSearch,      // As execvp does.
    kDescriptor,  // `name` is for inspection only, and `start` ignores it.
  };

  const char* name;
  Lookup lookup;
  Strings environment;
  const char* preload;  // The library's own path.
  Report report = ReportFromLibrary;
  // False where another thread's child could inherit a descriptor as well.
  bool may_pass_file = true;
};

// `start` gets the request's own name and environment unless they must change.
int64_t Launch(const Request& request, Start start);
// The same for execveat, which is never given the loader.
int64_t LaunchAt(int folder, Request request, Start start);

}  // namespace smcsock::launch

#endif  // SMCSOCK_SMC_LAUNCH_LAUNCH_H_
