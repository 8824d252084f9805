"""Short connections get spare leases, and only those that gain by it."""

import os
import select
import time
from pathlib import Path

from harness import (
    CHECKING, MAPPED, MB, MESSAGE, NAMESPACES, PATIENCE, End, Failure, Peer, case, equal,
    eventually, expect_event, leaves_bytes_unread, loopback_bytes, needs_library, poll, skip, watch,
)  # fmt: skip

# Enough to pay on crowded cores too. An exchange of their own would leave most on TCP.
ROUNDS = 80
CONNECTIONS = 10
TICK = 0.05


def needs_spares():
    if NAMESPACES:
        skip("spare leases are kept only within one network namespace")
    if CHECKING and (not MAPPED or os.environ.get("SMCSOCK_UPGRADE") == "eager"):
        skip("spare leases need mapped rings and the default policy")


def wait_in_call(end):
    return lambda: None


def wait_in_poll(end):
    return lambda: equal(poll(end, select.POLLIN), select.POLLIN)


def wait_in_epoll(end):
    epoll = watch(end, select.EPOLLIN)
    return lambda: expect_event(epoll, end, select.EPOLLIN)


def wait_for_edge(end):
    epoll = watch(end, select.EPOLLIN | select.EPOLLET)
    return lambda: expect_event(epoll, end, select.EPOLLIN)


def serve(first, count, waiter=wait_in_call, rounds=ROUNDS, reply=MESSAGE):
    for _ in range(count):
        end = End()
        end.accept(first.listener)
        wait = waiter(end)
        for _ in range(rounds):
            wait()
            end.expect(MESSAGE)
            end.send(reply)
        wait()
        end.expect_eof()
        end.close()


def ask(port, count, waiter=wait_in_call, rounds=ROUNDS, reply=MESSAGE):
    for _ in range(count):
        end = End()
        end.dial(port)
        wait = waiter(end)
        for _ in range(rounds):
            end.send(MESSAGE)
            wait()
            end.expect(reply)
        end.close()


def leaves_tcp(traffic, payload, share=0.25):
    """Repeats the traffic until at most `share` of its payload shows on lo."""
    deadline = time.monotonic() + 2 * PATIENCE
    while True:
        before = loopback_bytes()
        traffic()
        seen = loopback_bytes() - before
        if seen < payload * share or not CHECKING:
            return
        if time.monotonic() > deadline:
            raise Failure(f"{seen} bytes on lo for {payload}")


def short_connections(waiter=wait_in_call):
    """Returns a function that makes more of them, and the server."""
    needs_spares()
    server = Peer()
    port = server.listen()

    def traffic(count=CONNECTIONS):
        with server.doing(serve, count, waiter):
            ask(port, count, waiter)

    leaves_tcp(traffic, 2 * CONNECTIONS * ROUNDS * MESSAGE)
    return traffic, server


def our_threads(pid):
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return [task for task in tasks if read_or_empty(task / "comm") == "smcsock\n"]


def read_or_empty(path):
    try:
        return path.read_text()
    except OSError:
        return ""  # The thread has just ended.


def rings(pid):
    return Path(f"/proc/{pid}/maps").read_text().count("memfd:smcsock-region")


@case
def in_blocking_calls():
    """Connections of some dozen requests leave TCP, each with its own bytes and its end."""
    short_connections(wait_in_call)


@case
def in_poll():
    """The same when both ends wait in poll."""
    short_connections(wait_in_poll)


@case
def in_epoll():
    """The same when both ends wait in epoll."""
    short_connections(wait_in_epoll)


@case
def in_edge_triggered_epoll():
    """The same when both ends wait for edges."""
    short_connections(wait_for_edge_and_bytes)


def wait_for_edge_and_bytes(end):
    """An upgrade may repeat an edge, so this waits again if there is nothing to read."""
    wait = wait_for_edge(end)

    def until_readable():
        wait()
        while not poll(end, select.POLLIN, 0):
            wait()

    return until_readable


@case
def wake_no_thread():
    """The progress threads sleep through most short connections, and no memory is mapped."""
    needs_library()
    traffic, server = short_connections()

    def sleeps():
        threads = our_threads(os.getpid()) + our_threads(server.process.pid)
        rows = ((thread / "status").read_text().split("voluntary_ctxt_switches:") for thread in threads)
        return sum(int(row[1].split()[0]) for row in rows)

    count = 10 * CONNECTIONS
    traffic(count)
    before, began, mapped = sleeps(), time.monotonic(), rings(os.getpid())
    traffic(count)
    ticks = 2 * (time.monotonic() - began) / TICK
    # A tick can cause a few more, when it meets a connection that is beginning or ending.
    assert sleeps() - before < 4 * ticks + count / 2, f"{sleeps() - before} sleeps"
    assert 0 < mapped and rings(os.getpid()) < mapped + count / 10


@case
def one_large_reply():
    """A connection that brings one large reply leaves TCP within that reply."""
    needs_spares()
    server = Peer()
    port = server.listen()

    def traffic():
        with server.doing(serve, 4, wait_in_call, 1, 16 * MB):
            ask(port, 4, wait_in_call, 1, 16 * MB)

    leaves_tcp(traffic, 4 * 16 * MB, share=0.5)


def serve_in_workers(first, workers):
    for _ in range(workers):
        if os.fork() == 0:
            serve(first, 10**9)


@case
def whichever_worker_accepts():
    """It does not matter which of a server's processes accepts a connection."""
    needs_spares()
    server = Peer()
    port = server.listen()
    server.call(serve_in_workers, 4)
    leaves_tcp(lambda: ask(port, CONNECTIONS), 2 * CONNECTIONS * ROUNDS * MESSAGE)


@case
def single_requests_start_nothing():
    """Connections that are too short to gain start no thread at either end."""
    needs_library()
    needs_spares()
    server = Peer()
    port = server.listen()
    with server.doing(serve, 300, wait_in_call, 1):
        ask(port, 300, rounds=1)
    equal(our_threads(os.getpid()) + our_threads(server.process.pid), [])


@case
@leaves_bytes_unread
def are_given_back():
    """Once the connections stop, the spares go, and so do both threads."""
    needs_library()
    _, server = short_connections()
    for pid in os.getpid(), server.process.pid:
        eventually(lambda: (rings(pid), our_threads(pid)), (0, []))
