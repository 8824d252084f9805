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
  job.upgrade_seconds = 30;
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

std::vector<Contender> ControlledDuel(const Job& job) {
  return {{"tcp", job}, {"smcsock", Preloaded(job)}, {kControl, job}};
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

Measure Ratio(const std::string& metric, const char* over, const char* under) {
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

Target CpuOverTcp(double limit) {
  return {"CPU over TCP's", Ratio("cpu_ns", "smcsock", "tcp"), kAtMost, limit};
}

Target ZeroCopyKeepsUp() {
  return {"zero-copy rate over read and write's",
          Ratio("per_second", "zero-copy", "smcsock"), kAtLeast, 1};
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
                  ZeroCopyKeepsUp(),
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
                  ZeroCopyKeepsUp(),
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
       {CpuOverTcp(1.5), LatencyUnderTcp(1)}});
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
  Job busy = {.pattern = Pattern::kMany, .connections = 10000, .stretch = 5};
  Job settled = Preloaded(busy);
  settled.upgrade_seconds = 8;
  all.push_back({"all-busy",
                 kSuite,
                 "10,000 busy connections",
                 {{"tcp", busy}, {"smcsock", settled}},
                 {RateOverTcp(kAbove, 1),
                  {"ring memory over its budget", Value("ring_budget_used"),
                   kAtMost, 1}}});
  busy.surge = true;
  busy.stretch = 1;
  Workload surge = {"surge", kSuite, "10,000 connections that all turn busy",
                    ControlledDuel(busy)};
  for (int i = 1; i <= kSurgeSeconds; ++i) {
    const std::string number = std::to_string(i);
    surge.targets.push_back({"rate over TCP's in second " + number,
                             Ratio("per_second_" + number, "smcsock", "tcp"),
                             kAbove, 1});
  }
  surge.targets.push_back(
      {"bytes off TCP in second 3",
       [](const Lookup& get) { return 100 * get("smcsock", "off_tcp_3"); },
       kAtLeast, 99, "%"});
  all.push_back(std::move(surge));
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

// What is left out is what every mix must reach.
struct Aim {
  double rate = 0.97;
  double p99 = 0;  // 0 sets no target.
  double cpu = 1.05;
};

Workload Shaped(const std::string& name, const std::string& suite,
                const Shape& shape, Aim aim) {
  Workload workload = {name,
                       suite,
                       shape.Text(),
                       ControlledDuel({.pattern = Pattern::kShape,
                                       .warm_up_seconds = 0.2,
                                       .stretch = 2,
                                       .shape = shape}),
                       {RateOverTcp(kAtLeast, aim.rate)}};
  if (aim.p99 > 0) {
    workload.targets.push_back({"p99 over TCP's",
                                Ratio("p99_ns", "smcsock", "tcp"), kAtMost,
                                aim.p99});
  }
  if (aim.cpu > 0) workload.targets.push_back(CpuOverTcp(aim.cpu));
  return workload;
}

void AddShapes(std::vector<Workload>& all) {
  const auto add = [&all](const char* name, const Shape& shape, Aim aim = {}) {
    all.push_back(Shaped(name, "shapes", shape, aim));
  };
  add("life-1", {.life = 1});
  add("life-3", {.life = 3});
  add("life-10", {.life = 10}, {.rate = 1.3});
  add("life-20", {.life = 20}, {.rate = 2});
  add("life-50", {.life = 50});
  add("life-200", {.life = 200}, {.rate = 8});
  add("life-1000", {.life = 1000});
  add("life-20-crowd", {.life = 20, .clients = 8}, {.rate = 1.2});
  add("reply-300k", {.life = 1, .reply = 300'000}, {.rate = 1});
  add("reply-1m", {.life = 1, .reply = 1'000'000}, {.rate = 1.5});
  add("reply-10m", {.life = 1, .reply = 10'000'000}, {.rate = 2.5});
  add("crowd", {.clients = 16}, {.rate = 1.3, .p99 = 1.1});
  add("crowd-epoll", {.clients = 16, .epoll = 1}, {.rate = 2, .p99 = 1.1});
  add("work", {.work = 200, .clients = 4}, {.rate = 1, .p99 = 1.1});
  add("gap", {.gap = 50}, {.cpu = 1});
  add("brief-processes", {.life = 50, .exit = 1}, {.rate = 0.95, .cpu = 0});
}

}  // namespace

Workload WorkloadOf(const Shape& shape, const std::string& suite) {
  return Shaped(shape.Text(), suite, shape, {});
}

bool Target::MetBy(double value) const {
  if (bound == kAtMost) return value <= limit;
  return bound == kAbove ? value > limit : value >= limit;
}

const std::vector<Workload>& Catalog() {
  // It is never destroyed, which would add to each short process's exit.
  static const auto& catalog = *new std::vector<Workload>([] {
    std::vector<Workload> all;
    AddFaster(all);
    AddNeverWorse(all);
    AddScale(all);
    AddShapes(all);
    return all;
  }());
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
  std::vector<Workload> custom;
  if (name.find('=') != std::string::npos) {
    custom = {WorkloadOf(Shape::Parse(name.substr(0, name.find('/'))), "")};
  }
  for (const Workload& workload : custom.empty() ? Catalog() : custom) {
    for (const Contender& contender : workload.contenders) {
      if (name == workload.name + "/" + contender.name) return contender.job;
    }
  }
  throw std::invalid_argument("no such job: are both ends the same release?");
}

}  // namespace smcsock::bench
