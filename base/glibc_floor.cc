// What the linked-in C++ runtime asks of a later glibc than 2.34. The loader
// refuses a file that names such a function, even one that is never called.

#include <sys/random.h>

#include <cerrno>
#include <cstdint>
#include <cstdlib>

// For std::random_device, which comes along with the standard exceptions. The
// name differs in C++ because libc's declaration is not hidden.
extern "C" [[gnu::visibility("hidden")]] uint32_t OwnArc4random() asm(
    "arc4random");

uint32_t OwnArc4random() {
  uint32_t value = 0;
  while (getrandom(&value, sizeof value, 0) != sizeof value) {
    if (errno != EINTR) std::abort();  // As glibc's does.
  }
  return value;
}
