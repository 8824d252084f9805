"""A peer's death shows to the very next call, without help from another thread."""

import os
import select
import signal
import socket
import time
from errno import ECONNRESET, EPIPE

from harness import (
    BURST, MESSAGE, PATIENCE, Child, End, Peer, accelerated, equal, fails, skip, variant, warm_up,
    watch,
)  # fmt: skip
from rings import ROOMY, grow_ring, needs_mapped_rings, read_to_end, stalling_case

# Whether another thread would notice in time is a race, so each of many must be won.
DEATHS = 150


def echo(port):
    end = End()
    end.dial(port)
    while True:
        end.answer(1, MESSAGE)


def after_each_death(check):
    needs_mapped_rings()
    first = End()
    port = first.listen()
    for number in range(DEATHS):
        child, end = Child(echo, port), End()
        end.accept(first.listener)
        accelerated(lambda: end.ask(BURST, MESSAGE), 2 * BURST * MESSAGE)
        with variant(f"death {number}"):
            check(end, lambda: (os.kill(child.pid, signal.SIGKILL), os.waitpid(child.pid, 0)))
        end.close()


@stalling_case
def peek_sees_it():
    """A peek that does not wait gives EOF once the peer is reaped, as a pool's check expects."""

    def check(end, kill_and_reap):
        kill_and_reap()
        equal(end.sock.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT), b"")

    after_each_death(check)


@stalling_case
def epoll_sees_it():
    """epoll_wait without a timeout reports it."""

    def check(end, kill_and_reap):
        events = select.EPOLLIN | select.EPOLLRDHUP
        with watch(end, events) as epoll:
            kill_and_reap()
            equal(epoll.poll(0), [(end.fileno(), events)])

    after_each_death(check)


@stalling_case
def second_write_fails():
    """Of two writes, one fails."""

    def check(end, kill_and_reap):
        kill_and_reap()
        with fails(EPIPE, ECONNRESET):
            for _ in range(2):
                end.sock.send(b".")

    after_each_death(check)


def connect_in_real_time():
    """This thread then has a core to itself: the library's thread inherits it, and must wait."""
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        skip("needs two cores")
    end, peer = End(), Peer()
    os.sched_setaffinity(peer.process.pid, cores[:1])
    os.sched_setaffinity(0, cores[-1:])
    try:
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(10))
    except PermissionError:
        skip("SCHED_FIFO is not allowed")
    end.dial(peer.listen())
    peer.accept()
    warm_up(end, peer)
    return end, peer


@stalling_case
def real_time_reader():
    """A SCHED_FIFO thread that never sleeps gets EOF as soon as it has reaped its peer."""
    needs_mapped_rings()
    end, peer = connect_in_real_time()
    peer.process.kill()
    deadline = time.monotonic() + PATIENCE
    while peer.process.poll() is None:
        assert time.monotonic() < deadline, "the peer does not die"
    equal(end.sock.recv(1, socket.MSG_DONTWAIT), b"")


@stalling_case
def real_time_writer():
    """Such a thread gets rid of 1.5 MB for a stopped peer without an EAGAIN."""
    end, peer = connect_in_real_time()
    grow_ring(end, peer)
    with peer.stopped():
        left = ROOMY
        while left:
            left -= end.send_some(left, socket.MSG_DONTWAIT)
    os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
    end.close()
    equal(peer.call(read_to_end), (ROOMY, "EOF"))
