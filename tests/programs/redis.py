"""Redis, with redis-benchmark and redis-cli."""

from __future__ import annotations

import os
from pathlib import Path

from tests.programs.stage import Stage, check, check_equal, new_port
from tests.support.processes import Command

CLIENTS = 50
KEYS = 500
REQUESTS = 20_000


class Redis:
    def __init__(self, stage: Stage, *arguments: str | int) -> None:
        self.stage = stage
        self.port = new_port()
        options = stage.unprivileged()
        self.folder: Path = options["cwd"]
        command: Command = ["redis-server", "--port", self.port, "--save", "", *arguments]
        self.process = stage.serve(command, self.port, **options)

    def ask(self, *words: str | int) -> str:
        return self.stage.run(["redis-cli", "-e", "-p", self.port, *words]).strip()

    def info(self, section: str, field: str) -> str:
        lines = self.ask("info", section).splitlines()
        return dict(line.partition(":")[::2] for line in lines)[field]

    def wait_for_info(self, section: str, field: str, value: str) -> None:
        self.process.wait_for(lambda: self.info(section, field) == value, f"{field}:{value}")

    def benchmark(self, requests: int, *words: str) -> Command:
        sizes: Command = ["-c", CLIENTS, "-r", KEYS, "-n", requests]
        return ["redis-benchmark", "-q", "-p", self.port, *sizes, *words]

    def commands(self) -> int:
        return int(self.info("stats", "total_commands_processed"))

    def traffic(self) -> int:
        return sum(int(self.info("stats", f"total_net_{way}_bytes")) for way in ("input", "output"))


def bgsave_under_load(stage: Stage, *arguments: str) -> int:
    redis = Redis(stage, *arguments)
    value = os.urandom(1000).hex()
    load = stage.start(redis.benchmark(10**9, "set", "key:__rand_int__", value))

    def let_load_run() -> None:
        goal = redis.commands() + REQUESTS
        load.wait_for(lambda: redis.commands() >= goal, "the load to make progress")

    let_load_run()
    redis.ask("bgsave")
    redis.wait_for_info("persistence", "rdb_bgsave_in_progress", "0")
    check_equal(redis.info("persistence", "rdb_last_bgsave_status"), "ok", "BGSAVE")
    let_load_run()
    check(load.running(), f"redis-benchmark gave up: {load.describe()}")
    load.stop()

    stage.run(redis.benchmark(REQUESTS, "get", "key:__rand_int__"))
    check_equal(redis.info("stats", "keyspace_hits"), str(REQUESTS), "GETs served")
    values = redis.ask("mget", *redis.ask("keys", "*").split()).split()
    check_equal(values, [value] * KEYS, "stored values")
    report = stage.prepare(["redis-check-rdb", redis.folder / "dump.rdb"])
    check(f"{KEYS} keys read" in report, f"the snapshot lacks keys: {report}")
    return redis.traffic()


WORKLOADS = [bgsave_under_load]
