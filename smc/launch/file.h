// An executable that is open for a moment. It is no PrivateFd, since a vfork
// child must leave its parent's list of those alone.

#ifndef SMCSOCK_SMC_LAUNCH_FILE_H_
#define SMCSOCK_SMC_LAUNCH_FILE_H_

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <span>
#include <string_view>

#include "base/sys.h"

namespace smcsock::launch {

// An open file's device and inode, as one word that can cross an exec.
class FileIdentity {
 public:
  explicit FileIdentity(int fd) {
    struct stat status{};
    if (sys::Call(SYS_fstat, fd, &status) != 0) return;
    snprintf(text_.data(), text_.size(), "%lx:%lx", status.st_dev,
             status.st_ino);
  }

  // Empty if the descriptor was not open.
  std::string_view text() const { return text_.data(); }

 private:
  std::array<char, 40> text_{};
};

class File {
 public:
  explicit File(const char* path)
      : File(static_cast<int>(
            sys::Open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY))) {}
  // Takes the descriptor over.
  explicit File(int fd) : fd_(fd) {
    if (fd_ >= 0)
      size_ = ReadSome(0, std::as_writable_bytes(std::span(start_)));
  }
  ~File() {
    if (fd_ >= 0) sys::Call(SYS_close, fd_);
  }
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  int fd() const { return fd_; }
  // The first bytes, which hold all that matters about most programs.
  std::string_view start() const { return {start_.data(), size_}; }

  size_t ReadSome(uint64_t offset, std::span<std::byte> out) const {
    return std::max<int64_t>(
        sys::Call(SYS_pread64, fd_, out.data(), out.size(), offset), 0);
  }

  // As a ReadFile.
  bool operator()(uint64_t offset, std::span<std::byte> out) const {
    if (offset > size_ || out.size() > size_ - offset) {
      return ReadSome(offset, out) == out.size();
    }
    std::ranges::copy(
        std::as_bytes(std::span(start_)).subspan(offset, out.size()),
        out.begin());
    return true;
  }

 private:
  int fd_;
  std::array<char, 1024> start_{};
  size_t size_ = 0;
};

}  // namespace smcsock::launch

#endif  // SMCSOCK_SMC_LAUNCH_FILE_H_
