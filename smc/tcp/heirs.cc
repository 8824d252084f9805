#include "smc/tcp/heirs.h"

#include <fcntl.h>

#include <algorithm>
#include <atomic>
#include <functional>

#include "base/sys.h"

namespace smcsock::heirs {
namespace {

constexpr off_t kAttendanceByte = kFirstByte;
constexpr off_t kFirstToken = kFirstByte + (off_t{1} << 58);
// Starts that look alike have this many tokens, side by side.
constexpr off_t kAlike = 1 << 10;
// A block holds the tokens of only one such kind. That bounds what heirs
// without the library can pile up in the kernel.
constexpr off_t kBlockSize = off_t{1} << 40;
constexpr off_t kBlocks = 1 << 12;
static_assert(kFirstToken + kBlocks * kBlockSize <= kEndOfBytes);

constinit std::atomic<uint32_t> starts{0};

off_t FirstOf(const Start& start) {
  // A search of PATH adds the folders.
  const std::string_view name = start.path.substr(start.path.rfind('/') + 1);
  const uint64_t process = 2 * static_cast<uint64_t>(start.pid) + start.spawned;
  // It is odd, so that nearby pids fall into different blocks.
  constexpr uint64_t kSpread = 0x9e3779b97f4a7c15;
  const uint64_t hash = std::hash<std::string_view>()(name) + process * kSpread;
  const auto place = static_cast<off_t>(hash % (kBlocks * kBlockSize / kAlike));
  return kFirstToken + place * kAlike;
}

bool SetLock(int fd, int command, int16_t type, off_t byte) {
  const flock lock{type, SEEK_SET, byte, 1, 0};
  return sys::Call(SYS_fcntl, fd, command, &lock) == 0;
}

// A locked byte of the range.
std::optional<off_t> FindLock(int fd, off_t start, off_t length) {
  flock lock{F_WRLCK, SEEK_SET, start, length, 0};
  if (sys::Call(SYS_fcntl, fd, F_GETLK, &lock) < 0 || lock.l_type == F_UNLCK) {
    return std::nullopt;
  }
  return std::max(lock.l_start, start);
}

}  // namespace

Token NewToken(const Start& start) {
  return static_cast<Token>(FirstOf(start) + starts++ % kAlike);
}

bool Leave(int fd, Token token) {
  const auto byte = static_cast<off_t>(token);
  const std::optional<off_t> other =
      FindLock(fd, byte - byte % kBlockSize, kBlockSize);
  if (other && (*other / kAlike != byte / kAlike || FindLock(fd, byte, 1))) {
    return false;
  }
  return SetLock(fd, F_OFD_SETLK, F_RDLCK, byte);
}

std::optional<Token> Find(int fd, const Start& start) {
  const std::optional<off_t> byte = FindLock(fd, FirstOf(start), kAlike);
  return byte ? std::optional(static_cast<Token>(*byte)) : std::nullopt;
}

void Remove(int fd, Token token) {
  SetLock(fd, F_OFD_SETLK, F_UNLCK, static_cast<off_t>(token));
}

bool Attend(int fd) { return SetLock(fd, F_SETLK, F_RDLCK, kAttendanceByte); }

bool Exist(int fd) {
  return FindLock(fd, kFirstByte, kEndOfBytes - kFirstByte).has_value();
}

}  // namespace smcsock::heirs
