// What `smcctl doctor` looks at.

#ifndef SMCSOCK_TOOLS_CLI_CHECKS_H_
#define SMCSOCK_TOOLS_CLI_CHECKS_H_

#include <cstdint>
#include <string>
#include <vector>

namespace smcsock::cli {

struct Finding {
  // A note limits what smcsock can do here. A failure stops it from doing what
  // this host is set up for.
  enum Verdict : uint8_t { kOk, kNote, kFail };

  std::string check;
  Verdict verdict;
  std::string detail;
  std::string remedy;  // Empty if all is well.
};

inline const char* VerdictName(Finding::Verdict verdict) {
  if (verdict == Finding::kOk) return "ok";
  return verdict == Finding::kNote ? "note" : "fail";
}

std::vector<Finding> RunChecks();

}  // namespace smcsock::cli

#endif  // SMCSOCK_TOOLS_CLI_CHECKS_H_
