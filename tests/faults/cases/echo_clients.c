// echo_clients PORT COUNT: so many processes, each echoing on one connection.
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static int echo(int port) {
  struct sockaddr_in address = {.sin_family = AF_INET,
                                .sin_port = htons(port),
                                .sin_addr = {htonl(INADDR_LOOPBACK)}};
  int fd = socket(AF_INET, SOCK_STREAM, 0);
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  if (connect(fd, (struct sockaddr*)&address, sizeof address) != 0) return 1;
  char data[4096];
  for (ssize_t size; (size = read(fd, data, sizeof data)) > 0;) {
    if (send(fd, data, size, MSG_NOSIGNAL) != size) return 1;
  }
  return 0;
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  for (int left = atoi(argv[2]); left > 0; left--) {
    if (fork() == 0) _exit(echo(atoi(argv[1])));
  }
  while (wait(NULL) > 0) {
  }
}
