// Descriptor numbers between the soft RLIMIT_NOFILE and the hard one. The
// kernel checks the limit only when it hands a number out, so such a descriptor
// works like any other, and costs the application none of its own.

#ifndef SMCSOCK_BASE_ABOVE_LIMIT_H_
#define SMCSOCK_BASE_ABOVE_LIMIT_H_

#include <sys/resource.h>

#include <cstdint>

namespace smcsock {

// A CLOEXEC copy of `fd` at the first free number from `from` on, or -errno.
// `limit` is the process's, and no thread or child sees it change. Callers take
// turns. `own_thread` is whether the library started the calling thread.
int64_t DuplicateAboveLimit(int fd, int from, const rlimit& limit,
                            bool own_thread);

}  // namespace smcsock

#endif  // SMCSOCK_BASE_ABOVE_LIMIT_H_
