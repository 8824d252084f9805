"""SO_RCVLOWAT, SO_PEEK_OFF, TCP_INQ and SO_ZEROCOPY, where the bytes lie in a ring."""

import select
import signal
import socket
import struct
import time
from contextlib import nullcontext
from errno import EAGAIN, ENOPROTOOPT, EOPNOTSUPP
from socket import IPPROTO_TCP, MSG_DONTWAIT, MSG_PEEK, SOL_SOCKET

from harness import (
    SOON, STALL, End, Peer, Task, case, connect, equal, eventually, expect_event, fails, pattern,
    poll, skip, stays_on_tcp, still_accelerated, warm_up, watch,
)  # fmt: skip
from rings import SMALL, promptly, resume, stalling_case, stop, with_unread

SO_PEEK_OFF, SO_ZEROCOPY, MSG_ZEROCOPY, TCP_INQ = 42, 60, 0x4000000, 36


def set_low_water(end, size):
    end.sock.setsockopt(SOL_SOCKET, socket.SO_RCVLOWAT, size)


@case
def low_water_mark():
    """Neither poll nor a blocking read is satisfied by less, and the rings stay in use."""
    end, peer = connect()
    set_low_water(end, 1000)
    still_accelerated(end, peer)
    epoll = watch(end, select.EPOLLIN)
    peer.send(600)
    eventually(end.unread, 600)
    equal((poll(end, select.POLLIN, 0), epoll.poll(0)), (0, []))
    peer.send(600)
    expect_event(epoll, end, select.EPOLLIN)
    end.expect(1200)
    reader = Task(end.sock.recv, 5000).blocked()
    peer.send(600)
    time.sleep(SOON)
    peer.send(600)
    end.check(reader.join(), 1200)
    peer.send(10)
    eventually(end.unread, 10)
    end.check(end.sock.recv(5000, MSG_DONTWAIT), 10)
    still_accelerated(end, peer)


@stalling_case
def low_water_mark_across_a_hand_back():
    """Bytes from before and after it make up the mark together."""
    end, peer = connect()
    set_low_water(end, 1000)
    reader = Task(end.sock.recv, 5000).blocked()
    peer.send(600)
    time.sleep(2 * STALL)
    peer.send(600)
    end.check(reader.join(), 1200)


@stalling_case
def signal_below_the_mark():
    """Even one that restarts calls ends a read that has some bytes."""
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.siginterrupt(signal.SIGALRM, False)
    for delay in SOON, 2 * STALL:
        end, peer = connect()
        set_low_water(end, 1000)
        reader = Task(end.sock.recv, 5000).blocked()
        peer.send(600)
        time.sleep(delay)
        reader.signal(signal.SIGALRM)
        end.check(reader.join(), 600)


@case
def lowering_the_mark_wakes():
    """A waiter hears of bytes that have become enough."""
    end, peer = connect()
    set_low_water(end, 1000)
    peer.send(600)
    waiter = Task(poll, end, select.POLLIN).blocked()
    set_low_water(end, 1)
    equal(waiter.join(), select.POLLIN)


@stalling_case
def peek_offset():
    """Peeks go on from one another and reads move the offset back, beside a stopped writer."""
    end, peer = with_unread(SMALL)
    start = end.received.value
    stop(peer)
    try:
        with promptly():
            end.sock.setsockopt(SOL_SOCKET, SO_PEEK_OFF, 10)
    except OSError as error:
        assert error.errno in (ENOPROTOOPT, EOPNOTSUPP), error
        resume(peer)
        skip("this kernel has no SO_PEEK_OFF for TCP")
    equal(end.sock.recv(100, MSG_PEEK), pattern(start + 10, 100))
    equal(end.sock.recv(100, MSG_PEEK), pattern(start + 110, 100))
    end.expect(50)
    equal(end.sock.getsockopt(SOL_SOCKET, SO_PEEK_OFF), 160)
    equal(end.sock.recv(SMALL, MSG_PEEK), pattern(start + 210, SMALL - 210))
    with fails(EAGAIN):
        end.sock.recv(1, MSG_PEEK | MSG_DONTWAIT)
    resume(peer)
    peer.send(100)
    equal(end.sock.recv(SMALL, MSG_PEEK), pattern(start + SMALL, 100))
    end.expect(SMALL + 50)


@stalling_case
def empty_peek_at_an_offset():
    """It needs a byte beyond the offset, and leaves the offset where it is."""
    end, peer = with_unread(SMALL)
    stop(peer)
    for offset in SMALL, 10:
        try:
            end.sock.setsockopt(SOL_SOCKET, SO_PEEK_OFF, offset)
        except OSError:
            resume(peer)
            skip("this kernel has no SO_PEEK_OFF for TCP")
        with fails(EAGAIN) if offset == SMALL else nullcontext():
            equal(end.sock.recvmsg(0, 0, MSG_PEEK | MSG_DONTWAIT)[0], b"")
        equal(end.sock.getsockopt(SOL_SOCKET, SO_PEEK_OFF), offset)
    end.expect(SMALL)
    resume(peer)


def read_with_hint(end, size):
    data, [(level, kind, hint)], flags, _ = end.sock.recvmsg(size, 64)
    end.check(data, size)
    equal((level, kind, flags), (IPPROTO_TCP, TCP_INQ, 0))
    return struct.unpack("i", hint)[0]


@case
def as_grpc_sets_them():
    """With SO_ZEROCOPY from the listener and TCP_INQ, each read says how much is left."""
    end, peer = End(), Peer()
    port = end.listen()
    end.listener.setsockopt(SOL_SOCKET, SO_ZEROCOPY, 1)
    peer.dial(port)
    end.accept()
    end.sock.setsockopt(IPPROTO_TCP, TCP_INQ, 1)
    warm_up(end, peer)
    peer.send(1000)
    equal([read_with_hint(end, size) for size in (300, 600)], [700, 100])
    equal(end.sock.recvmsg(1, 0, MSG_PEEK)[1:3], ([], socket.MSG_CTRUNC))
    equal(read_with_hint(end, 100), 0)
    still_accelerated(end, peer)
    peer.send(100)
    peer.shutdown()
    poll(end, select.POLLRDHUP)
    equal(read_with_hint(end, 100), 1)  # The end of the stream is still to be read.


@case
def a_zerocopy_send_keeps_it_on_tcp():
    """Its completion stays on the error queue through later traffic."""
    end, peer = connect()
    end.sock.setsockopt(SOL_SOCKET, SO_ZEROCOPY, 1)
    still_accelerated(end, peer)
    end.send(5000, MSG_ZEROCOPY)
    peer.expect(5000)
    stays_on_tcp(end, peer)
    equal(poll(end, 0), select.POLLERR)
