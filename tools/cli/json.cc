#include "tools/cli/json.h"

#include <cstdio>
#include <nlohmann/json.hpp>

#include "base/reason.h"
#include "tools/cli/cause.h"
#include "tools/cli/counters.h"
#include "tools/cli/explain.h"
#include "tools/cli/names.h"
#include "wr/link_failure.h"

namespace smcsock::cli {
namespace {

using Json = nlohmann::ordered_json;

// All ASCII, so that a process's name cannot reach a terminal as a command.
void Print(const Json& json, int indent = 2) {
  std::puts(json.dump(indent, ' ', /*ensure_ascii=*/true,
                      Json::error_handler_t::replace)
                .c_str());
}

Json About(const Process& process) {
  return {{"pid", process.pid}, {"command", process.command}};
}

Json ToJson(const state::Traffic& traffic) {
  return {{"tcp_bytes", traffic.tcp_bytes},
          {"shm_bytes", traffic.shm_bytes},
          {"rdma_bytes", traffic.rdma_bytes}};
}

Json ToJson(const state::Direction& way) {
  Json json = ToJson(way.traffic);
  json["ring_size"] = way.ring_size;
  json["ring_used"] = way.ring_used;
  return json;
}

Json ToJson(const Process& process, const Connection& connection) {
  const state::Connection& block = connection.state;
  Json json = About(process);
  json["fd"] = block.fd;
  json["local"] = EndpointText(connection.socket.local);
  json["peer"] = EndpointText(connection.socket.peer);
  json["mode"] = ModeName(block.mode);
  if (block.mode == state::Mode::kTcp) {
    json["reason"] = WhyOnTcp(connection);
    json["reason_code"] = ReasonName(static_cast<Reason>(block.reason));
    if (const std::string cause = CauseText(block); !cause.empty()) {
      json["cause"] = cause;
    }
    if (connection.peer_reason != Reason::kNone) {
      json["peer_reason_code"] = ReasonName(connection.peer_reason);
    }
    json["remedy"] = Remedy(connection);
  } else {
    json["group"] = block.group_id;
    json["link"] = block.link_number;
  }
  json["upgrades"] = block.upgrades;
  json["hand_backs"] = block.hand_backs;
  json["ring_full_stalls"] = block.sent.ring_full_stalls;
  json["sent"] = ToJson(block.sent);
  json["received"] = ToJson(block.received);
  return json;
}

Json ToJson(const state::Link& link) {
  Json json;
  json["number"] = link.number;
  json["device"] = DeviceName(link);
  json["port"] = link.port;
  json["qp_state"] = QpStateName(link.qp_state);
  json["qpn"] = link.qpn;
  json["peer_qpn"] = link.peer_qpn;
  json["psn"] = link.psn;
  json["peer_psn"] = link.peer_psn;
  json["mtu"] = link.mtu;
  json["connections"] = link.connections;
  json["gid"] = GidText(link.gid);
  json["peer_gid"] = GidText(link.peer_gid);
  json["access"] = AccessText(link.access);
  json["pkey_index"] = link.pkey_index;
  json["pkey"] = link.pkey;
  json["traffic_class"] = link.traffic_class;
  json["service_level"] = link.service_level;
  json["flow_label"] = link.flow_label;
  json["hop_limit"] = link.hop_limit;
  json["packet_lifetime"] = link.packet_lifetime;
  json["grh"] = link.global_route != 0;
  json["gid_index"] = link.gid_index;
  json["netdev"] = PaddedText(link.interface);
  json["max_send_wr"] = link.max_send_wr;
  json["max_recv_wr"] = link.max_recv_wr;
  json["max_inline_data"] = link.max_inline_data;
  json["max_rd_atomic"] = link.max_rd_atomic;
  json["max_dest_rd_atomic"] = link.max_dest_rd_atomic;
  json["min_rnr_timer"] = link.min_rnr_timer;
  json["timeout"] = link.timeout;
  json["retry_cnt"] = link.retry_cnt;
  json["rnr_retry"] = link.rnr_retry;
  json["rings_in_use"] = link.rings_in_use;
  json["rings_free"] = link.rings_free;
  json["ring_bytes"] = link.ring_bytes;
  json["posts"] = link.posts;
  json["work_requests"] = link.work_requests;
  json["send_completions"] = link.send_completions;
  json["receive_completions"] = link.receive_completions;
  json["wakeups"] = link.wakeups;
  return json;
}

Json ToJson(const Process& process, const LinkGroup& entry) {
  const state::Group& group = entry.group;
  Json json = About(process);
  json["id"] = group.id;
  json["provider"] = ProviderName(group.mode);
  json["role"] = RoleName(group.role);
  json["peer"] = AddressText(group.peer_address);
  json["peer_pid"] = group.peer_pid != 0 ? Json(group.peer_pid) : Json();
  json["connections"] = group.connections;
  json["lost_links"] = entry.LostLinks();
  Json& links = json["links"] = Json::array();
  for (const state::Link& link : entry.links) links.push_back(ToJson(link));
  Json& failures = json["failed_links"] = Json::array();
  for (const state::FailedLink& link : group.failed_links) {
    if (link.number == 0) continue;
    const auto [name, text] = wr::Describe(wr::LinkFailure{link.cause});
    failures.push_back({{"number", link.number},
                        {"device", PaddedText(link.device)},
                        {"port", link.port},
                        {"reason", text},
                        {"reason_code", name}});
  }
  Json& control = json["control"] = {{"state", ControlName(group.control)}};
  if (group.control_port != 0) {
    control["local"] =
        EndpointText({group.control_address, group.control_port});
    control["peer"] =
        EndpointText({group.peer_address, group.peer_control_port});
  }
  return json;
}

Json ToJson(const ReasonCounts& counts) {
  Json json = Json::object();
  for (const auto& [name, entry] : counts) json[name] = entry.count;
  return json;
}

Json ToJson(const Stats& stats) {
  Json json;
  for (const auto& [mode, open] : stats.open) {
    json["connections"][ModeName(mode)] = open;
  }
  json["link_groups"] = stats.link_groups;
  json["degraded_link_groups"] = stats.degraded_link_groups;
  json["paused_processes"] = stats.paused_processes;
  json["sent"] = ToJson(stats.totals.sent);
  json["received"] = ToJson(stats.totals.received);
  for (const Counter& counter : Counters()) {
    json[counter.name] = stats.totals.*counter.value;
  }
  json["on_tcp"] = ToJson(stats.on_tcp);
  json["hand_backs"] = ToJson(stats.hand_backs);
  json["fallbacks"] = ToJson(stats.fallbacks);
  return json;
}

Json ToJson(const wr::PortEntry& port, state::Mode mode) {
  Json json;
  json["device"] = port.device;
  json["provider"] = ProviderName(mode);
  json["port"] = port.port;
  json["state"] = port.state;
  json["link_layer"] = port.link_layer;
  Json& gids = json["gids"] = Json::array();
  for (const wr::GidEntry& entry : port.gids) {
    gids.push_back({{"index", entry.index},
                    {"gid", GidText(entry.gid)},
                    {"type", GidTypeName(entry.type)},
                    {"netdev", entry.netdev}});
  }
  return json;
}

}  // namespace

void PrintConnectionsJson(const Snapshot& snapshot) {
  Json list = Json::array();
  for (const Process& process : snapshot.processes) {
    for (const Connection& connection : process.connections) {
      list.push_back(ToJson(process, connection));
    }
  }
  Print(list);
}

void PrintLinkGroupsJson(const Snapshot& snapshot) {
  Json list = Json::array();
  for (const Process& process : snapshot.processes) {
    for (const LinkGroup& group : process.groups) {
      list.push_back(ToJson(process, group));
    }
  }
  Print(list);
}

void PrintStatsJson(const Snapshot& snapshot, const Stats& total) {
  Json json = ToJson(total);
  json["unreadable_processes"] = snapshot.denied + snapshot.incompatible.size();
  Json& processes = json["processes"] = Json::array();
  for (const Process& process : snapshot.processes) {
    processes.emplace_back(About(process)).update(ToJson(Stats({&process, 1})));
  }
  Print(json);
}

void PrintDevicesJson(std::span<const wr::PortEntry> rdma_ports) {
  Json list = Json::array({ToJson(ShmPort(), state::Mode::kShm)});
  for (const wr::PortEntry& port : rdma_ports) {
    list.push_back(ToJson(port, state::Mode::kRdma));
  }
  Print(list);
}

void PrintFindingsJson(std::span<const Finding> findings) {
  Json list = Json::array();
  for (const Finding& finding : findings) {
    Json& json = list.emplace_back();
    json["check"] = finding.check;
    json["status"] = VerdictName(finding.verdict);
    json["detail"] = finding.detail;
    if (!finding.remedy.empty()) json["remedy"] = finding.remedy;
  }
  Print(list);
}

void PrintSettingsJson(std::span<const SettingValue> settings) {
  Json list = Json::array();
  for (const SettingValue& setting : settings) {
    Json& json = list.emplace_back();
    json["name"] = setting.info.name;
    json["help"] = setting.info.help;
    json["values"] = setting.info.values;
    json["default"] = setting.info.default_text;
    json["value"] = setting.value ? Json(*setting.value) : Json();
    json["ignored"] = setting.ignored;
  }
  Print(list);
}

void PrintRatesJson(std::span<const Rate> rates) {
  Json list = Json::array();
  for (const Rate& rate : rates) {
    Json& json = list.emplace_back(ToJson(*rate.process, *rate.connection));
    json["sent"]["bytes_per_second"] = rate.sent;
    json["received"]["bytes_per_second"] = rate.received;
  }
  Print(list, /*indent=*/-1);
}

}  // namespace smcsock::cli
