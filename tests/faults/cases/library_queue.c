// Sends and receives through liburing. kernel_queues.py links it in each way.
#if __has_include(<liburing.h>)
#include <liburing.h>

static struct io_uring ring;

int start_queue(void) { return io_uring_queue_init(1, &ring, 0); }

static ssize_t complete(void) {
  struct io_uring_cqe* completion;
  if (io_uring_submit(&ring) != 1 ||
      io_uring_wait_cqe(&ring, &completion) != 0) {
    return -1;
  }
  ssize_t result = completion->res;
  io_uring_cqe_seen(&ring, completion);
  return result;
}

ssize_t queue_send(int fd, char* data, size_t size) {
  io_uring_prep_send(io_uring_get_sqe(&ring), fd, data, size, 0);
  return complete();
}

ssize_t queue_receive(int fd, char* data, size_t size) {
  io_uring_prep_recv(io_uring_get_sqe(&ring), fd, data, size, 0);
  return complete();
}
#endif
