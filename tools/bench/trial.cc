#include "tools/bench/trial.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>

#include <array>
#include <cstdio>
#include <stdexcept>
#include <vector>

#include "tools/bench/bare_ring.h"
#include "tools/bench/catalog.h"
#include "tools/bench/probe.h"
#include "tools/bench/worker.h"

namespace smcsock::bench {
namespace {

// What joins the two ends of a job that does not use TCP.
std::pair<Fd, Fd> MakeMedium(const Job& job) {
  if (job.transport == Transport::kUnix) return SocketPair();
  if (job.transport != Transport::kBareRing) return {};
  Fd memory(Check(memfd_create("bare-ring", MFD_CLOEXEC), "memfd_create"));
  Check(ftruncate(memory.get(), sizeof(BareRings)), "ftruncate");
  Fd again(Check(fcntl(memory.get(), F_DUPFD_CLOEXEC, 0), "dup"));
  return {std::move(memory), std::move(again)};
}

// Whether `first` has something to read before `second` does.
bool SpeaksFirst(int first, int second, double seconds) {
  std::array<pollfd, 2> lines = {{{first, POLLIN}, {second, POLLIN}}};
  poll(lines.data(), lines.size(), static_cast<int>(seconds * 1000));
  return lines[0].revents != 0;
}

// Passes the worker's two reports on, unless the client gives up.
void ServeTrial(const Fd& client, const std::string& preload_path) {
  constexpr double kOrderSeconds = 5;
  const std::optional<Order> order = ReceiveOrder(client.get(), kOrderSeconds);
  if (!order) return;
  const Job job = FindJob(order->job);
  if (!WorksBetweenHosts(job)) throw std::runtime_error("not a two-host job");
  const Worker worker({.job = order->job,
                       .server = true,
                       .host = Address::Local(client.get()).host()},
                      preload_path);
  const double limit = kPatienceSeconds + kMaxSeconds * job.stretch;
  for (int i = 0; i < 2 && SpeaksFirst(worker.line(), client.get(), limit);
       ++i) {
    SendMetrics(client.get(), ReceiveMetrics(worker.line(), kPatienceSeconds));
  }
}

}  // namespace

bool WorksBetweenHosts(const Job& job) {
  return job.HasServer() && job.UsesTcp() && job.cores == 0;
}

Metrics RunTrial(const std::string& name, const Setup& setup) {
  const Job job = FindJob(name);
  const double patience = kPatienceSeconds + setup.seconds * job.stretch;
  Order order = {.job = name,
                 .seconds = setup.seconds,
                 .server = job.HasServer(),
                 .host = setup.remote ? setup.remote->host() : "127.0.0.1"};
  if (!job.HasServer()) {
    return ReceiveMetrics(Worker(order, setup.preload_path).line(), patience);
  }

  auto [server_end, client_end] = MakeMedium(job);
  std::optional<Worker> server;
  Fd remote;
  std::vector<pid_t> pids;
  if (setup.remote) {
    remote = Connect(*setup.remote);
    SendOrder(remote.get(), order);
  } else {
    pids.push_back(server.emplace(order, setup.preload_path, server_end).pid());
  }
  const int server_line = server ? server->line() : remote.get();
  order.server = false;
  order.port = ReceiveMetrics(server_line, patience)["port"];
  const Worker client(order, setup.preload_path, client_end);
  pids.push_back(client.pid());

  // A server that fails knows more than its client does.
  std::optional<Metrics> served;
  if (SpeaksFirst(server_line, client.line(), patience)) {
    served = ReceiveMetrics(server_line, patience);
  }
  Metrics metrics = ReceiveMetrics(client.line(), patience);
  if (job.preload == Preload::kBoth && job.clients == 1) {
    metrics.merge(Probe(job, pids));
  }
  shutdown(client.line(), SHUT_WR);
  if (!served) served = ReceiveMetrics(server_line, patience);
  metrics["cpu_ns"] += (*served)["cpu_ns"] / metrics["operations"];
  return metrics;
}

void ServeTrials(const Fd& listener, const std::string& preload_path) {
  for (;;) {
    const Fd client = Accept(listener);
    try {
      ServeTrial(client, preload_path);
    } catch (const std::exception& error) {
      std::fprintf(stderr, "smcctl bench: %s\n", error.what());
      SendError(client.get(), std::string("at the server: ") + error.what());
    }
  }
}

}  // namespace smcsock::bench
