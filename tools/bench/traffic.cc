// Plays a Shape. The worker forks the servers and the clients, and watches.

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "base/clock.h"
#include "tools/bench/channel.h"
#include "tools/bench/meter.h"
#include "tools/bench/roles.h"

namespace smcsock::bench {
namespace {

enum class Phase { kWarmUp, kCount, kStop };

// One client's figures, in memory that it shares with the worker.
struct alignas(128) Score {
  std::atomic<Phase> phase;
  std::atomic<bool> counted;
  std::atomic<int64_t> ended_cpu_ns;  // Of the processes that it has reaped.
  uint64_t connections;
  // For a sample of the connections.
  uint64_t bytes;
  uint64_t kernel_bytes;
  Histogram ticks;
};

// Returns false at the end of the connection.
bool Answer(const Shape& shape, int fd) {
  const std::span<std::byte> buffer = Scratch(kLargeMessage);
  if (recv(fd, buffer.data(), kSmallMessage, MSG_WAITALL) != kSmallMessage) {
    return false;
  }
  // A count of turns, and not a time, so that every contender does the same.
  for (volatile int64_t turn = 0; turn < shape.work * int64_t{1000};) {
    turn = turn + 1;
  }
  for (size_t left = shape.reply; left > 0;) {
    const ssize_t sent =
        send(fd, buffer.data(), std::min(left, buffer.size()), MSG_NOSIGNAL);
    if (sent <= 0) return false;
    left -= sent;
  }
  return true;
}

[[noreturn]] void Serve(const Shape& shape, const Fd& listener) {
  while (shape.epoll == 0) {
    const Fd fd = Accept(listener);
    while (Answer(shape, fd.get())) {
    }
  }
  const Fd epoll = NewEpoll();
  WatchReadable(epoll, listener.get(), listener.get());
  for (std::array<epoll_event, 256> events{};;) {
    const int count = epoll_wait(epoll.get(), events.data(), events.size(), -1);
    for (int i = 0; i < count; ++i) {
      const auto fd = static_cast<int>(events[i].data.u64);
      if (fd == listener.get()) {
        const int added = Accept(listener).release();
        WatchReadable(epoll, added, added);
      } else if (!Answer(shape, fd)) {
        close(fd);
      }
    }
  }
}

void Ask(const Shape& shape, int fd, uint64_t mark) {
  const std::span<std::byte> buffer = Scratch(kLargeMessage);
  std::memcpy(buffer.data(), &mark, sizeof(mark));
  if (Moved(write(fd, buffer.data(), kSmallMessage)) != kSmallMessage) {
    throw std::runtime_error("a request was cut short");
  }
  buffer[0] = ~buffer[0];
  const size_t size = shape.reply;
  for (size_t done = 0; done < size;) {
    const size_t count =
        Moved(read(fd, buffer.data(), std::min(size - done, buffer.size())));
    if (done == 0 &&
        std::memcmp(buffer.data(), &mark, std::min(count, sizeof(mark))) != 0) {
      throw std::runtime_error("a wrong reply arrived");
    }
    done += count;
  }
}

// One connection. Its first request is timed from `start`, and its last
// includes the close.
void Converse(const Shape& shape, const Address& server, Ticks start,
              Score& score) {
  // Asking the kernel about every short connection would show in the rate.
  constexpr int kRequestsPerSample = 64;
  const int stride = std::max(kRequestsPerSample / std::max(shape.life, 1), 1);
  const bool sampled = shape.life == 0 || score.connections % stride == 0 ||
                       static_cast<size_t>(shape.reply) > kLargeMessage;
  const uint64_t life = shape.life == 0 ? UINT64_MAX : shape.life;
  Fd fd = Connect(server);
  std::optional<uint64_t> kernel_bytes;
  for (uint64_t done = 1; fd.get() >= 0; ++done) {
    if (sampled && !kernel_bytes && score.phase == Phase::kCount) {
      kernel_bytes = KernelBytes(fd.get());
    }
    Ask(shape, fd.get(), start);
    const Phase phase = score.phase;
    if (kernel_bytes) score.bytes += kSmallMessage + shape.reply;
    if (done == life || phase == Phase::kStop) {
      if (kernel_bytes) {
        score.kernel_bytes += KernelBytes(fd.get()) - *kernel_bytes;
      }
      fd = Fd();
    }
    const Ticks end = TicksNow();
    if (phase == Phase::kCount) {
      score.ticks.Add(end - start);
      score.counted.store(true, std::memory_order_relaxed);
    }
    start = end;
    if (shape.gap == 0) continue;
    std::this_thread::sleep_for(std::chrono::microseconds(shape.gap));
    start = TicksNow();
  }
  ++score.connections;
}

// The child leaves through exit, as a program does.
pid_t Start(const std::function<void()>& role) {
  const pid_t pid = ForkTethered();
  if (pid != 0) return pid;
  try {
    role();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "smcctl bench: %s\n", error.what());
    _exit(1);
  }
  std::exit(0);
}

void BeClient(const Shape& shape, const Address& server, Score& score) {
  prctl(PR_SET_TIMERSLACK, 1);
  while (score.phase != Phase::kStop) {
    const Ticks start = TicksNow();
    if (shape.exit == 0) {
      Converse(shape, server, start, score);
      continue;
    }
    const pid_t child = Start([&] { Converse(shape, server, start, score); });
    int status = 0;
    rusage usage{};
    Check(wait4(child, &status, 0, &usage), "wait4");
    if (status != 0) throw std::runtime_error("a client process failed");
    for (const timeval& time : {usage.ru_utime, usage.ru_stime}) {
      score.ended_cpu_ns += time.tv_sec * kSecond + time.tv_usec * kMicrosecond;
    }
  }
}

class Traffic {
 public:
  explicit Traffic(const Shape& shape) {
    const Address address = Address::Local(listener_.get());
    for (int i = 0; i < (shape.epoll != 0 ? 1 : shape.clients); ++i) {
      servers_.push_back(Start([&] { Serve(shape, listener_); }));
    }
    for (int i = 0; i < shape.clients; ++i) {
      Score& score = *scores_.emplace_back(&MapShared<Score>());
      clients_.push_back(Start([&] { BeClient(shape, address, score); }));
    }
  }
  Traffic(const Traffic&) = delete;
  Traffic& operator=(const Traffic&) = delete;
  ~Traffic() {
    for (const pid_t pid : servers_) kill(pid, SIGKILL);
    for (const pid_t pid : servers_) Reap(pid);
  }

