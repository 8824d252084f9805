// Each end of a trial is a new process, with or without the preload. Its
// standard input is a socket to whoever ordered it.
//
// A server sends its port, and at the end its CPU time. A client sends its
// result, and then keeps its connections until the socket is shut down.

#ifndef SMCSOCK_TOOLS_BENCH_WORKER_H_
#define SMCSOCK_TOOLS_BENCH_WORKER_H_

#include <sys/types.h>

#include <string>

#include "tools/bench/line.h"
#include "tools/bench/os.h"

namespace smcsock::bench {

// How long anything may take, besides the measurement itself.
inline constexpr double kPatienceSeconds = 120;
inline constexpr double kMaxSeconds = 600;

class Worker {
 public:
  // `inherited` becomes its kInheritedFd.
  Worker(const Order& order, const std::string& preload_path,
         const Fd& inherited = {});
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();  // Kills it.

  int line() const { return line_.get(); }
  pid_t pid() const { return pid_; }

 private:
  Fd line_;
  pid_t pid_;
};

// `smcctl bench --worker`.
int WorkerMain();

}  // namespace smcsock::bench

#endif  // SMCSOCK_TOOLS_BENCH_WORKER_H_
