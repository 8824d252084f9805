// What smcctl says about the key file.

#ifndef SMCSOCK_TOOLS_CLI_KEY_CHECK_H_
#define SMCSOCK_TOOLS_CLI_KEY_CHECK_H_

#include <string>

#include "smc/key/key_file.h"
#include "tools/cli/checks.h"

namespace smcsock::cli {

// Such as "3f9a-07c2-55e1-b84d". It is the same for equal keys, and safe to
// publish.
std::string Fingerprint(const key::Key& key);

// Who can read the file, such as "root and the group redis".
std::string Readers(const std::string& path);

// `needed` makes a missing key a failure.
Finding CheckKey(bool needed);

}  // namespace smcsock::cli

#endif  // SMCSOCK_TOOLS_CLI_KEY_CHECK_H_
