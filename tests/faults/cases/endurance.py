"""Two live ends are never reset: not by a long stop, small segments or a shortage of buffers."""

import os
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress

import harness
from harness import (
    KB, MB, PATIENCE, SKIPPED, STALL, Child, End, Peer, case, connect, equal, helper_path,
    skip, use_ethernet_mtu, warm_up,
)  # fmt: skip
from rings import (
    LARGE, SMALL, administer, behind_its_back, hand_back_there, keep_receive_buffers_small,
    leave_unread, promptly, read_to_end, set_sysctl, stalling_case, with_unread,
)  # fmt: skip

STOCK_LIMIT = 212_992


class BufferLimit:
    """Stands in for net.core.wmem_max, in the peers that it starts."""

    def __init__(self, limit):
        self.file = tempfile.NamedTemporaryFile()
        self.change(limit)
        self.command = [helper_path("buffer_limit"), self.file.name]
        if subprocess.call([*self.command, "true"], env=harness.environment(plain=True)) == SKIPPED:
            skip("seccomp cannot pass system calls to a supervisor here")

    def change(self, limit):
        os.pwrite(self.file.fileno(), b"%-12d" % limit, 0)

    def peer(self):
        preload = os.environ.get("LD_PRELOAD", "")
        return Peer(plain=True, under=self.command, COMMAND_PRELOAD=preload)


def send_and_close(end, size):
    for _ in range(size // (64 * KB)):
        end.send(64 * KB)
    end.close()


def stream_to_pausing_reader(pause_points, receive_buffer=0):
    set_sysctl("ipv4/tcp_wmem", "4096 16384 4194304")
    set_sysctl("ipv4/tcp_rmem", "4096 131072 6291456")
    keep_receive_buffers_small()
    limit, end = BufferLimit(STOCK_LIMIT), End()
    peer, port = limit.peer(), end.listen()
    end.listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 536)
    if receive_buffer:
        end.listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
    for before_pause in pause_points:
        peer.dial(port)
        end.accept()
        end.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        warm_up(end, peer)
        with peer.doing(send_and_close, before_pause + 2 * MB):
            for _ in range(before_pause // (64 * KB)):
                end.expect(64 * KB)
            time.sleep(STALL)
            equal(read_to_end(end), (2 * MB, "EOF"))
        end.close()
        end.sent.value = end.received.value = 0
        peer.call(End.__init__)


@stalling_case
def small_segments():
    """Under stock buffer limits, a stream in unmerged segments of 536 bytes outlasts a pause."""
    administer("ip", "link", "set", "lo", "mtu", "1500", "gso_max_segs", "1")
    # The ring and TCP's send buffer grow at different rates, so the pause comes at many points.
    stream_to_pausing_reader(range(MB, 4 * MB, 192 * KB))


@stalling_case
def small_window():
    """So does one to a reader with a receive buffer of 2 KiB."""
    stream_to_pausing_reader((256 * KB, MB, 2 * MB, 4 * MB), receive_buffer=2 * KB)


def shrink_send_buffer(end):
    end.sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1)
    end.close()


def under_memory_pressure():
    """The peer has LARGE bytes unread, and a send buffer that the kernel will not enlarge."""
    # That is what pressure on tcp_mem does. The setting itself belongs to the whole machine.
    use_ethernet_mtu()
    keep_receive_buffers_small()
    limit, end = BufferLimit(64 * MB), End()
    peer = limit.peer()
    peer.dial(end.listen())
    end.accept()
    warm_up(end, peer)
    kernel = behind_its_back(peer)
    leave_unread(end, peer, LARGE)
    limit.change(1)
    kernel.call(shrink_send_buffer)
    return end, peer, limit


@stalling_case
def memory_pressure():
    """A writer whose send buffer the kernel shrinks, and will not enlarge, loses nothing."""
    end, peer, _limit = under_memory_pressure()
    with peer.doing(hand_back_there):
        time.sleep(2 * STALL)
        end.expect(LARGE)
    with peer.doing(send_and_close, 64 * KB):
        equal(read_to_end(end), (64 * KB, "EOF"))


def leave_to_child(end):
    """Closes the socket, and returns the pid of a child that writes on when it gets SIGUSR1."""

    def write_on():
        signal.sigwait({signal.SIGUSR1})
        send_and_close(end, 64 * KB)

    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1})
    child = Child(write_on)
    with promptly():
        end.close()
    return child.pid


@case
def child_writes_on_under_memory_pressure():
    """Such a writer's close does not wait for room, and its child's bytes follow its own."""
    end, peer, _limit = under_memory_pressure()
    os.kill(peer.call(leave_to_child), signal.SIGUSR1)
    equal(read_to_end(end), (LARGE + 64 * KB, "EOF"))


@stalling_case
def long_stop():
    """After a stop longer than any of the library's deadlines, both directions carry on."""
    end, peer = with_unread(SMALL)
    with peer.stopped():
        os.close(os.dup(end.fileno()))
        total = end.fill()
        time.sleep(PATIENCE + 2)
        equal(end.unread(), SMALL)
    end.expect(SMALL)
    peer.expect(total)
    harness.burst(end, peer)


@stalling_case
def blocked_write_sleeps():
    """A write that waits for a stopped reader does not spin."""
    end, peer = connect()
    with peer.stopped():
        total = end.fill(settle=STALL)
        end.set_timeout(socket.SO_SNDTIMEO, 1)
        before = time.process_time()
        with suppress(BlockingIOError):
            total += end.send_some(8 * MB)
        used = time.process_time() - before
    assert used < 0.5, f"{used:.2f} s of CPU in a wait of 1 s"
    peer.expect(total)
