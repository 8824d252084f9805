// Reads and writes the Pause of one process. The kernel decides who may: /proc
// opens a process's files only to its own user and to root.

#ifndef SMCSOCK_TOOLS_CLI_PAUSE_SWITCH_H_
#define SMCSOCK_TOOLS_CLI_PAUSE_SWITCH_H_

#include <cstdint>
#include <string>

#include "smc/state/layout.h"
#include "tools/cli/file.h"

namespace smcsock::cli {

class PauseSwitch {
 public:
  enum class Status : uint8_t {
    kReady,
    kMissing,
    kDenied,
    kNoLibrary,
    kMemoryDenied,  // It has no state file, and we may not trace it.
    kOtherRelease,  // Or it is making its state file this moment.
  };

  explicit PauseSwitch(int pid);

  Status status() const { return status_; }

  // The rest needs kReady.

  const state::Header& header() const { return header_; }
  // Raises the generation itself.
  [[nodiscard]] bool Write(state::Pause pause);
  // Wakes the progress thread, if there is one.
  void Ring() const;

 private:
  Status OpenFile(int fd);
  Status OpenStandIn();

  Status status_;
  std::string directory_;
  File file_{-1};
  uint64_t offset_ = 0;  // Of the header in that file.
  state::Header header_{};
};

}  // namespace smcsock::cli

#endif  // SMCSOCK_TOOLS_CLI_PAUSE_SWITCH_H_
