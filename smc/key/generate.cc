#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "smc/key/key_file.h"

namespace smcsock::key {
namespace {

// Errors are left for creating the file to report. The directories stay
// searchable, so that a key under /etc can be given to a service's user.
void MakeParents(const std::string& path) {
  for (size_t slash = path.find('/', 1); slash != std::string::npos;
       slash = path.find('/', slash + 1)) {
    mkdir(path.substr(0, slash).c_str(), 0755);
  }
}

int WriteNewKey(int fd) {
  Key key{};
  if (getentropy(key.data(), key.size()) != 0) return errno;
  std::string text = "# Secret. Give each host a copy, with mode 0600.\n";
  text.append(kLabel).append(" " + std::to_string(kFormatVersion) + " ");
  for (const uint8_t byte : key) {
    std::array<char, 3> digits{};
    text.append(digits.data(),
                std::snprintf(digits.data(), digits.size(), "%02x", byte));
  }
  // The umask may have taken away the owner's own bits.
  const bool written = dprintf(fd, "%s\n", text.c_str()) > 0 &&
                       fchmod(fd, 0600) == 0 && fsync(fd) == 0;
  return written ? 0 : errno;
}

}  // namespace

int Generate(const char* path, IfExists if_exists) {
  struct stat status{};
  if (lstat(path, &status) == 0) {
    if (if_exists == IfExists::kFail) return EEXIST;
    if (!S_ISREG(status.st_mode)) return EINVAL;
  }
  MakeParents(path);
  std::string draft = std::string(path) + ".XXXXXX";
  const int fd = mkostemp(draft.data(), O_CLOEXEC);
  if (fd < 0) return errno;
  const absl::Cleanup discard = [&] {
    close(fd);
    unlink(draft.c_str());
  };
  if (const int error = WriteNewKey(fd); error != 0) return error;
  // Unlike rename, link fails if a file has appeared meanwhile.
  const auto publish = if_exists == IfExists::kReplace ? rename : link;
  return publish(draft.c_str(), path) == 0 ? 0 : errno;
}

}  // namespace smcsock::key
