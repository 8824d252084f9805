// JSON objects, one a line, between the benchmark's processes.

#ifndef SMCSOCK_TOOLS_BENCH_LINE_H_
#define SMCSOCK_TOOLS_BENCH_LINE_H_

#include <optional>
#include <string>

#include "tools/bench/job.h"

namespace smcsock::bench {

// Asks for one end of a job.
struct Order {
  std::string job;  // "workload/contender".
  double seconds = 0;
  bool server = false;
  std::string host;
  int port = 0;
};

void SendOrder(int fd, const Order& order);
void SendMetrics(int fd, const Metrics& metrics);
void SendError(int fd, const std::string& error);

// These throw if the other end sent an error or nonsense, or took longer than
// `seconds`. The first returns nothing if it has closed.
std::optional<Order> ReceiveOrder(int fd, double seconds);
Metrics ReceiveMetrics(int fd, double seconds);

}  // namespace smcsock::bench

#endif  // SMCSOCK_TOOLS_BENCH_LINE_H_
