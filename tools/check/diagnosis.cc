#include "tools/check/diagnosis.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/reason.h"

namespace smcsock::check {
namespace {

using cli::Finding;
using enum Finding::Verdict;
using Steps = std::vector<Step>;

constexpr const char* kAskForLog =
    "Repeat with SMCSOCK_LOG=debug at both ends, and put all the output in a "
    "bug report.";

std::array<std::pair<const char*, const End*>, 2> Ends(const Report& report) {
  return {{{"client", &report.client}, {"server", &report.server}}};
}

bool Upgraded(const Report& report) {
  return report.client.trial.mode != "tcp" && report.server.trial.mode != "tcp";
}

bool NeedsRdma(const Report& report) {
  return report.client.host.network != report.server.host.network &&
         report.client.trial.mode != "shm";
}

// What doctor only notes, on a host that may not want RDMA, is a failure here.
void AddFindings(const char* end, const Host& host, bool rdma, Steps& steps) {
  for (Finding finding : host.findings) {
    const bool is_required =
        finding.check.starts_with("rdma_") || finding.check == "key";
    const bool is_for_rdma = is_required || finding.check == "locked_memory";
    if (is_for_rdma && !rdma) continue;
    if (is_required && finding.verdict == kNote) finding.verdict = kFail;
    if (is_for_rdma || finding.verdict != kOk || finding.check == "settings") {
      steps.push_back({end, finding});
    }
  }
}

void AddAddress(const char* end, const Host& host, Steps& steps) {
  if (std::ranges::count(host.roce_addresses, host.address) > 0) {
    steps.push_back(
        {end, {"address", kOk, host.address + " belongs to an RDMA port"}});
  } else if (!host.devices.empty() && !host.has_infiniband) {
    steps.push_back(
        {end,
         {"address", kFail, host.address + " is not an active RDMA port's",
          host.roce_addresses.empty()
              ? "Give the RDMA port's interface an address, and bring it up."
              : "Make the connection use one of these at this end: " +
                    absl::StrJoin(host.roce_addresses, ", ")}});
  }
}

void AddTranslation(const Host& client, const Host& server, Steps& steps) {
  if (client.address == server.peer_address &&
      client.port == server.peer_port &&
      server.address == client.peer_address &&
      server.port == client.peer_port) {
    return;
  }
  steps.push_back(
      {"both",
       {"direct_path", kFail,
        absl::StrFormat("the client sees %s port %d to %s port %d, and the "
                        "server %s port %d to %s port %d",
                        client.address, client.port, client.peer_address,
                        client.peer_port, server.peer_address, server.peer_port,
                        server.address, server.port),
        "Connect by addresses that no NAT or proxy changes."}});
}

void AddKeyMatch(const Host& client, const Host& server, Steps& steps) {
  if (client.fingerprint.empty() || server.fingerprint.empty()) return;
  if (client.fingerprint == server.fingerprint) {
    steps.push_back({"both", {"same_key", kOk, "the fingerprints are equal"}});
    return;
  }
  steps.push_back({"both",
                   {"same_key", kFail, "the fingerprints differ",
                    "Copy one end's key over the other's."}});
}

Finding ControlPort(const Report& report) {
  const Host& client = report.client.host;
  if (client.control_port == 0) {
    return {"control_port", kFail,
            "cannot listen on any TCP port of " + client.control_ports,
            "Give SMCSOCK_RDMA_CONTROL_PORTS more ports, above 1023."};
  }
  if (report.control_error.empty()) {
    return {"control_port", kOk,
            absl::StrCat("the server reached TCP port ", client.control_port,
                         ", of ", client.control_ports)};
  }
  return {"control_port", kFail, "the server " + report.control_error,
          absl::StrCat("Let TCP from ", report.server.host.address,
                       " in to ports ", client.control_ports,
                       ", at the client and in any firewall on the way. "
                       "SMCSOCK_RDMA_CONTROL_PORTS at the client chooses the "
                       "ports.")};
}

// These say only that the other end, or the network, is at fault.
bool IsVague(Reason reason) {
  using enum Reason;
  return reason == kNone || reason == kLittleTraffic ||
         reason == kNegotiating || reason == kNoAnswer ||
         reason == kPeerDeclined || reason == kPeerHandedBack ||
         reason == kPeerGone;
}

Reason ReasonOf(const Trial& trial) {
  return static_cast<Reason>(trial.reason);
}

std::string Words(Reason reason) {
  return absl::StrCat(ReasonText(reason), " (", ReasonName(reason), ")");
}

std::string Remedy(Reason reason) {
  switch (reason) {
    case Reason::kLockedMemory:
      return "Raise `ulimit -l`, or LimitMEMLOCK= under systemd.";
    case Reason::kLinkFailed:
      return "The rendezvous passed, but not the link. Compare the MTU, VLAN "
             "and traffic class of both ports and of the switches. "
             "SMCSOCK_RDMA_DEVICES and SMCSOCK_RDMA_TOS choose them.";
    case Reason::kPacketLoss:
    case Reason::kStalled:
      return "Look for drops on the ports and switches. If one traffic class "
             "is lossless, name it in SMCSOCK_RDMA_TOS at both ends.";
    case Reason::kNoRdmaDevice:
      return "Connect by an address of a port that `smcctl devices` lists, and "
             "that SMCSOCK_RDMA_DEVICES allows.";
    case Reason::kRingFull:
      return "The rings were too small for the stream. Raise net.core.wmem_max "
             "and `ulimit -l` at both ends.";
    case Reason::kPeerVersion:
      return "Install the same release at both ends.";
    default:
      return absl::StrCat("Look up ", ReasonName(reason),
                          " in troubleshooting.md.");
  }
}

// The server sends the first RDMA packet, and the client answers it.
Step Silence(const Report& report) {
  const bool client_deaf = report.client.trial.packets_received == 0;
  const bool server_deaf = report.server.trial.packets_received == 0;
  const char* end = "both";
  if (client_deaf || server_deaf) end = client_deaf ? "client" : "server";
  const std::string detail =
      client_deaf || server_deaf
          ? absl::StrCat("no RDMA packet reached the ", end)
          : "TCP passes, but the RDMA rendezvous gets no answer";
  return {end,
          {"rdma_packets", kFail, detail,
           report.client.host.has_infiniband
               ? "Check the subnet manager, and that both ports are in the "
                 "partition of the IPoIB interface. `rping` tests the same."
               : "Let UDP port 4791 in, here and in any firewall on the way. "
                 "`rping` tests the same."}};
}

void AddWhyNotUpgraded(const Report& report, Steps& steps) {
  const bool explained = AnyFailed(steps);
  // The server has just reached the control port, so a client that waits for
  // that call in vain has had its RDMA answer lost.
  const auto says_nothing = [](const End& end) {
    return IsVague(ReasonOf(end.trial)) ||
           ReasonOf(end.trial) == Reason::kControlBlocked;
  };
  const bool silent =
      says_nothing(report.client) && says_nothing(report.server);
  if (!explained && silent && NeedsRdma(report)) {
    steps.push_back(Silence(report));
  } else if (!explained && !silent) {
    for (const auto& [name, end] : Ends(report)) {
      if (says_nothing(*end)) continue;
      const Reason reason = ReasonOf(end->trial);
      steps.push_back(
          {name, {"upgrade", kFail, Words(reason), Remedy(reason)}});
    }
    return;
  }
  const bool has_cause = AnyFailed(steps);
  steps.push_back(
      {"both",
       {"upgrade", has_cause ? kNote : kFail,
        absl::StrCat(
            "stayed on TCP, as ", ReasonName(ReasonOf(report.client.trial)),
            " at the client and ", ReasonName(ReasonOf(report.server.trial)),
            " at the server"),
        has_cause ? "" : kAskForLog}});
}

void AddTransfer(const Report& report, Steps& steps) {
  constexpr double kEnough = 0.9;
  const Trial& client = report.client.trial;
  for (const auto& [name, end] : Ends(report)) {
    steps.push_back({name,
                     {"upgrade", kOk,
                      absl::StrCat(end->trial.mode, ": ",
                                   absl::StrJoin(end->trial.links, "; "))}});
  }
  Finding transfer{
      "transfer", kOk,
      absl::StrFormat("%.0f%% of the round trips and %.0f%% of the streams "
                      "went by %s, and the samples came back intact",
                      client.round_trip_share * 100, client.stream_share * 100,
                      client.mode)};
  if (std::min(client.round_trip_share, client.stream_share) < kEnough) {
    const Reason reason = IsVague(ReasonOf(client))
                              ? ReasonOf(report.server.trial)
                              : ReasonOf(client);
    transfer.verdict = kNote;
    if (!IsVague(reason))
      absl::StrAppend(&transfer.detail, "; ", Words(reason));
    transfer.remedy = IsVague(reason) ? kAskForLog : Remedy(reason);
  }
  steps.push_back({"both", transfer});
}

}  // namespace

bool AnyFailed(const Steps& steps) {
  return std::ranges::any_of(
      steps, [](const Step& step) { return step.finding.verdict == kFail; });
}

Steps Prerequisites(const Report& report) {
  const bool rdma = NeedsRdma(report);
  Steps steps = {{"both", {"tcp", kOk, "the client reached the server"}}};
  for (const auto& [name, end] : Ends(report)) {
    AddFindings(name, end->host, rdma, steps);
    if (rdma) AddAddress(name, end->host, steps);
  }
  if (!rdma) return steps;
  AddTranslation(report.client.host, report.server.host, steps);
  AddKeyMatch(report.client.host, report.server.host, steps);
  steps.push_back({"client", ControlPort(report)});
  return steps;
}

Steps Diagnose(const Report& report) {
  Steps steps = Prerequisites(report);
  if (Upgraded(report)) {  // Whatever was amiss did not stop it.
    for (Step& step : steps) {
      step.finding.verdict = std::min(step.finding.verdict, kNote);
    }
  }
  bool broke_off = false;
  for (const auto& [name, end] : Ends(report)) {
    if (end->trial.problem.empty()) continue;
    steps.push_back(
        {name, {"transfer", kFail, end->trial.problem, kAskForLog}});
    broke_off = true;
  }
  if (broke_off) return steps;
  if (Upgraded(report)) {
    AddTransfer(report, steps);
  } else {
    AddWhyNotUpgraded(report, steps);
  }
  return steps;
}

}  // namespace smcsock::check
