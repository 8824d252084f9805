"""Checked streams in both directions between the two hosts, by the lab's stream.cc."""

from __future__ import annotations

import itertools
import re
import signal
from typing import Any

from tests.lab.hosts import check, eventually
from tests.standin.hosts import Host, Json, Site
from tests.support import artifacts
from tests.support.processes import Command

PATIENCE = 60
_ports = itertools.count(9000)


class End:
    def __init__(self, host: Host, verb: str, arguments: Command, options: dict[str, Any]) -> None:
        self.host = host
        self._ledger = host.site.folder / f"{verb}-{arguments[1]}"
        program = artifacts.built("tests/lab", "stream")
        self.process = host.start([program, verb, *arguments, self._ledger], **options)

    def await_output(self, text: str) -> None:
        self.process.wait_for(lambda: text in self.process.stdout, text)

    def sent(self) -> int:
        return int.from_bytes(self._ledger.read_bytes(), "little")

    def connections(self) -> list[Json]:
        return self.host.smcctl("connections", self.process)

    def groups(self) -> list[Json]:
        return self.host.smcctl("linkgroups", self.process)

    def links(self) -> list[Json]:
        return [x for group in self.groups() for x in group["links"] if x["qp_state"] == "RTS"]

    def rdma_bytes(self) -> int:
        return sum(each["sent"]["rdma_bytes"] for each in self.connections())

    def await_reason(self, wanted: str) -> None:
        def given() -> None:
            reasons = {each.get("reason_code") for each in self.connections()}
            check(reasons == {wanted}, f"host {self.host.name} says {reasons}, not {wanted}")

        eventually(given, PATIENCE)

    def totals(self) -> list[int]:
        """Ends the sending. Gives the bytes sent and received, and the errno."""
        self.process.popen.send_signal(signal.SIGTERM)
        self.await_output("closed")
        return list(map(int, re.findall(r"\d+", self.process.stdout)))


class Stream:
    """Host a listens and host b connects. The options are those of Host.start."""

    def __init__(
        self,
        site: Site,
        connections: int = 1,
        on_a: dict[str, Any] | None = None,
        on_b: dict[str, Any] | None = None,
        port: int = 0,
        **on_both: Any,
    ) -> None:
        self.port = port or next(_ports)
        arguments: Command = [site.a.address, self.port, connections]
        self.server = End(site.a, "listen", arguments, on_both | (on_a or {}))
        self.server.await_output("listening")
        self.client = End(site.b, "connect", arguments, on_both | (on_b or {}))
        self.server.await_output("connected")
        self.ends = self.server, self.client

    def await_progress(self, size: int = 256 << 10) -> None:
        for end, goal in [(end, end.sent() + size) for end in self.ends]:
            end.process.wait_for(lambda: end.sent() >= goal, "progress")

    def await_rdma(self, size: int = 256 << 10) -> None:
        for end, goal in [(end, end.rdma_bytes() + size) for end in self.ends]:
            eventually(lambda: check(end.rdma_bytes() >= goal, "RDMA stands still"), PATIENCE)

    def await_links(self, *numbers: int) -> None:
        """Both ends have links on just these devices."""

        def on_those_devices() -> None:
            for end in self.ends:
                devices = sorted(link["device"] for link in end.links())
                check(devices == [end.host.ports[i].name for i in numbers], f"links: {devices}")

        eventually(on_those_devices, PATIENCE)

    def finish(self) -> None:
        self.client.process.popen.send_signal(signal.SIGTERM)
        ours, theirs = self.server.totals(), self.client.totals()
        check(ours == [theirs[1], theirs[0], 0] and not theirs[2], f"{ours} on a, {theirs} on b")

    def stays_on_tcp(self, on_a: str | None, on_b: str | None) -> None:
        for end, reason in zip(self.ends, (on_a, on_b)):
            if reason:
                end.await_reason(reason)
        self.await_progress()
        check(not any(end.rdma_bytes() for end in self.ends), "RDMA was used")
        self.finish()
