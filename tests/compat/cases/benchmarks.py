"""Network benchmarks."""

from __future__ import annotations

from functools import partial

from tests.compat.case import Case
from tests.programs import iperf3, sockperf

CASES = [
    Case("iperf3", "iperf3", "One stream", iperf3.one_stream, True),
    Case("iperf3-z", "iperf3", "Four by `sendfile`", iperf3.reversed_streams_by_sendfile, True),
    *(
        Case(
            f"sockperf-{call}",
            "sockperf",
            f"Ping-pong, waiting in `{call}`",
            partial(sockperf.ping_pong, wait_with=call),
            must_accelerate=True,
        )
        for call in ("recvfrom", "epoll", "poll", "select")
    ),
]
