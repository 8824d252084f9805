// Keeps a socket on TCP while another program that has inherited it may use it.
//
// Linux does not say who holds a socket. So whoever starts a program leaves a
// token on each socket that it inherits: a record lock that lasts as long as
// the socket. An heir that runs the library swaps the token for a lock of its
// own, which ends when it closes the socket or dies. The token of any other
// heir stays for good.

#ifndef SMCSOCK_SMC_TCP_HEIRS_H_
#define SMCSOCK_SMC_TCP_HEIRS_H_

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string_view>

namespace smcsock::heirs {

// The locks lie in this range.
inline constexpr int64_t kFirstByte = int64_t{1} << 59;
inline constexpr int64_t kEndOfBytes = int64_t{1} << 60;

// What both sides know of one start. The program's name is part of it, so that
// an heir without the library cannot pass its token on to one that has it.
struct Start {
  // The heir's own, or with `spawned` its parent's.
  pid_t pid = 0;
  bool spawned = false;
  std::string_view path;
};

enum class Token : int64_t {};

// Differs from those of this process's other recent starts.
Token NewToken(const Start& start);
// False if there is no place for it. The socket must then be pinned.
[[nodiscard]] bool Leave(int fd, Token token);
std::optional<Token> Find(int fd, const Start& start);
void Remove(int fd, Token token);

// Takes the heir's own lock. Closing any descriptor of the socket drops it, and
// a fork child does not inherit it.
[[nodiscard]] bool Attend(int fd);

// Whether there is a token, or another process attends.
bool Exist(int fd);

}  // namespace smcsock::heirs

#endif  // SMCSOCK_SMC_TCP_HEIRS_H_
