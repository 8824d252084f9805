// Sends a program's system calls to GoEntry.

#ifndef SMCSOCK_SMC_GO_PATCH_H_
#define SMCSOCK_SMC_GO_PATCH_H_

#include <span>

#include "smc/go/audit.h"
#include "smc/go/image.h"

namespace smcsock::go {

// Changes all of the sites, or none. They are in order, in one segment of a
// loaded program that has not run yet.
[[nodiscard]] bool Patch(const Image& image, std::span<const Site> sites);

}  // namespace smcsock::go

#endif  // SMCSOCK_SMC_GO_PATCH_H_
