"""HTTP clients that check what any server gives them."""

from __future__ import annotations

import signal
import time
from pathlib import Path

from tests.programs.stage import HOST, Stage, check, check_copy, check_equal
from tests.support.processes import PATIENCE, Command

CONNECTIONS = 16


def url(port: int, file: Path, scheme: str = "http") -> str:
    return f"{scheme}://{HOST}:{port}/{file.name}"


class Load:
    """wrk, fetching `file` over and over until finish()."""

    def __init__(self, stage: Stage, port: int, file: Path) -> None:
        self.size = file.stat().st_size
        script = Path(__file__).with_name("check_body.lua")
        limits = ["--duration", "1h", "--timeout", f"{PATIENCE:.0f}s"]
        command: Command = ["wrk", "-t", 2, "-c", CONNECTIONS, *limits, "-s", script]
        self.wrk = stage.start([*command, url(port, file), file])

    def run_for(self, seconds: float) -> None:
        # Once its threads run, wrk is about to catch SIGINT.
        threads = Path(f"/proc/{self.wrk.pid}/task")
        self.wrk.wait_for(lambda: len(list(threads.glob("*"))) > 2, "wrk's threads")
        time.sleep(seconds)

    def finish(self, restarts: int = 0) -> int:
        """Returns the bytes fetched. A restart may close each connection under a request."""
        self.run_for(1.5)
        self.wrk.popen.send_signal(signal.SIGINT)
        right, wrong, broken = map(int, self.wrk.finish().partition("checked:")[2].split())
        check(right > 0, "wrk got no response")
        check_equal(wrong, 0, "wrong responses")
        check(broken <= restarts * CONNECTIONS, f"socket errors: {self.wrk.stdout}")
        return right * self.size


def download(stage: Stage, address: str, file: Path, *options: str | Path) -> int:
    """Fetches `file` with curl, and returns its size."""
    copy = stage.folder / "downloaded"
    stage.run(["curl", "-q", "-fsS", "--noproxy", "*", *options, "-o", copy, address])
    check_copy(copy, file)
    return file.stat().st_size
