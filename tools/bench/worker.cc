#include "tools/bench/worker.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/resource.h>

#include <csignal>
#include <cstdlib>
#include <stdexcept>

#include "tools/bench/catalog.h"
#include "tools/bench/channel.h"
#include "tools/bench/roles.h"
#include "tools/cli/library.h"

namespace smcsock::bench {
namespace {

bool IsPreloaded(const Job& job, bool server) {
  return job.preload == Preload::kBoth ||
         job.preload == (server ? Preload::kServer : Preload::kClient);
}

void KeepFirstCores(int count) {
  cpu_set_t cores;
  if (count == 0 || sched_getaffinity(0, sizeof(cores), &cores) != 0) return;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &cores) && count-- <= 0) CPU_CLR(core, &cores);
  }
  sched_setaffinity(0, sizeof(cores), &cores);
}

void AllowDescriptors(const Job& job) {
  constexpr rlim_t kSpare = 1000;
  const rlim_t needed =
      job.clients * (job.connections + job.quiet_connections) + kSpare;
  rlimit limit{};
  Check(getrlimit(RLIMIT_NOFILE, &limit), "getrlimit");
  limit.rlim_cur = std::max(limit.rlim_cur, needed);
  if (setrlimit(RLIMIT_NOFILE, &limit) != 0) {
    throw std::runtime_error("it needs ulimit -Hn " + std::to_string(needed));
  }
}

void Work(const Order& order) {
  const Job job = FindJob(order.job);
  if (IsPreloaded(job, order.server)) FindInPreload("smcsock_version");
  const auto report = [](const Metrics& metrics) {
    SendMetrics(STDIN_FILENO, metrics);
  };
  if (job.pattern == Pattern::kShape)
    return report(RunShape(job, order.seconds));
  if (!job.HasServer()) return report(RunAlone(job, order.seconds));
  const Address address = Address::Resolve(order.host, order.port);
  if (order.server) {
    const Fd listener = Listen(address);
    report({{"port", Address::Local(listener.get()).port()}});
    return report({{"cpu_ns", RunServer(job, listener)}});
  }
  RunClient(job, order.seconds, address, [&report](const Metrics& metrics) {
    report(metrics);
    ReceiveOrder(STDIN_FILENO, kPatienceSeconds);
  });
}

}  // namespace

Worker::Worker(const Order& order, const std::string& preload_path,
               const Fd& inherited) {
  const Job job = FindJob(order.job);
  AllowDescriptors(job);
  auto [ours, theirs] = SocketPair();
  SendOrder(ours.get(), order);
  line_ = std::move(ours);
  pid_ = ForkTethered();
  if (pid_ != 0) return;
  dup2(theirs.get(), STDIN_FILENO);
  if (inherited.get() >= 0) {
    dup2(inherited.get(), kInheritedFd);
    fcntl(kInheritedFd, F_SETFD, 0);  // In case it was already that number.
  }
  KeepFirstCores(job.cores);
  unsetenv("LD_PRELOAD");
  // If this fails, the worker says that the library is not loaded.
  if (IsPreloaded(job, order.server))
    cli::AddToPreload(preload_path).IgnoreError();
  execl("/proc/self/exe", "smcctl", "bench", "--worker", nullptr);
  _exit(1);
}

Worker::~Worker() {
  kill(pid_, SIGKILL);
  Reap(pid_);
}

int WorkerMain() {
  signal(SIGPIPE, SIG_IGN);
  try {
    Work(ReceiveOrder(STDIN_FILENO, kPatienceSeconds).value());
    return 0;
  } catch (const std::exception& error) {
    SendError(STDIN_FILENO, error.what());
    return 1;
  }
}

}  // namespace smcsock::bench
