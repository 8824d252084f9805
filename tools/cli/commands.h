// The commands, one in each file. All return the exit status.

#ifndef SMCSOCK_TOOLS_CLI_COMMANDS_H_
#define SMCSOCK_TOOLS_CLI_COMMANDS_H_

#include <optional>
#include <string>
#include <vector>

#include "tools/cli/exporter.h"
#include "tools/cli/snapshot.h"

namespace smcsock::cli {

inline constexpr int kUsageError = 2;

// What the command line said. Each command reads its own part. Flags that
// stand for settings are already in the environment.
struct Options {
  bool json = false;
  bool prometheus = false;
  bool verbose = false;
  bool force = false;
  bool write = false;
  bool remove = false;
  Filter filter;
  std::optional<ListenAddress> listen;
  std::string unit;
  double interval = 1;  // In seconds.
  int count = 0;        // 0 for no end.
  std::string path;
  std::vector<std::string> program;
};

// Returns only if the program cannot be started.
int Run(const Options& options);
int Connections(const Options& options);
int LinkGroups(const Options& options);
int Devices(const Options& options);
int ShowStats(const Options& options);
int Top(const Options& options);
int Pause(const Options& options);
int Resume(const Options& options);
int DropIn(const Options& options);
int Doctor(const Options& options);
int ShowSettings(const Options& options);
int Keygen(const Options& options);

}  // namespace smcsock::cli

#endif  // SMCSOCK_TOOLS_CLI_COMMANDS_H_
