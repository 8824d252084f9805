// The ways into a process through /proc. Whatever is found there is untrusted.

#ifndef SMCSOCK_TOOLS_CLI_PROCESS_FILES_H_
#define SMCSOCK_TOOLS_CLI_PROCESS_FILES_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tools/cli/file.h"

namespace smcsock::cli {

struct Directory {
  enum Status : uint8_t { kFound, kDenied, kMissing, kNoMemory };

  Status status;
  std::string path;
};
// That of a live thread: the first may have left by pthread_exit.
Directory FindDirectory(int pid);

struct Descriptors {
  std::map<int, uint64_t> sockets;  // Their inodes.
  std::optional<int> state;
  std::optional<int> family;
  int highest = -1;
};
Descriptors ListDescriptors(const std::string& directory);

struct Memfd {
  File file{-1};
  uint64_t inode = 0;  // 0 if the descriptor is not a memfd.
  size_t size = 0;
};
// `access` is O_RDONLY or O_RDWR.
Memfd OpenMemfd(const std::string& directory, int fd, int access);

// Opens an unnamed pipe for writing, and closes it again.
void TouchPipe(const std::string& directory, int fd);

struct Region {
  uint64_t start = 0;
  uint64_t size = 0;
  std::string permissions;
  uint64_t inode = 0;
  std::string path;

  bool is_library() const;
};
// Empty unless the process has loaded the library.
std::vector<Region> ReadRegions(const std::string& directory);

}  // namespace smcsock::cli

#endif  // SMCSOCK_TOOLS_CLI_PROCESS_FILES_H_
