#include "tools/check/trial.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/reason.h"
#include "base/settings.h"
#include "tools/check/host.h"
#include "tools/check/options.h"
#include "tools/check/traffic.h"
#include "tools/cli/names.h"
#include "tools/cli/snapshot.h"

namespace smcsock::check {
namespace {

// Follows this process's one connection, in the state that the library
// publishes.
class Observer {
 public:
  Observer(int port, Trial& trial) : port_(port), trial_(trial) {}

  void Look() {
    const cli::Snapshot snapshot =
        cli::TakeSnapshot({.pids = {getpid()}, .ports = {port_}});
    if (snapshot.processes.empty() ||
        snapshot.processes[0].connections.empty()) {
      throw Error("the library did not load, or /proc is not mounted");
    }
    connection_ = snapshot.processes[0].connections[0].state;
    const auto& sent = connection_.sent.traffic;
    if (OffTcp(sent) > 0 && OffTcp(connection_.received.traffic) > 0) {
      trial_.mode = cli::ModeName(sent.rdma_bytes > 0 ? state::Mode::kRdma
                                                      : state::Mode::kShm);
    }
    if (connection_.mode == state::Mode::kTcp) return NoteReason();
    trial_.links.clear();
    for (const cli::LinkGroup& group : snapshot.processes[0].groups) {
      for (const state::Link& link : group.links) {
        trial_.links.push_back(
            absl::StrCat(cli::DeviceName(link), "/", link.port, " ",
                         cli::QpStateName(link.qp_state), " MTU ", link.mtu));
      }
    }
  }

  // Of the bytes since the last call, the part that kept off TCP.
  double TakeShare() {
    Look();
    state::Traffic now = connection_.sent.traffic;
    cli::Add(now, connection_.received.traffic);
    const state::Traffic start = std::exchange(start_, now);
    const auto off = static_cast<double>(OffTcp(now) - OffTcp(start));
    const auto on = static_cast<double>(now.tcp_bytes - start.tcp_bytes);
    return off > 0 ? off / (off + on) : 0;
  }

  bool upgraded() const { return trial_.mode != "tcp"; }

 private:
  static uint64_t OffTcp(const state::Traffic& traffic) {
    return traffic.shm_bytes + traffic.rdma_bytes;
  }

  // The next attempt must not hide why the last one failed.
  void NoteReason() {
    const auto rank = [](int number) {
      const auto reason = static_cast<Reason>(number);
      if (reason == Reason::kNone || reason == Reason::kLittleTraffic) return 0;
      if (reason == Reason::kNegotiating) return 1;
      return reason == Reason::kNoAnswer ? 2 : 3;
    };
    if (rank(connection_.reason) >= rank(trial_.reason)) {
      trial_.reason = connection_.reason;
    }
  }

  const int port_;
  Trial& trial_;
  state::Connection connection_{};
  state::Traffic start_{};
};

void Lead(const Plan& plan, Trial& trial) {
  constexpr useconds_t kPauseMicroseconds = 10'000;
  const Socket socket =
      Socket::Connect({plan.address, plan.port}, plan.patience);
  Observer observer(plan.port, trial);
  const Nanos deadline = Now() + plan.upgrade_patience;
  do {
    usleep(kPauseMicroseconds);
    Verify(socket);
    observer.Look();
  } while (!observer.upgraded() && Now() < deadline);
  if (observer.upgraded()) {
    Mark(socket);
    observer.TakeShare();
    // The round trips come first, since a stream may send it back to TCP.
    trial.speed = Measure(socket, plan.duration, [&] {
      trial.round_trip_share = observer.TakeShare();
    });
    trial.stream_share = observer.TakeShare();
    Verify(socket);
    Mark(socket);
  }
  Finish(socket);
}

void Follow(const Plan& plan, const Socket& listener, Trial& trial) {
  listener.SetPatience(plan.patience);
  const Socket socket = listener.Accept();
  socket.SetPatience(plan.patience);
  Observer observer(plan.port, trial);
  const auto look = [&] { observer.Look(); };
  Serve(socket, look, look);
}

[[noreturn]] void BecomeTrial(const Socket& channel) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  dup2(channel.fd(), STDIN_FILENO);
  if (settings().upgrade != UpgradePolicy::kOff) {
    setenv("SMCSOCK_UPGRADE", "eager", /*replace=*/1);
  }
  execl("/proc/self/exe", "smcctl", kTrialCommand, nullptr);
  _exit(1);
}

}  // namespace

int TrialProcess() {
  const Socket parent(STDIN_FILENO);
  const auto plan = Receive<Plan>(parent);
  Trial trial;
  std::optional<Socket> listener;
  try {
    if (plan.listen)
      listener.emplace(Socket::Listen({plan.address, plan.port}));
  } catch (const Error& error) {
    trial.problem = error.what();
  }
  Send(parent, std::string("ready"));
  try {
    if (listener) Follow(plan, *listener, trial);
    if (!plan.listen) Lead(plan, trial);
  } catch (const Error& error) {
    trial.problem = error.what();
  }
  Send(parent, trial);
  return 0;
}

Trial RunTrial(const Plan& plan, const std::function<void()>& when_ready) {
  const int64_t packets_before = RdmaPacketsReceived();
  auto [channel, far_end] = Socket::Pair();
  std::signal(SIGCHLD, SIG_DFL);  // Ignored, it would lose the exit status.
  const pid_t child = fork();
  if (child < 0) throw Error("cannot start a process", errno);
  if (child == 0) BecomeTrial(far_end);
  {
    const Socket closing = std::move(far_end);
  }

  // The exit status says more than a broken channel does.
  const auto heard = [](const std::function<void()>& talk) {
    try {
      talk();
      return true;
    } catch (const Error&) {
      return false;
    }
  };
  const bool started = heard([&] {
    Send(channel, plan);
    Receive<std::string>(channel);
  });
  when_ready();
  Trial trial;
  const bool ended = started && heard([&] { trial = Receive<Trial>(channel); });
  int status = 0;
  waitpid(child, &status, 0);
  if (WIFSIGNALED(status)) {
    trial.problem =
        absl::StrCat("the test process died: ", strsignal(WTERMSIG(status)));
  } else if (!ended) {
    trial.problem = "the test process did not run";
  }
  if (packets_before >= 0) {
    trial.packets_received = RdmaPacketsReceived() - packets_before;
  }
  return trial;
}

}  // namespace smcsock::check
