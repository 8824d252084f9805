"""Calls that never wait on TCP do not wait for a stopped peer."""

import os
import socket
import time

from harness import (
    BURST, MESSAGE, STALL, Child, End, accelerated, ask_others, connect_many, equal,
)  # fmt: skip
from rings import (
    SMALL, administer, promptly, read_to_end, resume, stalling_case, stop, with_unread,
)  # fmt: skip

# So many that even a short wait on each adds up to more than promptly() allows.
SOCKETS = 30
LATE = 100


def on_others(first, function, *args):
    return [function(end, *args) for end in first.others]


def beside_stopped_peer():
    """Non-blocking connections with MESSAGE bytes unread each way, in rings, and LATE more sent."""
    ends, peer = connect_many(SOCKETS)
    unread = 0

    def leave_unread():
        nonlocal unread
        if unread:
            peer.call(on_others, End.expect, unread)
            with peer.doing(ask_others, BURST):
                for end in ends:
                    end.expect(unread)
                    end.answer(BURST, MESSAGE)
        peer.call(on_others, End.send, MESSAGE)
        for end in ends:
            end.send(MESSAGE)
        unread = MESSAGE

    accelerated(leave_unread, 32 * MESSAGE)
    stop(peer)
    with promptly():
        for end in ends:
            end.sock.setblocking(False)
            end.send(LATE)
    return ends, peer


def call_on_each(call, ending, *, after_fork=False):
    ends, peer = beside_stopped_peer()
    if after_fork:
        Child(lambda: None).join()
    with promptly() as look_at_clock:
        for end in ends:
            call(end)
            look_at_clock()
    resume(peer)
    for count, how in peer.call(on_others, read_to_end):
        equal((count, how), (MESSAGE + LATE, ending))


def read_and_close(end):
    end.expect(MESSAGE)
    end.close()


@stalling_case
def close():
    """close returns at once, and the peer later gets every byte and EOF."""
    call_on_each(read_and_close, "EOF")


@stalling_case
def close_with_unread():
    """With bytes unread it does too, and the peer gets every byte and a reset."""
    call_on_each(End.close, "reset")


@stalling_case
def close_after_fork():
    """So it does for a socket that was open during a fork."""
    call_on_each(End.close, "reset", after_fork=True)


def read_after_a_pause(end):
    time.sleep(STALL)
    return read_to_end(end)


@stalling_case
def close_after_fork_on_a_slow_path():
    """The peer gets that reset also where TCP's answers take time, as between hosts."""
    end, peer = with_unread(SMALL)
    Child(lambda: None).join()
    # One such message empties the bucket, so what follows it waits.
    shaper = f"tbf rate 200kbit burst {SMALL + 80} latency 1s"
    administer("tc", "qdisc", "add", "dev", "lo", "root", *shaper.split())
    with peer.stopped():
        end.close()
        time.sleep(STALL)
    equal(peer.call(read_after_a_pause), (0, "reset"))


@stalling_case
def shutdown_writing():
    """shutdown(SHUT_WR) returns at once."""
    call_on_each(End.shutdown, "EOF")


@stalling_case
def shutdown_both():
    """shutdown(SHUT_RDWR) returns at once, and leaves what had arrived."""

    def shut_and_read(end):
        end.shutdown(socket.SHUT_RDWR)
        end.expect(MESSAGE)

    call_on_each(shut_and_read, "EOF")


@stalling_case
def close_duplicate_and_read():
    """Closing a duplicate returns at once, and a non-blocking read then finds its bytes."""

    def close_both(end):
        os.close(os.dup(end.fileno()))
        read_and_close(end)

    call_on_each(close_both, "EOF")
