"""epoll sets that overlap, nest, change during a wait, or outlast a change of path."""

import os
import select
import socket
import time
from errno import EEXIST, ENOENT
from select import EPOLLET, EPOLLIN, EPOLLONESHOT, EPOLLOUT, EPOLLRDHUP, POLLIN

from harness import (
    BURST, MESSAGE, PATIENCE, SOON, STALL, Child, End, Peer, Task, accelerated, burst, case,
    connect, equal, eventually, expect_event, fails, hand_back, invite_upgrade, leaves_bytes_unread,
    poll, still_accelerated, variant, watch, woken,
)  # fmt: skip


def connect_cold():
    end, peer = End(), Peer()
    peer.dial(end.listen())
    end.accept()
    return end, peer


@case
def one_socket_in_two_sets():
    """Each set that holds a socket reports it by its own rules."""
    end, peer = connect()
    level, edge = watch(end, EPOLLIN), watch(end, EPOLLIN | EPOLLET)
    sleepers = [Task(expect_event, epoll, end, EPOLLIN).blocked() for epoll in (level, edge)]
    peer.send(100)
    for sleeper in sleepers:
        sleeper.join()
    expect_event(level, end, EPOLLIN)
    end.expect(100)

    def wait_in_both():
        expect_event(edge, end, EPOLLIN)
        expect_event(level, end, EPOLLIN)

    still_accelerated(end, peer, wait_in_both)
    edge.close()
    still_accelerated(end, peer, lambda: expect_event(level, end, EPOLLIN))


@case
def waiting_on_a_set():
    """poll, select and outer sets wake for a set's socket, though they were set up before it."""
    end, peer = connect_cold()
    inner = select.epoll()
    outer = watch(inner, EPOLLIN)
    outermost = watch(outer, EPOLLIN)
    outer_edge = watch(inner, EPOLLIN | EPOLLET)
    inner.register(end, EPOLLIN)
    waits = {
        "poll": lambda timeout: poll(inner, POLLIN, timeout),
        "select": lambda timeout: select.select([inner], [], [], timeout)[0],
        "outer": outer.poll,
        "outermost": outermost.poll,
        "edge": outer_edge.poll,
    }
    for name, wait in waits.items():

        def wait_outside_then_inside():
            with woken():
                assert wait(PATIENCE), "the wait timed out"
            equal(inner.poll(0), [(end.fileno(), EPOLLIN)])

        with variant(name):
            still_accelerated(end, peer, wait_outside_then_inside)
            assert not wait(SOON), "an idle set is readable"
            with peer.doing(End.send, 100, after=SOON):
                wait_outside_then_inside()
            end.expect(100)


@case
def control_during_wait():
    """What one thread adds, changes or removes takes effect in another thread's wait."""
    end, peer = connect()
    epoll = select.epoll()
    peer.send(100)
    sleeper = Task(expect_event, epoll, end, EPOLLIN).blocked()
    epoll.register(end, EPOLLIN)
    sleeper.join()
    end.expect(100)

    sleeper = Task(expect_event, epoll, end, EPOLLOUT).blocked()
    epoll.modify(end, EPOLLOUT)
    sleeper.join()

    for epoll in (epoll, watch(end, 0)):
        epoll.unregister(end)
        sleeper = Task(expect_event, epoll, end, EPOLLIN).blocked()
        epoll.register(end, EPOLLIN)
        with peer.doing(End.send, 100, after=SOON):
            sleeper.join()
        end.expect(100)

    counter = os.eventfd(1)
    sleeper = Task(epoll.poll).blocked()
    epoll.unregister(end)
    peer.send(100)
    time.sleep(SOON)
    epoll.register(counter, EPOLLIN)
    equal(sleeper.join(), [(counter, EPOLLIN)])
    end.expect(100)
    still_accelerated(end, peer)


@case
def control_during_outer_wait():
    """Adding a ready socket to a set wakes a thread that polls the set."""
    end, peer = connect()
    epoll = select.epoll()
    peer.send(100)
    sleeper = Task(poll, epoll, POLLIN).blocked()
    epoll.register(end, EPOLLIN)
    equal(sleeper.join(), POLLIN)


@case
def duplicated_members():
    """Copies of a socket are separate members, which stay until the last copy is closed."""
    end, peer = connect()
    copy = end.alias(os.dup(end.fileno()))
    first, second = end.fileno(), copy.fileno()
    epoll = watch(end, EPOLLIN)
    with fails(ENOENT):
        epoll.unregister(copy)
    epoll.register(copy, EPOLLIN)
    both = [(first, EPOLLIN), (second, EPOLLIN)]

    def wait_for_both():
        epoll.poll()
        equal(sorted(epoll.poll()), both)

    still_accelerated(end, peer, wait_for_both)
    end.close()
    burst(copy, peer, wait_for_both)
    epoll.unregister(copy)
    peer.send(100)
    equal(epoll.poll(), [(first, EPOLLIN)])
    copy.close()
    equal(epoll.poll(SOON), [])


@case
def duplicated_set():
    """A copy of an epoll descriptor is the same set, and a new set at its number is empty."""
    end, peer = connect()
    original = watch(end, EPOLLIN)
    number = original.fileno()
    copy = select.epoll.fromfd(os.dup(number))
    with fails(EEXIST):
        copy.register(end, EPOLLIN)
    original.close()
    fresh = select.epoll()
    equal(fresh.fileno(), number)

    def wait():
        expect_event(copy, end, EPOLLIN)
        equal(fresh.poll(0), [])

    still_accelerated(end, peer, wait)


