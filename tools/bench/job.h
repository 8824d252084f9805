// What one trial does, and what it yields.

#ifndef SMCSOCK_TOOLS_BENCH_JOB_H_
#define SMCSOCK_TOOLS_BENCH_JOB_H_

#include <cstddef>
#include <map>
#include <string>

#include "tools/bench/shape.h"

namespace smcsock::bench {

inline constexpr size_t kSmallMessage = 64;
inline constexpr size_t kLargeMessage = size_t{64} << 10;
inline constexpr int kSurgeSeconds = 4;
// A worker finds its end of a Unix socket, or the bare ring's memory, here.
inline constexpr int kInheritedFd = 3;

enum class Pattern {
  kPingPong,
  kPaced,  // Ping-pong, once a millisecond.
  kStream,
  kShort,  // A new connection for each request.
  kMany,   // Epoll at both ends; one request in flight on each connection.
  // These have no server.
  kThreads,  // Each thread plays both ends of its own connection.
  kFile,
  kPipe,
  kStart,
  kShape,  // It forks its own servers.
};
enum class Transport { kTcp, kUnix, kBareRing, kZeroCopy };
enum class Wait { kBlock, kSpin, kEpoll, kEpollSpin };
enum class Preload { kNone, kClient, kServer, kBoth };

struct Job {
  bool HasServer() const { return pattern < Pattern::kThreads; }
  bool UsesTcp() const {
    return transport == Transport::kTcp || transport == Transport::kZeroCopy;
  }

  Pattern pattern = Pattern::kPingPong;
  Transport transport = Transport::kTcp;
  Wait wait = Wait::kBlock;
  Preload preload = Preload::kNone;
  // Whether the row is void unless its bytes left TCP.
  bool must_accelerate = false;
  size_t size = kSmallMessage;
  int clients = 1;      // Processes, or threads.
  int connections = 1;  // Busy ones, in each client.
  int quiet_connections = 0;
  int cores = 0;  // Confines both ends to so many; 0 leaves them free.
  double warm_up_seconds = 0.03;
  int warm_up_requests = 0;  // On each connection, on average.
  double stretch = 1;        // Multiplies --seconds.
  bool watch_idle = false;   // Afterwards, see whether both ends sleep.
  // How long the warm-up goes on for while bytes are still on TCP.
  double upgrade_seconds = 0;
  // Instead of warming up, report each of the first kSurgeSeconds by itself.
  bool surge = false;
  Shape shape;
};

// By name. README.md says what each means.
using Metrics = std::map<std::string, double>;

}  // namespace smcsock::bench

#endif  // SMCSOCK_TOOLS_BENCH_JOB_H_
