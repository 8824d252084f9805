#include "tools/check/check.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "tools/check/diagnosis.h"
#include "tools/check/host.h"
#include "tools/check/messages.h"
#include "tools/check/print.h"
#include "tools/check/sockets.h"
#include "tools/check/traffic.h"
#include "tools/check/trial.h"
#include "tools/cli/terminal.h"

namespace smcsock::check {
namespace {

// What is added to the timeout for a wait that ends only if something is wrong.
constexpr Nanos kMargin = 60 * kSecond;

Nanos ToNanos(double seconds) { return static_cast<Nanos>(seconds * kSecond); }

void NoteAddresses(const Socket& socket, Host& host) {
  const Address local = socket.Local();
  const Address peer = socket.Peer();
  host.address = local.host;
  host.port = local.port;
  host.peer_address = peer.host;
  host.peer_port = peer.port;
}

// Calls as the library would for its control connection. The address is the
// one that the client came from, whatever it says of itself.
std::string CallBack(const Host& server, int port, Nanos patience) {
  if (port <= 0 || port > UINT16_MAX) return "was given no port to call";
  try {
    Socket::Connect({server.peer_address, port}, patience, server.address)
        .ResetOnClose();
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

Socket AwaitClient(const Options& options) {
  const Socket listener = Socket::Listen({options.address, options.port});
  std::fprintf(stderr, "On the other host, run: smcctl check %s%s\n",
               cli::Printable(options.address).c_str(),
               options.port == Options().port
                   ? ""
                   : absl::StrCat(" --port ", options.port).c_str());
  return listener.Accept();
}

Report RunServer(const Options& options, const Socket& client, Host host) {
  const Nanos patience = ToNanos(options.timeout) + kMargin;
  client.SetPatience(patience);
  NoteAddresses(client, host);
  // It says nothing about this host until it knows what has called.
  Report report{.client = {Receive<Host>(client)}, .server = {host}};
  Send(client, host);
  report.control_error = CallBack(host, report.client.host.control_port,
                                  ToNanos(options.timeout) / 4);
  Send(client, report.control_error);
  Serve(client);
  report.tcp = Receive<Speed>(client);

  const Plan plan{.listen = true,
                  .address = host.address,
                  .port = host.port,
                  .patience = patience};
  report.server.trial =
      RunTrial(plan, [&] { Send(client, std::string("ready")); });
  Send(client, report.server.trial);
  report.client.trial = Receive<Trial>(client);
  return report;
}

Report RunClient(const Options& options, const Socket& server, Host host) {
  const Nanos timeout = ToNanos(options.timeout);
  server.SetPatience(timeout + kMargin);
  NoteAddresses(server, host);
  Report report;
  {
    const std::optional<Socket> control = ListenAsForControl(host.address);
    if (control) host.control_port = control->Local().port;
    Send(server, report.client.host = host);
    report.server.host = Receive<Host>(server);
    report.control_error = Receive<std::string>(server);
  }
  Verify(server);
  report.tcp = Measure(server, ToNanos(options.seconds));
  Finish(server);
  Send(server, report.tcp);

  // The trial has the last word, but is not waited for long against the odds.
  const bool doomed = AnyFailed(Prerequisites(report));
  Receive<std::string>(server);
  report.client.trial =
      RunTrial({.address = host.peer_address,
                .port = host.peer_port,
                .duration = ToNanos(options.seconds),
                .upgrade_patience = doomed ? timeout / 8 : timeout,
                .patience = timeout + kMargin});
  Send(server, report.client.trial);
  report.server.trial = Receive<Trial>(server);
  return report;
}

Step CannotMeet(const Options& options, const Error& error) {
  const std::string allow = absl::StrCat("Let TCP port ", options.port,
                                         " in, here and in any firewall on the "
                                         "way, or choose another with --port.");
  Step step{"server", {"tcp", cli::Finding::kFail, error.what(), allow}};
  std::string& remedy = step.finding.remedy;
  if (options.listen) {
    remedy = error.code() == EADDRINUSE || error.code() == EACCES
                 ? "Choose another port with --port, at both ends."
                 : "Give --listen an address of this host's RDMA port.";
  } else if (error.code() == ECONNREFUSED) {
    remedy = absl::StrCat("Start `smcctl check --listen ", options.address,
                          "` there first. ", allow);
  } else if (error.code() != ETIMEDOUT) {
    step.end = "client";
    remedy = "Check the server's address, and the route to it.";
  }
  return step;
}

}  // namespace

int Main(const Options& options) {
  const Host host = DescribeHost();
  std::optional<Socket> socket;
  try {
    socket.emplace(options.listen
                       ? AwaitClient(options)
                       : Socket::Connect({options.address, options.port},
                                         ToNanos(options.timeout)));
  } catch (const Error& error) {
    PrintSteps({CannotMeet(options, error)});
    return 1;
  }
  try {
    const Report report = options.listen ? RunServer(options, *socket, host)
                                         : RunClient(options, *socket, host);
    const std::vector<Step> steps = Diagnose(report);
    PrintReport(report, steps);
    return AnyFailed(steps) ? 1 : 0;
  } catch (const Error& error) {
    return cli::Fail(absl::StrCat("the check broke off: ", error.what()));
  }
}

int TrialMain() {
  try {
    return TrialProcess();
  } catch (const Error& error) {
    return cli::Fail(error.what());
  }
}

}  // namespace smcsock::check
