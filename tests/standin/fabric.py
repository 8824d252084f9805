"""The kernels and adapters of all hosts, and the network between them, in one thread."""

from __future__ import annotations

import array
import errno
import itertools
import os
import select
import socket
import threading
import time
import traceback
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.standin import queues
from tests.standin.client import REQUEST, Client, require
from tests.standin.context import Context
from tests.standin.manager import Channel
from tests.standin.ports import Port
from tests.standin.queues import Header, Qp


class Fabric:
    """Change it only inside `paused()`."""

    def __init__(self) -> None:
        self.ports: list[Port] = []
        self.loss = 0.0  # The share of packets.
        self.held: set[str] = set()  # Hosts whose adapters are slow to send what is queued.
        self.handles = itertools.count(100)
        self.contexts: dict[Client, Context] = {}
        self.channels: dict[Client, Channel] = {}
        self.queue_pairs: dict[int, Qp] = {}
        self.busy: set[Qp] = set()
        # What tests look at.
        self.complaints: set[str] = set()
        self.headers: dict[str, set[Header]] = defaultdict(set)  # By the sender's host.
        self.armings: Counter[bool] = Counter()  # By whether for solicited completions only.
        self.refused_pins = 0

        self._lock = threading.Lock()
        self._epoll = select.epoll()
        self._listeners: dict[int, tuple[socket.socket, str]] = {}
        self._clients: dict[int, Client] = {}
        self._alarm = os.eventfd(0)
        self._epoll.register(self._alarm, select.EPOLLIN)
        self._running = True
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    def stop(self) -> None:
        with self.paused():
            self._running = False
        self._thread.join()
        for client in list(self._clients.values()):
            self._drop(client)
        for listener, _ in self._listeners.values():
            listener.close()
        self._epoll.close()
        os.close(self._alarm)

    @contextmanager
    def paused(self) -> Iterator[None]:
        with self._lock:
            yield
        os.eventfd_write(self._alarm, 1)

    def serve_host(self, host: str, nodes: Path) -> None:
        """Fills the folder that is the host's /dev/infiniband."""
        listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        folder = os.open(nodes, os.O_PATH)  # Its own path may be too long for a socket's.
        listener.bind(f"/proc/self/fd/{folder}/uverbs0")
        os.close(folder)
        listener.listen(128)
        (nodes / "uverbs0").chmod(0o666)
        (nodes / "rdma_cm").symlink_to("uverbs0")
        with self.paused():
            self._listeners[listener.fileno()] = listener, host
            self._epoll.register(listener, select.EPOLLIN)

    def set_port(self, port: Port, *, up: bool = False, removed: bool = False) -> None:
        with self.paused():
            port.up, port.removed = up, removed
            change = queues.PORT_ACTIVE if up else queues.PORT_ERROR
            for context in self.contexts.values():
                if context.port is port:
                    context.raise_event(queues.DEVICE_FATAL if removed else change, 1)
                    if removed:
                        context.close()

    def complain(self, text: str) -> None:
        """For what works, but should not be done to an adapter."""
        self.complaints.add(text)

    def port_at(self, address: str) -> Port | None:
        return next((x for x in self.ports if x.address == address and not x.removed), None)

    def pinned_by(self, pid: int) -> int:
        return sum(sum(x.pinned.values()) for x in self.contexts.values() if x.client.pid == pid)

    def forget(self, qp: Qp) -> None:
        qp.sends.clear()
        qp.unplaced.clear()
        del self.queue_pairs[qp.qpn]

    def read_requests(self, client: Client) -> None:
        while client.connection.fileno() >= 0:
            try:
                message, control, _, _ = client.connection.recvmsg(2048, 32, socket.MSG_DONTWAIT)
            except (BlockingIOError, ConnectionResetError):
                return
            if not message:
                return
            name, *numbers = REQUEST.unpack_from(message)
            passed = array.array("i", control[0][2])[0] if control else None
            try:
                self._serve(client, name.rstrip(b"\0").decode(), numbers, message, passed)
            except OSError as refusal:
                client.reply(refusal.errno or errno.EIO)

    def _serve(
        self, client: Client, verb: str, numbers: list[int], message: bytes, passed: int | None
    ) -> None:
        data = message[REQUEST.size :]
        if verb == "close":
            if client in self.contexts:
                self.contexts.pop(client).close()
            client.reply(0)
        elif client in self.contexts:
            self.contexts[client].serve(verb, numbers, data, passed)
        elif verb == "cm":
            self.channels.setdefault(client, Channel(self, client)).serve(data)
        elif verb == "describe":
            ports = [x for x in self.ports if x.host == client.host and not x.removed]
            require(numbers[0] < len(ports), errno.ENODEV)
            port = ports[numbers[0]]
            client.reply(0, (port.index, port.profile.iwarp), port.name.encode())
        else:
            port = next(x for x in self.ports if x.index == numbers[0])
            if any((x.client.pid, x.port) == (client.pid, port) for x in self.contexts.values()):
                self.complain("a process has two contexts on one device")
            self.contexts[client] = Context(self, client, port, socket.socket(fileno=passed))
            client.reply(0, (port.profile.send_in_error, port.profile.receive_in_error))

    def _drop(self, client: Client) -> None:
        """What it had posted and we had not yet read dies with it."""
        self._epoll.unregister(client.connection)
        del self._clients[client.connection.fileno()]
        for owner in self.contexts.pop(client, None), self.channels.pop(client, None):
            if owner is not None:
                owner.close()
        client.close()

    def _accept(self, listener: socket.socket, host: str) -> None:
        connection = listener.accept()[0]
        try:
            self._clients[connection.fileno()] = Client(connection, host)
            self._epoll.register(connection, select.EPOLLIN)
        except (FileNotFoundError, ProcessLookupError):
            connection.close()

    def _turn(self, ready: list[tuple[int, int]]) -> float:
        """Returns how long to sleep."""
        for fd, events in sorted(ready, key=lambda each: not each[1] & select.EPOLLHUP):
            if fd == self._alarm:
                os.eventfd_read(fd)
            elif fd in self._listeners:
                self._accept(*self._listeners[fd])
            elif events & select.EPOLLHUP:
                self._drop(self._clients[fd])
            else:
                self.read_requests(self._clients[fd])
        due = []
        working, self.busy = self.busy, set()
        later = set()
        while working:
            for qp in working:
                if (when := qp.work()) is not None:
                    due.append(when)
                if qp.sends or qp.unplaced:
                    later.add(qp)
            working, self.busy = self.busy, set()
        self.busy = later
        return max(min(due) - time.monotonic(), 0) if due else -1

    def _run(self) -> None:
        pause = -1.0
        while self._running:
            ready = self._epoll.poll(pause)
            with self._lock:
                try:
                    pause = self._turn(ready)
                except Exception:  # Going on would leave a caller waiting for ever.
                    self.complain(traceback.format_exc())
                    traceback.print_exc()
                    for client in list(self._clients.values()):
                        self._drop(client)
