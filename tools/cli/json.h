// Every --json output. They share a file because the JSON library is slow to
// compile. Scripts rely on the field names: only add.

#ifndef SMCSOCK_TOOLS_CLI_JSON_H_
#define SMCSOCK_TOOLS_CLI_JSON_H_

#include <span>

#include "tools/cli/checks.h"
#include "tools/cli/counters.h"
#include "tools/cli/environment.h"
#include "tools/cli/rates.h"
#include "tools/cli/snapshot.h"
#include "wr/verbs/inventory.h"

namespace smcsock::cli {

void PrintConnectionsJson(const Snapshot& snapshot);
void PrintLinkGroupsJson(const Snapshot& snapshot);
void PrintStatsJson(const Snapshot& snapshot, const Stats& total);
// With the shm device first.
void PrintDevicesJson(std::span<const wr::PortEntry> rdma_ports);
void PrintFindingsJson(std::span<const Finding> findings);
void PrintSettingsJson(std::span<const SettingValue> settings);
// On one line.
void PrintRatesJson(std::span<const Rate> rates);

}  // namespace smcsock::cli

#endif  // SMCSOCK_TOOLS_CLI_JSON_H_
