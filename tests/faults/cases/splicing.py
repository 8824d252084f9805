"""splice between a pipe and a leased socket, in both directions."""

import os
import select
from errno import EAGAIN, EBADF, EINVAL, EPIPE

from harness import (
    KB, MB, MESSAGE, End, Peer, Task, accelerated, case, connect, equal, fails, hand_back, poll,
    still_accelerated,
)  # fmt: skip
from rings import hand_back_there, splice_out, stalling_case


def splice_in(end, size):
    """Sends `size` bytes, of which a blocking splice takes all that are in the pipe."""
    source, sink = os.pipe()
    while size:
        count = os.write(sink, end.take(min(size, 60 * KB)))
        equal(os.splice(source, end.fileno(), MB), count)
        size -= count
    os.close(source)
    os.close(sink)


@case
def uses_the_rings():
    """A connection that only ever splices leaves TCP."""
    end, peer = End(), Peer()
    peer.dial(end.listen())
    end.accept()

    def round_trips():
        with peer.doing(End.answer, 16, MESSAGE):
            for _ in range(16):
                splice_in(end, MESSAGE)
                splice_out(end, MESSAGE)

    accelerated(round_trips, 32 * MESSAGE)


@stalling_case
def through_hand_backs():
    """Every byte keeps its place while rings fill, grow and end."""
    end, peer = connect()
    for turn in range(20):
        with peer.doing(End.expect, MB):
            writer = Task(splice_in, end, MB)
            hand_back() if turn % 2 else None
            writer.join()
        with peer.doing(End.send, MB):
            splice_out(end, MB)
        peer.call(hand_back_there) if turn % 3 == 0 else None


@case
def waits_and_refusals():
    """An empty or full pipe, the wrong end of one, and its end are treated as on TCP."""
    end, peer = connect()
    source, sink = os.pipe()
    with fails(EAGAIN):
        os.splice(source, end.fileno(), 100, flags=os.SPLICE_F_NONBLOCK)
    with fails(EBADF):
        os.splice(sink, end.fileno(), 100)
    with fails(EBADF):
        os.splice(end.fileno(), source, 100)
    with fails(EINVAL):
        os.splice(os.open(os.devnull, os.O_RDONLY), end.fileno(), 100)
    writer = Task(os.splice, source, end.fileno(), 1000).blocked()
    os.write(sink, end.take(100))
    equal(writer.join(), 100)
    peer.expect(100)

    capacity = os.write(sink, bytes(64 * KB))
    peer.send(100)
    equal(poll(end, select.POLLIN), select.POLLIN)
    with fails(EAGAIN):
        os.splice(end.fileno(), sink, 100, flags=os.SPLICE_F_NONBLOCK)
    reader = Task(os.splice, end.fileno(), sink, 1000).blocked()
    os.read(source, capacity)
    equal(reader.join(), 100)
    end.check(os.read(source, 1000), 100)
    os.close(sink)
    equal(os.splice(source, end.fileno(), 100), 0)
    still_accelerated(end, peer)


@case
def a_pipe_without_a_reader():
    """The bytes stay in the socket."""
    end, peer = connect()
    source, sink = os.pipe()
    os.close(source)
    peer.send(100)
    with fails(EPIPE):
        os.splice(end.fileno(), sink, 100)
    end.expect(100)


def count_to_end(end):
    source, sink = os.pipe()
    total = 0
    while count := os.splice(end.fileno(), sink, MESSAGE):
        total += len(os.read(source, count))
    return total


@stalling_case
def several_readers():
    """Each byte goes to one of the threads that splice from a socket."""
    end, peer = connect()
    readers = [Task(count_to_end, end) for _ in range(3)]
    for _ in range(300):
        peer.send(8 * KB)
    peer.shutdown()
    equal(sum(reader.join() for reader in readers), 2400 * KB)
