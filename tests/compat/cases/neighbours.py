"""The library beside other code that replaces parts of libc."""

from __future__ import annotations

import subprocess
from functools import partial

from tests.compat.case import SOURCES, Case
from tests.compat.cases.runtimes import python_asyncio
from tests.programs.stage import Stage, check, new_port
from tests.support.processes import Command

# As ping_pong.cc sends.
_PING_PONG_BYTES = 2 * 20_000 * 4096


def add_preload(stage: Stage, library: str, first: bool) -> None:
    for environment in (stage.server_env, stage.client_env):
        ours = environment.get("LD_PRELOAD", "")
        environment["LD_PRELOAD"] = f"{library} {ours}" if first else f"{ours} {library}"


def system_library(name: str) -> str:
    path = subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
    check(path != name, f"{name} is not installed")
    return path


def jemalloc(stage: Stage, first: bool) -> int:
    add_preload(stage, system_library("libjemalloc.so.2"), first)
    for environment in (stage.server_env, stage.client_env):
        environment["MALLOC_CONF"] = "background_thread:true"
    return python_asyncio(stage)


def ping_pong(stage: Stage, *flags: str) -> int:
    compiler: Command = ["g++", "-std=c++20", "-O1", *flags]
    stage.prepare([*compiler, SOURCES / "ping_pong.cc", "-o", "ping_pong"])
    port = new_port()
    server = stage.serve(["./ping_pong", "server", port], port)
    stage.run(["./ping_pong", "client", port])
    server.finish()
    return _PING_PONG_BYTES


def asan_second(stage: Stage) -> int:
    for environment in (stage.server_env, stage.client_env):
        environment["ASAN_OPTIONS"] = "verify_asan_link_order=0"  # As smcctl run sets it.
    return ping_pong(stage, "-fsanitize=address")


def asan_first(stage: Stage) -> int:
    add_preload(stage, system_library("libasan.so"), first=True)
    return ping_pong(stage, "-fsanitize=address")


def another_preload(stage: Stage, first: bool) -> int:
    stage.prepare(["g++", "-shared", "-fPIC", SOURCES / "other_preload.cc", "-o", "other.so"])
    add_preload(stage, str(stage.folder / "other.so"), first)
    payload = ping_pong(stage)
    said = "".join(process.stderr for process in stage.started)
    check("other preload: connect" in said, "the other preload did not see connect")
    return payload


CASES = [
    Case("jemalloc-before", "jemalloc", "Preloaded first", partial(jemalloc, first=True), True),
    Case("jemalloc-after", "jemalloc", "Preloaded second", partial(jemalloc, first=False), True),
    Case("asan", "AddressSanitizer", "Linked dynamically", asan_second, True),
    Case("asan-first", "AddressSanitizer", "Its runtime preloaded first", asan_first, True),
    Case(
        "asan-static",
        "AddressSanitizer",
        "Linked statically",
        lambda stage: ping_pong(stage, "-fsanitize=address", "-static-libasan"),
        must_accelerate=True,
    ),
    Case(
        "tsan",
        "ThreadSanitizer",
        "Linked dynamically",
        lambda stage: ping_pong(stage, "-fsanitize=thread"),
        cause="It would report false races",
    ),
    Case("preload-before", "Another preload", "First", partial(another_preload, first=True), True),
    Case("preload-after", "Another preload", "Second", partial(another_preload, first=False), True),
]
