"""Every way to ask about unread bytes gives one answer, before, during and after a hand-back."""

import select
import socket
import time

import harness
from harness import SOON, STALL, End, equal, eventually, poll, variant
from rings import (
    LARGE, SMALL, hand_back_there, promptly, read_to_end, splice_out, stalling_case, unsent,
    with_unread,
)  # fmt: skip

EVENTS = select.POLLIN | select.POLLRDHUP


def error_of(end):
    return end.sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)


def peek(end):
    try:
        data = end.sock.recv(2 * LARGE, socket.MSG_PEEK | socket.MSG_DONTWAIT)
    except BlockingIOError:
        return 0
    assert data, "a peek gave end of stream"
    end.check(data, peeked=True)
    return len(data)


def shows(end, size):
    seen = {"FIONREAD": end.unread(), "peek": peek(end), "poll": poll(end, EVENTS, 0)}
    equal(seen, {"FIONREAD": size, "peek": size, "poll": select.POLLIN if size else 0})
    equal(error_of(end), 0)


def keeps(check, seconds):
    deadline = time.monotonic() + seconds
    check()
    while time.monotonic() < deadline:
        check()


def each_size(**options):
    for size in (SMALL, LARGE):
        yield size, *with_unread(size, **options)


def read_in_steps(end, peer, size):
    """Bytes that TCP brings a second time must not show, nor hide the ones that follow."""
    for part in (1, size // 2, size - size // 2 - 1):
        end.expect(part)
        size -= part
        keeps(lambda: shows(end, size), SOON)
        equal(peer.call(unsent), 0)
    peer.send(10)
    eventually(end.unread, 10)
    shows(end, 10)
    peer.close()
    equal(read_to_end(end), (10, "EOF"))


@stalling_case
def reader_during_hand_back():
    """FIONREAD, a peek, poll, SO_ERROR and read agree while the writer hands back."""
    for size, end, peer in each_size():
        with variant(size):
            shows(end, size)
            with peer.doing(hand_back_there, after=SOON / 3):
                keeps(lambda: shows(end, size), STALL)
            read_in_steps(end, peer, size)


@stalling_case
def reader_after_own_hand_back():
    """They agree after the reader has handed back."""
    for size, end, peer in each_size():
        with variant(size):
            harness.hand_back()
            keeps(lambda: shows(end, size), STALL)
            read_in_steps(end, peer, size)


@stalling_case
def reader_beside_stopped_writer():
    """They agree while the writer is stopped, and when it continues."""
    for size, end, peer in each_size():
        with variant(size):
            with peer.stopped():
                keeps(lambda: shows(end, size), STALL)
                end.expect(100)
                shows(end, size - 100)
            keeps(lambda: shows(end, size - 100), STALL)
            read_in_steps(end, peer, size - 100)


@stalling_case
def writer_during_hand_back():
    """Once SIOCOUTQ has fallen to 0, sending the same bytes again does not raise it."""
    for size, end, peer in each_size(reader_is_peer=True):
        with variant(size):
            eventually(lambda: unsent(end), 0)
            with peer.doing(hand_back_there, after=SOON / 3):
                keeps(lambda: equal((unsent(end), error_of(end)), (0, 0)), STALL)
            peer.call(shows, size)
            peer.expect(size)


@stalling_case
def writer_beside_stopped_reader():
    """Nor does it rise while the reader is stopped."""
    for size, end, peer in each_size(reader_is_peer=True):
        with variant(size):
            eventually(lambda: unsent(end), 0)
            with peer.stopped():
                keeps(lambda: equal((unsent(end), error_of(end)), (0, 0)), 2 * STALL)
            peer.call(shows, size)
            peer.expect(size)


@stalling_case
def reset_comes_after_the_bytes():
    """After a reset, poll shows the error at once, but reads give every byte before it."""
    for size, end, peer in each_size():
        with variant(size):
            peer.abort()
            equal(poll(end, 0), select.POLLERR | select.POLLHUP)
            equal((end.unread(), peek(end)), (size, size))
            equal(read_to_end(end), (size, "reset"))
            equal(error_of(end), 0)


@stalling_case
def taking_the_error_keeps_the_bytes():
    """SO_ERROR reports a reset once, and leaves what had arrived."""
    for size, end, peer in each_size():
        with variant(size):
            peer.abort()
            poll(end, 0)
            assert error_of(end), "SO_ERROR is 0 after a reset"
            equal((error_of(end), end.unread()), (0, size))
            equal(read_to_end(end), (size, "EOF"))


@stalling_case
def splice_from_ring():
    """splice reads bytes whose writer is stopped, in turn with read."""
    for size, end, peer in each_size():
        with variant(size):
            with peer.stopped(), promptly():
                end.expect(10)
                splice_out(end, size - 110)
                shows(end, 100)
            read_in_steps(end, peer, 100)


@stalling_case
def splice_from_tail():
    """splice reads across a hand-back: the bytes from before it once, and then the later ones."""
    for size, end, peer in each_size():
        with variant(size):
            peer.call(hand_back_there)
            with peer.stopped(), promptly():
                splice_out(end, size - 100)
                shows(end, 100)
            with peer.doing(End.send, LARGE):
                splice_out(end, 100 + LARGE)
            peer.close()
            equal(read_to_end(end), (0, "EOF"))


@stalling_case
def splice_before_reset():
    """splice reads what had arrived before a reset."""
    for size, end, peer in each_size():
        with variant(size):
            peer.abort()
            poll(end, 0)
            splice_out(end, size)
            equal(read_to_end(end), (0, "reset"))
