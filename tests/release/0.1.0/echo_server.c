/* An echo server for many clients on one thread.
 *
 *   cc echo_server.c $(pkg-config --cflags --libs smcsock) -o echo_server
 *   ./echo_server 127.0.0.1 7000
 */

#include <errno.h>
#include <netdb.h>
#include <smcsock.h>
#include <stdint.h>
#include <stdio.h>

/* Sends back what has arrived, without waiting. Only what was sent is
 * consumed, so the server needs no buffer. Returns the event to wait for next,
 * or 0 if the connection is over. */
static uint32_t Echo(smcsock_socket* client) {
  const void* data = NULL;
  const ssize_t received = smcsock_view(client, &data, 0);
  if (received < 0 && errno == EAGAIN) return SMCSOCK_READABLE;
  if (received <= 0) return 0;
  const ssize_t sent = smcsock_send(client, data, (size_t)received, 0);
  if (sent < 0 && errno != EAGAIN) return 0;
  if (smcsock_consume(client, sent < 0 ? 0 : (size_t)sent) < 0) return 0;
  return sent < received ? SMCSOCK_WRITABLE : SMCSOCK_READABLE;
}

/* The handle is its own tag. */
static int Watch(smcsock_poller* poller, smcsock_socket* socket,
                 uint32_t events) {
  return smcsock_poller_watch(poller, socket, events, (uintptr_t)socket);
}

int main(int argc, char** argv) {
  const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
  struct addrinfo* address = NULL;
  if (argc != 3 || getaddrinfo(argv[1], argv[2], &hints, &address) != 0) {
    fprintf(stderr, "usage: echo_server ADDRESS PORT\n");
    return 2;
  }
  smcsock_poller* poller = smcsock_poller_create();
  smcsock_socket* listener =
      smcsock_listen(address->ai_addr, address->ai_addrlen, SOMAXCONN);
  freeaddrinfo(address);
  if (!poller || !listener || Watch(poller, listener, SMCSOCK_READABLE) < 0) {
    perror("echo_server");
    return 1;
  }

  for (;;) {
    struct smcsock_event events[64];
    const int count = smcsock_poller_wait(poller, events, 64, SMCSOCK_FOREVER);
    for (int i = 0; i < count; ++i) {
      smcsock_socket* client = (smcsock_socket*)(uintptr_t)events[i].tag;
      if (client == listener) client = smcsock_accept(listener, 0);
      if (!client) continue;
      const uint32_t next = Echo(client);
      if (next == 0 || Watch(poller, client, next) < 0) smcsock_close(client);
    }
  }
}
