// smcctl drop-in

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "smc/launch/program.h"
#include "tools/cli/commands.h"
#include "tools/cli/environment.h"
#include "tools/cli/file.h"
#include "tools/cli/library.h"
#include "tools/cli/terminal.h"
#include "tools/cli/unit.h"

namespace smcsock::cli {
namespace {

constexpr const char* kHeading =
    "# Written by `smcctl drop-in`, which replaces this file.\n[Service]\n";
constexpr const char* kMark = "  # Written by `smcctl drop-in`.";

using Variables = std::map<std::string, std::string>;
// New contents by path. Empty for a file that is to go.
using Files = std::map<std::string, std::string>;

std::string DropInPath(const Unit& unit) {
  return absl::StrCat("/etc/systemd/system/", unit.Get("Id"),
                      ".d/smcsock.conf");
}

// `others` is what the service preloads already, perhaps with our library.
std::string Preload(const std::string& others, const std::string& library) {
  std::vector<std::string> list =
      absl::StrSplit(others, absl::ByAnyChar(" :"), absl::SkipEmpty());
  std::erase_if(list, [](const std::string& each) {
    return each.ends_with("libsmcsock-preload.so");
  });
  list.push_back(library);
  return absl::StrJoin(list, ":");
}

// Debian starts PostgreSQL through a script that replaces the environment with
// the contents of this file. Empty for any other service.
std::string ClusterEnvironmentPath(const Unit& unit) {
  const std::string id = unit.Get("Id");
  absl::string_view instance = id;
  if (!absl::ConsumePrefix(&instance, "postgresql@") ||
      !absl::ConsumeSuffix(&instance, ".service") ||
      !absl::StrContains(unit.Get("ExecStart"), "pg_ctlcluster")) {
    return "";
  }
  const std::pair<std::string, std::string> cluster =
      absl::StrSplit(instance, absl::MaxSplits('-', 1));
  return absl::StrCat("/etc/postgresql/", cluster.first, "/", cluster.second,
                      "/environment");
}

// Keeps every line but ours.
std::string ClusterEnvironment(const std::string& before, Variables variables) {
  std::string text;
  std::string others;
  for (const absl::string_view line : absl::StrSplit(before, '\n')) {
    if (absl::EndsWith(line, kMark)) continue;
    absl::StrAppend(&text, line, "\n");
    absl::string_view rest = absl::StripLeadingAsciiWhitespace(line);
    if (absl::ConsumePrefix(&rest, "LD_PRELOAD") &&
        rest.find_first_of(" \t=") == 0) {
      others = absl::StrReplaceAll(rest.substr(0, rest.find('#')),
                                   {{"'", ""}, {"=", ""}, {"\t", ""}});
    }
  }
  if (text.ends_with("\n\n") || text == "\n") text.pop_back();
  for (auto& [name, value] : variables) {
    if (name == "LD_PRELOAD") value = Preload(others, value);
    absl::StrAppend(&text, name, " = '",
                    absl::StrReplaceAll(value, {{"'", "''"}}), "'", kMark,
                    "\n");
  }
  return text;
}

// systemd shows the unit with our earlier drop-in applied, so what that allowed
// no longer looks necessary.
std::vector<std::string> EarlierAllowances(const std::string& path) {
  const std::vector<std::string> lines = absl::StrSplit(ReadFile(path), '\n');
  std::vector<std::string> allowances;
  for (size_t i = 1; i < lines.size(); ++i) {
    if (lines[i - 1].starts_with("# ") && absl::StrContains(lines[i], "=")) {
      allowances.push_back(absl::StrCat(lines[i - 1], "\n", lines[i], "\n"));
    }
  }
  return allowances;
}

void WarnOfEnvironmentFiles(const Unit& unit) {
  const std::string files = unit.Get("EnvironmentFiles");
  for (const absl::string_view word : absl::StrSplit(files, ' ')) {
    const std::string path(word);
    if (path.starts_with('/') &&
        absl::StrContains("\n" + ReadFile(path), "\nLD_PRELOAD=")) {
      Warn("warning: " + path +
           " sets LD_PRELOAD, which overrides the drop-in. Add the library "
           "there.");
    }
  }
}

// systemd starts the program itself, so nothing chooses how it gets the
// library.
absl::Status CheckProgram(const Unit& unit) {
  const std::string command = unit.Get("ExecStart");
  absl::string_view rest = command;
  if (!absl::ConsumePrefix(&rest, "{ path=")) return absl::OkStatus();
  const std::string path(rest.substr(0, rest.find(" ; ")));
  const launch::Kind kind = launch::Inspect(path.c_str()).kind;
  if (kind == launch::Kind::kOrdinary) return absl::OkStatus();
  const std::string what = absl::StrCat(path, " ", launch::Obstacle(kind));
  if (launch::CannotLoadUs(kind)) {
    return absl::FailedPreconditionError(what +
                                         ", so it cannot load the library");
  }
  Warn(absl::StrCat("warning: ", what, ", so it stays on TCP",
                    kind == launch::Kind::kStaticGo
                        ? " unless ExecStart= begins with /usr/bin/env"
                        : ""));
  return absl::OkStatus();
}

absl::StatusOr<Variables> ChosenVariables(const std::string& library) {
  const Environment environment = ReadEnvironment();
  if (!environment.complaints.empty()) {
    return absl::InvalidArgumentError(environment.complaints.front());
  }
  Variables variables{{"LD_PRELOAD", library}};
  for (const SettingValue& setting : environment.settings) {
    if (setting.value) variables[setting.info.name] = *setting.value;
  }
  for (const auto& [name, value] : variables) {
    if (std::ranges::any_of(value, absl::ascii_iscntrl)) {
      return absl::InvalidArgumentError(name + " has a control character");
    }
  }
  if (library.find_first_of(" :") != std::string::npos) {
    return absl::InvalidArgumentError(
        "LD_PRELOAD cannot hold a path with a space or a colon: " + library);
  }
  return variables;
}

absl::StatusOr<Files> Plan(const Unit& unit) {
  if (unit.Get("ExecStart").starts_with("{ path=/bin/true ")) {
    return absl::FailedPreconditionError(absl::StrCat(
        unit.Get("Id"), " runs nothing itself. Name one of its parts: ",
        unit.Get("ConsistsOf")));
  }
  if (absl::Status status = CheckProgram(unit); !status.ok()) return status;
  const absl::StatusOr<std::string> library = FindPreload();
  if (!library.ok()) return library.status();
  absl::StatusOr<Variables> variables = ChosenVariables(*library);
  if (!variables.ok()) return variables.status();
  const absl::StatusOr<std::vector<std::string>> needed =
      Allowances(unit, *library, variables->contains("SMCSOCK_KEY_FILE"));
  if (!needed.ok()) return needed.status();

  Files files;
  std::string text = kHeading;
  if (const std::string path = ClusterEnvironmentPath(unit); !path.empty()) {
    if (access(path.c_str(), R_OK) != 0) {
      return absl::NotFoundError(
          absl::StrCat("cannot read ", path, ": ", std::strerror(errno)));
    }
    files[path] = ClusterEnvironment(ReadFile(path), *variables);
  } else {
    WarnOfEnvironmentFiles(unit);
    (*variables)["LD_PRELOAD"] =
        Preload(unit.Variable("LD_PRELOAD").value_or(""), *library);
    for (const auto& [name, value] : *variables) {
      absl::StrAppend(&text, "Environment=",
                      QuoteForUnit(absl::StrCat(name, "=", value)), "\n");
    }
  }
  std::vector<std::string> allowances = EarlierAllowances(DropInPath(unit));
  for (const std::string& each : *needed) {
    if (std::ranges::count(allowances, each) == 0) allowances.push_back(each);
  }
  files[DropInPath(unit)] = text + absl::StrJoin(allowances, "");
  return files;
}

Files PlanRemoval(const Unit& unit) {
  Files files{{DropInPath(unit), ""}};
  const std::string path = ClusterEnvironmentPath(unit);
  if (const std::string before = ReadFile(path);
      absl::StrContains(before, kMark)) {
    // The cluster does not start without the file.
    const std::string after = ClusterEnvironment(before, {});
    files[path] = after.empty() ? "\n" : after;
  }
  return files;
}

// Replaces the file in one step, and keeps its owner and mode. Sets errno.
bool Replace(const std::string& path, const std::string& text) {
  if (text.empty()) return unlink(path.c_str()) == 0 || errno == ENOENT;
  constexpr mode_t kFolderMode = 0755;
  constexpr mode_t kFileMode = 0644;
  const std::string folder = std::filesystem::path(path).parent_path();
  if (mkdir(folder.c_str(), kFolderMode) == 0)
    chmod(folder.c_str(), kFolderMode);
  struct stat old{};
  const bool existed = stat(path.c_str(), &old) == 0;
  std::string draft = path + ".XXXXXX";
  const File file(mkostemp(draft.data(), O_CLOEXEC));
  if (!file) return false;
  if (write(file.fd(), text.data(), text.size()) == std::ssize(text) &&
      (!existed || fchown(file.fd(), old.st_uid, old.st_gid) == 0) &&
      fchmod(file.fd(), existed ? old.st_mode & ACCESSPERMS : kFileMode) == 0 &&
      fsync(file.fd()) == 0 && rename(draft.c_str(), path.c_str()) == 0) {
    return true;
  }
  const int error = errno;
  unlink(draft.c_str());
  errno = error;
  return false;
}

}  // namespace

int DropIn(const Options& options) {
  const absl::StatusOr<Unit> unit = ShowUnit(options.unit);
  if (!unit.ok()) return Fail(std::string(unit.status().message()));
  const absl::StatusOr<Files> files =
      options.remove ? PlanRemoval(*unit) : Plan(*unit);
  if (!files.ok()) return Fail(std::string(files.status().message()));
  for (const auto& [path, text] : *files) {
    if (!options.write && !options.remove) {
      std::printf("# %s\n%s", Printable(path).c_str(), text.c_str());
    } else if (Replace(path, text)) {
      std::printf("%s %s\n", text.empty() ? "Removed" : "Wrote",
                  Printable(path).c_str());
    } else {
      return Fail(
          absl::StrCat("cannot change ", path, ": ", std::strerror(errno)));
    }
  }
  if (options.write || options.remove) {
    std::printf("Now run: systemctl daemon-reload && systemctl restart %s\n",
                Printable(unit->Get("Id")).c_str());
  }
  return 0;
}

}  // namespace smcsock::cli
