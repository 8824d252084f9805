"""The host's side of stream.cc: checked streams in both directions between the two guests."""

from __future__ import annotations

import itertools
import re
import signal
from collections.abc import Callable
from typing import NamedTuple

from tests.lab.guests import Job
from tests.lab.hosts import (
    INSTALLED,
    Host,
    accelerated,
    check,
    check_off_tcp,
    check_two_links,
    eventually,
    rdma_bytes,
)
from tests.support.processes import Command

Wrapper = Callable[[Command], Command]

_ports = itertools.count(9000)


class Totals(NamedTuple):
    sent: int
    received: int
    errno: int


def totals(job: Job) -> Totals:
    """Ends one side's sending, and waits for it to read to the end."""
    job.signal(signal.SIGTERM)
    job.await_output("closed")
    return Totals(*map(int, re.findall(r"\d+", job.stdout)))


class Stream:
    """Host a listens and host b connects. A wrapper says how each runs the program."""

    def __init__(
        self,
        a: Host,
        b: Host,
        connections: int = 1,
        on_a: Wrapper = accelerated,
        on_b: Wrapper = accelerated,
    ) -> None:
        self.a, self.b = a, b
        self.port = next(_ports)
        self._ledger = f"/tmp/sent-{self.port}"
        program = f"{INSTALLED}/tests/lab/stream"
        rest: Command = [a.address, self.port, connections, self._ledger]
        self.server = a.start(on_a([program, "listen", *rest]))
        self.server.await_output("listening")
        self.client = b.start(on_b([program, "connect", *rest]))
        self.server.await_output("connected")

    def sent_by(self, host: Host) -> int:
        return int(host.guest.run(["od", "-An", "-tu8", self._ledger]))

    def await_progress(self, size: int = 1 << 20) -> None:
        """Each side sends this much more, by whatever path."""
        goals = {host: self.sent_by(host) + size for host in (self.a, self.b)}
        for host, goal in goals.items():
            eventually(lambda: check(self.sent_by(host) >= goal, "the stream stands still"))

    def await_rdma(self) -> None:
        eventually(lambda: check_off_tcp(self.a, self.port))

    def await_two_links(self) -> None:
        eventually(lambda: check_two_links(self.a, self.b))

    def finish(self) -> None:
        """Ends both directions. Each side must have received all that the other sent."""
        self.client.signal(signal.SIGTERM)
        ours, theirs = totals(self.server), totals(self.client)
        check(ours == (theirs.received, theirs.sent, 0), f"{ours} on a, but {theirs} on b")
        check(ours.sent and theirs.sent and not theirs.errno, f"{ours} on a, {theirs} on b")


def check_reasons(reasons: dict[Host, str]) -> None:
    for host, wanted in reasons.items():
        given = [each.get("reason_code") for each in host.connections()]
        check(given == [wanted], f"host {host.guest.name} says {given}, not {wanted}")


def stays_on_tcp(stream: Stream, reasons: dict[Host, str]) -> None:
    eventually(lambda: check_reasons(reasons))
    stream.await_progress()
    check(rdma_bytes(stream.a.connections() + stream.b.connections()) == 0, "RDMA was used")
    stream.finish()
