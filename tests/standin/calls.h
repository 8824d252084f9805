// How the stand-in library talks to fabric.py, which plays kernel and adapter.

#ifndef SMCSOCK_TESTS_STANDIN_CALLS_H_
#define SMCSOCK_TESTS_STANDIN_CALLS_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>

namespace smcsock::standin {

struct Request {
  const char* verb;
  std::initializer_list<int64_t> numbers;
  std::span<const std::byte> bytes;
  int fd = -1;  // Passed along.
};

struct Reply {
  int64_t error = 0;
  std::array<int64_t, 15> numbers{};
  std::array<char, 64> bytes{};
};

// Opens a node in /dev/infiniband. Gives -1 and errno on failure.
int Connect(const char* node);
// Does not wait, like a doorbell.
void Tell(int socket, const Request& request);
// Sets errno if the reply is an error.
Reply Ask(int socket, const Request& request);

}  // namespace smcsock::standin

#endif  // SMCSOCK_TESTS_STANDIN_CALLS_H_
