"""The language runtimes, each running a small program from src/."""

from __future__ import annotations

import sys
from functools import partial

from tests.compat.case import ROUNDS, SOURCES, Case, repeat_transfer
from tests.programs import web
from tests.programs.stage import (
    HOST,
    KB,
    MB,
    Stage,
    check_copy,
    check_dropped_root,
    check_equal,
    new_port,
)
from tests.support import artifacts

PYTHON = [sys.executable, "-I"]


def python_asyncio(stage: Stage) -> int:
    port, program = new_port(), [*PYTHON, str(SOURCES / "asyncio_echo.py")]
    check_dropped_root(stage.serve([*program, "server", port], port).pid)
    return 2 * repeat_transfer(stage, [*program, "client", port])


def python_http(stage: Stage) -> int:
    port = new_port()
    server = [*PYTHON, "-m", "http.server", "-b", HOST, "-d", str(stage.folder), str(port)]
    stage.serve(server, port, **stage.unprivileged())
    file = stage.random_file("large", 100 * MB)
    fetch = "import sys, urllib.request as r; r.urlretrieve(sys.argv[1], 'copy')"
    stage.client_env["no_proxy"] = "*"
    stage.run([*PYTHON, "-c", fetch, web.url(port, file)])
    check_copy(stage.folder / "copy", file)
    return 100 * MB


def node_http(stage: Stage) -> int:
    port, program = new_port(), ["node", str(SOURCES / "node_http.js")]
    check_dropped_root(stage.serve([*program, "server", port], port).pid)
    return repeat_transfer(stage, [*program, "client", port])


def node_cluster(stage: Stage, role: str = "cluster") -> int:
    port = new_port()
    server = stage.serve(["node", SOURCES / "node_http.js", role, port], port)
    server.wait_for(lambda: server.stdout.count("listening") == 3, "the primary and both workers")
    payload = web.Load(stage, port, stage.random_file("page", 16 * KB)).finish()
    check_equal(server.stdout.count("serving"), 2, "workers that served")
    return payload


def node_child(stage: Stage) -> int:
    port, program = new_port(), ["node", str(SOURCES / "node_child.js")]
    stage.serve([*program, "server", port], port)
    return repeat_transfer(stage, [*program, "client", port])


def java(stage: Stage, server: str, client: str) -> int:
    stage.prepare(["javac", "-d", stage.folder, SOURCES / "Echo.java"])
    port, program = new_port(), ["java", "-XX:-UsePerfData", "-cp", str(stage.folder), "Echo"]
    stage.serve([*program, server, port], port, **stage.unprivileged())
    return 2 * repeat_transfer(stage, [*program, client, port])


def rust(stage: Stage) -> int:
    # Not whichever toolchain comes first in PATH.
    stage.prepare(["/usr/bin/rustc", "--edition=2021", "-O", SOURCES / "echo.rs"])
    port, file = new_port(), stage.random_file("file", MB)
    stage.serve(["./echo", "server", port], port)
    stage.run(["./echo", "client", port, file, ROUNDS])
    return 2 * ROUNDS * MB


def go(stage: Stage, with_go_client: bool) -> int:
    # With cgo it is linked dynamically, so it needs no loader.
    build = artifacts.plain_env() | {"CGO_ENABLED": "1", "GOCACHE": str(stage.folder / "cache")}
    stage.run(["go", "build", "-o", "files", SOURCES / "files.go"], env=build)
    port = new_port()
    stage.serve(["./files", "server", port], port)
    if with_go_client:
        return repeat_transfer(stage, ["./files", "client", port])
    return web.Load(stage, port, stage.random_file("page", 16 * KB)).finish()


CASES = [
    Case(
        "python-asyncio", "Python", "asyncio streams, `sendfile`, subprocess", python_asyncio, True
    ),
    Case("python-http", "Python", "100 MB from `http.server` to urllib", python_http, True),
    Case("node-http", "Node", "`http` server and client", node_http, True),
    Case("node-cluster", "Node", "`cluster` with two workers, under wrk", node_cluster, True),
    Case(
        "node-root-primary",
        "Node",
        "The same, but only the workers drop root",
        partial(node_cluster, role="root-cluster"),
        cause="The socket belongs to another user than the worker",
    ),
    Case(
        "node-child",
        "Node",
        "A busy socket becomes a child's stdout",
        node_child,
        cause="The child inherits the socket",
    ),
    Case(
        "java-nio",
        "Java",
        "NIO `Selector` and `transferTo`",
        partial(java, server="selector", client="channel"),
        must_accelerate=True,
    ),
    Case(
        "java-process",
        "Java",
        "The same with `ProcessBuilder` halfway",
        partial(java, server="selector", client="spawning"),
        must_accelerate=True,
    ),
    Case(
        "java-async",
        "Java",
        "Asynchronous channels; a `Socket` closed under its reader",
        partial(java, server="async", client="socket"),
        must_accelerate=True,
    ),
    Case("rust", "Rust", "`std::net` with peek, a timeout and a spawned writer", rust),
    Case(
        "go",
        "Go",
        "`net/http` server and client",
        partial(go, with_go_client=True),
        must_accelerate=True,
    ),
    Case(
        "go-wrk",
        "Go",
        "`net/http` server under wrk",
        partial(go, with_go_client=False),
        must_accelerate=True,
    ),
]
