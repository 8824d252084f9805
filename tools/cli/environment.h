// The settings, as a program started from this environment would see them.

#ifndef SMCSOCK_TOOLS_CLI_ENVIRONMENT_H_
#define SMCSOCK_TOOLS_CLI_ENVIRONMENT_H_

#include <optional>
#include <string>
#include <vector>

#include "base/settings.h"

namespace smcsock::cli {

struct SettingValue {
  SettingInfo info;
  std::optional<std::string> value;  // As typed.
  bool ignored = false;
};

struct Environment {
  std::vector<SettingValue> settings;
  // What the library says about bad values and unknown names.
  std::vector<std::string> complaints;
};

// Call it at most once, and before anything else reads settings().
Environment ReadEnvironment();

}  // namespace smcsock::cli

#endif  // SMCSOCK_TOOLS_CLI_ENVIRONMENT_H_
