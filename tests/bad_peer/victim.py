"""The preloaded programs. Each obeys lines on stdin, and answers each with one.

victim.py epoll|threads   Echoes on every connection. Prints its port, then takes "FROM TO" to
                          open a connection between those ports.
victim.py bystander PORT  For each line, has that line echoed ROUNDS times, and checks it.
"""

import select
import socket
import sys
import threading
from contextlib import suppress

HOST = "127.0.0.1"
ROUNDS = 64


def start(target, *args):
    threading.Thread(target=target, args=args, daemon=True).start()


def echo(connection):
    with connection, suppress(ConnectionError):
        while data := connection.recv(65536):
            connection.sendall(data)


class EventLoop:
    """One thread for all connections, so that a peer that holds it up stops the others."""

    def __init__(self):
        self.epoll = select.epoll()
        self.connections = {}
        start(self.run)

    def add(self, connection):
        connection.setblocking(False)
        self.connections[connection.fileno()] = connection
        self.epoll.register(connection, select.EPOLLIN)

    def run(self):
        while True:
            for fd, _ in self.epoll.poll():
                if not self.echo_once(self.connections[fd]):
                    self.connections.pop(fd).close()

    @staticmethod
    def echo_once(connection):
        try:
            data = connection.recv(65536)
            connection.send(data)
        except BlockingIOError:
            return True
        except ConnectionError:
            return False
        return bool(data)


def serve(add):
    listener = socket.create_server((HOST, 0))

    def accept():
        while True:
            add(listener.accept()[0])

    start(accept)
    print(listener.getsockname()[1], flush=True)
    for line in sys.stdin:
        here, there = map(int, line.split())
        add(socket.create_connection((HOST, there), source_address=(HOST, here)))
        print("open", flush=True)


def stand_by(port):
    connection = socket.create_connection((HOST, port))
    for line in sys.stdin.buffer:
        for _ in range(ROUNDS):
            connection.sendall(line)
            assert connection.recv(len(line), socket.MSG_WAITALL) == line
        print("echoed", flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "bystander":
        stand_by(int(sys.argv[2]))
    else:
        serve(EventLoop().add if sys.argv[1] == "epoll" else lambda new: start(echo, new))
