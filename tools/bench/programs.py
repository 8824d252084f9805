"""The real programs, and what each should gain with the preload in all its processes."""

from __future__ import annotations

import json
import shutil
import statistics
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tests.support import artifacts, processes
from tools.bench import databases, sessions, web
from tools.bench.sessions import HOST, Client, Metrics, Sample, Session, Site, number
from tools.bench.tables import Json

# Below this share, the figures would be a blend of two transports.
_ACCELERATED = 0.9


@dataclass(frozen=True)
class Program:
    name: str
    title: str
    needs: str
    session: Session
    # The least rate over TCP's. The default is what every kind of traffic must reach.
    rate: float = 0.97
    p99: float | None = None
    # The suite "stacks" may stay on TCP, where that is the faster.
    suite: str = "programs"
    unix: bool = False
    unit: str = "/s"


@contextmanager
def _iperf3(site: Site) -> Iterator[Client]:
    def client(seconds: int) -> Sample:
        command = f"iperf3 -c {HOST} -p {site.port} -J -t {seconds}".split()
        received = json.loads(processes.run(command, env=site.env))["end"]["sum_received"]
        return Sample(received["bits_per_second"], received["bytes"] / 1e6)

    server = f"iperf3 -s -B {HOST} -p {site.port}".split()
    with processes.serve(server, site.port, env=site.env, cwd=site.directory):
        yield client


@contextmanager
def _sockperf(site: Site) -> Iterator[Client]:
    where = f"--tcp -i {HOST} -p {site.port}".split()

    def client(seconds: int) -> Sample:
        # It sizes a table by --mps, and fails if more messages than that go through.
        options = f"-m 64 -t {seconds} --mps 10000000".split()
        report = processes.run(["sockperf", "ping-pong", *where, *options], env=site.env)
        valid = report[report.find("[Valid Duration]") :]
        rate = number(r"ReceivedMessages=(\d+)", valid) / number(r"RunTime=([\d.]+)", valid)
        return Sample(rate, number(r"ReceivedMessages=(\d+)", report))

    server = ["sockperf", "server", *where]
    with processes.serve(server, site.port, env=site.env, cwd=site.directory):
        yield client


_REDIS = "redis-server redis-benchmark"
_GET = "redis-benchmark -t get"
_ALL = (
    Program("php", "wrk -c8, nginx, 12 php-fpm workers and Redis, 20 calls a page",
            "wrk nginx php-fpm8.2 redis-server", web.php, 1.25, p99=1.1, suite="stacks"),
    Program("gunicorn", "wrk -c8, nginx and 4 gunicorn workers",
            "wrk nginx gunicorn", web.gunicorn, suite="stacks"),
    Program("pgbouncer", "pgbench -S with 8 clients, pgbouncer and PostgreSQL",
            "pgbench pgbouncer", databases.pgbouncer, suite="stacks"),
    Program("pgbench-connect", "pgbench -C, 20 queries a connection",
            "pgbench", databases.pgbench_reconnecting, suite="stacks", unix=True),
    Program("mariadb", "sysbench oltp_read_only with 4 threads, and MariaDB",
            "sysbench mariadbd", databases.mariadb, suite="stacks"),
    Program("mariadb-no-uring", "sysbench and MariaDB with innodb_use_native_aio=0",
            "sysbench mariadbd", partial(databases.mariadb, io_uring=False), suite="stacks"),
    Program("redis-1", f"{_GET}, 1 client", _REDIS, databases.redis(1), 6, unix=True),
    Program("redis-50", f"{_GET}, 50 clients", _REDIS, databases.redis(50), 5, unix=True),
    Program("nginx", "nginx from memory, wrk with 50 connections", "nginx wrk", web.nginx, 3),
    Program("pgbench", "pgbench -S -M prepared, 1 client",
            "pgbench", databases.pgbench, 1.7, unix=True),
    Program("iperf3", "iperf3 (CPU for each MB)", "iperf3", _iperf3, 2.5, unit="bit/s"),
    Program("sockperf", "sockperf ping-pong, 64 B", "sockperf", _sockperf),
)  # fmt: skip
PROGRAMS = {program.name: program for program in _ALL}


def _targets(program: Program, medians: dict[str, Metrics]) -> list[Json]:
    def judge(what: str, metric: str, base: str, bound: str, limit: float) -> Json:
        value = medians["smcsock"][metric] / medians[base][metric]
        met = {"at least": value >= limit, "above": value > limit, "at most": value <= limit}[bound]
        return dict(what=what, value=value, bound=bound, limit=limit, unit="x", met=met)

    targets = [judge("rate over TCP's", "per_second", "tcp", "at least", program.rate)]
    if program.unix:
        targets.append(judge("rate over the Unix socket's", "per_second", "unix", "above", 1))
    if program.p99:
        targets.append(judge("p99 over TCP's", "p99_ns", "tcp", "at most", program.p99))
    if program.suite == "stacks":
        targets.append(judge("CPU over TCP's", "cpu_ns", "tcp", "at most", 1.05))
    return targets


def measure(
    program: Program, settings: dict[str, str], rounds: int, seconds: int, deadline: float
) -> Json:
    """The rows and targets of one workload. Raises OSError if it cannot be measured."""
    if missing := [name for name in program.needs.split() if not shutil.which(name)]:
        raise FileNotFoundError(f"not installed: {', '.join(missing)}")
    with tempfile.TemporaryDirectory() as directory:
        # Some servers run as another user, who may not be able to read the build tree.
        Path(directory).chmod(0o755)
        library = Path(shutil.copy(artifacts.preload(), directory))
        sites = {}
        for i, name in enumerate(["tcp", "smcsock", *["unix"] * program.unix]):
            ours = name == "smcsock"
            env = artifacts.preload_env(library, **settings) if ours else artifacts.plain_env()
            sites[name] = Site(env, Path(directory, name), 7000 + 10 * i, unix=name == "unix")
            sites[name].directory.mkdir()
        results = sessions.measure(program.session, sites, rounds, seconds, deadline)
    medians = {
        name: {metric: statistics.median(each[metric] for each in trials) for metric in trials[0]}
        for name, trials in results.items()
    }
    tcp = medians["tcp"]
    share = max(0.0, 1 - medians["smcsock"]["lo_bytes"] / tcp["lo_bytes"])
    medians["smcsock"]["off_tcp"] = share
    rows: list[Json] = [
        {
            "contender": name,
            "median": median,
            "rate_ratio": median["per_second"] / tcp["per_second"],
            "rounds": results[name],
        }
        for name, median in medians.items()
    ]
    if program.suite != "stacks" and share < _ACCELERATED:
        rows[1]["error"] = f"only {share:.0%} of the bytes left TCP"
        print(f"{program.name}: {rows[1]['error']}", file=sys.stderr)
        return {"rows": rows, "targets": []}
    return {"rows": rows, "targets": _targets(program, medians)}
