#include "smc/rendezvous/shared/folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <ctime>
#include <string>
#include <string_view>
#include <utility>

#include "base/clock.h"
#include "base/settings.h"
#include "base/sys.h"

namespace smcsock::shared {
namespace {

constexpr std::string_view kPrefix = "smcsock-offer-";
constexpr int kSocketType = SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK;
constexpr int kBacklog = 8;
// A file refuses calls for a moment between bind and listen, too.
constexpr time_t kStaleSeconds = 60;
// So that a folder full of others' files cannot hold our thread.
constexpr int kMostSweptBatches = 16;

// The names of our files, plus one. Whoever takes one out removes the file.
constinit std::array<std::atomic<uint32_t>, 32> standing{};
constinit Nanos next_sweep = 0;

std::array<char, 24> FileName(OfferName name) {
  std::array<char, 24> text{};
  std::snprintf(text.data(), text.size(), "%.*s%04x",
                static_cast<int>(kPrefix.size()), kPrefix.data(),
                static_cast<unsigned>(name));
  return text;
}

std::string PathOf(OfferName name) {
  return std::string(settings().shared_dir.data()) + "/" +
         FileName(name).data();
}

// It is short, however long the folder's path is.
sockaddr_un AddressThrough(const PrivateFd& fd, const char* name = nullptr) {
  sockaddr_un address{.sun_family = AF_UNIX};
  std::snprintf(address.sun_path, sizeof address.sun_path,
                "/proc/thread-self/fd/%d%s%s", fd.get(),
                name != nullptr ? "/" : "", name != nullptr ? name : "");
  return address;
}

PrivateFd OpenAt(int folder, const char* path, int flags) {
  return PrivateFd::Open(
      [=] { return sys::Call(SYS_openat, folder, path, flags | O_CLOEXEC); });
}

PrivateFd NewSocket() {
  PrivateFd fd = PrivateFd::Open(
      [] { return sys::Call(SYS_socket, AF_UNIX, kSocketType, 0); });
  fd.MarkExposed();
  return fd;
}

// Invalid unless the file itself is a socket.
PrivateFd PinSocket(int folder, const char* path, struct stat& status) {
  PrivateFd file = OpenAt(folder, path, O_PATH | O_NOFOLLOW);
  const bool is_socket = file &&
                         sys::Call(SYS_fstat, file.get(), &status) == 0 &&
                         S_ISSOCK(status.st_mode);
  return is_socket ? std::move(file) : PrivateFd();
}

int64_t Connect(const PrivateFd& socket, const PrivateFd& file) {
  const sockaddr_un address = AddressThrough(file);
  return sys::Call(SYS_connect, socket.get(), &address, sizeof address);
}

// Containers often share a uid, so another could have swapped the file.
bool LeadsToThisProcess(const PrivateFd& file) {
  const PrivateFd socket = NewSocket();
  return Connect(socket, file) == 0 &&
         sys::GetOption<ucred>(socket.get(), SOL_SOCKET, SO_PEERCRED).pid ==
             sys::Call(SYS_getpid);
}

// Removes a file that a crashed process has left, if we are allowed to.
bool RemoveIfStale(const PrivateFd& folder, const char* name) {
  struct stat status{};
  const PrivateFd file = PinSocket(folder.get(), name, status);
  return file && status.st_mtime <= std::time(nullptr) - kStaleSeconds &&
         Connect(NewSocket(), file) == -ECONNREFUSED &&
         sys::Call(SYS_unlinkat, folder.get(), name, 0) == 0;
}

void Sweep(const PrivateFd& folder) {
  const PrivateFd list = OpenAt(folder.get(), ".", O_RDONLY | O_DIRECTORY);
  alignas(dirent64) std::array<char, 2048> batch{};
  for (int i = 0; i < kMostSweptBatches; ++i) {
    const int64_t size =
        sys::Call(SYS_getdents64, list.get(), batch.data(), batch.size());
    if (size <= 0) return;
    for (int64_t at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(&batch[at]);
      if (std::string_view(entry->d_name).starts_with(kPrefix)) {
        RemoveIfStale(folder, entry->d_name);
      }
      at += entry->d_reclen;
    }
  }
}

void Withdraw(std::atomic<uint32_t>& slot) {
  const uint32_t entry = slot.exchange(0);
  if (entry == 0) return;
  const std::string path = PathOf(static_cast<OfferName>(entry - 1));
  sys::Call(SYS_unlinkat, AT_FDCWD, path.c_str(), 0);
}

// Slots that an OfferFile owns, even if WithdrawOffers has emptied them.
constinit std::array<bool, standing.size()> owned{};

uint64_t SerialOf(const struct stat& status) {
  return status.st_ino + FromTimespec(status.st_mtim);
}

Reason UnlessOutOfDescriptors(Reason reason) {
  return PrivateFd::Spare() > 0 ? reason : Reason::kNoDescriptors;
}

}  // namespace

OfferFile::~OfferFile() {
  if (slot_ < 0) return;
  Withdraw(standing[slot_]);
  owned[slot_] = false;
}

Reason OfferFile::Create(OfferName name) {
  const auto* const slot = std::ranges::find(owned, false);
  if (slot == owned.end()) return Reason::kNegotiating;
  const PrivateFd folder =
      OpenAt(AT_FDCWD, settings().shared_dir.data(), O_PATH | O_DIRECTORY);
  if (!folder) return UnlessOutOfDescriptors(Reason::kSharedDir);
  if (const Nanos now = Now(); now >= next_sweep) {
    next_sweep = now + kStaleSeconds * kSecond;
    Sweep(folder);
  }
  listener_ = NewSocket();
  if (!listener_) return Reason::kNoDescriptors;
  const auto file_name = FileName(name);
  const sockaddr_un address = AddressThrough(folder, file_name.data());
  const auto bind = [&] {
    return sys::Call(SYS_bind, listener(), &address, sizeof address);
  };
  int64_t error = bind();
  if (error == -EADDRINUSE && RemoveIfStale(folder, file_name.data())) {
    error = bind();
  }
  if (error < 0) {
    return error == -EADDRINUSE ? Reason::kNameTaken : Reason::kSharedDir;
  }
  slot_ = static_cast<int>(slot - owned.begin());
  owned[slot_] = true;
  standing[slot_] = static_cast<uint32_t>(name) + 1;
  if (sys::Call(SYS_listen, listener(), kBacklog) < 0) return Reason::kKernel;
  struct stat status{};
  const PrivateFd file = PinSocket(folder.get(), file_name.data(), status);
  if (!file) return UnlessOutOfDescriptors(Reason::kNameTaken);
  if (!LeadsToThisProcess(file)) {
    // The umask may have closed it even to us.
    return UnlessOutOfDescriptors(
        (status.st_mode & S_IWUSR) != 0 ? Reason::kNameTaken : Reason::kKernel);
  }
  id_ = {status.st_dev, status.st_ino};
  // The umask has closed it to other users.
  return sys::Call(SYS_fchmodat, AT_FDCWD, AddressThrough(file).sun_path,
                   0666) == 0
             ? Reason::kNone
             : Reason::kSharedDir;
}

void WithdrawOffers() {
  for (std::atomic<uint32_t>& slot : standing) Withdraw(slot);
}

void ForgetOffersAfterFork() {
  for (std::atomic<uint32_t>& slot : standing) slot = 0;
  owned = {};
}

Sighting LookForOffer(OfferName name) {
  struct stat status{};
  const int64_t error =
      sys::Stat(PathOf(name).c_str(), &status, AT_SYMLINK_NOFOLLOW);
  if (error == 0) {
    return {S_ISSOCK(status.st_mode) ? Reason::kNone : Reason::kNameTaken,
            SerialOf(status)};
  }
  const bool folder_is_there =
      error == -ENOENT && sys::Stat(settings().shared_dir.data(), &status) == 0;
  return {folder_is_there ? Reason::kNoAnswer : Reason::kSharedDir};
}

Dialed DialOffer(OfferName name) {
  struct stat status{};
  PrivateFd file = PinSocket(AT_FDCWD, PathOf(name).c_str(), status);
  PrivateFd socket = file ? NewSocket() : PrivateFd();
  if (!socket || Connect(socket, file) < 0) {
    return {.sighting = {UnlessOutOfDescriptors(Reason::kNoAnswer)}};
  }
  return {.sighting = {Reason::kNone, SerialOf(status)},
          .socket = std::move(socket),
          .file = std::move(file),
          .id = {status.st_dev, status.st_ino}};
}

}  // namespace smcsock::shared
