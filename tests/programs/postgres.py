"""PostgreSQL, with pgbench and psql."""

from __future__ import annotations

import os
from pathlib import Path

from tests.programs.stage import HOST, Stage, check, check_copy, check_equal, new_port
from tests.support.processes import Command

CLIENTS = 4
# On crowded cores a connection may spend 2,560 calls on TCP before its upgrade, which is about
# 180 transactions. The run must outweigh that, and its headers.
TRANSACTIONS = 5000
# The five statements of pgbench's built-in script are longer than this.
TRANSACTION_BYTES = 350
ROWS = 40_000
COPIES = 4


def program(name: str) -> Path:
    """Debian keeps the server out of PATH, and wraps the clients in Perl."""
    found = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    check(found, f"{name} is missing: install the postgresql package")
    return found[-1]


class Postgres:
    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.port = port = new_port()
        options = stage.unprivileged()
        cluster = ["-D", "data", "-U", "postgres", "--auth=trust", "--no-locale", "--no-sync"]
        stage.prepare([program("initdb"), *cluster], **options)
        # System V and POSIX shared memory would outlive a server that is killed.
        settings = ["--unix_socket_directories=", "--dynamic_shared_memory_type=mmap", "-F"]
        command: Command = [program("postgres"), "-D", "data", "-h", HOST, "-p", port, *settings]
        server = stage.serve(command, port, **options)
        server.wait_for(lambda: "ready to accept" in server.stderr, "recovery to end")
        self.address = f"postgresql://postgres@{HOST}:{port}/postgres"

    def sql(self, *statements: str) -> str:
        """Runs them all on one connection."""
        commands = [f"--command={statement}" for statement in statements]
        options = ["-XAtq", "--set=ON_ERROR_STOP=1"]
        return self.stage.run([program("psql"), *options, *commands, self.address]).strip()


def pgbench(stage: Stage) -> int:
    postgres = Postgres(stage)
    stage.run([program("pgbench"), "--initialize", "--quiet", postgres.address])
    stage.measure_from_here()
    load: Command = ["-c", CLIENTS, "-j", 2, "-t", TRANSACTIONS]
    stage.run([program("pgbench"), *load, postgres.address])
    count, *sums = postgres.sql(
        "select count(*) from pgbench_history",
        "select sum(delta) from pgbench_history",
        "select sum(abalance) from pgbench_accounts",
        "select sum(tbalance) from pgbench_tellers",
        "select sum(bbalance) from pgbench_branches",
    ).split()
    check_equal(int(count), CLIENTS * TRANSACTIONS, "transactions")
    check_equal(sums, sums[:1] * 4, "balances")
    return CLIENTS * TRANSACTIONS * TRANSACTION_BYTES


def copy(stage: Stage, *meanwhile: str) -> int:
    postgres = Postgres(stage)
    rows = stage.write("rows", "".join(f"{n}\t{os.urandom(250).hex()}\n" for n in range(ROWS)))
    statements = ["create unlogged table t (n int, body text)"]
    for turn in range(COPIES):
        copy_out = rf"\copy (select * from t order by n) to returned{turn}"
        statements += ["truncate t", r"\copy t from rows", *meanwhile, copy_out]
    postgres.sql(*statements)
    for turn in range(COPIES):
        check_copy(stage.folder / f"returned{turn}", rows)
    return 2 * COPIES * rows.stat().st_size


WORKLOADS = [pgbench, copy]
