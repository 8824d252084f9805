"""A blocked read or write finishes though another thread closes or replaces its descriptor."""

import os
import select
import socket

from harness import MB, SOON, Child, End, Peer, Task, case, connect, equal, hand_back, poll, variant
from rings import stalling_case

LONG = 20 * MB


def close(end):
    end.close()


def replace(end):
    """With a file that is never ready, and that must get none of the bytes."""
    end.stranger, silent = socket.socketpair()
    os.dup2(silent.fileno(), end.fileno(), inheritable=False)


def close_all(end):
    number = end.sock.detach()
    os.closerange(number, number + 1)


def close_and_hand_back(end):
    end.close()
    hand_back()


WAYS = close, replace, close_all, close_and_hand_back


@case
def read():
    """The read gets what comes later, and the connection ends only when the read has."""
    for way in WAYS:
        with variant(way.__name__):
            end, peer = connect()
            reader = Task(os.read, end.fileno(), 100).blocked()
            way(end)
            equal(peer.call(poll, select.POLLRDHUP, SOON), 0)
            peer.send(100)
            end.check(reader.join(), 100)
            peer.expect_eof()


def plain_connection():
    end, peer = End(), Peer(plain=True)
    peer.dial(end.listen())
    end.accept()
    return end, peer


@stalling_case
def write():
    """All of the write arrives, whether it began on a ring or on TCP."""
    for way, make in (*((way, connect) for way in WAYS), (close, plain_connection)):
        with variant((way.__name__, make.__name__)):
            end, peer = make()
            writer = Task(os.write, end.fileno(), end.take(LONG)).blocked()
            peer.expect(100)
            way(end)
            equal(peer.drain(), LONG - 100)
            equal(writer.join(), LONG)
            if way is replace:
                equal(poll(end.stranger, select.POLLIN, 0), 0)


@case
def with_a_duplicate_left():
    """The socket lives on under its other descriptor."""
    end, peer = connect()
    other = end.alias(os.dup(end.fileno()))
    reader = Task(os.read, end.fileno(), 100).blocked()
    end.close()
    peer.send(200)
    other.check(reader.join(), 100)
    other.expect(100)


@case
def a_child_does_not_hold_it():
    """A child that is forked after the close has no part in the socket."""
    end, peer = connect()
    reader = Task(os.read, end.fileno(), 100).blocked()
    end.close()
    source, sink = os.pipe()
    child = Child(os.read, source, 1)
    peer.send(100)
    end.check(reader.join(), 100)
    peer.expect_eof()
    os.write(sink, b".")
    child.join()
