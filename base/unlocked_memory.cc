#include "base/unlocked_memory.h"

#include <sys/mman.h>

#include <cstdint>

#include "base/arch.h"
#include "base/sys.h"

namespace smcsock {
namespace {

constexpr int kAccess = PROT_READ | PROT_WRITE;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
// A sanitizer must see addresses being reused, so this goes through libc.
constexpr bool kMayGrow = false;
int64_t Map(int flags, int fd, size_t size, size_t offset) {
  return sys::Word(
      mmap(nullptr, size, kAccess, flags, fd, static_cast<off_t>(offset)));
}
#else
constexpr bool kMayGrow = true;
int64_t Map(int flags, int fd, size_t size, size_t offset) {
  return sys::Call(SYS_mmap, nullptr, size, kAccess, flags, fd, offset);
}
#endif

}  // namespace

// A mapping that grows stays unlocked, so only its first page is ever counted.
std::byte* MapUnlocked(int flags, int fd, size_t size, size_t offset) {
  // Shared memory without a file keeps the size that it was made with.
  const bool grows =
      kMayGrow && size > kPageSize && flags != (MAP_SHARED | MAP_ANONYMOUS);
  const size_t first_size = grows ? kPageSize : size;
  const int64_t first = Map(flags, fd, first_size, offset);
  if (first < 0) return nullptr;
  sys::Call(SYS_munlock, first, first_size);
  const int64_t whole =
      grows ? sys::Call(SYS_mremap, first, first_size, size, MREMAP_MAYMOVE)
            : first;
  if (whole >= 0) return reinterpret_cast<std::byte*>(whole);
  sys::Call(SYS_munmap, first, first_size);
  return nullptr;
}

void UnlockStack(size_t size) {
  const int64_t frame = sys::Word(__builtin_frame_address(0));
  sys::Call(SYS_munlock, frame - size, size);
}

}  // namespace smcsock
