// A systemd service, and the lines that it needs in order to run smcsock.

#ifndef SMCSOCK_TOOLS_CLI_UNIT_H_
#define SMCSOCK_TOOLS_CLI_UNIT_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace smcsock::cli {

// As `systemctl show` prints it: with every drop-in applied.
class Unit {
 public:
  explicit Unit(const std::string& shown);

  // Empty if it is not set. The lines of a repeated one are joined by spaces.
  std::string Get(const std::string& property) const;
  // The value that Environment= gives a variable.
  std::optional<std::string> Variable(const std::string& name) const;

 private:
  std::map<std::string, std::string> properties_;
};

// Asks systemd. Fails for anything but a service that is loaded.
absl::StatusOr<Unit> ShowUnit(const std::string& name);

// Loosens what would keep `library` from working, and nothing else. Each entry
// is a comment and a setting, on a line each.
absl::StatusOr<std::vector<std::string>> Allowances(const Unit& unit,
                                                    const std::string& library,
                                                    bool rdma);

// One word of a unit file, which systemd takes literally.
std::string QuoteForUnit(const std::string& word);

}  // namespace smcsock::cli

#endif  // SMCSOCK_TOOLS_CLI_UNIT_H_
