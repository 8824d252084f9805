// smcctl pause and smcctl resume

#include "smc/state/pause.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "tools/cli/commands.h"
#include "tools/cli/file.h"
#include "tools/cli/listing.h"
#include "tools/cli/pause_switch.h"
#include "tools/cli/terminal.h"

namespace smcsock::cli {
namespace {

using Status = PauseSwitch::Status;

constexpr Nanos kPatience = 5 * kSecond;
constexpr Nanos kLongestNap = 100 * kMillisecond;
// A child that is forked during one scan of /proc is found by the next.
constexpr int kMostScans = 4;

std::string ProcFile(int pid, const char* name) {
  return absl::StrCat("/proc/", pid, "/", name);
}

// A field of /proc/PID/status. Empty if the process has gone.
std::string StatusField(int pid, std::string_view name) {
  const std::string status = ReadFile(ProcFile(pid, "status"));
  const std::string label = absl::StrCat("\n", std::string(name), ":\t");
  const size_t found = status.find(label);
  if (found == std::string::npos) return "";
  const size_t start = found + label.size();
  return status.substr(start, status.find('\n', start) - start);
}

bool IsStopped(int pid) {
  return absl::StartsWithIgnoreCase(StatusField(pid, "State"), "t");
}

int ParentOf(int pid) {
  int parent = 0;
  return absl::SimpleAtoi(StatusField(pid, "PPid"), &parent) ? parent : 0;
}

// Null if there is no room for another port.
std::optional<state::Pause> Change(state::Pause pause, bool pausing,
                                   const std::vector<int>& ports) {
  if (ports.empty()) {
    pause.all = pausing;
    pause.ports = {};
  }
  const bool is_exception = pausing != (pause.all != 0);
  for (const int port : ports) {
    auto* slot = std::ranges::find(pause.ports, port);
    if (slot != pause.ports.end()) {
      if (!is_exception) *slot = 0;
    } else if (is_exception) {
      slot = std::ranges::find(pause.ports, 0);
      if (slot == pause.ports.end()) return std::nullopt;
      *slot = port;
    }
  }
  return pause;
}

class Switcher {
 public:
  Switcher(const Filter& filter, bool pausing)
      : filter_(filter), pausing_(pausing) {}

  int Run();

 private:
  // Why a process is not as it should be.
  struct Trouble {
    std::string text;
    bool may_pass = false;
  };

  bool named(int pid) const {
    return std::ranges::count(filter_.pids, pid) != 0;
  }
  bool Inherits(int pid, const state::Pause& pause) const;
  // Returns whether it changed the process's pause.
  bool Visit(int pid);
  void NoteUnreachable(int pid, Status status);
  void AwaitHandBacks(const std::vector<int>& pids);
  int Report() const;

