"""What is left when many connections have come and gone."""

import os
import random
import select
import signal
import socket
import time
from contextlib import suppress
from pathlib import Path

from harness import (
    CHECKING, KB, MESSAGE, PATIENCE, SLOWDOWN, Child, Failure, Peer, case, equal, loopback_bytes,
    note, parameter, skip,
)  # fmt: skip

# Python's own heap wanders by a few pages.
MEMORY_SLACK = 512 * KB
AGAIN, LAST = b"a", b"z"


def usage(peer):
    folder = Path(f"/proc/{peer.process.pid}")
    status = dict(line.split(":") for line in (folder / "status").read_text().splitlines()[1:])
    return {
        "threads": int(status["Threads"]),
        "descriptors": len(os.listdir(folder / "fd")),
        "mappings": len((folder / "maps").read_text().splitlines()),
        "memory": sum(int(status[name].split()[0]) for name in ("RssAnon", "RssShmem")) * KB,
    }


def usage_at_rest(peers):
    """An empty link group lingers, and the library's thread ends after it."""
    deadline = time.monotonic() + 2 * PATIENCE
    while any(usage(peer)["threads"] > 1 for peer in peers):
        assert time.monotonic() < deadline, "a thread outlives the last connection"
        time.sleep(0.05)
    return [usage(peer) for peer in peers]


def serve(first, count):
    """Echoes until the client says how to end."""
    with select.epoll() as epoll:
        for _ in range(count):
            with first.listener.accept()[0] as sock, suppress(ConnectionError):
                epoll.register(sock, select.EPOLLIN)
                while epoll.poll() and (data := sock.recv(MESSAGE)) and data[:1] != LAST:
                    sock.sendall(data)


def upgrade(end):
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        before = loopback_bytes()
        end.sock.sendall(AGAIN * MESSAGE)
        assert end.read(MESSAGE) == AGAIN * MESSAGE, "the echo is damaged"
        if loopback_bytes() - before < MESSAGE or not CHECKING:
            return
    raise Failure("a connection was not accelerated")


def open_and_close(end, port, count, seed):
    """Each connection is seen to leave TCP, and then ends in one of the usual ways."""
    choose = random.Random(seed).choice
    for _ in range(count):
        end.dial(port)
        upgrade(end)
        ending = choose(("close", "abort", "unread", "shutdown", "server"))
        if ending == "unread":
            end.sock.sendall(AGAIN)
            end.sock.recv(1, socket.MSG_PEEK)
        elif ending == "shutdown":
            end.shutdown()
            end.expect_eof()
        elif ending == "server":
            end.sock.sendall(LAST)
            end.expect_eof()
        (end.abort if ending == "abort" else end.close)()


def open_in_children(end, port, count, seed):
    def connect_and_leave(number):
        end.dial(port)
        upgrade(end)
        if (seed + number) % 2:
            os.kill(os.getpid(), signal.SIGKILL)

    for number in range(count):
        status = os.waitpid(Child(connect_and_leave, number).pid, 0)[1]
        equal(os.waitstatus_to_exitcode(status), -signal.SIGKILL if (seed + number) % 2 else 0)


def check_for_leaks(client_task, count):
    if SLOWDOWN > 1:
        skip("a sanitizer keeps freed memory")
    server, client = peers = Peer(), Peer()
    port = server.listen()

    def usage_after(connections):
        with client.doing(client_task, port, connections, parameter("seed")):
            server.call(serve, connections)
        return usage_at_rest(peers)

    # The first ones pay for what is made once, such as the thread's stack.
    start = usage_after(min(count, 200))
    for name, before, after in zip(("server", "client"), start, usage_after(count)):
        figures = ", ".join(f"{key} {before[key]} -> {after[key]}" for key in before)
        note(f"{name} after {count}: {figures}")
        before["memory"] += MEMORY_SLACK
        assert all(after[key] <= before[key] for key in before), f"the {name} leaks: {figures}"


@case
def connections():
    """After many upgraded connections, descriptors, mappings and memory are where they were."""
    check_for_leaks(open_and_close, parameter("connections"))


@case
def peers():
    """So they are after many peer processes, half of which were killed."""
    check_for_leaks(open_in_children, max(parameter("connections") // 20, 1))
