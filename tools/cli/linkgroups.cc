// smcctl linkgroups

#include <cstdio>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "tools/cli/commands.h"
#include "tools/cli/json.h"
#include "tools/cli/listing.h"
#include "tools/cli/names.h"
#include "wr/types.h"

namespace smcsock::cli {
namespace {

std::string Hex24(uint32_t value) { return absl::StrFormat("0x%06x", value); }

std::string Heading(const Process& process, const state::Group& group) {
  return absl::StrCat(
      Printable(process.command), "[", process.pid, "] group ", group.id, ": ",
      ProviderName(group.mode), " ", RoleName(group.role), ", peer ",
      group.peer_pid != 0 ? absl::StrCat("pid ", group.peer_pid)
                          : AddressText(group.peer_address),
      ", ", group.connections,
      group.connections == 1 ? " connection\n" : " connections\n");
}

void PrintLinks(const LinkGroup& group) {
  Table table({{"LINK", Table::kRight},
               {"DEVICE"},
               {"STATE"},
               {"QPN"},
               {"PEER QPN"},
               {"PSN"},
               {"PEER PSN"},
               {"MTU", Table::kRight},
               {"CONNECTIONS", Table::kRight}});
  for (const state::Link& link : group.links) {
    const bool ready = link.qp_state == static_cast<uint8_t>(wr::QpState::kRts);
    table.Add(
        {{absl::StrCat(link.number)},
         {absl::StrCat(DeviceName(link), "/", link.port)},
         {QpStateName(link.qp_state), ready ? Colour::kGreen : Colour::kYellow},
         {Hex24(link.qpn)},
         {Hex24(link.peer_qpn)},
         {Hex24(link.psn)},
         {Hex24(link.peer_psn)},
         {absl::StrCat(link.mtu)},
         {absl::StrCat(link.connections)}});
  }
  if (table.empty()) {
    std::puts("No links.");
  } else {
    table.Print();
  }
}

void PrintAttributes(const state::Link& link) {
  std::printf("\nLink %d\n", link.number);
  Table table({{}, {}, {}});
  const auto add = [&table](const char* title, const std::string& text) {
    table.Add({{}, {title}, {text}});
  };
  add("gid", GidText(link.gid));
  add("peer gid", GidText(link.peer_gid));
  add("queue pair",
      absl::StrFormat("access=%s pkey_index=%d max_send_wr=%d max_recv_wr=%d "
                      "max_inline_data=%d max_rd_atomic=%d "
                      "max_dest_rd_atomic=%d min_rnr_timer=%d timeout=%d "
                      "retry_cnt=%d rnr_retry=%d",
                      AccessText(link.access), link.pkey_index,
                      link.max_send_wr, link.max_recv_wr, link.max_inline_data,
                      link.max_rd_atomic, link.max_dest_rd_atomic,
                      link.min_rnr_timer, link.timeout, link.retry_cnt,
                      link.rnr_retry));
  add("rings", absl::StrFormat("%d in use, %d free, %s", link.rings_in_use,
                               link.rings_free, SizeText(link.ring_bytes)));
  add("work",
      absl::StrFormat("posts=%d work_requests=%d send_completions=%d "
                      "receive_completions=%d wakeups=%d",
                      link.posts, link.work_requests, link.send_completions,
                      link.receive_completions, link.wakeups));
  table.Print();
}

void PrintGroups(const Snapshot& snapshot, const Options& options) {
  bool first = true;
  for (const Process& process : snapshot.processes) {
    for (const LinkGroup& group : process.groups) {
      std::printf("%s%s", first ? "" : "\n",
                  Heading(process, group.group).c_str());
      first = false;
      PrintLinks(group);
      if (!options.verbose) continue;
      for (const state::Link& link : group.links) PrintAttributes(link);
    }
  }
  if (first) {
    std::fputs(NothingToList("link groups", snapshot, options.filter).c_str(),
               stdout);
  }
}

}  // namespace

int LinkGroups(const Options& options) {
  const Snapshot snapshot = TakeSnapshot(options.filter);
  if (options.json) {
    PrintLinkGroupsJson(snapshot);
  } else {
    PrintGroups(snapshot, options);
  }
  return ReportOmissions(snapshot);
}

}  // namespace smcsock::cli
