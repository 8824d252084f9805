#include "tools/cli/process_files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <sstream>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "smc/state/family_layout.h"
#include "smc/state/layout.h"

namespace smcsock::cli {
namespace {

constexpr const char* kLibraryName = "/libsmcsock";

std::string MemfdTarget(const char* name) {
  return absl::StrCat("/memfd:", name, " (deleted)");
}

// Asks no file system, so that a hung one cannot hold us.
struct statx CachedStatus(const File& file) {
  struct statx status{};
  statx(file.fd(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC,
        STATX_TYPE | STATX_SIZE | STATX_INO, &status);
  return status;
}

// All memfds are on one device, and all unnamed pipes on another. A name proves
// nothing: a FIFO, or a file whose server never answers, can have it too.
bool IsLike(const struct statx& status, const struct statx& own) {
  return status.stx_mode != 0 &&
         (status.stx_mode & S_IFMT) == (own.stx_mode & S_IFMT) &&
         status.stx_dev_major == own.stx_dev_major &&
         status.stx_dev_minor == own.stx_dev_minor;
}

struct statx StatusOfPipe() {
  std::array ends{-1, -1};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return {};
  const File writer(ends[1]);
  return CachedStatus(File(ends[0]));
}

// O_PATH pins the file without opening it, so that checks cannot be raced.
File Pin(const std::string& directory, int fd) {
  return File(
      open(absl::StrCat(directory, "/fd/", fd).c_str(), O_PATH | O_CLOEXEC));
}

// Without O_NONBLOCK, a lease would hold the open.
File Reopen(const File& pinned, int access) {
  return File(open(absl::StrCat("/proc/self/fd/", pinned.fd()).c_str(),
                   access | O_NONBLOCK | O_CLOEXEC));
}

}  // namespace

Directory FindDirectory(int pid) {
  const std::string process = absl::StrCat("/proc/", pid);
  if (!ReadLink(process + "/exe").empty()) return {Directory::kFound, process};
  const std::vector<int> threads = ListNumbers(process + "/task");
  for (const int thread : threads) {
    const std::string path = absl::StrCat(process, "/task/", thread);
    // Kernel threads and zombies have no memory.
    if (absl::StartsWith(ReadFile(path + "/statm"), "0 ")) continue;
    if (!ReadLink(path + "/exe").empty()) return {Directory::kFound, path};
    if (errno == EACCES || errno == EPERM) return {Directory::kDenied};
  }
  return {threads.empty() ? Directory::kMissing : Directory::kNoMemory};
}

Descriptors ListDescriptors(const std::string& directory) {
  const std::string state_target = MemfdTarget(state::kMemfdName);
  const std::string family_target = MemfdTarget(state::kFamilyMemfdName);
  Descriptors found;
  for (const int fd : ListNumbers(directory + "/fd")) {
    found.highest = fd;
    const std::string target = ReadLink(absl::StrCat(directory, "/fd/", fd));
    absl::string_view number = target;
    uint64_t inode = 0;
    if (absl::ConsumePrefix(&number, "socket:[") &&
        absl::ConsumeSuffix(&number, "]") && absl::SimpleAtoi(number, &inode)) {
      found.sockets[fd] = inode;
    } else if (target == state_target && !found.state) {
      found.state = fd;
    } else if (target == family_target && !found.family) {
      found.family = fd;
    }
  }
  return found;
}

Memfd OpenMemfd(const std::string& directory, int fd, int access) {
  static const struct statx own =
      CachedStatus(File(memfd_create("smcctl", MFD_CLOEXEC)));
  const File pinned = Pin(directory, fd);
  const struct statx status = CachedStatus(pinned);
  if (!IsLike(status, own)) return {};
  return {Reopen(pinned, access), status.stx_ino, status.stx_size};
}

void TouchPipe(const std::string& directory, int fd) {
  static const struct statx own = StatusOfPipe();
  const File pinned = Pin(directory, fd);
  if (IsLike(CachedStatus(pinned), own)) Reopen(pinned, O_WRONLY);
}

bool Region::is_library() const {
  return absl::StrContains(path, kLibraryName);
}

std::vector<Region> ReadRegions(const std::string& directory) {
  const std::string text = ReadFile(directory + "/maps");
  std::vector<Region> regions;
  if (!absl::StrContains(text, kLibraryName)) return regions;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    std::istringstream fields(line);
    Region region;
    uint64_t end = 0;
    char dash = 0;
    std::string offset;
    std::string device;
    fields >> std::hex >> region.start >> dash >> end >> region.permissions >>
        offset >> device >> std::dec >> region.inode >> std::ws;
    std::getline(fields, region.path);
    region.size = end - region.start;
    regions.push_back(std::move(region));
  }
  return regions;
}

}  // namespace smcsock::cli
