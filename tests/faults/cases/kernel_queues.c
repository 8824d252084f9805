// Programs that have the kernel read and write a socket for them. They load
// liburing by way of library_queue.c.
#include <linux/aio_abi.h>
#include <sys/syscall.h>

#include "pair.h"

// Mixes the program's own calls with `put` and `get`, which go by a queue.
static void take_turns(struct loop loop, transfer* put, transfer* get) {
  for (int round = 0; round < 20; round++) {
    CHECK(write(loop.out, "1", 1) == 1 && put(loop.out, "2", 1) == 1 &&
          write(loop.out, "3", 1) == 1);
    char text[4] = {0};
    CHECK(read(loop.in, text, 1) == 1 && get(loop.in, text + 1, 1) == 1 &&
          read(loop.in, text + 2, 1) == 1);
    CHECK(strcmp(text, "123") == 0);
    put_and_await(loop, "4", 1);
    CHECK(get(loop.in, text, 1) == 1 && text[0] == '4');
    burst(loop);
    usleep(1000);
  }
}

static void* load_queue(void) {
  void* library = dlopen(getenv("QUEUE_LIBRARY"), RTLD_NOW);
  CHECK(library);
  int (*start)(void) = dlsym(library, "start_queue");
  if (start() != 0) skip("the kernel refuses io_uring");
  return library;
}

static void use_queue(void* library, struct loop loop) {
  take_turns(loop, dlsym(library, "queue_send"),
             dlsym(library, "queue_receive"));
}

static void shared_liburing(void) {
  struct loop loop = warm(connect_to_self());
  CHECK(write(loop.out, "0", 1) == 1);
  void* library = load_queue();
  transfer* get = dlsym(library, "queue_receive");
  char byte;
  CHECK(get(loop.in, &byte, 1) == 1 && byte == '0');
  use_queue(library, loop);
}

static void static_liburing(void) {
  void* library = load_queue();
  struct loop loop = connect_to_self();
  for (int i = 0; i < 20; i++) {
    burst(loop);
    usleep(1000);
  }
  use_queue(library, loop);
}

static aio_context_t aio;

static ssize_t by_aio(int operation, int fd, char* data, size_t size) {
  struct iocb request = {.aio_lio_opcode = operation,
                         .aio_fildes = fd,
                         .aio_buf = (uintptr_t)data,
                         .aio_nbytes = size};
  struct io_event result;
  CHECK(syscall(SYS_io_submit, aio, 1, &(struct iocb*){&request}) == 1);
  CHECK(syscall(SYS_io_getevents, aio, 1, 1, &result, NULL) == 1);
  return result.res;
}
static ssize_t by_aio_write(int fd, char* data, size_t size) {
  return by_aio(IOCB_CMD_PWRITE, fd, data, size);
}
static ssize_t by_aio_read(int fd, char* data, size_t size) {
  return by_aio(IOCB_CMD_PREAD, fd, data, size);
}

static void kernel_aio(void) {
  if (syscall(SYS_io_setup, 1, &aio) != 0) skip("the kernel refuses AIO");
  take_turns(warm(connect_to_self()), by_aio_write, by_aio_read);
  CHECK(accelerated(connect_to_self()));
}

int main(int argc, char** argv) {
  static const struct scenario scenarios[] = {SCENARIO(shared_liburing),
                                              SCENARIO(static_liburing),
                                              SCENARIO(kernel_aio),
                                              {0}};
  return run_alone(scenarios, argc, argv);
}
