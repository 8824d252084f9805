// smcctl linkgroups

#include <cstdio>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "tools/cli/commands.h"
#include "tools/cli/json.h"
#include "tools/cli/listing.h"
#include "tools/cli/names.h"
#include "wr/link_failure.h"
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

void PrintHealth(const state::Group& group) {
  if (group.control_port != 0) {
    std::printf(
        "Control connection: %s to %s, %s\n",
        EndpointText({group.control_address, group.control_port}).c_str(),
        EndpointText({group.peer_address, group.peer_control_port}).c_str(),
        ControlName(group.control));
  }
  for (const state::FailedLink& link : group.failed_links) {
    if (link.number == 0) continue;
    std::printf("Link %d on %s/%d failed: %s\n", link.number,
                Printable(PaddedText(link.device)).c_str(), link.port,
                wr::Describe(wr::LinkFailure{link.cause}).text);
  }
}

std::string PathText(const state::Link& link) {
  const std::string netdev = PaddedText(link.interface);
  return absl::StrFormat(
      "traffic_class=%d service_level=%d flow_label=0x%05x pkey=0x%04x grh=%s "
      "hop_limit=%d packet_lifetime=%d gid_index=%d netdev=%s",
      link.traffic_class, link.service_level, link.flow_label, link.pkey,
      link.global_route != 0 ? "yes" : "no", link.hop_limit,
      link.packet_lifetime, link.gid_index, netdev.empty() ? "-" : netdev);
}

void PrintAttributes(const state::Link& link, state::Mode mode) {
  std::printf("\nLink %d\n", link.number);
  Table table({{}, {}, {}});
  const auto add = [&table](const char* title, const std::string& text) {
    table.Add({{}, {title}, {text}});
  };
  add("gid", GidText(link.gid));
  add("peer gid", GidText(link.peer_gid));
  if (mode == state::Mode::kRdma) add("path", PathText(link));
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
      PrintHealth(group.group);
      if (!options.verbose) continue;
      for (const state::Link& link : group.links)
        PrintAttributes(link, group.group.mode);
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
