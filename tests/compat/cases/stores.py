"""Databases and caches."""

from __future__ import annotations

from functools import partial

from tests.compat.case import SOURCES, Case
from tests.programs import memcached, postgres, redis
from tests.programs.stage import HOST, KB, Stage, check_equal, digest


def replica(stage: Stage, diskless: str) -> int:
    common = ["--enable-debug-command", "yes", "--rdbcompression", "no"]
    sync = ["--repl-diskless-sync", diskless, "--repl-diskless-sync-delay", "0"]
    primary, copy = redis.Redis(stage, *common, *sync), redis.Redis(stage, *common)
    # On busy cores, up to 20 MB of the sync have passed by the time that it is upgraded.
    primary.ask("debug", "populate", 250_000, "seed", 1000)
    copy.ask("replicaof", HOST, primary.port)
    copy.wait_for_info("replication", "master_link_status", "up")
    stage.run(primary.benchmark(redis.REQUESTS, "-t", "set", "-d", "1000"))
    offset = primary.info("replication", "master_repl_offset")
    copy.process.wait_for(
        lambda: int(copy.info("replication", "slave_repl_offset")) >= int(offset), "replication"
    )
    check_equal(primary.info("stats", "sync_full"), "1", "full syncs")
    check_equal(primary.info("stats", "sync_partial_ok"), "0", "reconnections")
    check_equal(copy.ask("debug", "digest"), primary.ask("debug", "digest"), "the replica's data")
    return primary.traffic()


def php(stage: Stage, mode: str) -> int:
    server = postgres.Postgres(stage) if mode == "postgres" else redis.Redis(stage)
    file, rounds = stage.random_file("file", 2 * KB), 10_000
    stage.measure_from_here()
    digests = stage.run(["php", SOURCES / "stores.php", mode, server.port, file, rounds]).split()
    check_equal(digests, [digest(file)], "digests")
    # It travels in hexadecimal, there and back.
    return 4 * rounds * file.stat().st_size


CASES = [
    Case("redis", "Redis", "50 clients, and `BGSAVE` under load", redis.bgsave_under_load, True),
    Case(
        "redis-io-threads",
        "Redis",
        "The same with I/O threads",
        lambda stage: redis.bgsave_under_load(stage, "--io-threads", "2"),
        True,
    ),
    Case("redis-replica", "Redis", "A replica's full sync", partial(replica, diskless="no"), True),
    Case("redis-diskless", "Redis", "A diskless full sync", partial(replica, diskless="yes"), True),
    Case("postgres-pgbench", "PostgreSQL", "pgbench", postgres.pgbench, True),
    Case("postgres-copy", "PostgreSQL, psql", "`COPY` in and out", postgres.copy, True),
    Case(
        "postgres-program",
        "PostgreSQL, psql",
        "The same with `COPY TO PROGRAM` between",
        lambda stage: postgres.copy(stage, "copy t to program 'cat > /dev/null'"),
        must_accelerate=True,
    ),
    Case("php-redis", "PHP, Redis", "The `redis` extension", partial(php, mode="redis"), True),
    Case(
        "php-sockets",
        "PHP, Redis",
        "`fwrite` and `socket_write` on one socket",
        partial(php, mode="sockets"),
        True,
    ),
    Case("php-postgres", "PHP, PostgreSQL", "`pdo_pgsql`", partial(php, mode="postgres"), True),
    Case("memcached", "memcached", "8 clients and the crawler", memcached.set_and_get, True),
]
