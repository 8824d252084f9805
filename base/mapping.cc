#include "base/mapping.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/sys.h"
#include "base/unlocked_memory.h"

namespace smcsock {

// munmap goes through libc, so that sanitizers see addresses reused.
Mapping::~Mapping() {
  if (*this) munmap(data(), size());
}

Mapping Mapping::Map(int flags, int fd, size_t size, size_t offset) {
  Mapping mapping;
  std::byte* address = MapUnlocked(flags, fd, size, offset);
  if (address == nullptr) return mapping;
  sys::Call(SYS_madvise, address, size, MADV_DONTFORK);
  mapping.bytes_ = {address, size};
  return mapping;
}

Mapping Mapping::Anonymous(size_t size) {
  return Map(MAP_PRIVATE | MAP_ANONYMOUS, -1, size, 0);
}

Mapping Mapping::SharedAnonymous(size_t size) {
  return Map(MAP_SHARED | MAP_ANONYMOUS, -1, size, 0);
}

Mapping Mapping::Inheritable(void* pages, size_t size) {
  // With an old size of 0, mremap leaves the old view in place.
  Mapping mapping = Anonymous(size);
  if (!mapping ||
      sys::Call(SYS_mremap, pages, 0, size, MREMAP_MAYMOVE | MREMAP_FIXED,
                mapping.data()) < 0 ||
      sys::Call(SYS_madvise, mapping.data(), size, MADV_DOFORK) < 0) {
    return {};
  }
  return mapping;
}

Mapping Mapping::Shared(int fd, size_t size, size_t offset) {
  return Map(MAP_SHARED, fd, size, offset);
}

Mapping Mapping::Untrusted(int fd, size_t size) {
  return IsSafeToMap(fd, size) ? Shared(fd, size) : Mapping();
}

bool IsSafeToMap(int fd, size_t size) {
  const int64_t seals = sys::Call(SYS_fcntl, fd, F_GET_SEALS);
  struct stat status{};
  struct statfs filesystem{};
  // Huge pages are refused because a punched hole may fault with SIGBUS.
  return seals >= 0 && (seals & F_SEAL_SHRINK) != 0 &&
         sys::Call(SYS_fstatfs, fd, &filesystem) == 0 &&
         filesystem.f_type == TMPFS_MAGIC &&
         sys::Call(SYS_fstat, fd, &status) == 0 &&
         static_cast<size_t>(status.st_size) >= size;
}

bool ResizeFile(int fd, size_t size) {
  rlimit limit{};
  sys::Call(SYS_prlimit64, 0, RLIMIT_FSIZE, nullptr, &limit);
  return size <= limit.rlim_cur && sys::Call(SYS_ftruncate, fd, size) == 0;
}

PrivateFd SealedMemfd(const char* name, size_t size) {
  PrivateFd fd = PrivateFd::OpenBriefly([name] {
    return sys::Call(SYS_memfd_create, name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
  });
  if (!fd || !ResizeFile(fd.get(), size) ||
      sys::Call(SYS_fcntl, fd.get(), F_ADD_SEALS,
                F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0) {
    return {};
  }
  return fd;
}

}  // namespace smcsock
