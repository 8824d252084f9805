// An echo server, in four designs. Both ends stay alive, so any error is a
// fault.
#pragma once

#include "disturbances.h"

enum design {
  THREAD_PER_CONNECTION,
  SHARED_ONE_SHOT,
  SHARED_EDGE_TRIGGERED,
  SET_PER_THREAD
};
enum { POOL_THREADS = 4, MOST_DESCRIPTORS = 1024, MOST_EVENTS = 8 };

// One for each descriptor number.
static struct session {
  pthread_mutex_t lock;
  bool open;
  atomic_bool taken;  // By the thread that got its event.
  size_t from, pending;
  char data[1 << 15];
} sessions[MOST_DESCRIPTORS];

static enum design design;
static int listener, shared_set;

static inline void* echo_blocking(void* argument) {
  int fd = (int)((uintptr_t)argument % MOST_DESCRIPTORS);
  seed_thread((uintptr_t)argument);
  perhaps_shrink_buffers(fd);
  char data[1 << 16];
  for (ssize_t count; (count = read(fd, data, 500 + some_size(15))) != 0;) {
    CHECK(count > 0 || errno == EINTR);
    for (ssize_t done = 0; done < count;) {
      ssize_t sent = send(fd, data + done, count - done, MSG_NOSIGNAL);
      CHECK(sent > 0 || errno == EINTR);
      if (sent > 0) done += sent;
    }
    perhaps_disturb(fd);
  }
  CHECK(close(fd) == 0);
  return NULL;
}

static inline void change(int set, int operation, int fd, uint32_t events) {
  if (design == SHARED_ONE_SHOT) events |= EPOLLONESHOT;
  if (design == SHARED_EDGE_TRIGGERED) events |= EPOLLOUT | EPOLLET;
  struct epoll_event event = {events, {.fd = fd}};
  CHECK(epoll_ctl(set, operation, fd, &event) == 0);
}

static inline void open_session(int set) {
  int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
  if (fd < 0) {
    CHECK(errno == EAGAIN);
    return;
  }
  CHECK(fd < MOST_DESCRIPTORS);
  perhaps_shrink_buffers(fd);
  struct session* session = &sessions[fd];
  pthread_mutex_lock(&session->lock);
  session->open = true;
  session->pending = 0;
  change(set, EPOLL_CTL_ADD, fd, EPOLLIN);
  pthread_mutex_unlock(&session->lock);
}

// Makes one read or write. Returns whether another is worth trying.
static inline bool echo_some(int set, int fd, struct session* session) {
  ssize_t count = session->pending
                      ? send(fd, session->data + session->from,
                             session->pending, MSG_NOSIGNAL)
                      : read(fd, session->data, 500 + some_size(14));
  if (count < 0) {
    CHECK(errno == EAGAIN);
  } else if (count == 0) {
    session->open = false;
    change(set, EPOLL_CTL_DEL, fd, 0);
    CHECK(close(fd) == 0);
  } else {
    session->from = session->pending ? session->from + count : 0;
    session->pending =
        session->pending ? session->pending - count : (size_t)count;
    perhaps_disturb(fd);
  }
  return count > 0;
}

static inline void serve_session(int set, int fd) {
  struct session* session = &sessions[fd];
  bool edges = design == SHARED_EDGE_TRIGGERED;
  bool fired_twice = atomic_exchange(&session->taken, true) && !edges;
  CHECK(!fired_twice);
  pthread_mutex_lock(&session->lock);
  // Only an edge can reach a second thread while the first is closing.
  CHECK(session->open || edges);
  for (int turn = 0; session->open && (edges || turn < 2); turn++) {
    if (!echo_some(set, fd, session)) break;
  }
  session->taken = false;
  if (session->open && !edges)
    change(set, EPOLL_CTL_MOD, fd, session->pending ? EPOLLOUT : EPOLLIN);
  pthread_mutex_unlock(&session->lock);
}

static inline void* serve_events(void* seed) {
  seed_thread((uintptr_t)seed);
  int set = design == SET_PER_THREAD
                ? watch(listener, EPOLLIN | EPOLLEXCLUSIVE, listener)
                : shared_set;
  for (;;) {
    struct epoll_event events[MOST_EVENTS];
    int count = epoll_wait(set, events, 1 + below(MOST_EVENTS), -1);
    CHECK(count > 0 || errno == EINTR);
    for (int i = 0; i < count; i++) {
      int fd = events[i].data.fd;
      fd == listener ? open_session(set) : serve_session(set, fd);
    }
  }
  return NULL;
}

// Never returns.
static inline void serve(void) {
  disturb_process();
  while (design == THREAD_PER_CONNECTION) {
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    CHECK(fd >= 0 ? fd < MOST_DESCRIPTORS : errno == EINTR);
    if (fd < 0) continue;
    uintptr_t seed_and_fd = (uintptr_t)next_seed() * MOST_DESCRIPTORS + fd;
    pthread_detach(start_thread(echo_blocking, (void*)seed_and_fd));
  }
  CHECK(fcntl(listener, F_SETFL, O_NONBLOCK) == 0);
  if (design != SET_PER_THREAD) shared_set = watch(listener, EPOLLIN, listener);
  for (int i = 1; i < POOL_THREADS; i++)
    start_thread(serve_events, next_seed());
  serve_events(next_seed());
}
