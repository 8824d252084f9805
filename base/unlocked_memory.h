// Memory that stays out of the program's allowance of locked memory.
//
// After mlockall(MCL_FUTURE) the kernel fills each new mapping, and counts it
// against RLIMIT_MEMLOCK. The program sized that limit for its own memory.

#ifndef SMCSOCK_BASE_UNLOCKED_MEMORY_H_
#define SMCSOCK_BASE_UNLOCKED_MEMORY_H_

#include <cstddef>

namespace smcsock {

// mmap, for reading and writing. Null if it fails.
std::byte* MapUnlocked(int flags, int fd, size_t size, size_t offset);

// Unlocks `size` bytes of the calling thread's stack, below its frame.
void UnlockStack(size_t size);

}  // namespace smcsock

#endif  // SMCSOCK_BASE_UNLOCKED_MEMORY_H_