  Metrics Measure(double warm_up_seconds, double seconds) {
    Watch(warm_up_seconds);
    const int64_t cpu_before = Cpu();
    const Nanos began = Now();
    const Ticks first_tick = TicksNow();
    Enter(Phase::kCount);
    do {
      Watch(seconds);
    } while (std::ranges::none_of(
        scores_, [](const Score* score) { return score->counted.load(); }));
    const auto cpu = static_cast<double>(Cpu() - cpu_before);
    Enter(Phase::kStop);
    const auto took = static_cast<double>(Now() - began);
    const double ticks_per_ns = (TicksNow() - first_tick) / took;
    for (const pid_t pid : clients_) {
      if (!Reap(pid)) throw std::runtime_error("a client failed");
    }

    const auto ticks = std::make_unique<Histogram>();
    double bytes = 0;
    double kernel_bytes = 0;
    for (const Score* score : scores_) {
      score->ticks.AddTo(*ticks);
      bytes += score->bytes;
      kernel_bytes += score->kernel_bytes;
    }
    const auto operations = static_cast<double>(ticks->count());
    Metrics metrics = {{"operations", operations},
                       {"per_second", operations * kSecond / took},
                       {"cpu_ns", cpu / operations},
                       {"p50_ns", ticks->Quantile(0.5) / ticks_per_ns},
                       {"p99_ns", ticks->Quantile(0.99) / ticks_per_ns}};
    if (bytes > 0) metrics["off_tcp"] = std::max(0.0, 1 - kernel_bytes / bytes);
    return metrics;
  }

 private:
  static void Watch(double seconds) {
    std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
    siginfo_t ended{};
    waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT);
    if (ended.si_pid != 0) throw std::runtime_error("a process ended early");
  }

  void Enter(Phase phase) {
    for (Score* score : scores_) score->phase = phase;
  }

  int64_t Cpu() const {
    int64_t sum = 0;
    for (const auto* pids : {&servers_, &clients_}) {
      for (const pid_t pid : *pids) {
        clockid_t clock = 0;
        clock_getcpuclockid(pid, &clock);
        sum += ReadClock(clock);
      }
    }
    for (const Score* score : scores_) sum += score->ended_cpu_ns;
    return sum;
  }

  const Fd listener_ = Listen(Address::Resolve("127.0.0.1", 0));
  std::vector<pid_t> servers_;
  std::vector<pid_t> clients_;
  std::vector<Score*> scores_;
};

}  // namespace

Metrics RunShape(const Job& job, double seconds) {
  // A brief run, which only shows that it works, needs no more.
  const double warm_up = std::min(job.warm_up_seconds, seconds * job.stretch);
  Metrics metrics = Traffic(job.shape).Measure(warm_up, seconds * job.stretch);
  if (job.preload == Preload::kNone) metrics.erase("off_tcp");
  return metrics;
}

}  // namespace smcsock::bench
