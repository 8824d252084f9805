// Traffic as services have it: connections that end, pauses, work, and more
// processes than cores. Each request is 64 bytes.

#ifndef SMCSOCK_TOOLS_BENCH_SHAPE_H_
#define SMCSOCK_TOOLS_BENCH_SHAPE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace smcsock::bench {

struct Shape {
  // Takes words such as "life=20 clients=8". Throws std::invalid_argument.
  static Shape Parse(std::string_view text);
  // The words that Parse takes, in a fixed order and without the defaults.
  std::string Text() const;

  int life = 0;     // Requests on a connection; 0 is endless.
  int reply = 64;   // Bytes.
  int gap = 0;      // Microseconds that a client pauses after a reply.
  int work = 0;     // Thousands of turns that the server computes for a reply.
  int clients = 1;  // Processes.
  int epoll = 0;    // 1 for one server process, and not one for each client.
  int exit = 0;     // 1 for a new client process for each connection.
};

// Up to `count` different mixes from the grid of all shapes. The same seed
// gives the same mixes, on any machine.
std::vector<Shape> SampleGrid(int count, uint32_t seed);

}  // namespace smcsock::bench

#endif  // SMCSOCK_TOOLS_BENCH_SHAPE_H_
