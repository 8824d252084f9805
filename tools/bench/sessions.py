"""Measures a real program's contenders in turn, with the CPU of all its processes."""

from __future__ import annotations

import os
import re
import resource
import shutil
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.support import netns, processes

HOST = "127.0.0.1"
Env = dict[str, str]
Metrics = dict[str, float]


@dataclass(frozen=True)
class Site:
    """Where one contender's servers run."""

    env: Env
    directory: Path
    port: int  # The next few are its own too.
    unix: bool  # Whether the client takes the server's Unix socket.

    def unprivileged(self) -> dict[str, Any]:
        """Popen's options for a server that refuses to run as root."""
        options: dict[str, Any] = {"cwd": self.directory, "env": self.env}
        if os.geteuid() == 0:
            shutil.chown(self.directory, "nobody")
            options |= {"user": "nobody", "group": "nogroup"}
        return options


@dataclass(frozen=True)
class Sample:
    per_second: float
    operations: float
    p99_ns: float | None = None


# Starts the servers, and yields the client: a function of the seconds to run for.
Client = Callable[[int], Sample]
Session = Callable[[Site], AbstractContextManager[Client]]


def number(pattern: str, text: str) -> float:
    found = re.search(pattern, text)
    if not found:
        raise ChildProcessError(f"no {pattern!r} in: {text}")
    return float(found[1])


def _cpu_seconds(pids: list[int]) -> float:
    """Of these processes, and of the children that they and we have waited for."""
    ticks = 0
    for pid in pids:
        with suppress(OSError):  # If it has ended, its parent has its time.
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            ticks += sum(map(int, fields[11:15]))
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    return ticks / os.sysconf("SC_CLK_TCK") + ended.ru_utime + ended.ru_stime


def _trial(client: Client, servers: set[int], seconds: int) -> Metrics:
    def cpu() -> float:
        return _cpu_seconds([each for s in servers for each in (s, *processes.descendants(s))])

    cpu_before, lo_before = cpu(), netns.lo_bytes()
    sample = client(seconds)
    metrics = {
        "per_second": sample.per_second,
        "cpu_ns": 1e9 * (cpu() - cpu_before) / sample.operations,
        "lo_bytes": (netns.lo_bytes() - lo_before) / sample.operations,
    }
    return metrics if sample.p99_ns is None else metrics | {"p99_ns": sample.p99_ns}


def measure(
    session: Session, sites: dict[str, Site], rounds: int, seconds: int, deadline: float
) -> dict[str, list[Metrics]]:
    """Each contender's rounds. The caller has a network namespace to itself.

    After the first, no round begins that would end past `deadline`, a time.monotonic().
    """
    results: dict[str, list[Metrics]] = {name: [] for name in sites}
    with ExitStack() as stack:
        contenders = []
        for name, site in sites.items():
            others = set(processes.children(os.getpid()))
            client = stack.enter_context(session(site))
            contenders.append((name, client, set(processes.children(os.getpid())) - others))
        for _ in range(rounds):
            began = time.monotonic()
            for name, client, servers in contenders:
                results[name].append(_trial(client, servers, seconds))
            contenders.reverse()
            if 2 * time.monotonic() - began > deadline:
                break
    return results
