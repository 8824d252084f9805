#include <array>
#include <chrono>
#include <new>
#include <thread>
#include <vector>

#include "tools/bench/channel.h"
#include "tools/bench/meter.h"
#include "tools/bench/roles.h"

namespace smcsock::bench {
namespace {

// Sends a message, and waits for the reply.
template <typename Channel>
void Exchange(Channel& channel, uint64_t& sequence, Kind kind,
              size_t size = kSmallMessage) {
  channel.Send(Message::Number(sequence, kind), size);
  channel.Receive(sequence++, kSmallMessage);
}

void CountRequest(Tally& tally, Ticks took) {
  ++tally.operations;
  tally.bytes += 2 * kSmallMessage;
  tally.ticks.Add(took);
}

template <typename Channel>
class OneConnection : public Load {
 public:
  OneConnection(const Job& job, Channel& channel)
      : job_(job), channel_(channel) {}

  void Run(Ticks deadline, Tally& tally) override {
    if (job_.pattern == Pattern::kStream) return Stream(deadline, tally);
    if (job_.pattern == Pattern::kPaced) return Pace(deadline, tally);
    PingPong(deadline, tally);
  }
  void Announce(Kind kind) override {
    Exchange(channel_, sequence_, kind, job_.size);
  }
  uint64_t KernelBytes() const override {
    return job_.UsesTcp() ? channel_.KernelBytes() : 0;
  }

 private:
  // A round trip is timed from one send to the next. The clock is read while
  // the request travels, so reading it costs nothing.
  void PingPong(Ticks deadline, Tally& tally) {
    for (Ticks last = 0, now = 0; last < deadline; last = now) {
      channel_.Send(Message::Number(sequence_, Kind::kData), kSmallMessage);
      now = TicksNow();
      ++tally.operations;
      tally.bytes += 2 * kSmallMessage;
      if (last != 0) tally.ticks.Add(now - last);
      channel_.Receive(sequence_++, kSmallMessage);
    }
  }

  void Pace(Ticks deadline, Tally& tally) {
    auto next = std::chrono::steady_clock::now();
    do {
      std::this_thread::sleep_until(next += std::chrono::milliseconds(1));
      const Ticks start = TicksNow();
      Exchange(channel_, sequence_, Kind::kData);
      CountRequest(tally, TicksNow() - start);
    } while (TicksNow() < deadline);
  }

  void Stream(Ticks deadline, Tally& tally) {
    const size_t size = job_.size;
    const size_t batch = size == kSmallMessage ? 256 : 1;
    const uint64_t first = sequence_;
    do {
      for (size_t i = 0; i < batch; ++i) {
        channel_.Send(Message::Number(sequence_++, Kind::kData), size);
      }
    } while (TicksNow() < deadline);
    Announce(Kind::kSync);  // Only what has arrived counts.
    tally.operations += sequence_ - first;
    tally.bytes += (sequence_ - first) * size;
  }

  const Job& job_;
  Channel& channel_;
  uint64_t sequence_ = 0;
};

class ShortConnections : public Load {
 public:
  explicit ShortConnections(const Address& server) : server_(server) {}

  void Run(Ticks deadline, Tally& tally) override {
    do {
      const Ticks start = TicksNow();
      Announce(Kind::kData);
      ++tally.operations;
      tally.ticks.Add(TicksNow() - start);
    } while (TicksNow() < deadline);
  }

  void Announce(Kind kind) override {
    SocketChannel channel(Connect(server_));
    Exchange(channel, sequence_, kind);
    // The server closes first, so TIME_WAIT does not use up our ports.
    char extra = 0;
    if (Check(read(channel.fd(), &extra, 1), "read") != 0) {
      throw std::runtime_error("a stray byte arrived");
    }
  }

 private:
  const Address& server_;
  uint64_t sequence_ = 0;
};

class ManyConnections : public Load {
 public:
  ManyConnections(const Job& job, const Address& server) {
    // The quiet ones come first, to take whatever there is to take.
    for (int i = 0; i < job.quiet_connections + job.connections; ++i) {
      Connection& added =
          all_.emplace_back(Connection{SocketChannel(Connect(server))});
      WatchReadable(epoll_, added.channel.fd(), i);
      Exchange(added.channel, added.sequence, Kind::kData);
    }
    busy_ = std::span(all_).last(job.connections);
  }

  void Run(Ticks deadline, Tally& tally) override {
    for (Connection& connection : busy_) connection.Ask(TicksNow());
    std::array<epoll_event, 256> events{};
    for (size_t in_flight = busy_.size(); in_flight > 0;) {
      const int count =
          epoll_wait(epoll_.get(), events.data(), events.size(), -1);
      for (int i = 0; i < count; ++i) {
        Connection& connection = all_[events[i].data.u64];
        connection.channel.Receive(connection.sequence++, kSmallMessage);
        const Ticks now = TicksNow();
        CountRequest(tally, now - connection.asked);
        if (now < deadline) {
          connection.Ask(now);
        } else {
          --in_flight;
        }
      }
    }
  }

  void Announce(Kind kind) override {
    for (Connection& connection :
         kind == Kind::kQuit ? std::span(all_) : busy_.first(1)) {
      Exchange(connection.channel, connection.sequence, kind);
    }
  }

  uint64_t KernelBytes() const override {
    uint64_t bytes = 0;
    for (const Connection& each : busy_) bytes += each.channel.KernelBytes();
    return bytes;
  }

 private:
  struct Connection {
    void Ask(Ticks now) {
      asked = now;
      channel.Send(Message::Number(sequence, Kind::kData), kSmallMessage);
    }

    SocketChannel channel;
    uint64_t sequence = 0;
    Ticks asked = 0;
  };

  Fd epoll_ = NewEpoll();
  std::vector<Connection> all_;
  std::span<Connection> busy_;
};

void WithLoad(const Job& job, const Address& server,
              const std::function<void(Load&)>& use) {
  const auto use_and_quit = [&use](Load&& load) {
    use(load);
    load.Announce(Kind::kQuit);
  };
  if (job.pattern == Pattern::kShort) {
    use_and_quit(ShortConnections(server));
  } else if (job.pattern == Pattern::kMany && job.clients == 1) {
    use_and_quit(ManyConnections(job, server));
  } else {
    WithChannel<true>(
        job, [&server] { return Connect(server); },
        [&](auto&& channel) { use_and_quit(OneConnection(job, channel)); });
  }
}

}  // namespace

void RunClient(const Job& job, double seconds, const Address& server,
               const std::function<void(const Metrics&)>& report) {
  Meter& meter = *new (&MapShared<Meter>()) Meter(job, seconds);
  const auto client = [&] {
    WithLoad(job, server, [&](Load& load) {
      meter.Measure(load);
      if (job.clients == 1) report(meter.Result());
    });
  };
  if (job.clients == 1) return client();
  InProcesses(job.clients, client);
  report(meter.Result());
}

}  // namespace smcsock::bench
