"""What the cases about the end of a lease share. It has no case of its own."""

import ctypes
import fcntl
import os
import signal
import socket
import struct
import subprocess
import termios
import time
from contextlib import contextmanager, suppress

from harness import (
    BURST, CHECKING, MAPPED, MESSAGE, PATIENCE, SLOWDOWN, TIME_LIMITS, End, Failure, Peer,
    accelerated, burst, case, connect, equal, eventually, hand_back, leaves_bytes_unread, libc,
    loopback_bytes, skip,
)  # fmt: skip

SMALL = 1000
# On loopback, a new socket's send buffer has room for this under the default tcp_wmem.
ROOMY = 1_500_000
with open("/proc/sys/net/core/wmem_max") as limit:
    # More than a new socket's receive buffer holds, unless no ring may grow that large here.
    LARGE = min(200_000, int(limit.read()) // 4)


def stalling_case(function):
    """A case that runs with the stall timer on, as programs do."""
    TIME_LIMITS[function] = 60
    return case(leaves_bytes_unread(function))


def needs_mapped_rings():
    if CHECKING and not MAPPED:
        skip("on the RDMA transport, a lease dies with its owner")


def becomes(probe, wanted, seconds):
    deadline = time.monotonic() + seconds
    while probe() != wanted:
        if time.monotonic() > deadline:
            return False
        time.sleep(0.001)
    return True


def keep_receive_buffers_small():
    """Under a lease the kernel's buffer carries nothing, and so does not grow.

    How much it carried before the lease is a matter of timing. This makes the worst case certain.
    """
    if CHECKING:
        with suppress(OSError), open("/proc/sys/net/ipv4/tcp_rmem", "w") as setting:
            setting.write("4096 131072 131072")


def grow_ring(end, peer):
    """Makes the ring towards the peer as large as traffic can."""
    with peer.doing(expect_many, 20, ROOMY):
        for _ in range(20):
            end.send(ROOMY)
    accelerated(lambda: burst(end, peer), 2 * BURST * MESSAGE, within=PATIENCE)


def expect_many(end, count, size):
    for _ in range(count):
        end.expect(size)


def with_unread(size, *, reader_is_peer=False):
    """A connection with `size` bytes at the reader. With the library, they lie in a ring."""
    keep_receive_buffers_small()
    end, peer = connect()
    leave_unread(end, peer, size, reader_is_peer=reader_is_peer)
    return end, peer


def leave_unread(end, peer, size, *, reader_is_peer=False):
    writer, reader = (end, peer) if reader_is_peer else (peer, end)
    # Rings and TCP's buffers both grow only with traffic.
    for _ in range(20 if size > SMALL else 0):
        with peer.doing(End.expect if reader_is_peer else End.send, size):
            end.send(size) if reader_is_peer else end.expect(size)
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        # What TCP carried last has no reply to bring its ACK, which is delayed.
        eventually(lambda: unsent(end) if reader_is_peer else peer.call(unsent), 0)
        before = loopback_bytes()
        writer.send(size)
        off_tcp = not CHECKING or loopback_bytes() - before < size // 4
        if off_tcp and becomes(reader.unread, size, 0.05 * SLOWDOWN):
            return
        reader.expect(size)
        burst(end, peer)
    raise Failure(f"{size} bytes never arrived whole{' in a ring' * CHECKING}")


def hand_back_there(_):
    """For Peer.call."""
    hand_back()


def stop(peer):
    peer.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, peer.process.pid, os.WSTOPPED)


def resume(peer):
    peer.process.send_signal(signal.SIGCONT)


def terminate(peer):
    peer.process.terminate()
    peer.wait(-signal.SIGTERM)


@contextmanager
def promptly():
    """For calls that take microseconds, beside a peer that stays stopped throughout.

    It yields its check, so that a loop can fail early.
    """
    start = time.monotonic()

    def look_at_clock():
        if (elapsed := time.monotonic() - start) > 2 * SLOWDOWN:
            raise Failure(f"waited for {elapsed:.1f} s")

    yield look_at_clock
    look_at_clock()


def unsent(end):
    """SIOCOUTQ."""
    return struct.unpack("i", fcntl.ioctl(end, termios.TIOCOUTQ, bytes(4)))[0]


def read_to_end(end):
    """Returns the byte count, and whether the stream ended in EOF or in a reset."""
    start = end.received.value
    end.set_timeout(socket.SO_RCVTIMEO, PATIENCE)
    try:
        end.drain()
        end.sock.recv(1, socket.MSG_DONTWAIT)  # Raises if it was the timeout that ended drain.
        ending = "EOF"
    except ConnectionResetError:
        ending = "reset"
    return end.received.value - start, ending


def expect_death(end, size):
    """The rest of a dead writer's stream. On the RDMA transport, a reset may stand for its EOF."""
    count, ending = read_to_end(end)
    equal(count, size)
    if MAPPED or not CHECKING:
        equal(ending, "EOF")


def splice_out(end, size):
    """Receives and checks `size` bytes by way of a pipe."""
    source, sink = os.pipe()
    while size:
        count = os.splice(end.fileno(), sink, size)
        assert count, f"end of stream with {size} bytes to come"
        end.check(os.read(source, count), count)
        size -= count
    os.close(source)
    os.close(sink)


def behind_its_back(peer):
    """A plain process with the peer's socket as its End, taken without the library's knowledge."""
    observer = Peer(plain=True)
    try:
        observer.call(_take_socket, peer.call(own_pid), peer.fileno())
    except PermissionError:
        skip("pidfd_getfd is not allowed")
    return observer


def own_pid(_):
    return os.getpid()


def _take_socket(end, pid, fd):
    sys_pidfd_getfd = 438
    if (copy := libc.syscall(sys_pidfd_getfd, os.pidfd_open(pid), fd, 0)) < 0:
        raise OSError(ctypes.get_errno(), "pidfd_getfd")
    end.sock = socket.socket(fileno=copy)


def set_sysctl(name, value):
    """Only for settings that belong to the case's own network namespace."""
    try:
        with open(f"/proc/sys/net/{name}", "w") as setting:
            setting.write(str(value))
    except OSError as error:
        skip(f"cannot set net/{name}: {error.strerror}")


def administer(*command):
    """Runs ip, tc or nft, and skips the case if this system does not allow it."""
    env = {"PATH": os.environ.get("PATH", os.defpath) + ":/usr/sbin:/sbin"}
    try:
        subprocess.run(command, env=env, check=True, capture_output=True, text=True)
    except FileNotFoundError:
        skip(f"needs {command[0]}")
    except subprocess.CalledProcessError as error:
        skip(f"{command[0]} refused: {error.stderr.splitlines()[0]}")
