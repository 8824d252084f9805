#include "tools/cli/probe.h"

#include <netinet/in.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/reason.h"
#include "tools/cli/file.h"
#include "tools/cli/library.h"
#include "tools/cli/snapshot.h"

namespace smcsock::cli {
namespace {

constexpr Nanos kPatience = 5 * kSecond;
constexpr unsigned kHungSeconds = 20;
using Message = std::array<uint32_t, 256>;

std::string Failed(const char* what) {
  return absl::StrCat("cannot ", what, ": ", std::strerror(errno));
}

[[noreturn]] void Echo(const File& listener) {
  alarm(kHungSeconds);
  const int fd = accept(listener.fd(), nullptr, nullptr);
  Message message;
  ssize_t size = 0;
  while ((size = recv(fd, &message, sizeof message, MSG_WAITALL)) > 0 &&
         send(fd, &message, size, MSG_NOSIGNAL) == size) {
  }
  _exit(0);
}

bool RoundTrip(const File& socket, uint32_t& next) {
  Message sent;
  Message received{};
  for (uint32_t& word : sent) word = next++;
  return send(socket.fd(), &sent, sizeof sent, MSG_NOSIGNAL) == sizeof sent &&
         recv(socket.fd(), &received, sizeof received, MSG_WAITALL) ==
             sizeof received &&
         sent == received;
}

// Empty once a ring has carried bytes each way.
std::string WhyNotAccelerated(int port) {
  const Snapshot snapshot = TakeSnapshot({.pids = {getpid()}, .ports = {port}});
  if (snapshot.processes.empty() || snapshot.processes[0].connections.empty()) {
    return "the library did not load, or /proc is not mounted";
  }
  const state::Connection& connection =
      snapshot.processes[0].connections[0].state;
  if (connection.sent.traffic.shm_bytes > 0 &&
      connection.received.traffic.shm_bytes > 0) {
    return "";
  }
  const auto reason = static_cast<Reason>(connection.reason);
  return absl::StrCat("a loopback connection stayed on TCP: ",
                      ReasonText(reason), " (", ReasonName(reason), ")");
}

std::string Converse(const sockaddr_in& address) {
  constexpr int kRoundsPerLook = 50;
  const File client(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  // With the interface down, connect may get no answer at all.
  const timeval limit{.tv_sec = kPatience / kSecond};
  setsockopt(client.fd(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
  if (connect(client.fd(), reinterpret_cast<const sockaddr*>(&address),
              sizeof address) != 0) {
    if (errno == EINPROGRESS) errno = ETIMEDOUT;
    return Failed("connect to 127.0.0.1") + ". Is the interface lo up?";
  }
  uint32_t next = 0;
  for (const Nanos deadline = Now() + kPatience;;) {
    for (int round = 0; round < kRoundsPerLook; ++round) {
      if (!RoundTrip(client, next)) return "bytes were lost or changed";
    }
    std::string problem = WhyNotAccelerated(ntohs(address.sin_port));
    if (problem.empty() || Now() > deadline) return problem;
  }
}

std::string Probe() {
  const File listener(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{.sin_family = AF_INET,
                      .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (bind(listener.fd(), generic, size) != 0 ||
      listen(listener.fd(), 1) != 0 ||
      getsockname(listener.fd(), generic, &size) != 0) {
    return Failed("listen on 127.0.0.1");
  }
  const pid_t server = fork();
  if (server < 0) return Failed("start a process");
  if (server == 0) Echo(listener);
  std::string problem = Converse(address);
  kill(server, SIGKILL);
  waitpid(server, nullptr, 0);
  return problem;
}

// The user's settings apply, but for those about a program's own ports and
// output.
void DropSettingsThatDoNotApply() {
  std::vector<std::string> names;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    names.emplace_back(*entry, std::strcspn(*entry, "="));
  }
  for (const std::string& name : names) {
    for (const char* setting :
         {"SMCSOCK_PORTS", "SMCSOCK_EXCLUDE_PORTS", "SMCSOCK_SUMMARY"}) {
      if (absl::EqualsIgnoreCase(name, setting)) unsetenv(name.c_str());
    }
  }
}

}  // namespace

int ProbeMain() {
  alarm(kHungSeconds);
  const std::string problem = Probe();
  std::fputs(problem.c_str(), stdout);
  return problem.empty() ? 0 : 1;
}

absl::Status RunProbe(const std::string& library) {
  constexpr size_t kLongestAnswer = 4096;
  if (absl::Status status = AddToPreload(library); !status.ok()) return status;
  DropSettingsThatDoNotApply();
  std::signal(SIGCHLD, SIG_DFL);  // Ignored, it would lose the exit status.
  const File answer(memfd_create("probe", MFD_CLOEXEC));
  const pid_t child = fork();
  if (child < 0) return absl::UnavailableError(Failed("start a process"));
  if (child == 0) {
    dup2(answer.fd(), STDOUT_FILENO);
    execl("/proc/self/exe", "smcctl", kProbeCommand, nullptr);
    dprintf(STDOUT_FILENO, "%s", Failed("run smcctl again").c_str());
    _exit(1);
  }
  int status = 0;
  waitpid(child, &status, 0);
  if (status == 0) return absl::OkStatus();
  if (WIFEXITED(status)) {
    return absl::UnavailableError(answer.ReadAt(0, kLongestAnswer));
  }
  return absl::UnavailableError(
      WTERMSIG(status) == SIGALRM ? "the test connection hung"
                                  : absl::StrCat("the test process died: ",
                                                 strsignal(WTERMSIG(status))));
}

}  // namespace smcsock::cli
