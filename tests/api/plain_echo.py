"""An echo server on libc's sockets, to be run with and without the preload."""

import socket
import sys

with socket.create_server((sys.argv[1], int(sys.argv[2]))) as listener:
    while True:
        with listener.accept()[0] as connection:
            while data := connection.recv(65536):
                connection.sendall(data)
