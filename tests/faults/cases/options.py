"""Options, flags and locks have the effect on a leased socket that they have on TCP."""

import ctypes
import fcntl
import os
import select
import socket
import struct
import time
from errno import EACCES, EAGAIN, ENOSYS

from harness import (
    CHECKING, KB, MESSAGE, PATIENCE, Child, End, Peer, case, connect, equal, fails, libc,
    loopback_bytes, poll, run_alone, skip, stays_on_tcp, still_accelerated, variant, warm_up,
)  # fmt: skip
from rings import resume, set_sysctl, stalling_case, stop

IP_MTU = 14
SIOCOUTQNSD = 0x894B
SO_ATTACH_FILTER = 26
FLOCK = struct.Struct("hhqqi4x")


def set_tcp(end, name, value):
    end.sock.setsockopt(socket.IPPROTO_TCP, name, value)


def hold_back(end, how, size):
    if how == "cork":
        set_tcp(end, socket.TCP_CORK, 1)
    equal(end.sock.send(end.take(size), socket.MSG_MORE if how == "more" else 0), size)


@case
def path_mtu_after_the_route_is_dropped():
    """IP_TOS drops the socket's route, and traffic on a ring brings IP_MTU back as TCP's does."""
    end, peer = connect()
    mtu = end.sock.getsockopt(socket.IPPROTO_IP, IP_MTU)
    end.sock.setsockopt(socket.IPPROTO_IP, socket.IP_TOS, 0x10)
    still_accelerated(end, peer)
    equal(end.sock.getsockopt(socket.IPPROTO_IP, IP_MTU), mtu)


@case
def held_back_bytes_come_with_the_rest():
    """TCP_CORK and MSG_MORE keep a header from the reader until the body follows."""
    end, peer = connect()
    for how in ("cork", "more"):
        with variant(how):
            start = time.monotonic()
            hold_back(end, how, 100)
            arrived = peer.unread()
            # TCP itself gives up after 200 ms.
            assert arrived == 0 or time.monotonic() - start > 0.14, f"{arrived} bytes came early"
            end.send(900)
            set_tcp(end, socket.TCP_CORK, 0)
            peer.expect(1000)
            still_accelerated(end, peer)


@case
def held_back_bytes_do_not_wait_for_ever():
    """They come by themselves in the end, and before a close."""
    for how in ("cork", "more"):
        with variant(how):
            end, peer = connect()
            hold_back(end, how, 100)
            peer.expect(100)
            hold_back(end, how, 100)
            end.close()
            peer.expect(100)


@stalling_case
def unsent_limit():
    """A writer that obeys poll leaves little more unsent than TCP_NOTSENT_LOWAT allows."""
    end, peer = End(), Peer()
    port = end.listen()
    set_sysctl("ipv4/tcp_rmem", "4096 131072 131072")
    peer.dial(port)
    end.accept()
    set_tcp(end, socket.TCP_NOTSENT_LOWAT, 16 * KB)
    for _ in range(20):
        with peer.doing(End.expect, 300 * KB):
            end.send(300 * KB)
    warm_up(end, peer)
    stop(peer)
    end.set_timeout(socket.SO_SNDTIMEO, PATIENCE)
    while poll(end, select.POLLOUT, 0.5):
        equal(end.sock.send(end.take(8000)), 8000)
    unsent = struct.unpack("i", fcntl.ioctl(end, SIOCOUTQNSD, bytes(4)))[0]
    resume(peer)
    assert unsent < 100 * KB, f"{unsent} bytes are unsent"


def attach_filter(sock, most_bytes):
    bpf_ret = 6
    code = ctypes.create_string_buffer(struct.pack("HBBI", bpf_ret, 0, 0, most_bytes))
    program = struct.pack("HP", 1, ctypes.addressof(code))
    try:
        sock.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, program)
    except PermissionError:
        skip("this system allows no filter on a TCP socket")


@case
def an_option_that_is_not_served_keeps_it_on_tcp():
    """A socket filter sees every byte from the moment that it is attached."""
    end, peer = connect()
    attach_filter(end.sock, 1 << 20)
    stays_on_tcp(end, peer)


@case
def so_does_one_that_comes_from_the_listener():
    """An accepted socket inherits its listener's filter, and so is not upgraded."""
    end, peer = End(), Peer()
    port = end.listen()
    attach_filter(end.listener, 1 << 20)
    peer.dial(port)
    end.accept()
    stays_on_tcp(end, peer)


@case
def an_option_that_fails_changes_nothing():
    """A program may probe for an option that the kernel lacks."""
    end, peer = connect()
    try:
        set_tcp(end, 9999, 1)
    except OSError:
        warm_up(end, peer)
    else:
        raise AssertionError("the kernel took an option that does not exist")


@case
def a_system_call_that_is_not_known():
    """It finds every byte in the kernel. One that the kernel lacks too changes nothing."""
    end, peer = connect()
    peer.send(MESSAGE)
    before = loopback_bytes()
    equal(libc.syscall(9999, end.fileno(), *[ctypes.c_long(-1)] * 5), -1)
    equal(ctypes.get_errno(), ENOSYS)
    assert not CHECKING or loopback_bytes() - before >= MESSAGE, "the bytes stayed in the ring"
    end.expect(MESSAGE)
    still_accelerated(end, peer)


def send_under_lock(end):
    fcntl.lockf(end.sock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    end.send(MESSAGE)
    fcntl.lockf(end.sock, fcntl.LOCK_UN)


@case
def record_locks_are_free():
    """A process and its child can lock a whole socket."""
    end, peer = connect()
    send_under_lock(end)
    equal(libc.lockf(end.fileno(), os.F_TLOCK, ctypes.c_long(0)), 0)
    equal(libc.lockf(end.fileno(), os.F_ULOCK, ctypes.c_long(0)), 0)
    peer.expect(MESSAGE)
    still_accelerated(end, peer)
    Child(send_under_lock, end).join()
    peer.expect(MESSAGE)


def meet_lock(end, start, length):
    with fails(EAGAIN, EACCES):
        fcntl.lockf(end.sock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    asked = FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)
    found = FLOCK.unpack(fcntl.fcntl(end, fcntl.F_GETLK, asked))
    equal(found, (fcntl.F_WRLCK, os.SEEK_SET, start, length, os.getppid()))


@case
def record_locks_exclude():
    """A child meets its parent's lock, with the range that the parent gave."""
    end, _ = connect()
    for start, length in ((0, 0), (0, 1), (5, 20)):
        with variant((start, length)):
            fcntl.lockf(end.sock, fcntl.LOCK_EX | fcntl.LOCK_NB, length, start)
            Child(meet_lock, end, start, length).join()
            fcntl.lockf(end.sock, fcntl.LOCK_UN)


@stalling_case
def unseen_waiter():
    """A program that waits by inline system calls soon stays on TCP, and so stops stalling."""
    run_alone("options", "unseen_waiter")
