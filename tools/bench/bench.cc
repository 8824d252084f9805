#include "tools/bench/bench.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tools/bench/catalog.h"
#include "tools/bench/report.h"
#include "tools/bench/trial.h"
#include "tools/bench/worker.h"
#include "tools/cli/terminal.h"

namespace smcsock::bench {
namespace {

constexpr int kUsageError = 2;

struct Options {
  std::vector<std::string> only = {"faster"};
  int rounds = 5;
  double seconds = 0.12;
  std::string server;
  std::string client;
  int port = 7609;
  bool all = false;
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
  app.add_flag("--list", options.list, "List the workloads");
  app.add_option("--rounds", options.rounds, "Trials of each contender")
      ->check(CLI::Range(1, 1000))
      ->option_text("N=5");
  app.add_option("--seconds", options.seconds, "The length of a trial")
      ->check(CLI::Range(0.001, kMaxSeconds))
      ->option_text("S=0.12");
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
  std::vector<Workload> chosen =
      Select(options.all ? std::vector<std::string>{"all"} : options.only);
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

void AddRound(const std::string& name, const Setup& setup, bool last,
              Row& row) {
  // Below this share, the figures would be a blend of two transports.
  constexpr double kAccelerated = 0.95;
  try {
    row.rounds.push_back(RunTrial(name, setup));
  } catch (const std::exception& error) {
    row.error = error.what();
  }
  const double share = row.Median("off_tcp");
  if (FindJob(name).must_accelerate && share < kAccelerated &&
      (last || share == 0)) {
    row.error = absl::StrCat("only ", static_cast<int>(100 * share),
                             "% of the bytes left TCP; try `smcctl doctor`");
  }
}

// Each round runs every contender, so that drift affects all alike.
Results RunRounds(const Options& options, const Setup& setup) {
  Results results = {options.seconds, options.rounds, Choose(options)};
  // Fail once, not in every trial.
  if (setup.remote) Connect(*setup.remote);
  const bool terminal = isatty(STDERR_FILENO) != 0;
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
        if (row.error.empty())
          AddRound(name, setup, round == options.rounds, row);
      }
    }
  }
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
