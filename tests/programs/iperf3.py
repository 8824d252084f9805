"""iperf3, whose control and data connections share a port."""

from __future__ import annotations

import json

from tests.programs.stage import HOST, Stage, check, new_port


def _transfer(stage: Stage, *options: str) -> int:
    port = new_port()
    server = stage.serve(["iperf3", "--server", "--one-off", "-B", HOST, "-p", port], port)
    report = json.loads(stage.run(["iperf3", "-c", HOST, "-p", port, "-t", 1, "--json", *options]))
    check("error" not in report, f"iperf3: {report.get('error')}")
    server.finish()
    sent, received = (int(report["end"][f"sum_{way}"]["bytes"]) for way in ("sent", "received"))
    # The receiver stops counting when time is up, with bytes still in flight.
    check(0 < received <= sent, f"sent {sent} bytes, but received {received}")
    return received


def one_stream(stage: Stage) -> int:
    return _transfer(stage)


def reversed_streams_by_sendfile(stage: Stage) -> int:
    return _transfer(stage, "--reverse", "--zerocopy", "--parallel=4")


WORKLOADS = [one_stream, reversed_streams_by_sendfile]
