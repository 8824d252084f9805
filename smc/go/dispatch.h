// Takes each of Go's system calls to whatever serves it. GoDispatch is here.

#ifndef SMCSOCK_SMC_GO_DISPATCH_H_
#define SMCSOCK_SMC_GO_DISPATCH_H_

#include <cstdint>

namespace smcsock::go {

// Before Go runs. `preload` is the library's own path.
void PrepareDispatch(const char* preload);

// If not, a site that makes only this call needs no patch.
bool Concerns(int64_t number);

}  // namespace smcsock::go

#endif  // SMCSOCK_SMC_GO_DISPATCH_H_
