// `smcctl bench`.

#ifndef SMCSOCK_TOOLS_BENCH_BENCH_H_
#define SMCSOCK_TOOLS_BENCH_BENCH_H_

#include <string>

namespace smcsock::bench {

// argv[0] is "bench". Starts workers as `/proc/self/exe bench --worker ...`,
// which the caller must route here too. Returns the exit status.
int Main(int argc, char** argv, const std::string& preload_path);

}  // namespace smcsock::bench

#endif  // SMCSOCK_TOOLS_BENCH_BENCH_H_
