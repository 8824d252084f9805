"""Unmodified programs talk by RDMA, without privileges and with 8 MiB of locked memory."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from tests.lab.guests import Job
from tests.lab.hosts import (
    AS_USER,
    USER,
    Failure,
    Host,
    accelerated,
    case,
    check,
    check_off_tcp,
    check_two_links,
)
from tests.support import processes
from tests.support.processes import Command

SECONDS = 20
ROUNDS = 4


def load(a: Host, b: Host, port: int, client: Callable[[int], Command]) -> str:
    """Runs a client on b, sees its payload leave TCP, and returns its output.

    On a slow machine the client may end before that is seen, so each round asks for a longer run.
    """

    def seen_during(job: Job) -> Failure | None:
        while True:
            try:
                check_off_tcp(a, port, payload=32 << 10)
                check_two_links(a, b)
                return None
            except Failure as failure:
                if not job.running():
                    return failure

    for doublings in range(ROUNDS):
        job = b.start(accelerated(client(1 << doublings)))
        failure = seen_during(job)
        output = job.finish()
        if failure is None:
            return output
    raise Failure(f"in {ROUNDS} rounds: {failure}")


@case(quick=True)
def redis(a: Host, b: Host) -> None:
    """redis-benchmark fills a list, and every element is there."""
    port, requests = 6379, 6000
    options = ["--save", "", "--protected-mode", "no", "--bind", a.address]
    a.serve(accelerated(["redis-server", *options]), port)
    value = "x" * 1000
    benchmark: Command = ["redis-benchmark", "-h", a.address, "-c", 4, "-q"]
    load(a, b, port, lambda times: [*benchmark, "-n", times * requests, "rpush", "list", value])
    read_back = ["redis-cli", "-h", a.address, "lrange", "list", "0", "-1"]
    elements = b.start(accelerated(read_back)).finish().split()
    check(set(elements) == {value}, "an element is damaged")
    check(len(elements) % requests == 0, f"{len(elements)} elements")


def nginx_with_wrk(a: Host, b: Host, port: int, user: bool) -> None:
    folder = f"/tmp/nginx-{port}"
    temporary = " ".join(
        f"{kind}_temp_path {folder};" for kind in "client_body proxy fastcgi uwsgi scgi".split()
    )
    configuration = f"""
        daemon off; user {USER} nogroup; pid {folder}/pid; events {{}}
        http {{
          access_log off; sendfile on; keepalive_requests 1000000; {temporary}
          server {{ listen {a.address}:{port}; root {folder}; }}
        }}"""
    a.shell(
        f"install -d -o {USER} {folder}; cd {folder}\n"
        f"echo '{configuration}' >conf; seq 10000 >page; install -m 600 /tmp/key roots-key"
    )
    server = ["nginx", "-e", "stderr", "-c", f"{folder}/conf"]
    key = "/tmp/key" if user else f"{folder}/roots-key"
    a.serve(accelerated(server, user, SMCSOCK_KEY_FILE=key), port)
    url = f"http://{a.address}:{port}/page"
    wrk: Command = ["wrk", "-t1", "-c4", "--timeout", 60]
    output = load(a, b, port, lambda times: [*wrk, f"-d{times * SECONDS}", url])
    check("requests in" in output and not re.search("Socket errors|Non-2xx", output), output)


@case()
def nginx(a: Host, b: Host) -> None:
    """wrk fetches a file that nginx sends with sendfile, and sees no error."""
    nginx_with_wrk(a, b, 8080, user=True)


@case()
def nginx_from_root(a: Host, b: Host) -> None:
    """The same when the worker drops root, and only root can read the key."""
    nginx_with_wrk(a, b, 8081, user=False)


def make_cluster(programs: Path, archive: Path) -> None:
    """On the host, since initdb takes minutes under emulation."""
    with tempfile.TemporaryDirectory() as folder:
        as_root = os.geteuid() == 0
        if as_root:
            shutil.chown(folder, USER)
        initdb: Command = [programs / "initdb", "-N", "-U", USER, "--no-locale", "--wal-segsize=1"]
        processes.run([*(AS_USER if as_root else []), *initdb, "data"], cwd=folder)
        with open(f"{folder}/data/pg_hba.conf", "a") as rules:
            print("host all all 192.0.2.0/24 trust", file=rules)
        processes.run(["tar", "-cf", archive, "data"], cwd=folder)


@case()
def postgresql(a: Host, b: Host) -> None:
    """pgbench loads its tables and runs transactions, and the balances add up."""
    port = 5432
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    make_cluster(programs, a.guest.share / "cluster.tar")
    a.shell(f"tar -xf /run/lab/cluster.tar; chown -R {USER} data")
    a.serve(accelerated([programs / "postgres", "-D/tmp/data", "-k/tmp", "-h", a.address]), port)
    target = ["-h", a.address, "-U", USER]
    a.shell(f"until {programs}/pg_isready -h /tmp; do sleep 1; done")

    pgbench: Command = [programs / "pgbench", *target, "postgres"]
    b.start(accelerated([*pgbench, "-i", "-q"])).finish(300)
    output = load(a, b, port, lambda times: [*pgbench, "-n", "-c2", f"-T{times * SECONDS}"])
    check("failed transactions: 0 " in output, output)
    query = "select sum(abalance) = (select sum(delta) from pgbench_history) from pgbench_accounts"
    psql = b.start(accelerated([programs / "psql", *target, "-XAtc", query, "postgres"]))
    check(psql.finish().strip() == "t", "the balances do not add up")


@case()
def iperf3(a: Host, b: Host) -> None:
    """iperf3 streams both ways at once."""
    port = 5201
    a.serve(accelerated(["iperf3", "-s", "-B", a.address]), port)
    client: Command = ["iperf3", "-c", a.address, "--bidir", "--json"]
    report = json.loads(load(a, b, port, lambda times: [*client, "-t", times * SECONDS]))
    check("error" not in report and report["end"]["sum_received"]["bytes"], str(report)[-500:])


@case()
def sockperf(a: Host, b: Host) -> None:
    """sockperf plays ping-pong, checking the data, and no message is dropped."""
    port = 11111
    place: Command = ["--tcp", "-i", a.address, "-p", port]
    a.serve(accelerated(["sockperf", "server", *place]), port)
    play: Command = ["ping-pong", *place, "-m", 1024, "--mps", 2000, "--data-integrity"]
    output = load(a, b, port, lambda times: ["sockperf", *play, "-t", times * SECONDS])
    check("dropped messages = 0; # duplicated messages = 0" in output, output)
