"""Socket options and ioctls."""

import fcntl
import os
import signal
import socket
import struct
import termios
import time
from errno import EAGAIN, ECONNRESET
from select import POLLERR, POLLIN, POLLRDHUP
from socket import IPPROTO_TCP, SOL_SOCKET

from harness import (
    KB, LOOPBACK, SOON, STALL, End, Peer, case, connect, equal, eventually, fails, hand_back,
    invite_upgrade, lasts, leaves_bytes_unread, libc, poll, still_accelerated, use_ethernet_mtu,
    variant,
)  # fmt: skip

# Names that Python lacks.
SO_TIMESTAMP, SO_ZEROCOPY, MSG_ZEROCOPY, TCP_INQ = 29, 60, 0x4000000, 36


def unsent(end):
    return struct.unpack("i", fcntl.ioctl(end, termios.TIOCOUTQ, bytes(4)))[0]


@case
def corked_bytes_stay_readable():
    """Bytes that FIONREAD has counted can be read, whatever the writer does with its cork on."""
    end, peer = connect()
    end.sock.setsockopt(IPPROTO_TCP, socket.TCP_CORK, 1)
    end.send(100)
    eventually(peer.unread, 100)
    hand_back()
    time.sleep(SOON)
    equal(peer.drain(socket.MSG_DONTWAIT), 100)


@case
def siocoutq():
    """SIOCOUTQ counts what the peer has no room for, and falls to 0 when it has read it all."""
    end, peer = connect()
    eventually(lambda: unsent(end), 0)
    total = end.fill()
    assert 0 < unsent(end) <= total, f"SIOCOUTQ is {unsent(end)} with {total} bytes unread"
    peer.expect(total)
    eventually(lambda: unsent(end), 0)
    still_accelerated(end, peer)
    eventually(lambda: unsent(end), 0)


@case
def buffer_sizes_read_back():
    """SO_SNDBUF and SO_RCVBUF keep the value that the program gave them."""
    use_ethernet_mtu()
    end, peer = connect(buffers=16 * KB)

    def sizes():
        options = (socket.SO_SNDBUF, socket.SO_RCVBUF)
        return [end.sock.getsockopt(SOL_SOCKET, option) for option in options]

    equal(sizes(), [32 * KB, 32 * KB])
    total = end.fill()
    hand_back()
    equal(sizes(), [32 * KB, 32 * KB])
    peer.expect(total)
    still_accelerated(end, peer)
    end.sock.setsockopt(SOL_SOCKET, socket.SO_SNDBUF, 50 * KB)
    still_accelerated(end, peer)
    equal(sizes(), [100 * KB, 32 * KB])


@case
def shrinking_the_send_buffer():
    """What was accepted before SO_SNDBUF or TCP_NOTSENT_LOWAT was lowered still arrives."""
    use_ethernet_mtu()
    for option in ((SOL_SOCKET, socket.SO_SNDBUF), (IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT)):
        with variant(option):
            end, peer = connect()
            total = end.fill()
            end.sock.setsockopt(*option, 1)
            end.close()
            equal(peer.drain(), total)


@case
def everyday_options():
    """The options that servers set read back, and the connection stays accelerated."""
    end, peer = connect()
    for level, option, value in (
        (SOL_SOCKET, socket.SO_KEEPALIVE, 1),
        (SOL_SOCKET, socket.SO_REUSEADDR, 1),
        (SOL_SOCKET, socket.SO_PRIORITY, 3),
        (SOL_SOCKET, socket.SO_RCVLOWAT, 1),
        (SOL_SOCKET, SO_TIMESTAMP, 0),
        (IPPROTO_TCP, socket.TCP_NODELAY, 0),
        (IPPROTO_TCP, socket.TCP_KEEPIDLE, 300),
        (IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 30_000),
        (IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, 128 * KB),
        (socket.IPPROTO_IP, socket.IP_TOS, 0x10),
        (socket.IPPROTO_IP, socket.IP_RECVTOS, 1),
    ):
        with variant((level, option)):
            end.sock.setsockopt(level, option, value)
            still_accelerated(end, peer)
            equal(end.sock.getsockopt(level, option), value)
    equal(end.sock.getsockopt(SOL_SOCKET, socket.SO_ERROR), 0)
    established = b"\x01"
    equal(end.sock.getsockopt(IPPROTO_TCP, socket.TCP_INFO, 1), established)


