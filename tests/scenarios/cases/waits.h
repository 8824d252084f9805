// Every way to wait until one descriptor is readable, in one shape. Each
// returns what its call did.
#pragma once

#include <sys/select.h>

#include "pair.h"

// What _FORTIFY_SOURCE compiles poll and ppoll to.
int __poll_chk(struct pollfd*, nfds_t, int, size_t);
int __ppoll_chk(struct pollfd*, nfds_t, const struct timespec*, const sigset_t*,
                size_t);

struct target {
  int fd;
  int epoll;  // Watches fd.
  int milliseconds;
  const sigset_t* mask;
};

#define READABLE(target) (&(struct pollfd){.fd = (target).fd, .events = POLLIN})
#define TIMESPEC(target)                            \
  (&(struct timespec){(target).milliseconds / 1000, \
                      (target).milliseconds % 1000 * 1000000L})
#define EVENT (&(struct epoll_event){0})

static inline int in_poll(struct target t) {
  return poll(READABLE(t), 1, t.milliseconds);
}
static inline int in_poll_chk(struct target t) {
  return __poll_chk(READABLE(t), 1, t.milliseconds, sizeof(struct pollfd));
}
static inline int in_ppoll(struct target t) {
  return ppoll(READABLE(t), 1, TIMESPEC(t), t.mask);
}
static inline int in_ppoll_chk(struct target t) {
  return __ppoll_chk(READABLE(t), 1, TIMESPEC(t), t.mask,
                     sizeof(struct pollfd));
}

static inline int in_select(struct target t) {
  fd_set set = {0};
  FD_SET(t.fd, &set);
  struct timeval timeout;
  TIMESPEC_TO_TIMEVAL(&timeout, TIMESPEC(t));
  return select(t.fd + 1, &set, NULL, NULL, &timeout);
}

static inline int in_pselect(struct target t) {
  fd_set set = {0};
  FD_SET(t.fd, &set);
  return pselect(t.fd + 1, &set, NULL, NULL, TIMESPEC(t), t.mask);
}

static inline int in_epoll_wait(struct target t) {
  return epoll_wait(t.epoll, EVENT, 1, t.milliseconds);
}
static inline int in_epoll_pwait(struct target t) {
  return epoll_pwait(t.epoll, EVENT, 1, t.milliseconds, t.mask);
}
static inline int in_epoll_pwait2(struct target t) {
  return epoll_pwait2(t.epoll, EVENT, 1, TIMESPEC(t), t.mask);
}

// Has no timeout of its own.
static inline int in_recv(struct target t) {
  return (int)recv(t.fd, &(char){0}, 1, MSG_PEEK);
}

static const struct wait {
  const char* name;
  int (*call)(struct target);
  bool takes_mask;
  bool takes_timeout;
} waits[] = {
    {"poll", in_poll, false, true},
    {"__poll_chk", in_poll_chk, false, true},
    {"ppoll", in_ppoll, true, true},
    {"__ppoll_chk", in_ppoll_chk, true, true},
    {"select", in_select, false, true},
    {"pselect", in_pselect, true, true},
    {"epoll_wait", in_epoll_wait, false, true},
    {"epoll_pwait", in_epoll_pwait, true, true},
    {"epoll_pwait2", in_epoll_pwait2, true, true},
    {"recv", in_recv, false, false},
};

// A failure inside the loop names the call.
#define FOR_EACH_WAIT(each)             \
  for (const struct wait* each = waits; \
       each < waits + COUNT(waits) && (context = each->name); each++)

static inline struct target target_of(struct loop loop) {
  return (struct target){loop.in, watch(loop.in, EPOLLIN, 0),
                         .milliseconds = 60000};
}
