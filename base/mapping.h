// Memory mappings. A fork child inherits only those that say so.

#ifndef SMCSOCK_BASE_MAPPING_H_
#define SMCSOCK_BASE_MAPPING_H_

#include <cstddef>
#include <span>
#include <utility>

#include "base/arch.h"
#include "base/private_fd.h"

namespace smcsock {

class Mapping {
 public:
  Mapping() = default;
  Mapping(Mapping&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Mapping();

  // Each is invalid on failure.
  [[nodiscard]] static Mapping Anonymous(size_t size);
  // Like Anonymous, but it can be the subject of Inheritable.
  [[nodiscard]] static Mapping SharedAnonymous(size_t size);
  // A second view of shared pages, which fork children do inherit.
  [[nodiscard]] static Mapping Inheritable(void* pages, size_t size);
  [[nodiscard]] static Mapping Shared(int fd, size_t size, size_t offset = 0);
  // Maps a memfd from a peer, provided that it IsSafeToMap.
  [[nodiscard]] static Mapping Untrusted(int fd, size_t size);

  explicit operator bool() const { return !bytes_.empty(); }
  std::byte* data() const { return bytes_.data(); }
  size_t size() const { return bytes_.size(); }
  std::span<std::byte> bytes() const { return bytes_; }

 private:
  static Mapping Map(int flags, int fd, size_t size, size_t offset);

  std::span<std::byte> bytes_;
};

// Whether touching a mapping of the file can never fault: it is ordinary shared
// memory, at least this large, and sealed against shrinking.
[[nodiscard]] bool IsSafeToMap(int fd, size_t size);

// Sets a file's size, without raising SIGXFSZ when RLIMIT_FSIZE is lower.
[[nodiscard]] bool ResizeFile(int fd, size_t size);

// A zeroed memfd whose size nobody can change. Invalid on failure.
[[nodiscard]] PrivateFd SealedMemfd(const char* name, size_t size);

}  // namespace smcsock

#endif  // SMCSOCK_BASE_MAPPING_H_
