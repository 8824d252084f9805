#include "tools/bench/catalog.h"

#include <set>
#include <stdexcept>

#include "absl/strings/ascii.h"

namespace smcsock::bench {
namespace {

using enum Target::Bound;
using Measure = std::function<double(const Lookup&)>;

Job Preloaded(Job job, Preload ends = Preload::kBoth) {
  job.preload = ends;
  return job;
}

Job Accelerated(Job job) {
  job.must_accelerate = true;
  return Preloaded(job);
}

Job Over(Transport transport, Job job) {
  job.transport = transport;
  return job;
}

std::vector<Contender> Duel(const Job& job) {
  return {{"tcp", job}, {"smcsock", Accelerated(job)}};
}

// For work where staying on TCP may be the right thing to do.
std::vector<Contender> FreeDuel(const Job& job) {
  return {{"tcp", job}, {"smcsock", Preloaded(job)}};
}

std::vector<Contender> Everyone(const Job& job) {
  const bool epoll = job.wait == Wait::kEpoll;
  Job busy = job;
  busy.wait = epoll ? Wait::kEpollSpin : Wait::kSpin;
  std::vector<Contender> all = {{"tcp", job},
                                {"tcp-busy", busy},
                                {"unix", Over(Transport::kUnix, job)},
                                {"smcsock", Accelerated(job)}};
  if (!epoll) {
    all.push_back({"zero-copy", Accelerated(Over(Transport::kZeroCopy, job))});
    all.push_back({"bare-ring", Over(Transport::kBareRing, job)});
  }
  return all;
}

Measure Value(const char* metric) {
  return [=](const Lookup& get) { return get("smcsock", metric); };
}

Measure Ratio(const char* metric, const char* over, const char* under) {
  return
      [=](const Lookup& get) { return get(over, metric) / get(under, metric); };
}

Measure Excess(const char* metric, const char* base, double divisor = 1) {
  return [=](const Lookup& get) {
    return (get("smcsock", metric) - get(base, metric)) / divisor;
  };
}

Target RateOverTcp(Target::Bound bound, double limit) {
  return {"rate over TCP's", Ratio("per_second", "smcsock", "tcp"), bound,
          limit};
}

Target LatencyUnderTcp(double limit) {
  return {"TCP's median over ours", Ratio("p50_ns", "tcp", "smcsock"), kAtLeast,
          limit};
}

void AddFaster(std::vector<Workload>& all) {
  const Measure against_ring = [](const Lookup& get) {
    return get("smcsock", "p50_ns") / (1.5 * get("bare-ring", "p50_ns") + 100);
  };
  all.push_back({"pingpong",
                 "faster",
                 "64 B ping-pong, blocking calls",
                 Everyone({}),
                 {LatencyUnderTcp(25),
                  {"median over 1.5x the bare ring's plus 100 ns", against_ring,
                   kAtMost, 1},
                  {"RDMA posts a message", Value("rdma_posts_per_message"),
                   kAtMost, 1.05, ""}}});
  all.push_back({"epoll",
                 "faster",
                 "64 B ping-pong through epoll",
                 Everyone({.wait = Wait::kEpoll}),
                 {LatencyUnderTcp(15),
                  {"TCP's p99 over ours", Ratio("p99_ns", "tcp", "smcsock"),
                   kAtLeast, 10}}});
  all.push_back({"stream-64",
                 "faster",
                 "64 B stream",
                 Everyone({.pattern = Pattern::kStream}),
                 {RateOverTcp(kAtLeast, 40),
                  {"RDMA send completions a message",
                   Value("rdma_completions_per_message"), kAtMost, 0.5, ""}}});
  all.push_back({"stream-64k",
                 "faster",
                 "64 KiB stream",
                 Everyone({.pattern = Pattern::kStream, .size = kLargeMessage}),
                 {{"rate over the bare ring's",
                   Ratio("per_second", "smcsock", "bare-ring"), kAtLeast, 0.85},
                  {"zero-copy rate over the bare ring's",
                   Ratio("per_second", "zero-copy", "bare-ring"), kAbove, 1}}});
}

// Adds a workload in which only one end, or each, has the library.
void AddPlainPeer(std::vector<Workload>& all, Workload workload,
                  const Job& job) {
  for (const auto& [name, ends] : {std::pair{"client-only", Preload::kClient},
                                   {"server-only", Preload::kServer}}) {
    workload.contenders.push_back({name, Preloaded(job, ends)});
    workload.targets.push_back({std::string(name) + " rate over TCP's",
                                Ratio("per_second", name, "tcp"), kAtLeast,
                                0.95});
  }
  all.push_back(std::move(workload));
}

void AddNeverWorse(std::vector<Workload>& all) {
  constexpr const char* kSuite = "never-worse";
  AddPlainPeer(
      all, {"plain-peer", kSuite, "Ping-pong with a plain peer", {{"tcp", {}}}},
      {});
  const Job brief = {.pattern = Pattern::kShort};
  AddPlainPeer(all,
               {"short",
                kSuite,
                "Connect, one request, close",
                FreeDuel(brief),
                {RateOverTcp(kAtLeast, 0.95)}},
               brief);
  all.push_back({"one-core",
                 kSuite,
                 "Ping-pong, both ends on one core",
                 FreeDuel({.cores = 1, .warm_up_seconds = 0.1}),
                 {RateOverTcp(kAtLeast, 1)}});
  all.push_back(
      {"pairs",
       kSuite,
       "16 ping-pong pairs on two cores",
       FreeDuel(
           {.clients = 16, .cores = 2, .warm_up_seconds = 0.2, .stretch = 2}),
       {RateOverTcp(kAtLeast, 1)}});
  all.push_back(
      {"paced",
       kSuite,
       "One request a millisecond",
       Duel({.pattern = Pattern::kPaced, .warm_up_seconds = 0.1, .stretch = 3}),
       {{"CPU over TCP's", Ratio("cpu_ns", "smcsock", "tcp"), kAtMost, 1.5},
        LatencyUnderTcp(1)}});
  all.push_back(
      {"idle",
       kSuite,
       "1,000 upgraded connections, then silence",
       {{"smcsock", Accelerated({.pattern = Pattern::kMany,
                                 .connections = 1000,
                                 .watch_idle = true})}},
       {{"CPU in a silent second", Value("idle_cpu_ns"), kAtMost, 0, " ns"},
        {"wake-ups in it", Value("idle_wakeups"), kAtMost, 0, ""}}});
  const auto add_calls = [&all](const char* name, Pattern pattern) {
    all.push_back(
        {name,
         kSuite,
         std::string("read and write on a ") + name,
         {{"plain", {.pattern = pattern}},
          {"smcsock", Preloaded({.pattern = pattern})}},
         {{"added to a call", Excess("p50_ns", "plain"), kAtMost, 10, " ns"}}});
  };
  add_calls("file", Pattern::kFile);
  add_calls("pipe", Pattern::kPipe);
  const Job start = {.pattern = Pattern::kStart};
  all.push_back({"start",
                 kSuite,
                 "Starting a process",
                 {{"empty-preload", start}, {"smcsock", Preloaded(start)}},
                 {{"added to a start", Excess("p50_ns", "empty-preload", 1e6),
                   kAtMost, 0.2, " ms"}}});
}

void AddScale(std::vector<Workload>& all) {
  constexpr const char* kSuite = "scale";
  const Job hundred = {.pattern = Pattern::kMany, .connections = 100};
  Job crowd = hundred;
  crowd.quiet_connections = 9900;
  all.push_back({"few-busy",
                 kSuite,
                 "10,000 connections, 100 of them busy",
                 {{"tcp", crowd},
                  {"smcsock", Accelerated(crowd)},
                  {"only-100", Accelerated(hundred)}},
                 {{"cost of a request over that with only the 100",
                   Ratio("per_second", "only-100", "smcsock"), kAtMost, 1.2}}});
  all.push_back(
      {"all-busy",
       kSuite,
       "10,000 busy connections",
       FreeDuel({.pattern = Pattern::kMany,
                 .connections = 10000,
                 .warm_up_seconds = 8,  // Upgrading them all takes that long.
                 .stretch = 5}),
       {RateOverTcp(kAbove, 1),
        {"ring memory over its budget", Value("ring_budget_used"), kAtMost,
         1}}});
  // Enough requests to touch every page of a ring that is too large.
  const Job one = {.pattern = Pattern::kMany, .warm_up_requests = 2048};
  Job more = one;
  more.connections = 201;
  all.push_back(
      {"footprint",
       kSuite,
       "201 upgraded connections with small messages, against one",
       {{"only-1", Accelerated(one)}, {"smcsock", Accelerated(more)}},
       {{"resident for each, at the larger end",
         Excess("resident_bytes", "only-1", 200 * 1024), kAtMost, 64, " KiB"},
        {"descriptors that the 200 add, besides their own",
         Excess("other_fds", "only-1"), kAtMost, 0, ""}}});
  all.push_back({"clients",
                 kSuite,
                 "One server, 200 client processes",
                 FreeDuel({.pattern = Pattern::kMany,
                           .clients = 200,
                           .warm_up_seconds = 0.5,
                           .stretch = 3}),
                 {RateOverTcp(kAbove, 1)}});
  const Job alone = {.pattern = Pattern::kThreads};
  const Job pair = {.pattern = Pattern::kThreads, .clients = 2};
  all.push_back({"threads",
                 kSuite,
                 "One or two threads, each on a connection to itself",
                 {{"tcp-1", alone},
                  {"tcp-2", pair},
                  {"smcsock-1", Accelerated(alone)},
                  {"smcsock-2", Accelerated(pair)}}});
}

}  // namespace

bool Target::MetBy(double value) const {
  if (bound == kAtMost) return value <= limit;
  return bound == kAbove ? value > limit : value >= limit;
}

const std::vector<Workload>& Catalog() {
  static const std::vector<Workload> catalog = [] {
    std::vector<Workload> all;
    AddFaster(all);
    AddNeverWorse(all);
    AddScale(all);
    return all;
  }();
  return catalog;
}

std::vector<Workload> Select(const std::vector<std::string>& names) {
  std::set<std::string> wanted;
  for (const std::string& name : names) {
    wanted.insert(absl::AsciiStrToLower(absl::StripAsciiWhitespace(name)));
  }
  std::set<std::string> unknown = wanted;
  std::vector<Workload> selected;
  for (Workload workload : Catalog()) {
    std::erase_if(workload.contenders, [&](const Contender& contender) {
      bool keep = false;
      for (const std::string& name :
           {std::string("all"), workload.suite, workload.name,
            workload.name + "/" + contender.name}) {
        keep |= wanted.contains(name);
        unknown.erase(name);
      }
      return !keep;
    });
    if (!workload.contenders.empty()) selected.push_back(std::move(workload));
  }
  if (!unknown.empty()) {
    throw std::invalid_argument("no workload is named '" + *unknown.begin() +
                                "'; --list shows them");
  }
  return selected;
}

Job FindJob(const std::string& name) {
  for (const Workload& workload : Catalog()) {
    for (const Contender& contender : workload.contenders) {
      if (name == workload.name + "/" + contender.name) return contender.job;
    }
  }
  throw std::invalid_argument("no such job: are both ends the same release?");
}

}  // namespace smcsock::bench
