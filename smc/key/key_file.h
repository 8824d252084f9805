// The key that hosts prove to each other, and the file that holds it:
//
//   # Comment lines and blank lines are ignored.
//   smcsock-key 1 <64 hexadecimal digits>
//
// The 1 is the format version. Every later release must still read it.

#ifndef SMCSOCK_SMC_KEY_KEY_FILE_H_
#define SMCSOCK_SMC_KEY_KEY_FILE_H_

#include <sys/types.h>

#include <array>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/reason.h"

namespace smcsock::key {

inline constexpr std::string_view kLabel = "smcsock-key";
inline constexpr unsigned kFormatVersion = 1;
inline constexpr size_t kMaxFileSize = 4096;
inline constexpr std::string_view kSystemPath = "/etc/smcsock/key";

using Key = std::array<uint8_t, 32>;
using Path = std::array<char, PATH_MAX>;  // Null-terminated.

// Where a new key goes: SMCSOCK_KEY_FILE, else ~/.config/smcsock/key, else
// (with no home) /etc/smcsock/key.
Path PathToWrite();
// The same, but a home without a key gives way to /etc/smcsock/key.
Path PathToRead();

// Whether a key file may have this owner and mode. Only root may let a group
// read it: anyone else's group may be one that all users are in.
bool IsPrivate(uid_t owner, mode_t mode);

struct [[nodiscard]] Loaded {
  // kNone, kNoKey, kKeyUnsafe, kKeyInvalid or kNoDescriptors.
  Reason reason = Reason::kNone;
  // Words to follow the path, such as "is not a regular file".
  const char* cause = "";
  int error = 0;  // The errno value behind the cause, if there is one.
  Key key{};
};

// Neither allocates, and a FIFO does not make Load wait.
Loaded Load(const char* path);
Loaded Parse(std::string_view text);

enum class IfExists : uint8_t { kFail, kReplace };

// Writes a new random key with mode 0600, making missing directories. One that
// replaces another takes its owner, group and mode, less any access that is not
// private. Readers see the whole file or none of it.
//
// Returns 0 or an errno value: EEXIST if something is there under kFail, EINVAL
// if what kReplace would replace is not a regular file, and EPERM if its owner
// cannot be kept. For tools: it allocates and calls libc.
[[nodiscard]] int Generate(const char* path, IfExists if_exists);

}  // namespace smcsock::key

#endif  // SMCSOCK_SMC_KEY_KEY_FILE_H_
