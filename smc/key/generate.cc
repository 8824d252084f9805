#include <fcntl.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>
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
  std::string text =
      "# Secret. Give each host a copy, which only its service can read.\n";
  text.append(kLabel).append(" " + std::to_string(kFormatVersion) + " ");
  for (const uint8_t byte : key) {
    std::array<char, 3> digits{};
    text.append(digits.data(),
                std::snprintf(digits.data(), digits.size(), "%02x", byte));
  }
  return dprintf(fd, "%s\n", text.c_str()) > 0 ? 0 : errno;
}

// True also if there is none to copy.
bool CopyAttribute(const char* name, const char* from, int to) {
  std::string value(XATTR_SIZE_MAX, '\0');
  const ssize_t size = lgetxattr(from, name, value.data(), value.size());
  if (size >= 0) return fsetxattr(to, name, value.data(), size, 0) == 0;
  return errno == ENOTSUP || errno == ENODATA;
}

// The service that read the old key must be able to read the new one.
int CopyAccess(const char* path, const struct stat& old, int fd) {
  mode_t mode = old.st_mode & ACCESSPERMS;
  const bool was_private = IsPrivate(old.st_uid, mode);
  if (!was_private) {
    mode &= old.st_uid == 0 && old.st_gid != 0 ? S_IRWXU | S_IRGRP : S_IRWXU;
  }
  // A policy may refuse this, and then gives the file the folder's label.
  CopyAttribute("security.selinux", path, fd);
  // An ACL brings its mode along, so one that was too open is left behind.
  constexpr const char* kAcl = "system.posix_acl_access";
  fremovexattr(fd, kAcl);  // The folder may have passed one on.
  const bool copied = fchown(fd, old.st_uid, old.st_gid) == 0 &&
                      (!was_private || CopyAttribute(kAcl, path, fd)) &&
                      fchmod(fd, mode) == 0;
  return copied ? 0 : errno;
}

}  // namespace

int Generate(const char* path, IfExists if_exists) {
  struct stat status{};
  const bool exists = lstat(path, &status) == 0;
  if (exists) {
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
  // The umask may have taken away the owner's own bits.
  if (fchmod(fd, 0600) != 0) return errno;
  if (const int error = exists ? CopyAccess(path, status, fd) : 0) return error;
  if (const int error = WriteNewKey(fd)) return error;
  if (fsync(fd) != 0) return errno;
  // Unlike rename, link fails if a file has appeared meanwhile.
  const auto publish = if_exists == IfExists::kReplace ? rename : link;
  return publish(draft.c_str(), path) == 0 ? 0 : errno;
}

}  // namespace smcsock::key
