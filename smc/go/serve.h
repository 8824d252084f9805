// Puts a Go program on the system-call layer, before any of its code has run.

#ifndef SMCSOCK_SMC_GO_SERVE_H_
#define SMCSOCK_SMC_GO_SERVE_H_

#include "smc/go/image.h"

namespace smcsock::go {

// Whether Go's linker has marked the program. It makes no system call.
bool HasGoMark(const Image& image);

// Each says why if it leaves the program unchanged. `preload` is the library's
// own path. The strings must last as long as the process.
void ServeDynamic(const Image& image, const char* name, const char* preload);
// For a program that the loader has mapped from the absolute `path`.
[[nodiscard]] bool ServeStatic(const Image& image, const char* path,
                               const char* preload);

}  // namespace smcsock::go

#endif  // SMCSOCK_SMC_GO_SERVE_H_
