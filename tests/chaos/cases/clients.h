// Threads that each send one stream after another to the echo server, and check
// what comes back.
#pragma once

#include <sys/syscall.h>

#include "disturbances.h"

enum { CLIENTS = 8, PERIOD = 251 * 241, LARGEST = 1 << 19 };
enum waiting { IN_RECV, IN_POLL, IN_EPOLL, WAYS_TO_WAIT };

// In shared memory, where the supervisor reads it.
static struct progress {
  atomic_bool finishing;
  atomic_long connections, off_tcp;
  struct client {
    uint64_t seed;
    atomic_bool finished;
    atomic_long sent, echoed;
  } clients[CLIENTS];
}* progress;

static struct sockaddr_in server_address;
static char pattern[PERIOD + LARGEST];

struct stream {
  int fd, size_bits;
  uint64_t origin, sent, received, total;
  uint64_t window;  // The most bytes that may be on their way.
};

static inline int dial_through_signals(void) {
  int fd = without_delay(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  while (connect(fd, &server_address, sizeof server_address) < 0 &&
         errno != EISCONN) {
    CHECK(errno == EINTR || errno == EALREADY);
  }
  return fd;
}

static inline bool may_send(const struct stream* stream) {
  return stream->sent < stream->total &&
         stream->sent - stream->received < stream->window;
}

static inline size_t send_some(struct stream* stream) {
  size_t size = some_size(stream->size_bits);
  if (size > stream->total - stream->sent) size = stream->total - stream->sent;
  ssize_t count =
      send(stream->fd, pattern + (stream->origin + stream->sent) % PERIOD, size,
           MSG_DONTWAIT | MSG_NOSIGNAL);
  CHECK(count > 0 || errno == EAGAIN);
  if (count < 0) return 0;
  stream->sent += count;
  if (progress->finishing) stream->total = stream->sent;
  if (stream->sent == stream->total) CHECK(shutdown(stream->fd, SHUT_WR) == 0);
  return count;
}

// Returns what recv does.
static inline ssize_t receive_some(struct stream* stream, char* buffer,
                                   int flags) {
  ssize_t count = recv(stream->fd, buffer, 100 + some_size(18), flags);
  CHECK(count >= 0 || errno == EAGAIN || errno == EINTR);
  CHECK(count != 0 || stream->received == stream->total);
  if (count > 0) {
    const char* wanted = pattern + (stream->origin + stream->received) % PERIOD;
    CHECK(memcmp(buffer, wanted, count) == 0);
    stream->received += count;
    CHECK(stream->received <= stream->sent);
  }
  return count;
}

// The kernel's own count, which leaves out what came by a ring.
static inline uint64_t received_by_tcp(int fd) {
  struct {
    char earlier_fields[128];
    uint64_t bytes_received;  // glibc's tcp_info ends before it.
  } info;
  // Through libc, the library would add those bytes.
  socklen_t size = sizeof info;
  long result = SYS_getsockopt;
  register void* value __asm__("r10") = &info;
  register void* value_size __asm__("r8") = &size;
  __asm__ volatile("syscall"
                   : "+a"(result)
                   : "D"(fd), "S"(IPPROTO_TCP), "d"(TCP_INFO), "r"(value),
                     "r"(value_size)
                   : "rcx", "r11", "memory");
  CHECK(result == 0);
  return info.bytes_received;
}

static inline void echo_one_stream(struct client* self, char* buffer) {
  struct stream stream = {.fd = dial_through_signals()};
  stream.size_bits = 6 + below(13);
  stream.origin = below(PERIOD);
  stream.window = 1000 + some_size(22);
  stream.total = (disturbances & SHORT_CONNECTIONS ? 100 : 2000) *
                 some_size(stream.size_bits < 12 ? stream.size_bits : 12);
  perhaps_shrink_buffers(stream.fd);
  enum waiting waiting = below(WAYS_TO_WAIT);
  int set = waiting == IN_EPOLL
                ? watch(stream.fd, EPOLLIN | EPOLLOUT | EPOLLET, 0)
                : -1;
  for (;;) {
    bool sending = may_send(&stream);
    size_t sent = sending ? send_some(&stream) : 0;
    self->sent += sent;
    int flags = waiting == IN_RECV && !sending ? 0 : MSG_DONTWAIT;
    ssize_t received = receive_some(&stream, buffer, flags);
    if (received == 0) break;
    if (received > 0) self->echoed += received;
    if (sent > 0 || received > 0) {
      perhaps_disturb(stream.fd);
    } else if (errno == EINTR) {
      continue;
    } else if (waiting == IN_EPOLL) {
      epoll_wait(set, &(struct epoll_event){0}, 1, -1);
    } else {
      poll(&(struct pollfd){stream.fd, POLLIN | (sending ? POLLOUT : 0), 0}, 1,
           -1);
    }
  }
  uint64_t by_tcp = received_by_tcp(stream.fd);
  if (by_tcp < stream.total) progress->off_tcp += stream.total - by_tcp;
  CHECK(close(stream.fd) == 0 && (set < 0 || close(set) == 0));
  progress->connections++;
}

static inline void* run_client(void* argument) {
  struct client* self = argument;
  seed_thread(self->seed);
  char* buffer = malloc(LARGEST);
  while (!progress->finishing) echo_one_stream(self, buffer);
  free(buffer);
  self->finished = true;
  return NULL;
}

// Never returns.
static inline void run_clients(void) {
  for (size_t i = 0; i < sizeof pattern; i++) pattern[i] = pattern_at(i);
  disturb_process();
  pthread_t threads[CLIENTS];
  for (int i = 0; i < CLIENTS; i++) {
    progress->clients[i].seed = (uintptr_t)next_seed();
    threads[i] = start_thread(run_client, &progress->clients[i]);
  }
  for (int i = 0; i < CLIENTS; i++) CHECK(pthread_join(threads[i], NULL) == 0);
  _exit(0);
}
