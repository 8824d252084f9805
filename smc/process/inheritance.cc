#include "smc/process/inheritance.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "base/reason.h"
#include "base/sys.h"
#include "smc/process/descriptors.h"
#include "smc/process/process.h"
#include "smc/socket/all_sockets.h"
#include "smc/socket/fd_table.h"
#include "smc/socket/hand_back.h"
#include "smc/tcp/ownership.h"

namespace smcsock::inheritance {
namespace {

bool IsInheritable(int fd) { return sys::Call(SYS_fcntl, fd, F_GETFD) == 0; }

// Visits each such socket once.
void ForEachInheritable(absl::FunctionRef<void(int, Socket&)> visit) {
  const auto is_first = [](int fd, const Socket* socket) {
    for (int other = FdTable::Next(0); other >= 0 && other < fd;
         other = FdTable::Next(other + 1)) {
      if (FdTable::Get(other) == socket && IsInheritable(other)) return false;
    }
    return true;
  };
  for (int fd = FdTable::Next(0); fd >= 0; fd = FdTable::Next(fd + 1)) {
    auto* socket = FdTable::Get<Socket>(fd);
    if (socket != nullptr && IsInheritable(fd) &&
        (socket->fd() == fd ||
         (!IsInheritable(socket->fd()) && is_first(fd, socket)))) {
      visit(fd, *socket);
    }
  }
}

// Reading the links touches no file, whereas fstat may wait for a server.
void ForEachSocketAboveStdio(absl::FunctionRef<void(int)> visit) {
  const int64_t folder =
      sys::Open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return;
  // The first entries are ".", ".." and the standard descriptors.
  constexpr off_t kAfterStdio = 2 + STDERR_FILENO + 1;
  sys::Call(SYS_lseek, folder, kAfterStdio, SEEK_SET);
  alignas(dirent64) std::array<char, 2048> entries{};
  for (int64_t size = 0;
       (size = sys::Call(SYS_getdents64, folder, entries.data(),
                         entries.size())) > 0;) {
    for (int64_t at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(&entries[at]);
      at += entry->d_reclen;
      const std::string_view name = entry->d_name;
      int fd = -1;
      std::from_chars(name.data(), name.data() + name.size(), fd);
      if (fd <= STDERR_FILENO || fd == folder) continue;
      constexpr std::string_view kSocket = "socket:";
      std::array<char, kSocket.size()> target{};
      sys::Call(SYS_readlinkat, folder, entry->d_name, target.data(),
                target.size());
      if (std::string_view(target.data(), target.size()) == kSocket) visit(fd);
    }
  }
  sys::Call(SYS_close, folder);
}

pid_t OwnPid() { return static_cast<pid_t>(sys::Call(SYS_getpid)); }

std::optional<heirs::Token> FindOwnToken(int fd) {
  const auto* path = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  if (path == nullptr) return std::nullopt;
  if (const auto token = heirs::Find(fd, {OwnPid(), false, path})) return token;
  const auto parent = static_cast<pid_t>(sys::Call(SYS_getppid));
  return heirs::Find(fd, {parent, true, path});
}

}  // namespace

std::optional<heirs::Token> Bequeath(const char* path, bool spawned) {
  // So that the peers work at the same time.
  if (!process::InVforkChild()) {
    ForEachInheritable([](int /*fd*/, Socket& socket) {
      BeginHandBack(socket, Socket::Need::kEndLazily, Reason::kExec);
    });
  }
  std::optional<heirs::Token> token;
  ForEachInheritable([&](int fd, Socket& socket) {
    if (path == nullptr || fd <= STDERR_FILENO || !socket.connected()) {
      return descriptors::Pin(fd, Reason::kExec);
    }
    if (!token) token = heirs::NewToken({OwnPid(), spawned, path});
    descriptors::Bequeath(fd, *token);
  });
  return token;
}

void Revoke(heirs::Token token) {
  ForEachInheritable(
      [token](int fd, Socket& /*socket*/) { heirs::Remove(fd, token); });
}

void Accept() {
  ForEachSocketAboveStdio([](int fd) {
    if (!FindOwnToken(fd)) return;
    Socket* socket = descriptors::OnReceived(fd);
    if (socket == nullptr) return ownership::Pin(fd);
    // It stays on TCP here, since an epoll set may have come with it.
    socket->MarkPinned(Reason::kExec);
  });
  // Only now, since a socket has one token for all of its descriptors.
  ForEachSocket([](Socket& socket) {
    const std::optional<heirs::Token> token = FindOwnToken(socket.fd());
    if (token && heirs::Attend(socket.fd())) heirs::Remove(socket.fd(), *token);
  });
}

}  // namespace smcsock::inheritance
