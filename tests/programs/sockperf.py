"""sockperf's ping-pong, with its own check of every message."""

from __future__ import annotations

import re

from tests.programs.stage import HOST, Stage, check, new_port

MESSAGE = 1024
# Without a limit it sizes a table for 600,000 a second, and fails when rings go past its end.
MOST_PER_SECOND = 2_000_000


def ping_pong(stage: Stage, wait_with: str = "recvfrom") -> int:
    port = new_port()
    sockets = ["-f", str(stage.write("sockets", f"T:{HOST}:{port}\n")), "-F", wait_with]
    stage.serve(["sockperf", "server", *sockets], port)
    load = ["-t", "1", "-m", str(MESSAGE), "--mps", str(MOST_PER_SECOND), "--data-integrity"]
    report = stage.run(["sockperf", "ping-pong", *sockets, *load])
    # It exits with 0 whatever happened.
    flawless = "dropped messages = 0; # duplicated messages = 0; # out-of-order messages = 0"
    check(flawless in report and "ERROR" not in report, report)
    received = int(re.findall(r"\[Total Run\].*ReceivedMessages=(\d+)", report)[0])
    return 2 * MESSAGE * received


WORKLOADS = [ping_pong]
