"""Runs scenario cases with their peer on another host. Both halves run in the guests.

    two_hosts.py serve ADDRESS PORT
    two_hosts.py run OWN_ADDRESS PEER_ADDRESS CASE...

The first starts peers on request. Orders travel by UDP, which the library leaves alone. Both fork
instead of starting Python again, which is slow under emulation.
"""

from __future__ import annotations

import ctypes
import errno
import faulthandler
import importlib
import mmap
import os
import pickle
import select
import signal
import socket
import struct
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import harness

from tests.lab.scenario_names import PLAIN_PORT, PORT

CASE_SECONDS = 120


@cache
def bare_getsockopt() -> tuple[mmap.mmap, Callable[..., int]]:
    """The system call in machine code, since the library wraps every way through libc."""
    page = mmap.mmap(-1, mmap.PAGESIZE, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    # mov r10, rcx; mov eax, 55; syscall; ret
    page.write(bytes.fromhex("4989ca b837000000 0f05 c3"))
    return page, ctypes.CFUNCTYPE(ctypes.c_long)(ctypes.addressof(ctypes.c_char.from_buffer(page)))


def kernel_tcp_info(sock: socket.socket) -> bytes:
    """Without the bytes that went by ring. All zeros if the socket is closed."""
    info = ctypes.create_string_buffer(136)
    size = ctypes.byref(ctypes.c_int(len(info)))
    bare_getsockopt()[1](sock.fileno(), socket.IPPROTO_TCP, socket.TCP_INFO, info, size)
    return info.raw


def serve(address: str, port: int) -> None:
    orders = socket.socket(type=socket.SOCK_DGRAM)
    orders.bind((address, port))
    print("serving", flush=True)
    while True:
        order, sender = orders.recvfrom(1024)
        if order == b"start":
            harness.Child(become_peer, address, sender)
        else:
            function, arguments = pickle.loads(order)
            orders.sendto(pickle.dumps(function(*arguments)), sender)


def become_peer(address: str, sender: tuple[str, int]) -> None:
    control = socket.socket(type=socket.SOCK_DGRAM)
    control.bind((address, 0))
    control.connect(sender)
    os.dup2(control.fileno(), 0)
    control.send(str(os.getpid()).encode())
    control.close()
    with suppress(SystemExit):
        harness.run_peer()
    harness.libc.exit(0)


class RemotePeer(harness.Peer):
    """A Peer whose process is on the other host."""

    host = ""
    alive: list[RemotePeer] = []

    def __init__(self, plain: bool = False) -> None:
        self.server = (self.host, PLAIN_PORT if plain else PORT)
        self.control = socket.socket(type=socket.SOCK_DGRAM)
        self.control.sendto(b"start", self.server)
        pid, address = self.control.recvfrom(64)
        self.control.connect(address)
        self.pid = int(pid)
        self.alive.append(self)

    def as_parent(self, function: Any, *arguments: int) -> Any:
        with socket.socket(type=socket.SOCK_DGRAM) as orders:
            orders.sendto(pickle.dumps((function, arguments)), self.server)
            return pickle.loads(orders.recv(1024))

    def wait(self, status: int = 0) -> None:
        self.alive.remove(self)
        self.control.send(b"")  # Reads as the end of its orders.
        harness.equal(os.waitstatus_to_exitcode(self.as_parent(os.waitpid, self.pid, 0)[1]), status)

    def kill(self, number: signal.Signals = signal.SIGKILL) -> None:
        self.as_parent(os.kill, self.pid, number)
        self.wait(-number)

    def stop(self) -> None:
        self.as_parent(os.kill, self.pid, signal.SIGSTOP)
        self.as_parent(os.waitpid, self.pid, os.WUNTRACED)

    def resume(self) -> None:
        self.as_parent(os.kill, self.pid, signal.SIGCONT)

    @contextmanager
    def stopped(self) -> Iterator[None]:
        self.stop()
        yield
        self.resume()


def adapt_harness(own: str, other: str) -> None:
    """Must precede importing the cases, which copy these names."""
    connect_locally = harness.connect
    ends: list[harness.End] = []

    def connect(*, client: bool = False, **options: Any) -> tuple[harness.End, harness.Peer]:
        address = other if client else own
        return connect_locally(client=client, listen_on=address, dial_to=address, **options)

    class CountedEnd(harness.End):
        def __init__(self) -> None:
            super().__init__()
            ends.append(self)

    def tcp_bytes() -> int:
        """Stands in for lo's counter: tcpi_bytes_acked and tcpi_bytes_received of our ends."""
        total = 0
        for end in ends:
            with suppress(OSError, AttributeError):  # It is closed, or not yet open.
                info = kernel_tcp_info(end.sock)
                total += sum(struct.unpack_from("QQ", info, 120))
        return total

    RemotePeer.host = other
    harness.End.listen.__defaults__ = own, 0
    vars(harness).update(
        End=CountedEnd,
        Peer=RemotePeer,
        connect=connect,
        loopback_bytes=tcp_bytes,
        use_ethernet_mtu=lambda: None,
        dial_others=partial(dial_others, own),
        MAPPED=False,
    )


def dial_others(host: str, first: harness.End, port: int, count: int) -> None:
    first.others = [harness.End() for _ in range(count)]
    for end in first.others:
        end.dial(port, host)


def import_cases() -> None:
    cases = Path(harness.__file__).with_name("cases")
    sys.path[:0] = [str(cases), str(cases.parents[1] / "faults/cases")]
    for source in cases.glob("*.py"):
        importlib.import_module(source.stem)
    vars(importlib.import_module("rings")).update(
        stop=RemotePeer.stop,
        resume=RemotePeer.resume,
        terminate=lambda peer: peer.kill(signal.SIGTERM),
        keep_receive_buffers_small=lambda: None,  # It would outlast the case.
    )
    importlib.import_module("readable")
    stopped_peer = importlib.import_module("stopped_peer")
    prepare = stopped_peer.beside_stopped_peer

    def beside_stopped_peer() -> tuple[list[harness.End], harness.Peer]:
        """Bytes that are still on their way at a shutdown would cause a reset, as on TCP."""
        ends, peer = prepare()
        for end in ends:
            harness.eventually(end.unread, harness.MESSAGE)
        return ends, peer

    # The sockets take turns. With more, an emulated host leaves each idle until its lease ends.
    vars(stopped_peer).update(SOCKETS=10, beside_stopped_peer=beside_stopped_peer)


def setuid() -> None:
    """Stands in for chroot_and_setuid, which needs both ends to see one folder."""
    end, peer = harness.connect()
    end.send(10_000)
    peer.send(10_000)
    peer.call(drop_root)
    peer.answer(1, 10_000)
    end.expect(20_000)
    harness.burst(end, peer)


def writer_killed() -> None:
    """Stands in for the case of that name: the bytes that landed, and then a reset."""
    end, peer = harness.connect()
    peer.send(1000)
    harness.equal(harness.poll(end, select.POLLIN), select.POLLIN)  # So these have landed.
    peer.start(send_and_die, 2000)  # More could move to TCP, for a larger ring.
    peer.wait(-signal.SIGKILL)
    end.expect(1000)
    with harness.fails(errno.ECONNRESET):
        end.drain()


def send_and_die(end: harness.End, size: int) -> None:
    end.send(size)
    signal.raise_signal(signal.SIGKILL)


def drop_root(_: harness.End) -> None:
    os.setuid(12345)


def run_case(name: str) -> None:
    os.setpgrp()
    faulthandler.register(signal.SIGALRM, chain=True)
    signal.alarm(CASE_SECONDS)
    harness.CASES[name]()
    for peer in list(RemotePeer.alive):
        peer.wait()


def run(names: list[str]) -> int:
    failures = 0
    for name in names:
        child = harness.Child(run_case, name)
        try:
            child.join()
            print(f"ok   {name}", flush=True)
        except harness.Failure:
            print(f"FAIL {name}", flush=True)
            failures += 1
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
    return failures


def main(verb: str, own: str, other: str, *names: str) -> int:
    if verb == "run":
        adapt_harness(own, other)
    import_cases()
    harness.CASES.update({"processes.setuid": setuid, "ending.writer_killed": writer_killed})
    if verb == "serve":
        serve(own, int(other))
    return run(list(names))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
