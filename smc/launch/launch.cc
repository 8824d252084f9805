#include "smc/launch/launch.h"

#include <alloca.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <string_view>

#include "base/log.h"
#include "base/settings.h"
#include "base/sys.h"
#include "smc/launch/file.h"
#include "smc/launch/names.h"
#include "smc/launch/program.h"

namespace smcsock::launch {
namespace {

constexpr std::string_view kPreloadVariable = "LD_PRELOAD";

bool Defines(std::string_view entry, std::string_view name) {
  return entry.starts_with(name) && entry.substr(name.size()).starts_with('=');
}

// Empty if it is not set.
std::string_view ValueOf(Strings environment, std::string_view name) {
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    if (Defines(*environment, name)) return *environment + name.size() + 1;
  }
  return {};
}

std::string_view BaseName(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

// Calls `use` with the joined text, which is on the stack.
int64_t WithText(std::initializer_list<std::string_view> parts,
                 absl::FunctionRef<int64_t(char*)> use) {
  size_t size = 1;
  for (const std::string_view part : parts) size += part.size();
  auto* text = static_cast<char*>(alloca(size));
  char* end = text;
  for (const std::string_view part : parts) {
    end = std::ranges::copy(part, end).out;
  }
  *end = '\0';
  return use(text);
}

// Starts `path` with `entry`, which may be null, in place of that variable.
int64_t StartWith(const char* path, Strings environment, std::string_view name,
                  char* entry, Start start) {
  size_t count = 0;
  while (environment[count] != nullptr) ++count;
  auto* changed = static_cast<char**>(alloca((count + 2) * sizeof entry));
  char** end = std::remove_copy_if(
      environment, environment + count, changed,
      [name](const char* each) { return Defines(each, name); });
  end[0] = entry;
  end[1] = nullptr;
  return start(path, changed);
}

// Calls `visit` with each library of an LD_PRELOAD, and whether it is ours.
template <typename Visitor>
void ForEachPreload(const Request& request, Visitor visit) {
  std::string_view rest = ValueOf(request.environment, kPreloadVariable);
  while (!rest.empty()) {
    const std::string_view library = rest.substr(0, rest.find_first_of(" :"));
    rest.remove_prefix(std::min(library.size() + 1, rest.size()));
    if (library.empty()) continue;
    visit(library, BaseName(library) == kPreloadName ||
                       BaseName(library) == BaseName(request.preload));
  }
}

int64_t StartWithoutUs(const Request& request, Start start) {
  const std::string_view all = ValueOf(request.environment, kPreloadVariable);
  return WithText({kPreloadVariable, "=", all}, [&](char* entry) {
    char* const first = entry + kPreloadVariable.size() + 1;
    char* end = first;
    ForEachPreload(request, [&](std::string_view library, bool is_ours) {
      if (is_ours) return;
      if (end != first) *end++ = ':';
      end = std::ranges::copy(library, end).out;
    });
    *end = '\0';
    return StartWith(request.name, request.environment, kPreloadVariable,
                     end != first ? entry : nullptr, start);
  });
}

// The new program's own settings count, which may differ from ours. Apart,
// since they take much stack.
[[gnu::noinline]] bool WantsGo(Strings environment) {
  Settings theirs;
  ParseSettings(environment, theirs, Complaints::kOmit);
  return theirs.go;
}

// Returns a negative number if the program has not started.
int64_t StartInLoader(const Request& request, const char* path, Start start) {
  // glibc would ignore the preload, and take variables from the environment.
  if (sys::Call(SYS_getuid) != sys::Call(SYS_geteuid) ||
      sys::Call(SYS_getgid) != sys::Call(SYS_getegid)) {
    return -1;
  }
  std::string_view folder = request.preload;
  folder.remove_suffix(BaseName(folder).size());
  return WithText({folder, kLoaderName}, [&](const char* loader) -> int64_t {
    if (folder.empty() || !IsExecutable(loader)) return -1;
    // The path may be gone by the time that the loader runs, so it inherits the
    // file too.
    const File file(path);
    const bool passes = request.may_pass_file &&
                        sys::Call(SYS_fcntl, file.fd(), F_SETFD, 0) == 0;
    const FileIdentity identity(passes ? file.fd() : -1);
    std::array<char, 16> number{};
    snprintf(number.data(), number.size(), "%d", file.fd());
    return WithText(
        {kProgramVariable, "=", number.data(), " ", identity.text(), " ", path},
        [&](char* entry) {
          return StartWith(loader, request.environment, kProgramVariable, entry,
                           start);
        });
  });
}

int64_t LaunchFile(const Request& request, const char* path, Start start) {
  const Program program = Inspect(path);
  if (program.kind == Kind::kOrdinary || !IsExecutable(path)) {
    return start(request.name, request.environment);
  }
  const bool is_script = program.interpreter[0] != '\0';
  const char* obstacle = Obstacle(program.kind);
  if (program.kind == Kind::kStaticGo && !is_script &&
      request.lookup != Request::Lookup::kDescriptor) {
    if (!WantsGo(request.environment)) {
      obstacle = "is a Go program and SMCSOCK_GO is off";
    } else if (const int64_t result = StartInLoader(request, path, start);
               result >= 0) {
      return result;
    } else {
      obstacle = "is a static Go program and smcsock-go-loader cannot be run";
    }
  }
  request.report(is_script ? program.interpreter.data() : path, obstacle);
  // A static program keeps the variable for the sake of its children.
  return CannotLoadUs(program.kind) ? StartWithoutUs(request, start)
                                    : start(request.name, request.environment);
}

// Apart, so that only a search needs this much stack.
[[gnu::noinline]] int64_t SearchAndLaunch(const Request& request, Start start) {
  std::array<char, PATH_MAX> path;
  return FindOnPath(request.name, path)
             ? LaunchFile(request, path.data(), start)
             : start(request.name, request.environment);
}

}  // namespace

void ReportFromLibrary(const char* path, const char* obstacle) {
  // A parent that has redirected stderr may take the line for the program's.
  const char* run = std::getenv(kRunVariable.data());
  const bool wanted =
      (run != nullptr && FileIdentity(STDERR_FILENO).text() == run) ||
      settings().log >= LogLevel::kInfo;
  if (wanted && sys::GetIntOption(STDERR_FILENO, SOL_SOCKET, SO_PROTOCOL) !=
                    IPPROTO_TCP) {
    PrintLine("%.300s %s, so it stays on TCP", path, obstacle);
  }
}

int64_t Launch(const Request& request, Start start) {
  bool preloads_us = false;
  ForEachPreload(request, [&](std::string_view /*library*/, bool is_ours) {
    preloads_us |= is_ours;
  });
  if (!preloads_us || request.name == nullptr) {
    return start(request.name, request.environment);
  }
  return request.lookup == Request::Lookup::kSearch &&
                 std::strchr(request.name, '/') == nullptr
             ? SearchAndLaunch(request, start)
             : LaunchFile(request, request.name, start);
}

int64_t LaunchAt(int folder, Request request, Start start) {
  request.lookup = Request::Lookup::kDescriptor;
  const char* name = request.name;
  if (name == nullptr || name[0] == '/' || folder == AT_FDCWD ||
      strnlen(name, PATH_MAX) == PATH_MAX) {
    return Launch(request, start);
  }
  std::array<char, 32> prefix{};
  snprintf(prefix.data(), prefix.size(), "/proc/self/fd/%d%s", folder,
           name[0] != '\0' ? "/" : "");
  return WithText({prefix.data(), name}, [&](const char* path) {
    request.name = path;
    return Launch(request, start);
  });
}

}  // namespace smcsock::launch
