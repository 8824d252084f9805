"""One open device node: its socket, and the memory of the process that opened it."""

from __future__ import annotations

import errno
import os
import socket
import struct
from collections.abc import Sequence

REQUEST = struct.Struct("16s24q")  # As in calls.cc.


def require(condition: object, error: int = errno.EINVAL) -> None:
    """Refuses the command."""
    if not condition:
        raise OSError(error, os.strerror(error))


class Client:
    def __init__(self, connection: socket.socket, host: str) -> None:
        self.connection, self.host = connection, host
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        self.pid: int = struct.unpack("3i", credentials)[0]
        # It names the address space, so nothing reaches a program that exec puts in its place.
        self._memory = os.open(f"/proc/{self.pid}/mem", os.O_RDWR)

    def read(self, address: int, size: int) -> bytes:
        """Falls short if the process is gone."""
        try:
            return os.pread(self._memory, size, address)
        except OSError:
            return b""

    def write(self, address: int, data: bytes) -> bool:
        try:
            return os.pwrite(self._memory, data, address) == len(data)
        except OSError:
            return False

    def reply(self, error: int, numbers: Sequence[int] = (), data: bytes = b"") -> None:
        padded = [*numbers, *[0] * (15 - len(numbers))]
        notify(self.connection, struct.pack("16q64s", error, *padded, data))

    def close(self) -> None:
        os.close(self._memory)
        self.connection.close()


def notify(connection: socket.socket, message: bytes) -> None:
    try:
        connection.send(message, socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL)
    except (BrokenPipeError, ConnectionResetError):
        pass  # Its process has gone, which the fabric is about to see.
