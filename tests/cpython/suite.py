"""Runs CPython's socket suites plain and preloaded, and compares the result of each test."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from tests.support import runner, summary
from tests.support.runner import Result

# Never the whole of test_socket: its VSOCK and host name tests reach outside the namespace.
_TCP_CLASSES = """
    BasicTCPTest BasicTCPTest2 BufferIOTest ContextManagersTest FileObjectClassTestCase
    InterruptedSendTimeoutTest LineBufferedFileObjectClassTestCase NetworkConnectionAttributesTest
    NetworkConnectionBehaviourTest NetworkConnectionNoServer NonBlockingTCPTests
    RecvmsgIntoTCPTest RecvmsgTCPTest SendfileUsingSendTest SendfileUsingSendfileTest
    SendmsgTCPTest SmallBufferedFileObjectClassTestCase TCPCloserTest TCPTimeoutTest
    UnbufferedFileObjectClassTestCase UnicodeReadFileObjectClassTestCase
    UnicodeReadWriteFileObjectClassTestCase UnicodeWriteFileObjectClassTestCase
    CreateServerFunctionalTest
""".split()

# Each suite, with its arguments.
SUITES: dict[str, list[str]] = {
    "test_socket": [f"--match={name}" for name in _TCP_CLASSES],
    "test_asyncio": [],
    "test_ssl": [],
    "test_selectors": [],
    "test_epoll": [],
    "test_poll": [],
    "test_httplib": [],
    "test_httpservers": [],
    "test_ftplib": [],
    # It skips itself without this, though it uses only loopback.
    "test_socketserver": ["--use=network"],
    "test_xmlrpc": [],
}
_TIMEOUT = 900


@dataclass(frozen=True)
class Run:
    results: dict[str, str]
    details: dict[str, str]
    lo_bytes: int
    output: str


def run_suite(suite: str, mode: str) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)  # The CGI tests run their scripts as nobody.
        report = Path(folder, "report.xml")
        arguments = [f"--timeout={_TIMEOUT}", f"--junit-xml={report}", *SUITES[suite], suite]
        script = Path(__file__).with_name("regrtest.py")
        command = [sys.executable, "-B", str(script), mode, folder, *arguments]
        status, output = runner.run_limited(command, _TIMEOUT + 60)
        if status != 0:
            return Run({}, {}, 0, output)
        results, details = {}, {}
        for test in ElementTree.parse(report).iter("testcase") if report.exists() else ():
            name = test.get("name", "")
            marks = [mark for mark in test if mark.tag in ("skipped", "failure", "error")]
            results[name] = marks[0].tag if marks else "passed"
            details[name] = "".join(mark.text or "" for mark in marks)
        return Run(results, details, int(Path(folder, "lo_bytes").read_text()), output)


def differences(plain: Run, preloaded: Run) -> list[str]:
    for run in (plain, preloaded):
        if "passed" not in run.results.values():
            return [f"no test passed:\n{run.output[-5000:]}"]
    return [
        f"{name}: {before} plain, {after} preloaded\n"
        + (preloaded.details.get(name, "") or plain.details.get(name, ""))
        for name in sorted(plain.results.keys() | preloaded.results.keys())
        if (before := plain.results.get(name)) != (after := preloaded.results.get(name))
    ]


def compare(suites: list[str], jobs: int = 1) -> Iterator[Result]:
    """A result for each suite, and one for the traffic of a whole run."""
    outputs, lo_plain, lo_preloaded = "", 0, 0
    # The two runs of a suite go side by side, since they mostly sleep.
    with ThreadPoolExecutor(2 * jobs) as pool:
        runs = [[pool.submit(run_suite, s, mode) for mode in ("plain", "preloaded")] for s in suites]
        for suite, pair in zip(suites, runs):
            plain, preloaded = (run.result() for run in pair)
            found = differences(plain, preloaded)
            seen = list(preloaded.results.values())
            counts = ", ".join(f"{seen.count(result)} {result}" for result in sorted(set(seen)))
            remark = f"{counts}; {describe(summary.parse(preloaded.output))}"
            yield Result("FAIL" if found else "ok", suite, remark, "\n".join(found))
            outputs += preloaded.output
            lo_plain += plain.lo_bytes
            lo_preloaded += preloaded.lo_bytes

    if suites == list(SUITES):
        total = summary.parse(outputs)
        # The library's own count, and the kernel's, which also sees re-sent bytes.
        left = total.ring_bytes > total.tcp_bytes and lo_preloaded < lo_plain / 2
        on_lo = f"lo carried {lo_plain:,} bytes plain, and {lo_preloaded:,} preloaded"
        remark = f"{describe(total)}; {on_lo}"
        yield Result("ok" if left else "FAIL", "most of the payload leaves TCP", remark)


def describe(seen: summary.Summary) -> str:
    payload = seen.ring_bytes + seen.tcp_bytes
    return (
        f"{seen.accelerated} of {seen.connections} connection ends upgraded; "
        f"{seen.ring_bytes / max(payload, 1):.0%} of {payload:,} payload bytes in rings"
    )
