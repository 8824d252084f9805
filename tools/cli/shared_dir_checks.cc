#include "tools/cli/shared_dir_checks.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <cstring>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/sys.h"
#include "smc/socket/syn/error_queue.h"
#include "smc/socket/syn/segment.h"
#include "tools/cli/file.h"

namespace smcsock::cli {
namespace {

using enum Finding::Verdict;

// Returns 0 or errno.
int MakeSocketIn(int folder) {
  const std::string path =
      absl::StrCat("/proc/self/fd/", folder, "/smcsock-offer-doctor-",
                   absl::Hex(sys::Random64()));
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  const File file(socket(AF_UNIX, SOCK_SEQPACKET, 0));
  if (bind(file.fd(), reinterpret_cast<sockaddr*>(&address), sizeof address) <
      0) {
    return errno;
  }
  unlink(path.c_str());
  return 0;
}

std::string CureFor(int error, const std::string& folder) {
  switch (error) {
    case EACCES:
      return absl::StrCat(
          "On the host, run `chmod 1777` on what is mounted at ", folder,
          ". Under SELinux, mount it with the option `z`.");
    case EROFS:
      return "Mount it writable. Only a program that never connects can do "
             "without.";
    case ENOSPC:
    case EDQUOT:
      return "Remove files from it, or give it a tmpfs of its own.";
    case ENOENT:
      return "Mount /proc.";
    default:
      return "Use a folder on tmpfs, or on a local disk.";
  }
}

Finding SynFailure(const std::string& detail, const std::string& remedy) {
  return {"syn_proof", kFail, detail, remedy};
}

}  // namespace

Finding CheckSharedDir(const std::string& folder) {
  constexpr const char* kName = "shared_dir";
  const File file(open(folder.c_str(), O_PATH | O_DIRECTORY));
  struct stat status{};
  if (!file || fstat(file.fd(), &status) < 0) {
    const int error = errno;
    return {kName, kFail, absl::StrCat(folder, ": ", std::strerror(error)),
            error == EACCES
                ? "Let this user enter the folders above it."
                : "Make a folder on the host with `mkdir -m 1777`, and mount "
                  "it at this path in each container."};
  }
  const std::string detail =
      absl::StrFormat("%s has mode %o and owner %d", folder,
                      status.st_mode & ALLPERMS, status.st_uid);
  if (const int error = MakeSocketIn(file.fd())) {
    return {
        kName, kFail,
        absl::StrCat(detail, ", and takes no socket: ", std::strerror(error)),
        CureFor(error, folder)};
  }
  if ((status.st_mode & S_IRWXO) != S_IRWXO) {
    return {kName, kNote, detail + ": other users may be unable to use it",
            "If the containers have different users, run `chmod 1777` on it."};
  }
  if ((status.st_mode & S_ISVTX) == 0) {
    return {kName, kNote, detail + ": anyone can remove another's offer",
            "Run `chmod 1777` on it."};
  }
  return {kName, kOk, detail};
}

Finding CheckSynProof() {
  const File listener(socket(AF_INET, SOCK_STREAM, 0));
  const File opener(socket(AF_INET, SOCK_STREAM, 0));
  sockaddr_in address{.sin_family = AF_INET,
                      .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* const name = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  sys::SetIntOption(listener.fd(), IPPROTO_TCP, TCP_SAVE_SYN, 1);
  if (bind(listener.fd(), name, size) < 0 || listen(listener.fd(), 1) < 0 ||
      getsockname(listener.fd(), name, &size) < 0 ||
      connect(opener.fd(), name, size) < 0) {
    return SynFailure(absl::StrCat("127.0.0.1: ", std::strerror(errno)),
                      "Bring loopback up, so that this can be checked.");
  }
  const File acceptor(accept(listener.fd(), nullptr, nullptr));
  std::array<std::byte, 256> saved{};
  size = saved.size();
  getsockopt(acceptor.fd(), IPPROTO_TCP, TCP_SAVED_SYN, saved.data(), &size);
  const std::optional<syn::Segment> syn =
      syn::ParsePacket(Bytes(saved).first(size));
  if (!syn) {
    return SynFailure("the kernel does not keep a connection's SYN",
                      "Set net.ipv4.tcp_syncookies to 1 if it is 2.");
  }
  char byte = 0;
  iovec piece{&byte, 1};
  syn::StampRequest request;
  msghdr message = request.header();
  message.msg_iov = &piece;
  message.msg_iovlen = 1;
  sendmsg(opener.fd(), &message, MSG_NOSIGNAL);
  const std::optional<syn::Segment> echo = syn::TakeEchoes(opener.fd()).last;
  if (!echo || echo->fields.sequence != syn->fields.sequence + 1) {
    return SynFailure("the kernel does not echo a segment to its sender",
                      "Set net.core.tstamp_allow_data to 1.");
  }
  return {"syn_proof", kOk, "both ends of a connection can learn its SYN"};
}

}  // namespace smcsock::cli
