"""Starts programs, and leaves none of them or their children behind."""

from __future__ import annotations

import os
import select
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tests.support import netns

# Generous, because it only ends a test that has already failed.
PATIENCE = 60.0
_GRACE = 5.0
_SHOWN = 3000

Command = Sequence[str | int | Path]


def wait_until(condition: Callable[[], object], what: str, timeout: float = PATIENCE) -> None:
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}")
        time.sleep(0.02)


def children(pid: int) -> list[int]:
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError, IndexError):  # It may end as we look.
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == pid:
                found.append(int(stat.parent.name))
    return found


def descendants(pid: int) -> list[int]:
    return [each for child in children(pid) for each in (child, *descendants(child))]


class Process:
    """A program in a session of its own. Leaving its `with` block stops it.

    Its stdout and stderr go to files, so it never blocks on them. `options` are Popen's.
    """

    def __init__(self, command: Command, **options: Any) -> None:
        self.command = [str(word) for word in command]
        self._stdout = tempfile.TemporaryFile("a+b")
        self._stderr = tempfile.TemporaryFile("a+b")
        files = {"stdin": subprocess.DEVNULL, "stdout": self._stdout, "stderr": self._stderr}
        options = files | options
        self.popen = subprocess.Popen(self.command, start_new_session=True, **options)
        self.pid = self.popen.pid

    def __enter__(self) -> Process:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._stdout.close()
        self._stderr.close()

    @property
    def stdout(self) -> str:
        return _text(self._stdout.fileno())

    @property
    def stderr(self) -> str:
        return _text(self._stderr.fileno())

    def running(self) -> bool:
        return self.popen.poll() is None

    def describe(self) -> str:
        """The command and the end of its output, for a failure message."""
        return f"{shlex.join(self.command)}\n{self.stdout[-_SHOWN:]}{self.stderr[-_SHOWN:]}"

    def wait_for(self, condition: Callable[[], object], what: str) -> None:
        """Like wait_until, but fails as soon as the program ends."""
        wait_until(lambda: condition() or not self.running(), what)
        if not condition():
            status = self.popen.returncode
            raise ChildProcessError(f"exit status {status} before {what}: {self.describe()}")

    def wait_for_port(self, port: int) -> None:
        self.wait_for(lambda: netns.listening(port), f"a listener on port {port}")

    def finish(self, timeout: float = PATIENCE) -> str:
        """Waits for the program to succeed, and returns its stdout."""
        # Popen's own wait polls, which would round every timed run up to 50 ms.
        if self.running():
            with open(os.pidfd_open(self.pid), "rb", buffering=0) as ended:
                poller = select.poll()
                poller.register(ended, select.POLLIN)
                if not poller.poll(timeout * 1000):
                    raise TimeoutError(f"still running after {timeout:g} s: {self.describe()}")
        status = self.popen.wait()
        if status != 0:
            raise ChildProcessError(f"exit status {status}: {self.describe()}")
        return self.stdout

    def stop(self, polite: signal.Signals = signal.SIGTERM) -> None:
        """Asks the program to end, then kills what is left of it."""
        # Children may have left the process group, as PostgreSQL's do. A pidfd still names
        # the same process after its number has been reused.
        family = []
        if self.running():
            for pid in descendants(self.pid):
                with suppress(ProcessLookupError):
                    family.append(os.pidfd_open(pid))
            self.popen.send_signal(polite)
            with suppress(subprocess.TimeoutExpired):
                self.popen.wait(_GRACE)
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        for pidfd in family:
            with suppress(ProcessLookupError):
                signal.pidfd_send_signal(pidfd, signal.SIGKILL)
            os.close(pidfd)
        self.popen.wait()


def _text(fd: int) -> str:
    return os.pread(fd, os.fstat(fd).st_size, 0).decode(errors="replace")


def serve(command: Command, port: int, **options: Any) -> Process:
    """Starts a server, and returns once it listens on `port`."""
    server = Process(command, **options)
    try:
        server.wait_for_port(port)
    except BaseException:
        server.__exit__()
        raise
    return server


def run(command: Command, timeout: float = PATIENCE, **options: Any) -> str:
    """Runs a program that must succeed, and returns its stdout."""
    with Process(command, **options) as process:
        return process.finish(timeout)
