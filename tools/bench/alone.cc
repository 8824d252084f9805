#include <link.h>
#include <spawn.h>

#include <array>
#include <cstdlib>
#include <future>
#include <memory>
#include <vector>

#include "tools/bench/channel.h"
#include "tools/bench/meter.h"
#include "tools/bench/roles.h"

namespace smcsock::bench {
namespace {

// Times `step`, which does `batch` operations.
class Repeated : public Load {
 public:
  Repeated(int batch, std::function<void()> step)
      : batch_(batch), step_(std::move(step)) {}

  void Run(Ticks deadline, Tally& tally) override {
    Ticks now = TicksNow();
    do {
      step_();
      const Ticks start = std::exchange(now, TicksNow());
      tally.ticks.Add(now - start);
      tally.operations += batch_;
    } while (now < deadline);
  }

 private:
  int batch_;
  std::function<void()> step_;
};

// Calls are timed in batches, because one is little longer than the clock read.
Metrics TimeCalls(Meter& meter, Pattern pattern) {
  constexpr int kCalls = 512;
  std::array<int, 2> fds{};
  if (pattern == Pattern::kPipe) {
    Check(pipe(fds.data()), "pipe");
  } else {
    fds[0] = fds[1] = Check(memfd_create("bench", 0), "memfd_create");
  }
  const auto rewind = [&] {
    if (pattern == Pattern::kFile) lseek(fds[0], 0, SEEK_SET);
  };
  Repeated load(kCalls, [&] {
    for (int i = 0; i < kCalls / 2; ++i) Moved(write(fds[1], &i, sizeof(i)));
    rewind();
    for (int i = 0, found = 0; i < kCalls / 2; ++i) {
      Moved(read(fds[0], &found, sizeof(found)));
      if (found != i) throw std::runtime_error("wrong bytes were read");
    }
    rewind();
  });
  meter.Measure(load);
  return meter.Result(kCalls);
}

Metrics TimeStarts(Meter& meter, Preload preload) {
  if (preload == Preload::kNone) {
    // Since glibc 2.34 this library is an empty placeholder.
    void* empty = dlopen("libutil.so.1", RTLD_LAZY);
    link_map* map = nullptr;
    if (empty == nullptr || dlinfo(empty, RTLD_DI_LINKMAP, &map) != 0) {
      throw std::runtime_error(dlerror());
    }
    setenv("LD_PRELOAD", map->l_name, 1);
  }
  Repeated load(1, [] {
    std::string program = "/bin/true";
    const std::array<char*, 2> arguments = {program.data(), nullptr};
    pid_t pid = 0;
    if (posix_spawn(&pid, arguments[0], nullptr, nullptr, arguments.data(),
                    environ) != 0 ||
        !Reap(pid)) {
      throw std::runtime_error("cannot run " + program);
    }
  });
  meter.Measure(load);
  return meter.Result();
}

class OwnConnection : public Load {
 public:
  void Run(Ticks deadline, Tally& tally) override {
    constexpr int kBatch = 64;
    do {
      for (int i = 0; i < kBatch; ++i) {
        Pass(near_, far_);
        Pass(far_, near_);
      }
      tally.operations += kBatch;
      tally.bytes += 2 * kSmallMessage * kBatch;
    } while (TicksNow() < deadline);
  }
  uint64_t KernelBytes() const override { return near_.KernelBytes(); }

 private:
  void Pass(SocketChannel& from, SocketChannel& to) {
    from.Send(Message::Number(sequence_, Kind::kData), kSmallMessage);
    to.Receive(sequence_++, kSmallMessage);
  }

  Fd listener_ = Listen(Address::Resolve("127.0.0.1", 0));
  SocketChannel near_{Connect(Address::Local(listener_.get()))};
  SocketChannel far_{Accept(listener_)};
  uint64_t sequence_ = 0;
};

}  // namespace

Metrics RunAlone(const Job& job, double seconds) {
  const auto meter = std::make_unique<Meter>(job, seconds);
  if (job.pattern == Pattern::kStart) return TimeStarts(*meter, job.preload);
  if (job.pattern != Pattern::kThreads) return TimeCalls(*meter, job.pattern);
  std::vector<std::future<void>> threads(job.clients);
  for (auto& thread : threads) {
    thread = std::async(std::launch::async, [&meter] {
      OwnConnection load;
      meter->Measure(load);
    });
  }
  for (auto& thread : threads) thread.get();
  return meter->Result();
}

}  // namespace smcsock::bench
