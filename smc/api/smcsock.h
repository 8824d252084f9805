/* smcsock: TCP connections that move to shared memory or RDMA when both ends
 * can. See docs/api.md for the guide.
 *
 * Errors. A call that fails returns -1 or NULL and sets errno. A null, closed
 * or released handle gives EBADF. No call raises SIGPIPE.
 *
 * Timeouts. Every call that can wait takes `timeout_ms`: SMCSOCK_FOREVER, 0 to
 * fail with EAGAIN instead of waiting, or a limit, after which it fails with
 * EAGAIN too, as with SO_RCVTIMEO. ETIMEDOUT means that the connection died.
 * A signal handler may end a wait with EINTR. O_NONBLOCK plays no part.
 *
 * Threads. One thread may send while another receives. Do not close or release
 * a handle while another thread is in a call on it; shut it down first. */

#ifndef SMCSOCK_H_
#define SMCSOCK_H_

/* NOLINTBEGIN(modernize-*,readability-identifier-naming): this is C. */

#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/types.h>
#include <sys/uio.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SMCSOCK_FOREVER (-1)

/* Handles are tokens, not addresses, so a stale one is detected. */
typedef struct smcsock_socket smcsock_socket;
typedef struct smcsock_poller smcsock_poller;

/* The library's release, such as "0.1.0". */
const char* smcsock_version(void);

/* Opening and closing. New descriptors are close-on-exec, listeners have
 * SO_REUSEADDR, and connections TCP_NODELAY. */

smcsock_socket* smcsock_listen(const struct sockaddr* address, socklen_t length,
                               int backlog);
smcsock_socket* smcsock_accept(smcsock_socket* listener, int timeout_ms);
/* Fails with ETIMEDOUT when the time runs out. With a timeout of 0 it returns
 * at once: the socket turns writable when it is connected, and if that fails,
 * the next send or receive says why. */
smcsock_socket* smcsock_connect(const struct sockaddr* address,
                                socklen_t length, int timeout_ms);
/* Takes over a connected or listening TCP descriptor, unless it fails. A
 * listener is made non-blocking. */
smcsock_socket* smcsock_adopt(int fd);
/* Ends the handle and returns its descriptor as plain TCP, with no byte lost.
 * A view ends unconsumed, and a reservation unsent. */
int smcsock_release(smcsock_socket* socket);
/* The descriptor, for addresses and options. Do not read, write, poll,
 * duplicate or close it. */
int smcsock_fd(smcsock_socket* socket);
/* `how` is SHUT_RD, SHUT_WR or SHUT_RDWR. */
int smcsock_shutdown(smcsock_socket* socket, int how);
int smcsock_close(smcsock_socket* socket);

/* Sending waits until all is accepted. If a timeout, signal or error comes
 * after some bytes were, it returns their count. */
ssize_t smcsock_send(smcsock_socket* socket, const void* data, size_t size,
                     int timeout_ms);
ssize_t smcsock_sendv(smcsock_socket* socket, const struct iovec* vector,
                      int count, int timeout_ms);
/* Receiving waits for the first byte, and returns 0 at the end of the stream.
 */
ssize_t smcsock_recv(smcsock_socket* socket, void* data, size_t size,
                     int timeout_ms);
ssize_t smcsock_recvv(smcsock_socket* socket, const struct iovec* vector,
                      int count, int timeout_ms);

/* Zero copy. On TCP the same calls work through a buffer. */

/* Points `*data` at space to write into, and returns its length: from 1 to
 * `size`. It replaces any earlier reservation. Until the reservation ends,
 * smcsock_send fails with EBUSY. */
ssize_t smcsock_reserve(smcsock_socket* socket, void** data, size_t size,
                        int timeout_ms);
/* Sends the first `size` reserved bytes and ends the reservation; 0 cancels it.
 * More than was reserved gives EINVAL. Only on TCP can this wait, fail with
 * EAGAIN or return a short count: the unsent bytes then stay reserved, and the
 * next commit continues with them. */
ssize_t smcsock_commit(smcsock_socket* socket, size_t size, int timeout_ms);
/* Points `*data` at the next received bytes, and returns how many there are,
 * or 0 at the end of the stream. They stay readable, even across a hand-back,
 * until the next view, consume or close. Meanwhile smcsock_recv fails with
 * EBUSY. The peer can still change bytes that are viewed in place: copy what
 * you validate, unless you trust it. */
ssize_t smcsock_view(smcsock_socket* socket, const void** data, int timeout_ms);
/* Takes the first `size` viewed bytes off the stream and ends the view. The
 * rest will be received again. More than was viewed gives EINVAL. */
int smcsock_consume(smcsock_socket* socket, size_t size);

/* State. */

enum {
  SMCSOCK_MODE_TCP = 0,
  SMCSOCK_MODE_SHM = 1,
  SMCSOCK_MODE_RDMA = 2,
};

/* Later releases only append to this. */
struct smcsock_info {
  uint32_t mode; /* SMCSOCK_MODE_*. */
  uint32_t reserved;
  /* Why it is on TCP, or "none" and "accelerated". Both are static strings. */
  const char* reason;      /* A stable name, such as "no_answer". */
  const char* reason_text; /* The same in words. */
  uint64_t tcp_bytes_sent;
  uint64_t tcp_bytes_received;
  uint64_t ring_bytes_sent;
  uint64_t ring_bytes_received;
  uint64_t send_ring_size; /* 0 on TCP. */
  uint64_t receive_ring_size;
  uint64_t upgrades;
  uint64_t hand_backs;
  uint64_t ring_full_stalls;
};

/* Pass sizeof(*info). Fields that this release does not know become zero. */
int smcsock_get_info(smcsock_socket* socket, struct smcsock_info* info,
                     size_t size);
/* Asks for the upgrade now, and waits until both directions use rings. The
 * peer must ask too, or see traffic. Fails with EAGAIN if the time runs out,
 * and with ENOTSUP if the connection will stay on TCP. It works either way. */
int smcsock_wait_upgrade(smcsock_socket* socket, int timeout_ms);

/* The poller: epoll for smcsock sockets and ordinary descriptors. */

enum {
  SMCSOCK_READABLE = 0x1,
  SMCSOCK_WRITABLE = 0x4,
  SMCSOCK_ERROR = 0x8,   /* Always reported. */
  SMCSOCK_HANGUP = 0x10, /* Always reported. */
  SMCSOCK_PEER_SHUTDOWN = 0x2000,
  /* Report changes only, like EPOLLET. */
  SMCSOCK_EDGE = 0x10000,
};

struct smcsock_event {
  uint64_t tag;
  uint32_t events;
  uint32_t reserved;
};

smcsock_poller* smcsock_poller_create(void);
/* Adds the socket, or changes its events and tag. With `events` 0 it removes
 * the socket, as closing or releasing it does. */
int smcsock_poller_watch(smcsock_poller* poller, smcsock_socket* socket,
                         uint32_t events, uint64_t tag);
/* The same for any other descriptor that epoll takes. */
int smcsock_poller_watch_fd(smcsock_poller* poller, int fd, uint32_t events,
                            uint64_t tag);
/* Returns the number of events: 0 if the time ran out. */
int smcsock_poller_wait(smcsock_poller* poller, struct smcsock_event* events,
                        int capacity, int timeout_ms);
/* A descriptor for another event loop, readable when there may be events: then
 * call smcsock_poller_wait with a timeout of 0. The poller owns it. */
int smcsock_poller_fd(smcsock_poller* poller);
int smcsock_poller_close(smcsock_poller* poller);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*,readability-identifier-naming) */

#endif /* SMCSOCK_H_ */
