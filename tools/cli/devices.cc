// smcctl devices

#include <cstdio>

#include "absl/strings/str_cat.h"
#include "tools/cli/commands.h"
#include "tools/cli/json.h"
#include "tools/cli/names.h"
#include "tools/cli/terminal.h"
#include "wr/verbs/inventory.h"

namespace smcsock::cli {
namespace {

void AddPort(const wr::PortEntry& port, Table& table) {
  std::vector<Cell> row = {
      {port.device},
      {absl::StrCat(port.port)},
      {port.state, port.state == "ACTIVE" ? Colour::kGreen : Colour::kYellow},
      {port.link_layer},
      {"-"},
      {"-"},
      {"-"}};
  if (port.gids.empty()) table.Add(row);
  for (const wr::GidEntry& entry : port.gids) {
    row.resize(4);
    row.insert(row.end(), {{entry.netdev.empty() ? "-" : entry.netdev},
                           {GidTypeName(entry.type)},
                           {GidText(entry.gid)}});
    table.Add(row);
    row.clear();  // A port is named once.
  }
}

}  // namespace

int Devices(const Options& options) {
  const std::vector<wr::PortEntry> ports = wr::ListRdmaPorts();
  if (options.json) {
    PrintDevicesJson(ports);
    return 0;
  }
  Table table({{"DEVICE"},
               {"PORT", Table::kRight},
               {"STATE"},
               {"LAYER"},
               {"NETDEV"},
               {"TYPE"},
               {"GID"}});
  AddPort(ShmPort(), table);
  for (const wr::PortEntry& port : ports) AddPort(port, table);
  table.Print();
  const std::vector<std::string> iwarp = wr::ListIwarpDevices();
  for (const std::string& device : iwarp) {
    std::printf("\n%s is an iWARP device, which is not supported.\n",
                Printable(device).c_str());
  }
  if (ports.empty() && iwarp.empty()) {
    std::puts("\nNo RDMA devices. Connections within this host need none.");
  }
  return 0;
}

}  // namespace smcsock::cli
