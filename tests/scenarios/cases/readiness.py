"""select, poll and epoll."""

import ctypes
import os
import resource
import select
import socket
import time
from errno import EEXIST, EINVAL, ENOENT
from select import (
    EPOLLET, EPOLLEXCLUSIVE, EPOLLHUP, EPOLLIN, EPOLLONESHOT, EPOLLOUT, EPOLLRDHUP, POLLIN, POLLOUT,
)  # fmt: skip

from harness import (
    SOON, STALL, End, case, connect, equal, expect_event, fails, hand_back, lasts,
    leaves_bytes_unread, libc, poll, still_accelerated, watch,
)  # fmt: skip


@case
def select_and_poll():
    """select and poll time out when idle, wake on data, and report only what is ready."""
    end, peer = connect()
    idle, _ = os.pipe()
    equal(select.select([end, idle], [end], [end], 0), ([], [end], []))
    with lasts(SOON):
        equal(select.select([end, idle], [], [], SOON), ([], [], []))
    with peer.doing(End.send, 10, after=SOON):
        equal(select.select([end, idle], [], [end]), ([end], [], []))
    equal(poll(end, POLLIN | POLLOUT, 0), POLLIN | POLLOUT)
    end.expect(10)
    with lasts(SOON):
        equal(poll(end, POLLIN, SOON), 0)
    with peer.doing(End.send, 10, after=SOON):
        equal(poll(end, POLLIN), POLLIN)
    end.expect(10)
    still_accelerated(end, peer, lambda: select.select([end], [], []))
    still_accelerated(end, peer, lambda: equal(poll(end, POLLIN), POLLIN))


@case
def epoll_level_triggered():
    """A level-triggered socket is reported for as long as bytes are unread, and no longer."""
    end, peer = connect()
    epoll = watch(end, EPOLLIN)
    with peer.doing(End.send, 100, after=SOON):
        expect_event(epoll, end, EPOLLIN)
    end.expect(99)
    expect_event(epoll, end, EPOLLIN)
    end.expect(1)
    before = time.process_time()
    with lasts(STALL):
        equal(epoll.poll(STALL), [])
    assert time.process_time() - before < STALL / 5, "an idle wait used the CPU"
    still_accelerated(end, peer, lambda: expect_event(epoll, end, EPOLLIN))


@case
def epoll_edge_triggered():
    """An edge-triggered socket is reported once for each arrival, even with older bytes unread."""
    end, peer = connect()
    epoll = watch(end, EPOLLIN | EPOLLET)
    for _ in range(2):
        peer.send(100)
        expect_event(epoll, end, EPOLLIN)
        equal(epoll.poll(0), [])
    equal(end.drain(socket.MSG_DONTWAIT), 200)
    equal(epoll.poll(SOON), [])
    still_accelerated(end, peer, lambda: expect_event(epoll, end, EPOLLIN))


@case
@leaves_bytes_unread
def epoll_oneshot():
    """EPOLLONESHOT reports once, then nothing until the socket is armed again."""
    end, peer = connect()
    epoll = watch(end, EPOLLIN | EPOLLONESHOT)

    def rearm_and_wait():
        epoll.modify(end, EPOLLIN | EPOLLONESHOT)
        expect_event(epoll, end, EPOLLIN)

    peer.send(100)
    expect_event(epoll, end, EPOLLIN)
    peer.send(100)
    equal(epoll.poll(STALL), [])
    rearm_and_wait()
    end.expect(200)
    still_accelerated(end, peer, rearm_and_wait)


@case
def epoll_hangup():
    """EPOLLRDHUP comes after the last byte is readable, and EPOLLHUP once both sides are shut."""
    end, peer = connect()
    epoll = watch(end, EPOLLRDHUP)
    peer.send(5000)
    equal(epoll.poll(0), [])
    with peer.doing(End.shutdown, after=SOON):
        expect_event(epoll, end, EPOLLRDHUP)
    equal(end.unread(), 5000)
    end.shutdown()
    epoll.modify(end, EPOLLIN | EPOLLRDHUP)
    expect_event(epoll, end, EPOLLIN | EPOLLRDHUP | EPOLLHUP)
    equal(end.drain(), 5000)