@case
def options_from_the_listener():
    """An accepted socket has its listener's timeout, low-water mark and timestamps."""
    end, peer = End(), Peer()
    port = end.listen()
    end.listener.setsockopt(SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 1, 0))
    end.listener.setsockopt(SOL_SOCKET, socket.SO_RCVLOWAT, 100)
    peer.dial(port)
    end.accept()
    invite_upgrade(end, peer)
    with lasts(1), fails(EAGAIN):
        end.sock.recv(1)
    peer.send(60)
    equal(poll(end, POLLIN, SOON), 0)

    end.listener.setsockopt(SOL_SOCKET, SO_TIMESTAMP, 1)
    end.listener.setsockopt(SOL_SOCKET, socket.SO_RCVLOWAT, 1)
    listener, end, peer = end.listener, End(), Peer()
    peer.dial(port)
    end.accept(listener)
    equal(control_messages_after_traffic(end, peer), [(SOL_SOCKET, SO_TIMESTAMP)])


def control_messages_after_traffic(end, peer):
    invite_upgrade(end, peer)
    peer.send(100)
    data, messages, _, _ = end.sock.recvmsg(100, 256)
    end.check(data, 100)
    return [message[:2] for message in messages]


@case
def control_messages():
    """SO_TIMESTAMP and TCP_INQ bring their control message from then on."""
    for option in ((SOL_SOCKET, SO_TIMESTAMP), (IPPROTO_TCP, TCP_INQ)):
        with variant(option):
            end, peer = connect()
            peer.send(100)
            end.sock.setsockopt(*option, 1)
            end.expect(100)
            equal(control_messages_after_traffic(end, peer), [option])


@case
def zerocopy():
    """A MSG_ZEROCOPY send keeps its place, and its completion comes on the error queue."""
    end, peer = connect()
    end.send(100)
    end.sock.setsockopt(SOL_SOCKET, SO_ZEROCOPY, 1)
    data = end.take(5000)
    equal(end.sock.send(data, MSG_ZEROCOPY), 5000)
    peer.expect(5100)
    equal(poll(end, 0), POLLERR)
    equal(len(end.sock.recvmsg(0, 256, socket.MSG_ERRQUEUE)[1]), 1)


@case
def sigio():
    """With O_ASYNC or FIOASYNC, arriving bytes raise SIGIO."""
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGIO])
    for enable in (
        lambda end: fcntl.fcntl(end, fcntl.F_SETFL, os.O_ASYNC),
        lambda end: fcntl.ioctl(end, termios.FIOASYNC, struct.pack("i", 1)),
    ):
        end, peer = connect()
        fcntl.fcntl(end, fcntl.F_SETOWN, os.getpid())
        enable(end)
        invite_upgrade(end, peer)
        signal.sigtimedwait([signal.SIGIO], 0)
        peer.send(1)
        eventually(signal.sigpending, {signal.SIGIO})


@case
def shutdown_for_reading():
    """After shutdown(SHUT_RD) the unread bytes come first, then EOF, and writing goes on."""
    end, peer = connect()
    peer.send(1000)
    eventually(end.unread, 1000)
    end.shutdown(socket.SHUT_RD)
    equal(poll(end, POLLIN | POLLRDHUP), POLLIN | POLLRDHUP)
    equal(end.drain(), 1000)
    end.send(1000)
    peer.expect(1000)


@case
@leaves_bytes_unread
def lingering_close():
    """With a linger time, close waits for a slow reader, who gets everything."""
    end, peer = connect()
    end.sock.setsockopt(SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 60))
    total = end.fill()
    peer.start(End.drain, after=STALL)
    end.close()
    equal(peer.finish(), total)


@case
def disconnect_and_reuse():
    """connect(AF_UNSPEC) resets the peer, and the socket can then connect elsewhere."""
    end, peer = connect(client=True)
    peer.send(100)
    equal(libc.connect(end.fileno(), bytes(16), 16), 0)
    with fails(ECONNRESET):
        peer.drain()
    second = Peer()
    end.sock.connect((LOOPBACK, second.listen()))
    second.accept()
    end.received.value, end.sent.value = second.positions()
    invite_upgrade(end, second)


@case
def fast_open():
    """A connection that sendto opened with MSG_FASTOPEN carries its first bytes in order."""
    end, peer = End(), Peer()
    end.sock = socket.socket()
    equal(end.sock.sendto(end.take(100), socket.MSG_FASTOPEN, (LOOPBACK, peer.listen())), 100)
    peer.accept()
    peer.expect(100)
    end.received.value = peer.positions()[0]
    invite_upgrade(end, peer)
