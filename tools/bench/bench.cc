#include "tools/bench/bench.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <limits>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/clock.h"
#include "tools/bench/catalog.h"
#include "tools/bench/report.h"
#include "tools/bench/trial.h"
#include "tools/bench/worker.h"
#include "tools/cli/terminal.h"

namespace smcsock::bench {
namespace {

constexpr int kUsageError = 2;

struct Options {
  std::vector<std::string> only;
  std::vector<std::string> shape;
  int mixes = 16;
  uint32_t seed = 1;
  int rounds = 5;
  double time_limit = INFINITY;
  double seconds = 0.12;
  std::string server;
  std::string client;
  int port = 7609;
  bool all = false;
  bool sweep = false;
  bool json = false;
  bool list = false;
  bool worker = false;
};

void Describe(CLI::App& app, Options& options) {
  auto* only = app.add_option("--only", options.only,
                              "Suites, workloads or workload/contender; the "
                              "default is the suite 'faster'")
                   ->delimiter(',')
                   ->type_name("NAME,...");
  app.add_flag("--all", options.all, "Run every suite")->excludes(only);
  app.add_option("--shape", options.shape,
                 "Traffic such as 'life=20 clients=8'; also takes reply "
                 "(bytes), gap and work (microseconds), epoll=1 and exit=1")
      ->type_name("NAME=N");
  auto* sweep = app.add_flag("--sweep", options.sweep,
                             "Run a sample of the grid of all shapes");
  app.add_option("--mixes", options.mixes, "The size of that sample")
      ->check(CLI::Range(1, 1'000'000))
      ->option_text("N=16")
      ->needs(sweep);
  app.add_option("--seed", options.seed, "Chooses the sample")
      ->option_text("N=1")
      ->needs(sweep);
  app.add_flag("--list", options.list, "List the workloads");
  app.add_option("--rounds", options.rounds, "Trials of each contender")
      ->check(CLI::Range(1, 1000))
      ->option_text("N=5");
  app.add_option("--seconds", options.seconds, "The length of a trial")
      ->check(CLI::Range(0.001, kMaxSeconds))
      ->option_text("S=0.12");
  app.add_option("--time-limit", options.time_limit,
                 "Begin no further round that would end later than this")
      ->check(CLI::Range(0.0, 1e6))
      ->option_text("S");
  app.add_flag("--json", options.json, "Print JSON, with every round");
  auto* server =
      app.add_option("--server", options.server,
                     "Serve anyone's --client on this address until stopped")
          ->type_name("ADDRESS");
  app.add_option("--client", options.client, "Measure against a --server")
      ->type_name("ADDRESS")
      ->excludes(server);
  app.add_option("--port", options.port, "The server's port")
      ->check(CLI::Range(1, 65535))
      ->option_text("PORT=7609");
  app.add_flag("--worker", options.worker)->group("");
}

void List() {
  cli::Table table({{"SUITE"}, {"WORKLOAD"}, {"WHAT"}, {"CONTENDERS"}});
  for (const Workload& workload : Catalog()) {
    const std::string contenders = absl::StrJoin(
        workload.contenders, " ",
        [](std::string* out, const Contender& each) { *out += each.name; });
    table.Add(
        {{workload.suite}, {workload.name}, {workload.title}, {contenders}});
  }
  table.Print();
}

std::vector<Workload> Choose(const Options& options) {
  std::vector<std::string> names = options.only;
  if (options.all) names = {"all"};
  if (names.empty() && options.shape.empty() && !options.sweep) {
    names = {"faster"};
  }
  std::vector<Workload> chosen = Select(names);
  const auto add = [&chosen](const Shape& shape, const char* suite) {
    if (std::ranges::count(chosen, shape.Text(), &Workload::name) == 0) {
      chosen.push_back(WorkloadOf(shape, suite));
    }
  };
  if (!options.shape.empty()) {
    add(Shape::Parse(absl::StrJoin(options.shape, " ")), "shapes");
  }
  if (options.sweep) {
    for (const Shape& shape : SampleGrid(options.mixes, options.seed)) {
      add(shape, "sweep");
    }
  }
  if (options.client.empty()) return chosen;
  for (Workload& workload : chosen) {
    std::erase_if(workload.contenders, [](const Contender& contender) {
      return !WorksBetweenHosts(contender.job);
    });
  }
  std::erase_if(chosen, [](const Workload& w) { return w.contenders.empty(); });
  if (chosen.empty()) {
    throw std::invalid_argument("nothing in --only works between hosts");
  }
  return chosen;
}

// Voids a row that should have left TCP, unless `least` of its bytes have.
void CheckShare(const std::string& name, double least, Row& row) {
  const double share = row.Median("off_tcp");
  if (FindJob(name).must_accelerate && share < least) {
    row.error = absl::StrCat("only ", static_cast<int>(100 * share),
                             "% of the bytes left TCP; try `smcctl doctor`");
  }
}

void AddRound(const std::string& name, const Setup& setup, Row& row) {
  try {
    row.rounds.push_back(RunTrial(name, setup));
  } catch (const std::exception& error) {
    row.error = error.what();
  }
  // With nothing accelerated, more rounds would only waste time.
  CheckShare(name, std::numeric_limits<double>::min(), row);
}

// Each round runs every contender, so that drift affects all alike.
Results RunRounds(const Options& options, const Setup& setup) {
  Results results = {options.seconds, 0, Choose(options)};
  // Fail once, not in every trial.
  if (setup.remote) Connect(*setup.remote);
  const bool terminal = isatty(STDERR_FILENO) != 0;
  const Nanos began = Now();
  for (int round = 1; round <= options.rounds; ++round) {
    if (!terminal) {
      std::fprintf(stderr, "round %d of %d\n", round, options.rounds);
    }
    for (Workload workload : results.workloads) {
      if (round % 2 == 0) std::ranges::reverse(workload.contenders);
      for (const Contender& contender : workload.contenders) {
        const std::string name = workload.name + "/" + contender.name;
        if (terminal) {
          std::fprintf(stderr, "\rround %d of %d: %s\33[K", round,
                       options.rounds, name.c_str());
        }
        Row& row = results.rows[name];
        if (row.error.empty()) AddRound(name, setup, row);
      }
    }
    results.rounds = round;
    const double spent = static_cast<double>(Now() - began) / kSecond;
    if (spent + spent / round > options.time_limit) break;
  }
  // Below this share, the figures would be a blend of two transports.
  constexpr double kAccelerated = 0.95;
  for (auto& [name, row] : results.rows) CheckShare(name, kAccelerated, row);
  if (terminal) std::fputs("\r\33[K", stderr);
  return results;
}

int Run(const Options& options, const std::string& preload_path) {
  if (options.worker) return WorkerMain();
  if (options.list) {
    List();
    return 0;
  }
  // Range() lets NaN through.
  if (std::isnan(options.seconds))
    throw std::invalid_argument("--seconds is nan");
  if (std::isnan(options.time_limit))
    throw std::invalid_argument("--time-limit is nan");
  if (!options.server.empty()) {
    const Fd listener = Listen(Address::Resolve(options.server, options.port));
    cli::Warn(absl::StrCat("serving on port ", options.port, "; Ctrl-C stops"));
    ServeTrials(listener, preload_path);
  }
  Setup setup = {preload_path, options.seconds};
  if (!options.client.empty()) {
    setup.remote = Address::Resolve(options.client, options.port);
  }
  const Results results = RunRounds(options, setup);
  std::fputs((options.json ? FormatJson : FormatText)(results).c_str(), stdout);
  int status = 0;
  for (const auto& [name, row] : results.rows) {
    if (!row.error.empty()) status = cli::Fail(name + ": " + row.error);
  }
  return status;
}

}  // namespace

int Main(int argc, char** argv, const std::string& preload_path) {
  CLI::App app("Measure smcsock beside TCP, Unix sockets and a bare ring.",
               "smcctl bench");
  Options options;
  Describe(app, options);
  try {
    app.parse(argc, argv);
    return Run(options, preload_path);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsageError;
  } catch (const std::invalid_argument& error) {
    cli::Warn(error.what());
    return kUsageError;
  } catch (const std::exception& error) {
    return cli::Fail(error.what());
  }
}

}  // namespace smcsock::bench