@case
def inherited_set():
    """A child waits in its parent's set, and the parent does so again afterwards."""
    end, peer = connect()
    epoll = watch(end, EPOLLIN)

    def take_turn():
        expect_event(epoll, end, EPOLLIN)
        end.expect(100)
        equal(epoll.poll(0), [])

    for delay in (0, SOON):
        with peer.doing(End.send, 100, after=delay):
            Child(take_turn).join()
        still_accelerated(end, peer, lambda: expect_event(epoll, end, EPOLLIN))

    # There is one set, so what the child changes holds for the parent.
    Child(epoll.modify, end, EPOLLOUT).join()
    expect_event(epoll, end, EPOLLOUT)
    invite_upgrade(end, peer)
    expect_event(epoll, end, EPOLLOUT)
    Child(epoll.unregister, end).join()
    peer.send(100)
    equal(epoll.poll(SOON), [])


@case
def registered_before_connect():
    """A socket that joined a set before a non-blocking connect reports the connect, then data."""
    for mode in (0, EPOLLET):
        end, peer = End(), Peer()
        end.sock = socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        epoll = watch(end, EPOLLIN | EPOLLOUT | EPOLLRDHUP | mode)
        address = ("127.0.0.1", peer.listen())
        end.sock.connect_ex(address)
        expect_event(epoll, end, EPOLLOUT)
        equal(end.sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR), 0)
        peer.accept()
        end.received.value = peer.positions()[0]

        def wait_until_readable():
            while not (events := dict(epoll.poll(PATIENCE))[end.fileno()]) & EPOLLIN:
                os.sched_yield()
            equal(events, EPOLLIN | EPOLLOUT)

        still_accelerated(end, peer, wait_until_readable)


@case
def oneshot_across_changes():
    """A spent EPOLLONESHOT stays spent through upgrade and hand-back; an armed one stays armed."""
    end, peer = connect_cold()
    epoll = watch(end, EPOLLIN | EPOLLONESHOT)

    def fires_once():
        peer.send(100)
        expect_event(epoll, end, EPOLLIN)
        equal(epoll.poll(0), [])

    def stays_quiet():
        equal(poll(end, POLLIN), POLLIN)
        equal(epoll.poll(0), [])

    def rearm_and_wait():
        epoll.modify(end, EPOLLIN | EPOLLONESHOT)
        expect_event(epoll, end, EPOLLIN)

    # The library can take a one-shot over from the kernel only when it is armed again.
    fires_once()
    end.expect(100)
    invite_upgrade(end, peer, stays_quiet)
    still_accelerated(end, peer, rearm_and_wait)
    still_accelerated(end, peer, stays_quiet)
    hand_back()
    burst(end, peer, stays_quiet)
    still_accelerated(end, peer, stays_quiet)

    epoll.modify(end, EPOLLIN | EPOLLONESHOT)
    hand_back()
    fires_once()
    end.expect(100)

    still_accelerated(end, peer, rearm_and_wait)
    epoll.modify(end, EPOLLIN | EPOLLONESHOT)
    fires_once()
    hand_back()
    stays_quiet()
    peer.close()
    equal(epoll.poll(SOON), [])


@case
def edges_across_changes():
    """No edge is lost in an upgrade or a hand-back, whichever end asks for it."""
    expect_edges_across(lambda _: hand_back(), lambda peer: peer.call(hand_back_there))


@case
@leaves_bytes_unread
def edges_across_a_pause():
    """Nor is one lost when the reader leaves its bytes unread for a while."""
    expect_edges_across(lambda _: time.sleep(STALL))


def expect_edges_across(*changes):
    end, peer = connect_cold()
    epoll = watch(end, EPOLLIN | EPOLLET)

    def round_trips():
        with peer.doing(End.answer, BURST, MESSAGE):
            for _ in range(BURST):
                end.send(MESSAGE)
                drain_by_edges(MESSAGE)

    def drain_by_edges(size):
        while size:
            expect_event(epoll, end, EPOLLIN)
            size -= end.drain(socket.MSG_DONTWAIT)

    for change in changes:
        accelerated(round_trips, 2 * BURST * MESSAGE, within=PATIENCE)
        peer.send(1000)
        change(peer)
        peer.send(1000)
        drain_by_edges(2000)


def hand_back_there(_):
    hand_back()


@case
def writable_edge():
    """After EAGAIN, an edge-triggered writer is told when there is room again."""
    end, peer = connect()
    epoll = watch(end, EPOLLOUT | EPOLLET)
    expect_event(epoll, end, EPOLLOUT)
    equal(epoll.poll(0), [])

    def stream():
        left = 8_000_000
        with peer.doing(End.expect, left):
            while left:
                try:
                    left -= end.send_some(min(left, 500_000), socket.MSG_DONTWAIT)
                except BlockingIOError:
                    expect_event(epoll, end, EPOLLOUT)

    accelerated(stream, 8_000_000, within=PATIENCE)


@case
@leaves_bytes_unread
def readable_means_readable():
    """Bytes that were reported readable can be read without waiting, however much later."""
    end, peer = connect()
    epoll = watch(end, EPOLLIN)
    peer.send(10_000)
    eventually(end.unread, 10_000)
    limit = time.monotonic() + STALL
    while time.monotonic() < limit:
        equal(epoll.poll(0), [(end.fileno(), EPOLLIN)])
        equal(end.unread(), 10_000)
        end.check(end.sock.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT), 1, peeked=True)
    equal(end.drain(socket.MSG_DONTWAIT), 10_000)