  const Filter& filter_;
  const bool pausing_;
  std::set<int> reached_;
  std::set<int> denied_;
  std::map<int, Trouble> troubles_;
};

// Whether it is a fork child of a named process, and has its pause from there.
bool Switcher::Inherits(int pid, const state::Pause& pause) const {
  return named(pause.pid) && ReadLink(ProcFile(pid, "ns/pid")) ==
                                 ReadLink(ProcFile(pause.pid, "ns/pid"));
}

void Switcher::NoteUnreachable(int pid, Status status) {
  // A child may have its pause from a named process, and we cannot look.
  const bool may_inherit =
      status == Status::kMemoryDenied && named(ParentOf(pid));
  if (!filter_.pids.empty() && !named(pid) && !may_inherit) return;
  if (status == Status::kMemoryDenied) {
    troubles_[pid] = {"it has had no connection, so only root can reach it"};
  } else if (status == Status::kOtherRelease) {
    troubles_[pid] = {"it runs another release of smcsock", /*may_pass=*/true};
  } else if (status == Status::kDenied && !named(pid)) {
    denied_.insert(pid);
  } else if (named(pid) && !reached_.contains(pid)) {
    troubles_[pid] = {status == Status::kMissing ? "there is no such process"
                      : status == Status::kNoLibrary
                          ? "it does not run smcsock"
                          : "only its own user or root may do that"};
  }
}

bool Switcher::Visit(int pid) {
  troubles_.erase(pid);
  PauseSwitch process(pid);
  if (process.status() != Status::kReady) {
    NoteUnreachable(pid, process.status());
    return false;
  }
  const state::Pause before = process.header().pause;
  if (!filter_.pids.empty() && !named(pid) && !Inherits(pid, before)) {
    return false;
  }
  std::optional<state::Pause> after = Change(before, pausing_, filter_.ports);
  if (!after) {
    troubles_[pid] = {absl::StrCat("a process can have only ",
                                   state::kMaxPausedPorts, " ports set apart")};
    return false;
  }
  const bool differs = after->all != before.all ||
                       after->ports != before.ports ||
                       (pausing_ && named(pid) && before.pid != pid);
  if (pausing_) after->pid = pid;
  if (differs && !process.Write(*after)) {
    troubles_[pid] = {"its state cannot be written", /*may_pass=*/true};
    return false;
  }
  reached_.insert(pid);
  // A resume can be a pause too, for a connection between two listed ports.
  if (process.header().pause_obeyed != process.header().pause.generation) {
    process.Ring();
  }
  return differs;
}

void Switcher::AwaitHandBacks(const std::vector<int>& pids) {
  if (pids.empty()) return;
  for (const Process& process : TakeSnapshot({.pids = pids}).processes) {
    const state::Header& header = process.totals;
    const auto rings =
        std::ranges::count_if(process.connections, [&](const Connection& each) {
          return each.state.mode != state::Mode::kTcp &&
                 state::Covers(header.pause, each.socket.local.port,
                               each.socket.peer.port);
        });
    const bool stopped = IsStopped(process.pid);
    // Until it has obeyed, a lease that it has begun may still come up.
    const bool late = header.pause_bell != 0 && !stopped &&
                      header.pause_obeyed != header.pause.generation;
    if (rings == 0 && !late) continue;
    troubles_[process.pid] = {
        absl::StrCat(stopped ? "it is stopped" : "it does not answer",
                     ", and has ", rings,
                     rings == 1 ? " connection" : " connections",
                     " on rings. The pause takes effect when it runs"),
        /*may_pass=*/!stopped};
  }
}

int Switcher::Run() {
  const bool scans = filter_.pids.empty() || !pausing_;
  const Nanos deadline = Now() + kPatience;
  std::vector<int> pids = scans ? ListNumbers("/proc") : std::vector<int>();
  for (const int pid : filter_.pids) {
    if (std::ranges::count(pids, pid) == 0) pids.push_back(pid);
  }
  Nanos nap = kMillisecond;
  for (int round = 1; !pids.empty() && Now() < deadline; ++round) {
    // A changed process is visited again: it may have made its state file, or
    // started its thread, as we wrote.
    std::set<int> again;
    for (const int pid : pids) {
      if (pid != getpid() && Visit(pid)) again.insert(pid);
    }
    const bool changed = !again.empty();
    std::erase_if(pids, [&](int pid) {
      return !reached_.contains(pid) || troubles_.contains(pid);
    });
    if (pausing_) AwaitHandBacks(pids);
    for (const auto& [pid, trouble] : troubles_) {
      if (trouble.may_pass) again.insert(pid);
    }
    if (scans && changed && round < kMostScans) {
      for (const int pid : ListNumbers("/proc")) again.insert(pid);
    }
    pids.assign(again.begin(), again.end());
    if (changed || pids.empty()) continue;
    std::this_thread::sleep_for(std::chrono::nanoseconds(nap));
    nap = std::min(2 * nap, kLongestNap);
  }
  return Report();
}

int Switcher::Report() const {
  const auto done = std::ranges::count_if(
      reached_, [&](int pid) { return !troubles_.contains(pid); });
  if (done != 0 || troubles_.empty()) {
    std::puts(absl::StrCat(pausing_ ? "Paused " : "Resumed ", done,
                           done == 1 ? " process." : " processes.")
                  .c_str());
  }
  ReportOmissions({.denied = static_cast<int>(denied_.size())});
  for (const auto& [pid, trouble] : troubles_) {
    Warn(absl::StrCat("cannot ", pausing_ ? "pause" : "resume", " pid ", pid,
                      ": ", trouble.text, "."));
  }
  return troubles_.empty() ? 0 : 1;
}

}  // namespace

int Pause(const Options& options) {
  return Switcher(options.filter, /*pausing=*/true).Run();
}

int Resume(const Options& options) {
  return Switcher(options.filter, /*pausing=*/false).Run();
}

}  // namespace smcsock::cli
