#include "tools/check/print.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <string>

#include "absl/strings/str_format.h"
#include "base/clock.h"
#include "tools/cli/terminal.h"

namespace smcsock::check {
namespace {

using cli::Table;

void PrintHosts(const Host& client, const Host& server) {
  Table table({{"HOST"}, {"CLIENT"}, {"SERVER"}});
  table.Add({{"address"}, {client.address}, {server.address}});
  table.Add({{"smcsock"}, {client.release}, {server.release}});
  table.Add({{"system"}, {client.system}, {server.system}});
  const size_t rows = std::max(client.devices.size(), server.devices.size());
  for (size_t i = 0; i < rows; ++i) {
    const auto device = [i](const Host& host) {
      return cli::Cell{i < host.devices.size() ? host.devices[i] : "-"};
    };
    table.Add({{"port"}, device(client), device(server)});
  }
  table.Print();
}

void PrintSpeeds(const Speed& tcp, const Trial& trial) {
  constexpr double kGigabit = 1e9;
  Table table({{"MEASURED"},
               {"TCP", Table::kRight},
               {"SMCSOCK", Table::kRight},
               {"GAIN", Table::kRight},
               {"OFF TCP", Table::kRight}});
  const auto add = [&](const char* name, double Speed::* field, bool is_time) {
    const auto text = [is_time](double value) -> cli::Cell {
      if (!(value > 0)) return {"-"};
      return {is_time ? absl::StrFormat("%.2f us", value / kMicrosecond)
                      : absl::StrFormat("%.3f Gbit/s", value / kGigabit)};
    };
    const double plain = tcp.*field;
    const double ours = trial.speed.*field;
    std::string gain = "-";
    if (plain > 0 && ours > 0) {
      gain = absl::StrFormat("%.2fx", is_time ? plain / ours : ours / plain);
    }
    const double share = is_time ? trial.round_trip_share : trial.stream_share;
    table.Add({{name},
               text(plain),
               text(ours),
               {gain},
               {absl::StrFormat("%.0f%%", share * 100)}});
  };
  add("64 B round trip, median", &Speed::median_nanos, true);
  add("64 B round trip, p99", &Speed::p99_nanos, true);
  add("stream to the server", &Speed::to_server, false);
  add("stream to the client", &Speed::to_client, false);
  table.Print();
}

}  // namespace

void PrintSteps(const std::vector<Step>& steps) {
  constexpr std::array kColours = {cli::Colour::kGreen, cli::Colour::kYellow,
                                   cli::Colour::kRed};
  Table table({{"RESULT"}, {"END"}, {"STEP"}, {"DETAIL"}});
  for (const auto& [end, finding] : steps) {
    table.Add({{cli::VerdictName(finding.verdict), kColours[finding.verdict]},
               {end},
               {finding.check},
               {finding.detail}});
    if (finding.remedy.empty()) continue;
    table.Add({{}, {}, {}, {"-> " + finding.remedy}});
  }
  table.Print();
}

void PrintReport(const Report& report, const std::vector<Step>& steps) {
  PrintHosts(report.client.host, report.server.host);
  std::puts("");
  PrintSteps(steps);
  std::puts("");
  PrintSpeeds(report.tcp, report.client.trial);
  if (AnyFailed(steps)) {
    std::puts("\nThe check failed. Start with the first step that says so.");
  } else if (report.client.trial.mode == "shm") {
    std::puts(
        "\nShared memory works. Both ends are on one host, so RDMA was "
        "not tried.");
  } else {
    std::puts("\nRDMA works between these hosts.");
  }
}

}  // namespace smcsock::check
