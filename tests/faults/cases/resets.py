"""A reset that the library makes looks like TCP's: ECONNRESET once, and then the stream's end."""

import ctypes
import os
import select
import signal
import socket
import tempfile
from errno import ECONNRESET, ENOTCONN, EPIPE
from itertools import product

from harness import (
    LOOPBACK, MAPPED, Child, End, connect, equal, fails, libc, needs_library, poll, skip, variant,
)  # fmt: skip
from rings import SMALL, stalling_case, stop, with_unread

# TCP ignores this flag, and no ring serves it.
MSG_RST = 0x1000


def splice(end):
    return os.splice(end.fileno(), os.pipe()[1], 1)


def send_file(end):
    with tempfile.TemporaryFile(buffering=0) as file:
        file.write(b".")
        os.sendfile(end.fileno(), file.fileno(), 0, 1)


def raise_pending_error(end):
    if error := end.sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
        raise OSError(error, os.strerror(error))


READS = {
    "recv": lambda end: len(end.sock.recv(1)),
    "peek": lambda end: len(end.sock.recv(1, socket.MSG_PEEK)),
    "recvmsg": lambda end: len(end.sock.recvmsg(1)[0]),
    "recv with a rare flag": lambda end: len(end.sock.recv(1, MSG_RST)),
    "preadv2": lambda end: os.preadv(end.fileno(), [bytearray(1)], -1, os.RWF_SYNC),
    "splice": splice,
}
WRITES = {
    "send": lambda end: end.sock.send(b"."),
    "urgent send": lambda end: end.sock.send(b".", socket.MSG_OOB),
    "sendfile": send_file,
}
CALLS = READS | WRITES | {"SO_ERROR": raise_pending_error}


# What TCP's own socket has been through when the library resets it. The peer is stopped.


def peer_fin(end, peer):
    peer.kill()


def both_fins(end, peer):
    end.shutdown()
    peer.kill()


def peer_reset(end, peer):
    """An urgent byte goes by TCP, and the peer dies without reading it."""
    end.sock.send(b"..", socket.MSG_OOB)
    peer.kill()


ENDINGS = peer_fin, both_fins, peer_reset


def give_to_stdio(end):
    libc.fdopen.restype = ctypes.c_void_p
    assert libc.fdopen(end.fileno(), b"r")
    # On the RDMA transport the reset may have come first, and left the tail to be read.
    end.expect(end.unread())


def lose_unread_bytes(ending):
    """Only the dead writer could have put the ring's bytes into the kernel."""
    needs_library()
    end, peer = with_unread(SMALL)
    stop(peer)
    ending(end, peer)
    return end


def reset_for_stdio(ending):
    end = lose_unread_bytes(ending)
    give_to_stdio(end)
    return end


def reset_by_death(ending):
    needs_library()
    if MAPPED:
        skip("a mapped ring outlives its writer")
    end, peer = connect()
    stop(peer)
    ending(end, peer)
    assert poll(end, 0) & select.POLLHUP
    return end


def expect_end(end):
    wanted = select.POLLIN | select.POLLRDHUP
    equal(poll(end, wanted, 0), wanted | select.POLLHUP)
    for name, read in READS.items():
        with variant(f"then {name}"):
            equal(read(end), 0)
    for name, write in WRITES.items():
        with variant(f"then {name}"), fails(EPIPE):
            write(end)
    raise_pending_error(end)


def check_each_call(reset, endings):
    for ending, (name, call) in product(endings, CALLS.items()):
        with variant(f"{ending.__name__}, {name}"):
            end = reset(ending)
            with fails(ECONNRESET):
                call(end)
            expect_end(end)
            end.close()


@stalling_case
def after_lost_bytes():
    """Whichever call comes first reports it, when bytes cannot follow their reader to stdio."""
    check_each_call(reset_for_stdio, ENDINGS)


@stalling_case
def after_death():
    """So it does when the owner of an RDMA lease is killed."""
    check_each_call(reset_by_death, [peer_fin, both_fins])


@stalling_case
def after_tcp_reset():
    """Writes may take both TCP's reset and the library's, and a read then finds the end."""
    for _ in range(20):
        end = reset_by_death(peer_reset)
        with fails(ECONNRESET):
            end.sock.send(b".")
        # The end shows only once the library knows that no more bytes will land.
        assert poll(end, 0) & select.POLLHUP
        with fails(ECONNRESET, EPIPE):
            end.sock.send(b".")
        expect_end(end)
        end.close()


@stalling_case
def in_a_relative():
    """A child that was forked earlier gets the error too, and then the end."""
    cue = {signal.SIGUSR1}
    signal.pthread_sigmask(signal.SIG_BLOCK, cue)

    def read_later(end, read):
        signal.sigwait(cue)
        with fails(ECONNRESET):
            read(end)
        expect_end(end)

    for ending, (name, read) in product(ENDINGS, READS.items()):
        with variant(f"{ending.__name__}, {name}"):
            end = lose_unread_bytes(ending)
            child = Child(read_later, end, read)
            give_to_stdio(end)
            os.kill(child.pid, signal.SIGUSR1)
            child.join()
            end.close()


def disconnect(end):
    nowhere = bytes(16)  # AF_UNSPEC
    equal(libc.connect(end.fileno(), nowhere, len(nowhere)), 0)


@stalling_case
def socket_used_again():
    """The reset does not reach the socket's next connection."""
    end = reset_for_stdio(both_fins)
    disconnect(end)
    server = End()
    end.sock.connect((LOOPBACK, server.listen()))
    server.accept()
    end.sock.send(b".")
    equal(server.sock.recv(1), b".")
    disconnect(end)
    for error in ECONNRESET, ENOTCONN:
        with fails(error):
            end.sock.recv(1)
