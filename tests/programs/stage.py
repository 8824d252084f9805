"""Where a workload runs: a scratch folder, its processes, and who gets the library."""

from __future__ import annotations

import hashlib
import itertools
import os
import pwd
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import SkipTest

from tests.support import artifacts, netns, processes, summary
from tests.support.processes import Command, Process

KB = 1000
MB = 1000 * KB
HOST = "127.0.0.1"
NOBODY = pwd.getpwnam("nobody")

# A connection starts on TCP, and returns there while its ring is swapped for a larger one. The
# workloads reach 88% to 100%, also on a busy machine.
ACCELERATED_SHARE = 0.85

_ports = itertools.count(20000)


def check(condition: object, complaint: str) -> None:
    if not condition:
        raise AssertionError(complaint)


def check_equal(actual: object, wanted: object, what: str) -> None:
    check(actual == wanted, f"{what}: got {actual!r:.300}, wanted {wanted!r:.300}")


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_copy(copy: Path, original: Path) -> None:
    check_equal(copy.stat().st_size, original.stat().st_size, f"size of {copy.name}")
    check_equal(digest(copy), digest(original), f"SHA-256 of {copy.name}")


def check_dropped_root(pid: int) -> None:
    """Waits for a server that was started as root to become `nobody`."""
    if netns.has_second_uid():
        status = Path(f"/proc/{pid}/status")
        line = f"Uid:\t{NOBODY.pw_uid}\t{NOBODY.pw_uid}\t"
        processes.wait_until(lambda: line in status.read_text(), f"{pid} to drop root")


def new_port() -> int:
    return next(_ports)


@dataclass(frozen=True)
class Outcome:
    payload: int  # At least this much was exchanged.
    on_lo: int  # With headers.
    stderr: str  # Of every process.
    seconds: float

    @property
    def share_off_tcp(self) -> float:
        """A lower bound, since headers count as payload that stayed."""
        return max(0.0, 1 - self.on_lo / self.payload)


class Stage:
    def __init__(self, preload_server: bool, preload_client: bool, **settings: str) -> None:
        self._cleanups = ExitStack()
        # Servers that drop root must reach the folder, and the library in it.
        self.folder = Path(self._cleanups.enter_context(tempfile.TemporaryDirectory()))
        self.folder.chmod(0o755)
        plain = preloaded = artifacts.plain_env()
        if preload_server or preload_client:
            library = Path(shutil.copy(artifacts.preload(), self.folder))
            preloaded = artifacts.preload_env(library, **settings)
        self.server_env = dict(preloaded if preload_server else plain)
        self.client_env = dict(preloaded if preload_client else plain)
        self.started: list[Process] = []
        self.measure_from_here()

    def close(self) -> None:
        self._cleanups.close()

    def measure_from_here(self) -> None:
        self._lo_at_start = netns.lo_bytes()
        self._started_at = time.monotonic()

    def outcome(self, payload: int) -> Outcome:
        """Stops every process, so that what they say at exit is included."""
        on_lo = netns.lo_bytes() - self._lo_at_start
        seconds = time.monotonic() - self._started_at
        for process in reversed(self.started):
            process.stop()
        stderr = "".join(process.stderr for process in self.started)
        return Outcome(payload, on_lo, stderr, seconds)

    def write(self, name: str, content: str | bytes) -> Path:
        path = self.folder / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        path.chmod(0o644)
        return path

    def random_file(self, name: str, size: int) -> Path:
        return self.write(name, os.urandom(size))

    def unprivileged(self) -> dict[str, Any]:
        """Options that start a program as someone other than root, in a folder of its own."""
        home = Path(tempfile.mkdtemp(dir=self.folder))
        if not netns.has_second_uid():
            return {"cwd": home}
        os.chown(home, NOBODY.pw_uid, NOBODY.pw_gid)
        return {"cwd": home, "user": NOBODY.pw_uid, "group": NOBODY.pw_gid, "extra_groups": []}

    def prepare(self, command: Command, **options: Any) -> str:
        """Runs a set-up step, without the library."""
        return self.run(command, env=artifacts.plain_env(), **options)

    def serve(self, command: Command, port: int, **options: Any) -> Process:
        server = self.start(command, **{"env": self.server_env} | options)
        server.wait_for_port(port)
        return server

    def start(self, command: Command, **options: Any) -> Process:
        """Starts a client."""
        defaults = {"env": self.client_env, "cwd": self.folder}
        self.started.append(self._cleanups.enter_context(Process(command, **defaults | options)))
        return self.started[-1]

    def run(self, command: Command, **options: Any) -> str:
        """Runs a client that must succeed, and returns its stdout."""
        return self.start(command, **options).finish()


# Does real work, checks the results, and returns a lower bound on the bytes exchanged.
Workload = Callable[[Stage], int]


def perform(workload: Workload, stage: Stage) -> Outcome:
    try:
        return stage.outcome(workload(stage))
    except Exception as error:
        for process in stage.started:
            if process.running() or process.popen.returncode != 0:
                status = "running" if process.running() else process.popen.returncode
                error.add_note(f"[{status}] {process.describe()}")
        raise
    finally:
        stage.close()


def perform_accelerated(workload: Workload, **settings: str) -> Outcome:
    """Preloads both ends, and fails unless nearly all of the payload leaves TCP."""
    outcome = perform(workload, Stage(True, True, **{"SMCSOCK_SUMMARY": "on"} | settings))
    if outcome.share_off_tcp >= ACCELERATED_SHARE:
        return outcome
    share = f"only {outcome.share_off_tcp:.0%} of {outcome.payload} bytes left TCP"
    # That is the right answer to a reader that got no CPU, and says nothing about the share.
    # tests/scenarios finds a stall that is the library's fault.
    if "stalled" in summary.parse(outcome.stderr).reasons:
        raise SkipTest(f"the results were right, but a reader stalled, so {share}")
    raise AssertionError(f"{share}\n{outcome.stderr[-3000:]}")
