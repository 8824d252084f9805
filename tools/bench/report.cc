#include "tools/bench/report.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/version.h"
#include "tools/cli/terminal.h"

namespace smcsock::bench {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::array kBoundNames = {"at least", "above", "at most"};

const Row& RowOf(const Results& results, const Workload& workload,
                 const std::string& contender) {
  static const Row kAbsent;
  const auto found = results.rows.find(workload.name + "/" + contender);
  return found == results.rows.end() ? kAbsent : found->second;
}

struct Verdict {
  const Target& target;
  double value;
  double control;  // The value with plain TCP in smcsock's place, or NaN.
};

// For each target whose rows were all measured.
std::vector<Verdict> Verdicts(const Results& results,
                              const Workload& workload) {
  const auto measure = [&](const Target& target, const std::string& ours) {
    return target.measure([&](const std::string& contender,
                              const std::string& metric) {
      return RowOf(results, workload, contender == "smcsock" ? ours : contender)
          .Median(metric);
    });
  };
  const bool controlled = results.rows.contains(workload.name + "/" + kControl);
  std::vector<Verdict> verdicts;
  for (const Target& target : workload.targets) {
    const double value = measure(target, "smcsock");
    if (std::isnan(value)) continue;
    verdicts.push_back(
        {target, value, controlled ? measure(target, kControl) : NAN});
  }
  return verdicts;
}

double RateRatio(const Results& results, const Workload& workload,
                 const Row& row) {
  return row.Median("per_second") /
         RowOf(results, workload, workload.contenders[0].name)
             .Median("per_second");
}

// Three significant digits, and no exponent.
std::string Figure(double value, const std::string& unit) {
  if (std::isnan(value)) return "-";
  const double size = std::abs(value);
  const int decimals = size == 0 || size >= 100 ? 0 : size >= 10 ? 1 : 2;
  return absl::StrFormat("%.*f%s", decimals, value, unit);
}

std::string Scaled(double value, std::initializer_list<const char*> units) {
  const auto* unit = units.begin();
  for (; value >= 1000 && unit + 1 != units.end(); ++unit) value /= 1000;
  return Figure(value, *unit);
}

std::string Time(double ns) { return Scaled(ns, {" ns", " us", " ms", " s"}); }

std::string FormatWorkload(const Results& results, const Workload& workload) {
  using enum cli::Table::Align;
  cli::Table table({{"CONTENDER"},
                    {"MEDIAN", kRight},
                    {"P99", kRight},
                    {"RATE", kRight},
                    {"BYTES", kRight},
                    {"CPU EACH", kRight},
                    {"RATE RATIO", kRight},
                    {"OFF TCP", kRight}});
  std::string notes;
  for (const Contender& contender : workload.contenders) {
    const Row& row = RowOf(results, workload, contender.name);
    table.Add(
        {{contender.name},
         {Time(row.Median("p50_ns"))},
         {Time(row.Median("p99_ns"))},
         {Scaled(row.Median("per_second"), {"/s", " k/s", " M/s"})},
         {Scaled(row.Median("bytes_per_second") / 1e6, {" MB/s", " GB/s"})},
         {Time(row.Median("cpu_ns"))},
         {Figure(RateRatio(results, workload, row), "x")},
         {Figure(100 * row.Median("off_tcp"), "%")}});
    if (!row.error.empty()) {
      absl::StrAppend(&notes, "  FAILED  ", contender.name, ": ", row.error,
                      "\n");
    }
  }
  for (const auto& [target, value, control] : Verdicts(results, workload)) {
    absl::StrAppend(&notes, target.MetBy(value) ? "  met     " : "  missed  ",
                    target.what, ": ", Figure(value, target.unit),
                    " (target: ", kBoundNames[target.bound], " ", target.limit,
                    target.unit);
    if (!std::isnan(control)) {
      absl::StrAppend(&notes, "; control: ", Figure(control, target.unit));
    }
    notes += ")\n";
  }
  const std::string heading = workload.name == workload.title
                                  ? workload.name
                                  : workload.name + ": " + workload.title;
  return absl::StrCat(heading, "\n", table.Render(), notes, "\n");
}

Json RowJson(const Results& results, const Workload& workload,
             const std::string& contender) {
  const Row& row = RowOf(results, workload, contender);
  if (!row.error.empty()) {
    return {{"contender", contender}, {"error", row.error}};
  }
  Metrics medians;
  for (const auto& metric : row.rounds.front()) {
    medians[metric.first] = row.Median(metric.first);
  }
  return {{"contender", contender},
          {"median", medians},
          {"rate_ratio", RateRatio(results, workload, row)},
          {"rounds", row.rounds}};
}

}  // namespace

double Row::Median(const std::string& metric) const {
  std::vector<double> values;
  for (const Metrics& round : rounds) {
    if (round.contains(metric)) values.push_back(round.at(metric));
  }
  if (values.empty() || !error.empty()) return NAN;
  std::ranges::sort(values);
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

std::string FormatText(const Results& results) {
  std::string text;
  for (const Workload& workload : results.workloads) {
    text += FormatWorkload(results, workload);
  }
  return absl::StrCat(
      text, "Medians of ", results.rounds,
      " interleaved rounds. Times are round trips, and CPU is both ends' sum.\n"
      "TCP has TCP_NODELAY. Ratios are to each table's first row. A control is "
      "plain TCP once more.\n"
      "A virtual machine wakes sleepers slowly, which flatters ratios to TCP: "
      "see bare-ring.\n");
}

std::string FormatJson(const Results& results) {
  Json workloads = Json::array();
  for (const Workload& workload : results.workloads) {
    Json rows = Json::array();
    for (const Contender& contender : workload.contenders) {
      rows.push_back(RowJson(results, workload, contender.name));
    }
    Json targets = Json::array();
    for (const auto& [target, value, control] : Verdicts(results, workload)) {
      targets.push_back({{"what", target.what},
                         {"value", value},
                         {"bound", kBoundNames[target.bound]},
                         {"limit", target.limit},
                         {"unit", target.unit},
                         {"met", target.MetBy(value)}});
      if (!std::isnan(control)) targets.back()["control"] = control;
    }
    workloads.push_back({{"name", workload.name},
                         {"suite", workload.suite},
                         {"title", workload.title},
                         {"rows", rows},
                         {"targets", targets}});
  }
  const Json all = {{"version", kVersion},
                    {"rounds", results.rounds},
                    {"seconds", results.seconds},
                    {"tcp_nodelay", true},
                    {"workloads", workloads}};
  return all.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

}  // namespace smcsock::bench
