// Stands in for two functions of glibc 2.39. Like them, it starts the child
// without passing through another library's wrapper.
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static long call(long number, const void* a, const void* b, const void* c) {
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(a), "S"(b), "d"(c)
                   : "rcx", "r11", "memory");
  return number;
}

static int spawn(int* pidfd, const char* path, const void* actions,
                 const void* attributes, char* const* arguments,
                 char* const* environment) {
  if (actions || attributes) abort();
  long child = call(SYS_fork, NULL, NULL, NULL);
  if (child == 0) {
    call(SYS_execve, path, arguments, environment);
    abort();
  }
  *pidfd = (int)syscall(SYS_pidfd_open, child, 0);
  return 0;
}

__typeof__(spawn) pidfd_spawn __attribute__((alias("spawn")));
__typeof__(spawn) pidfd_spawnp __attribute__((alias("spawn")));
