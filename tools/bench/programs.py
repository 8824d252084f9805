"""Real programs, each measured with and without the preload at both ends."""

from __future__ import annotations

import json
import os
import re
import shutil
import signal
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.support import netns, processes

HOST = "127.0.0.1"
PORT = 7000
Env = dict[str, str]


@dataclass(frozen=True)
class Sample:
    per_second: float
    operations: float
    payload: float  # The least that one operation puts on the connection, in bytes.


# Starts the server, and yields the client: a function of the seconds to run for.
Client = Callable[[int], Sample]
Session = Callable[[Env, Path], AbstractContextManager[Client]]


@dataclass(frozen=True)
class Program:
    name: str
    title: str
    needs: tuple[str, ...]
    session: Session
    target: float | None
    unit: str = "/s"


def _number(pattern: str, text: str) -> float:
    found = re.search(pattern, text)
    if not found:
        raise ChildProcessError(f"no {pattern!r} in: {text}")
    return float(found[1])


def _redis(clients: int) -> Session:
    @contextmanager
    def session(env: Env, directory: Path) -> Iterator[Client]:
        def get(requests: int) -> Sample:
            command = f"redis-benchmark -h {HOST} -p {PORT} -t get --csv -c {clients} -n {requests}"
            rate = _number(r'"GET","([\d.]+)"', processes.run(command.split(), env=env))
            return Sample(rate, requests, payload=40)

        server = ["redis-server", "--bind", HOST, "--port", str(PORT), "--save", ""]
        with processes.serve(server, PORT, env=env, cwd=directory):
            # It takes a count, not a time.
            rate = get(5000 if clients == 1 else 50_000).per_second
            yield lambda seconds: get(int(rate * seconds))

    return session


@contextmanager
def _nginx(env: Env, directory: Path) -> Iterator[Client]:
    temporary = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (directory / "nginx.conf").write_text(
        f"""daemon off; worker_processes 1; pid nginx.pid; events {{}}
        http {{
            {" ".join(f"{kind}_temp_path {kind};" for kind in temporary)}
            access_log off; keepalive_requests 1000000000;
            server {{ listen {HOST}:{PORT}; return 200 "{"x" * 64}"; }}
        }}"""
    )

    def client(seconds: int) -> Sample:
        command = ["wrk", "-t1", "-c50", f"-d{seconds}s", f"http://{HOST}:{PORT}/"]
        report = processes.run(command, env=env)
        if "Socket errors" in report or "Non-2xx" in report:
            raise ChildProcessError(report)
        rate = _number(r"Requests/sec:\s+([\d.]+)", report)
        return Sample(rate, _number(r"(\d+) requests in", report), payload=240)

    server = ["nginx", "-p", str(directory), "-c", "nginx.conf", "-e", "stderr"]
    with processes.serve(server, PORT, env=env):
        yield client


@contextmanager
def _postgres(env: Env, directory: Path) -> Iterator[Client]:
    binaries = max(Path("/usr/lib/postgresql").glob("*/bin"))
    user: dict[str, Any] = {"cwd": directory}
    if os.geteuid() == 0:
        user |= {"user": "nobody", "group": "nogroup"}
        shutil.chown(directory, "nobody")
    data = directory / "data"
    is_new = not data.exists()
    if is_new:
        processes.run([binaries / "initdb", "-N", "-A", "trust", "-U", "bench", data], **user)
    pgbench = [str(binaries / "pgbench"), *f"-h {HOST} -p {PORT} -U bench".split()]

    def client(seconds: int) -> Sample:
        options = f"-n -S -M prepared -c 1 -T {seconds} postgres".split()
        report = processes.run(pgbench + options, env=env)
        rate = _number(r"tps = ([\d.]+)", report)
        return Sample(rate, _number(r"actually processed: (\d+)", report), payload=100)

    command = [str(binaries / "postgres"), *f"-h {HOST} -p {PORT} -F -k".split(), "", f"-D{data}"]
    with processes.Process(command, env=env, **user) as server:
        server.wait_for(lambda: "ready to accept" in server.stderr, "PostgreSQL")
        if is_new:
            processes.run([*pgbench, "-i", "-q", "postgres"])
        yield client
        server.stop(signal.SIGINT)


@contextmanager
def _iperf3(env: Env, directory: Path) -> Iterator[Client]:
    def client(seconds: int) -> Sample:
        report = processes.run(f"iperf3 -c {HOST} -p {PORT} -J -t {seconds}".split(), env=env)
        received = json.loads(report)["end"]["sum_received"]
        return Sample(received["bits_per_second"], received["bytes"], payload=1)

    with processes.serve(f"iperf3 -s -B {HOST} -p {PORT}".split(), PORT, env=env, cwd=directory):
        yield client


@contextmanager
def _sockperf(env: Env, directory: Path) -> Iterator[Client]:
    where = f"--tcp -i {HOST} -p {PORT}".split()

    def client(seconds: int) -> Sample:
        # It sizes a table by --mps, and fails if more messages than that go through.
        options = f"-m 64 -t {seconds} --mps 10000000".split()
        report = processes.run(["sockperf", "ping-pong", *where, *options], env=env)
        valid = report[report.find("[Valid Duration]") :]
        count = _number(r"ReceivedMessages=(\d+)", valid)
        return Sample(count / _number(r"RunTime=([\d.]+)", valid), count, payload=128)

    with processes.serve(["sockperf", "server", *where], PORT, env=env, cwd=directory):
        yield client


_REDIS = ("redis-server", "redis-benchmark")
PROGRAMS = (
    Program("redis-1", "redis-benchmark -t get, 1 client", _REDIS, _redis(1), 6),
    Program("redis-50", "redis-benchmark -t get, 50 clients", _REDIS, _redis(50), 5),
    Program("nginx", "nginx from memory, wrk with 50 connections", ("nginx", "wrk"), _nginx, 3),
    Program("pgbench", "pgbench -S -M prepared, 1 client", ("pgbench",), _postgres, 1.7),
    Program("iperf3", "iperf3", ("iperf3",), _iperf3, 2.5, "bit/s"),
    Program("sockperf", "sockperf ping-pong, 64 B", ("sockperf",), _sockperf, None),
)


def measure(program: Program, envs: dict[str, Env], rounds: int, seconds: int) -> dict[str, Any]:
    """Each contender's rounds, interleaved. The caller has a network namespace to itself."""
    results: dict[str, list[dict[str, float]]] = {name: [] for name in envs}
    with tempfile.TemporaryDirectory() as directory:
        for number in range(rounds):
            for name in sorted(envs, reverse=number % 2 == 0):
                with program.session(envs[name], Path(directory)) as client:
                    before = netns.lo_bytes()
                    sample = client(seconds)
                    on_lo = netns.lo_bytes() - before
                # A lower bound, since `lo` also counts headers.
                off_tcp = max(0.0, 1 - on_lo / (sample.operations * sample.payload))
                results[name].append({"per_second": sample.per_second, "off_tcp": off_tcp})
    return results
