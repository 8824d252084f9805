"""A byte that could be read stays readable, whatever its writer does or suffers next."""

import os
import select
import socket
import time

from harness import STALL, Child, End, Peer, equal, eventually, expect_event, variant, watch
from rings import (
    LARGE, SMALL, expect_death, promptly, read_to_end, resume, splice_out, stalling_case, stop,
    terminate, unsent, with_unread,
)  # fmt: skip


def close_duplicate(end):
    os.close(os.dup(end.fileno()))


def set_user(_):
    os.seteuid(os.geteuid())


def set_low_water_mark(end):
    end.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, 10)


def peek_at_all(end):
    end.check(end.sock.recv(SMALL, socket.MSG_PEEK | socket.MSG_WAITALL), SMALL, peeked=True)


def fork(_):
    Child(lambda: None).join()


ORDINARY_CALLS = close_duplicate, set_user, set_low_water_mark, peek_at_all, fork


def large_messages(**options):
    """Several connections, since a hand-back may come sooner or later."""
    for _ in range(3):
        yield with_unread(LARGE, **options)


@stalling_case
def writer_stopped_then_killed():
    """No call that the reader makes between its writer's stop and death loses a byte."""
    for call in ORDINARY_CALLS:
        with variant(call.__name__):
            end, peer = with_unread(SMALL)
            stop(peer)
            call(end)
            peer.kill()
            expect_death(end, SMALL)


@stalling_case
def writer_dead():
    """Nor does a call after the writer's death."""
    for call in ORDINARY_CALLS:
        with variant(call.__name__):
            end, peer = with_unread(SMALL)
            terminate(peer)
            call(end)
            expect_death(end, SMALL)


@stalling_case
def splice_after_death():
    """splice reads what a dead writer left."""
    end, peer = with_unread(SMALL)
    terminate(peer)
    splice_out(end, SMALL)
    expect_death(end, 0)


@stalling_case
def child_reads_after_death():
    """A fork child reads what a dead writer left, and its parent does not get it again."""
    end, peer = with_unread(SMALL)
    terminate(peer)
    Child(end.expect, SMALL).join()
    expect_death(end, 0)


@stalling_case
def child_reads_while_stopped():
    """A child and its parent share what a stopped writer left."""
    end, peer = with_unread(SMALL)
    with peer.stopped(), promptly():
        Child(end.expect, 400).join()
        end.expect(SMALL - 400)
    peer.send(10)
    peer.close()
    equal(read_to_end(end), (10, "EOF"))


@stalling_case
def child_waits_in_inherited_sets():
    """Each epoll set shows a child what a stopped writer left, one with EPOLLONESHOT too."""
    end, peer = with_unread(SMALL)
    modes = select.EPOLLIN, select.EPOLLIN | select.EPOLLONESHOT
    sets = [watch(end, mode) for mode in modes]

    def wait_and_read():
        for epoll in sets:
            expect_event(epoll, end, select.EPOLLIN)
        end.expect(SMALL)

    with peer.stopped(), promptly():
        Child(wait_and_read).join()


@stalling_case
def close_with_unread_request():
    """A server that closes with a pipelined request unread does not take back its last reply."""
    for end, peer in large_messages(reader_is_peer=True):
        peer.send(10)
        eventually(end.unread, 10)
        end.close()
        equal(peer.call(read_to_end), (LARGE, "reset"))


@stalling_case
def linger_zero():
    """What FIONREAD has counted can be read after the writer closes with SO_LINGER 0."""
    for end, peer in large_messages(reader_is_peer=True):
        end.abort()
        equal(peer.call(read_to_end), (LARGE, "reset"))


@stalling_case
def fionread_never_falls():
    """FIONREAD does not fall while nobody reads."""
    for end, _ in large_messages():
        deadline = time.monotonic() + STALL
        while time.monotonic() < deadline:
            equal(end.unread(), LARGE)
            time.sleep(0.002)
        end.expect(LARGE)


@stalling_case
def peek_at_whole_message():
    """A peek with MSG_WAITALL sees all of a large message that has arrived."""
    for end, _ in large_messages():
        end.set_timeout(socket.SO_RCVTIMEO, 3)
        for _ in range(2):
            seen = end.sock.recv(LARGE, socket.MSG_PEEK | socket.MSG_WAITALL)
            end.check(seen, LARGE, peeked=True)
            time.sleep(STALL)
        end.expect(LARGE)


@stalling_case
def arrived_is_not_unsent():
    """The writer's SIOCOUTQ falls to 0 once a large message has arrived, though nobody reads it."""
    for end, peer in large_messages(reader_is_peer=True):
        time.sleep(STALL)
        eventually(lambda: unsent(end), 0)
        peer.expect(LARGE)


@stalling_case
def read_after_own_shutdown():
    """All of a large message that has arrived can be read after shutdown(SHUT_RDWR)."""
    for end, _ in large_messages():
        end.shutdown(socket.SHUT_RDWR)
        equal(read_to_end(end), (LARGE, "EOF"))


@stalling_case
def orderly_close_after_late_read():
    """A reader that has read everything closes with a FIN, however long the bytes had waited."""
    for end, peer in large_messages():
        time.sleep(STALL)
        end.expect(LARGE)
        end.close()
        equal(peer.call(read_to_end), (0, "EOF"))


@stalling_case
def passed_on_after_late_read():
    """A plain process that is given the socket goes on at the very next byte."""
    heir = Peer(plain=True)
    for end, peer in large_messages():
        time.sleep(STALL)
        end.expect(LARGE - SMALL)
        heir.adopt(end)
        end.close()
        peer.close()
        equal(heir.call(read_to_end), (SMALL, "EOF"))


@stalling_case
def passed_on_without_writer():
    """With the writer stopped or dead, such a process gets the bytes or a reset, never less."""
    heir = Peer(plain=True)
    for fate in ("dead", "stopped, then killed", "stopped, then resumed"):
        with variant(fate):
            end, peer = with_unread(SMALL)
            peer.kill() if fate == "dead" else stop(peer)
            heir.adopt(end)
            end.close()
            if fate.endswith("killed"):
                peer.kill()
            elif fate.endswith("resumed"):
                resume(peer)
                peer.call(End.close)
            count, ending = heir.call(read_to_end)
            assert count == SMALL or ending == "reset", f"EOF after {count} bytes"
