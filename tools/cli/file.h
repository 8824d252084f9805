// Reading files, most of them in /proc.

#ifndef SMCSOCK_TOOLS_CLI_FILE_H_
#define SMCSOCK_TOOLS_CLI_FILE_H_

#include <unistd.h>

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

namespace smcsock::cli {

class File {
 public:
  // Takes what open returned, be it -1.
  explicit File(int fd) : fd_(fd) {}
  File(File&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  File& operator=(File&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~File() {
    if (fd_ >= 0) close(fd_);
  }

  explicit operator bool() const { return fd_ >= 0; }
  int fd() const { return fd_; }
  // Shorter than `size` at the end of the file or on an error.
  std::string ReadAt(size_t offset, size_t size) const;
  std::string ReadToEnd() const;

 private:
  int fd_;
};

// Each of these is empty on an error, with errno set.
std::string ReadFile(const std::string& path);
std::string ReadLink(const std::string& path);
// The entries whose names are numbers, in order.
std::vector<int> ListNumbers(const std::string& directory);

}  // namespace smcsock::cli

#endif  // SMCSOCK_TOOLS_CLI_FILE_H_
