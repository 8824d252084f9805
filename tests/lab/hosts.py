"""What cases are written with: a guest that has smcsock installed, and faults to inflict on it."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple, TypeVar

from tests.lab.guests import Guest, Job
from tests.support.processes import Command

# In the guests, whose /tmp is their own.
INSTALLED = "/tmp/smcsock"
SMCCTL = f"{INSTALLED}/tools/smcctl"
KEY = "/tmp/key"
USER = "nobody"
AS_USER = ["setpriv", f"--reuid={USER}", "--regid=nogroup", "--clear-groups"]
LOCKED_MEMORY = 8 << 20
ROCE_PORT = 4791
# Generous: it only ends a case that has failed, and the library may back off for a minute.
PATIENCE = 180.0

Json = dict[str, Any]
T = TypeVar("T")


class Failure(Exception):
    """The product did not do what the case expects."""


def check(condition: object, message: str) -> None:
    if not condition:
        raise Failure(message)


def eventually(attempt: Callable[[], T], timeout: float = PATIENCE, pause: float = 0.2) -> T:
    """Repeats `attempt` until it raises no Failure."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            return attempt()
        except Failure as failure:
            if time.monotonic() > deadline:
                raise TimeoutError(f"after {timeout:g} s: {failure}") from None
        time.sleep(pause)


def accelerated(
    command: Command, user: bool = True, locked: int = LOCKED_MEMORY, **settings: str
) -> Command:
    """The command under `smcctl run`, with the key, and by default without privileges."""
    variables = {"SMCSOCK_KEY_FILE": KEY, "SMCSOCK_LOG": "info", **settings}
    return [
        *["prlimit", f"--memlock={locked}", *(AS_USER if user else [])],
        *["env", *(f"{name}={value}" for name, value in variables.items())],
        *[SMCCTL, "run", "--", *command],
    ]


class Host:
    """One guest, for the length of one case. What the case starts ends with it."""

    seconds: int  # For cases that go on for as long as the command line says.

    def __init__(self, guest: Guest, cleanup: ExitStack) -> None:
        self.guest = guest
        self.address = guest.addresses[0]
        self.shell = guest.shell
        self.jobs: list[Job] = []
        self._cleanup = cleanup

    def start(self, command: Command) -> Job:
        self.jobs.append(job := Job(self.guest, command))
        self._cleanup.callback(job.stop)
        return job

    def serve(self, command: Command, port: int) -> Job:
        """Starts a server, and returns once it listens."""
        server = self.start(command)

        def listening() -> None:
            if not server.running():
                raise ChildProcessError(f"ended before it listened on {server.describe()}")
            check(self.guest.run(["ss", "-Hltn", f"sport = {port}"]), f"port {port} is closed")

        eventually(listening)
        return server

    def connections(self) -> list[Json]:
        return list(json.loads(self.guest.run([SMCCTL, "connections", "--json"])))

    def link_groups(self) -> list[Json]:
        return list(json.loads(self.guest.run([SMCCTL, "linkgroups", "--json"])))

    def tcp_bytes(self, port: int) -> int:
        """What the kernel says has crossed the open connections on that port, both ways."""
        table = self.guest.run(["ss", "-Htin", f"sport = {port} or dport = {port}"])
        return sum(map(int, re.findall(r"bytes_(?:acked|received):(\d+)", table)))

    @contextmanager
    def changed(self, do: str, undo: str) -> Iterator[None]:
        self.shell(do)
        try:
            yield
        finally:
            self.shell(undo)

    @contextmanager
    def unplugged(self, port: int) -> Iterator[None]:
        """The port goes down, and takes any TCP on it along."""
        self.guest.set_cable(port, False)
        try:
            yield
        finally:
            self.guest.set_cable(port, True)

    @contextmanager
    def without_roce(self, port: int) -> Iterator[None]:
        """The port stays up and carries TCP, but RDMA packets to it vanish."""
        match = f"protocol ip flower ip_proto udp dst_port {ROCE_PORT}"
        with self.changed(
            f"tc qdisc add dev eth{port} clsact\n"
            f"tc filter add dev eth{port} ingress {match} action drop",
            f"tc qdisc delete dev eth{port} clsact",
        ):
            yield


def rdma_bytes(connections: list[Json]) -> int:
    return sum(each[way]["rdma_bytes"] for each in connections for way in ("sent", "received"))


def check_off_tcp(host: Host, port: int, payload: int = 256 << 10) -> None:
    """Watches `payload` bytes move by RDMA. The kernel's TCP counters must all but stand still."""
    tcp_before = host.tcp_bytes(port)
    connections = host.connections()
    on_tcp = [each.get("reason") for each in connections]
    check(any(each["mode"] == "rdma" for each in connections), f"not on RDMA: {on_tcp}")
    moved = 0
    for _ in range(10):
        if (moved := rdma_bytes(host.connections()) - rdma_bytes(connections)) >= payload:
            break
    tcp = host.tcp_bytes(port) - tcp_before
    check(moved >= payload and 0 <= tcp < moved / 20, f"{moved} bytes by RDMA, {tcp} by TCP")


def ready_links(host: Host) -> list[list[Json]]:
    """For each link group, its links that are ready to send."""
    return [
        [link for link in group["links"] if link["qp_state"].upper() == "RTS"]
        for group in host.link_groups()
        if group["provider"] == "verbs"
    ]


def check_two_links(a: Host, b: Host) -> None:
    """Each group has two links on different devices, and both ends agree on their numbers."""
    ours, theirs = ready_links(a), ready_links(b)
    devices = [sorted(link["device"] for link in links) for links in ours + theirs]
    check(devices and all(each == ["rxe0", "rxe1"] for each in devices), f"links: {devices}")
    here = {(x["qpn"], x["psn"], x["peer_qpn"], x["peer_psn"]) for links in ours for x in links}
    there = {(x["peer_qpn"], x["peer_psn"], x["qpn"], x["psn"]) for links in theirs for x in links}
    check(here == there, f"QP numbers and PSNs differ: {here} against {there}")


class Case(NamedTuple):
    function: Callable[[Host, Host], None]
    quick: bool


CASES: dict[str, Case] = {}


def case(quick: bool = False) -> Callable[[Callable[[Host, Host], None]], None]:
    """Registers a case, which is given hosts a and b. Its docstring says what it proves."""

    def register(function: Callable[[Host, Host], None]) -> None:
        group = function.__module__.rpartition(".")[2]
        CASES[f"{group}.{function.__name__}"] = Case(function, quick)

    return register
