#include <array>
#include <atomic>
#include <cstdio>
#include <optional>
#include <vector>

#include "tools/bench/channel.h"
#include "tools/bench/roles.h"

namespace smcsock::bench {
namespace {

class Server {
 public:
  Server(const Job& job, const Fd& listener) : job_(job), listener_(listener) {}

  // Returns the CPU time from the first kStart to the last kStop.
  int64_t Run() {
    if (job_.pattern == Pattern::kMany) {
      ServeMany();
    } else if (job_.pattern == Pattern::kShort) {
      for (uint64_t n = 0; Answer(SocketChannel(Accept(listener_)), n);) ++n;
    } else {
      WithChannel<false>(
          job_, [this] { return Accept(listener_); },
          [this](auto&& channel) {
            for (uint64_t n = 0; Answer(channel, n);) ++n;
          });
    }
    return stop_ - start_;
  }

 private:
  // Returns false once the client has quit.
  template <typename Channel>
  bool Answer(Channel&& channel, uint64_t sequence) {
    const Kind kind = channel.Receive(sequence, job_.size);
    if (kind == Kind::kData) [[likely]] {
      if (job_.pattern == Pattern::kStream) return true;
    } else if (kind == Kind::kStart && start_ == 0) {
      start_ = ReadClock(CLOCK_PROCESS_CPUTIME_ID);
    } else if (kind == Kind::kStop) {
      stop_ = ReadClock(CLOCK_PROCESS_CPUTIME_ID);
    }
    channel.Send(Message::Number(sequence, kind), kSmallMessage);
    return kind != Kind::kQuit;
  }

  void ServeMany() {
    struct Connection {
      std::optional<SocketChannel> channel;
      uint64_t sequence = 0;
    };
    constexpr uint64_t kListener = UINT64_MAX;
    std::vector<Connection> connections;
    const Fd epoll = NewEpoll();
    WatchReadable(epoll, listener_.get(), kListener);
    std::array<epoll_event, 256> events{};
    for (int left = job_.clients * (job_.connections + job_.quiet_connections);
         left > 0;) {
      const int count =
          epoll_wait(epoll.get(), events.data(), events.size(), -1);
      for (int i = 0; i < count; ++i) {
        if (events[i].data.u64 == kListener) {
          connections.push_back({SocketChannel(Accept(listener_))});
          WatchReadable(epoll, connections.back().channel->fd(),
                        connections.size() - 1);
          continue;
        }
        auto& [channel, sequence] = connections[events[i].data.u64];
        if (!Answer(*channel, sequence++)) {
          channel.reset();
          --left;
        }
      }
    }
  }

  const Job job_;
  const Fd& listener_;
  int64_t start_ = 0;
  int64_t stop_ = 0;
};

}  // namespace

int64_t RunServer(const Job& job, const Fd& listener) {
  if (job.clients == 1 || job.pattern == Pattern::kMany) {
    return Server(job, listener).Run();
  }
  auto& cpu = MapShared<std::atomic<int64_t>>();
  InProcesses(job.clients, [&] { cpu += Server(job, listener).Run(); });
  return cpu;
}

void InProcesses(int count, const std::function<void()>& work) {
  for (int i = 0; i < count; ++i) {
    if (ForkTethered() != 0) continue;
    try {
      work();
    } catch (const std::exception& error) {
      std::fprintf(stderr, "smcctl bench: %s\n", error.what());
      _exit(1);
    }
    _exit(0);
  }
  for (int i = 0; i < count; ++i) {
    if (!Reap(-1)) throw std::runtime_error("one of its processes failed");
  }
}

}  // namespace smcsock::bench
