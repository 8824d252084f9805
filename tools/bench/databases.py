"""Sessions of Redis, PostgreSQL, pgbouncer and MariaDB."""

from __future__ import annotations

import csv
import os
import pwd
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.support import processes
from tools.bench.sessions import HOST, Client, Sample, Session, Site, number


def redis_server(site: Site, port: int) -> processes.Process:
    command = ["redis-server", "--bind", HOST, "--port", str(port), "--save", ""]
    command += ["--unixsocket", "redis.sock"] if site.unix else []
    return processes.serve(command, port, env=site.env, cwd=site.directory)


def redis(clients: int) -> Session:
    @contextmanager
    def session(site: Site) -> Iterator[Client]:
        where = "-s redis.sock" if site.unix else f"-h {HOST} -p {site.port}"

        def get(requests: int) -> Sample:
            command = f"redis-benchmark {where} -t get --csv -c {clients} -n {requests}"
            report = processes.run(command.split(), env=site.env, cwd=site.directory)
            (row,) = csv.DictReader(report.splitlines())
            return Sample(float(row["rps"]), requests, 1e6 * float(row["p99_latency_ms"]))

        with redis_server(site, site.port) as server:
            if site.unix:
                server.wait_for((site.directory / "redis.sock").exists, "Redis")
            # It takes a count, not a time.
            rate = get(5000 if clients == 1 else 50_000).per_second
            yield lambda seconds: get(int(rate * seconds))

    return session


def _postgres_program(name: str) -> str:
    return str(max(Path("/usr/lib/postgresql").glob("*/bin")) / name)


def _run_pgbench(site: Site, port: int, options: str) -> str:
    host = str(site.directory) if site.unix else HOST
    command = [_postgres_program("pgbench"), "-h", host, *f"-p {port} -U bench {options}".split()]
    return processes.run([*command, "postgres"], env=site.env, cwd=site.directory)


def _pgbench(site: Site, port: int, options: str) -> Client:
    def client(seconds: int) -> Sample:
        report = _run_pgbench(site, port, f"-n {options} -T {seconds}")
        return Sample(number(r"tps = ([\d.]+)", report), number(r"processed: (\d+)", report))

    return client


@contextmanager
def _postgres(site: Site) -> Iterator[None]:
    user = site.unprivileged()
    processes.run([_postgres_program("initdb"), *"-N -A trust -U bench data".split()], **user)
    command = [_postgres_program("postgres"), *f"-h {HOST} -p {site.port} -F -Ddata -k".split()]
    command += [str(site.directory), "-c", "autovacuum=off"]
    with processes.Process(command, **user) as server:
        server.wait_for(lambda: "ready to accept" in server.stderr, "PostgreSQL")
        _run_pgbench(site, site.port, "-i -q")
        yield
        server.stop(signal.SIGINT)


@contextmanager
def pgbench(site: Site) -> Iterator[Client]:
    with _postgres(site):
        yield _pgbench(site, site.port, "-S -M prepared -c 1")


@contextmanager
def pgbench_reconnecting(site: Site) -> Iterator[Client]:
    query = "\\set id random(1, 100000)\nSELECT abalance FROM pgbench_accounts WHERE aid = :id;\n"
    (site.directory / "queries.sql").write_text(20 * query)
    with _postgres(site):
        yield _pgbench(site, site.port, "-C -f queries.sql -c 1")


@contextmanager
def pgbouncer(site: Site) -> Iterator[Client]:
    port = site.port + 1
    (site.directory / "pgbouncer.ini").write_text(
        f"[databases]\npostgres = host={HOST} port={site.port} user=bench\n"
        f"[pgbouncer]\nlisten_addr = {HOST}\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = any\npool_mode = transaction\ndefault_pool_size = 4\n"
    )
    command = ["pgbouncer", "-q", "pgbouncer.ini"]
    with _postgres(site), processes.serve(command, port, **site.unprivileged()):
        yield _pgbench(site, port, "-S -c 8")


@contextmanager
def mariadb(site: Site, io_uring: bool = True) -> Iterator[Client]:
    data = site.directory / "data"
    (data / "sbtest").mkdir(parents=True)
    # Without grant tables it needs no system database, which takes seconds to install.
    server = ["mariadbd", "--no-defaults", f"--datadir={data}", "--skip-grant-tables"]
    server += [f"--user={pwd.getpwuid(os.geteuid()).pw_name}", "--socket=mariadb.sock"]
    server += [f"--bind-address={HOST}", f"--port={site.port}", "--innodb-log-file-size=8M"]
    server += [] if io_uring else ["--innodb-use-native-aio=0"]
    sysbench = f"sysbench oltp_read_only --mysql-host={HOST} --mysql-port={site.port}".split()

    def client(seconds: int) -> Sample:
        options = f"--threads=4 --time={seconds} --percentile=99 run".split()
        report = processes.run(sysbench + options, env=site.env)
        return Sample(
            number(r"transactions:.*\(([\d.]+)", report),
            number(r"transactions:\s+(\d+)", report),
            1e6 * number(r"99th percentile:\s+([\d.]+)", report),
        )

    with processes.Process(server, env=site.env) as process:
        process.wait_for(lambda: "ready for connections" in process.stderr, "MariaDB")
        processes.run([*sysbench, "prepare"], env=site.env)
        yield client