@case
def epoll_control_errors():
    """epoll_ctl gives ENOENT, EEXIST, and EINVAL for changing an EPOLLEXCLUSIVE registration."""
    end, peer = connect()
    epoll = select.epoll()
    with fails(ENOENT):
        epoll.modify(end, EPOLLIN)
    with fails(ENOENT):
        epoll.unregister(end)
    epoll.register(end, EPOLLOUT)
    with fails(EEXIST):
        epoll.register(end, EPOLLIN)
    expect_event(epoll, end, EPOLLOUT)
    epoll.unregister(end)
    equal(epoll.poll(0), [])
    epoll.register(end, EPOLLIN | EPOLLEXCLUSIVE)
    with fails(EINVAL):
        epoll.modify(end, EPOLLIN)
    still_accelerated(end, peer, lambda: expect_event(epoll, end, EPOLLIN))


@case
def epoll_nested():
    """An epoll descriptor is itself readable exactly while one of its members is ready."""
    end, peer = connect()
    inner = watch(end, EPOLLIN)
    outer = watch(inner, EPOLLIN)
    with peer.doing(End.send, 100, after=SOON):
        expect_event(outer, inner, EPOLLIN)
    equal(poll(inner, POLLIN), POLLIN)
    expect_event(inner, end, EPOLLIN)
    end.expect(100)
    equal(outer.poll(SOON), [])


@case
def epoll_forgets_closed_socket():
    """close takes a socket out of the set at once, whatever was unread or unsent."""
    end, peer = connect()
    epoll = watch(end, EPOLLIN | EPOLLOUT)
    peer.send(100)
    end.fill()
    equal(len(epoll.poll()), 1)
    end.close()
    equal(epoll.poll(SOON), [])


@case
def busy_socket_starves_nobody():
    """A pipe and an eventfd are reported promptly beside a socket that is always ready."""
    end, peer = connect()
    source, sink = os.pipe()
    counter = os.eventfd(0)
    epoll, poller = select.epoll(), select.poll()
    for file in (end, source, counter):
        epoll.register(file, EPOLLIN)
        poller.register(file, POLLIN)
    for wait in (epoll.poll, poller.poll):
        waiting = {end.fileno(), source, counter}
        peer.send(1)
        wait()
        os.write(sink, b".")
        os.eventfd_write(counter, 1)
        with lasts(0):
            while waiting:
                waiting -= {fd for fd, _ in wait()}
                peer.send(1)
                end.expect(1)
        end.expect(1)
        os.read(source, 1)
        os.eventfd_read(counter)
    still_accelerated(end, peer, epoll.poll)


@case
@leaves_bytes_unread
def backpressure():
    """A full socket stops being writable, and becomes writable when the peer reads."""
    end, peer = connect()
    epoll = watch(end, EPOLLOUT)
    total = end.fill(settle=STALL)
    equal(epoll.poll(0), [])
    with peer.doing(End.expect, total, after=SOON):
        expect_event(epoll, end, EPOLLOUT)
        equal(poll(end, POLLOUT), POLLOUT)
    still_accelerated(end, peer)
    expect_event(epoll, end, EPOLLOUT)


@case
def select_with_oversized_count():
    """select may be given the descriptor limit with a set of the usual size."""
    end, peer = connect()
    beyond = b"\xff" * 4096
    memory = ctypes.create_string_buffer((1 << end.fileno()).to_bytes(128, "little") + beyond)
    count = min(resource.getrlimit(resource.RLIMIT_NOFILE)[0], 8 * len(beyond))
    peer.send(10)
    equal(libc.select(count, memory, None, None, None), 1)
    equal(memory.raw[128:-1], beyond)
    end.expect(10)
    still_accelerated(end, peer)


@case
def epoll_reports_a_socket_once():
    """One epoll_wait never names a socket twice, whichever path its bytes take meanwhile."""
    server, pairs, epoll = End(), {}, select.epoll()
    port = server.listen()
    for _ in range(40):
        client, accepted = End(), End()
        client.dial(port)
        accepted.accept(server.listener)
        epoll.register(accepted, EPOLLIN)
        pairs[accepted.fileno()] = client, accepted
    for turn in range(300):
        if turn % 50 == 49:
            hand_back()
        for client, _ in pairs.values():
            client.send(8)
        for _ in range(10):
            ready = [fd for fd, _ in epoll.poll(0)]
            equal(len(ready), len(set(ready)))
        for _, accepted in pairs.values():
            accepted.expect(8)
