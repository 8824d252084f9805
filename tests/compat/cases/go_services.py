"""Servers that are written in Go: three as Debian packages them, and a static one."""

from __future__ import annotations

import shutil
import sys

from tests.compat.case import SOURCES, Case
from tests.go import toolchain
from tests.programs import web
from tests.programs.nginx import Nginx
from tests.programs.stage import HOST, KB, Stage, check_equal, digest, new_port
from tests.support import artifacts

SIZE = 8 * KB

_CADDYFILE = """
{{
    admin off
    auto_https off
}}
http://{host}:{port} {{
    bind {host}
    reverse_proxy {host}:{origin}
}}
"""


def fetch_copies(stage: Stage, protocol: str, port: int, rounds: int) -> int:
    """Each copy crosses two connections, or one twice."""
    file = stage.random_file("message", SIZE)
    stage.measure_from_here()
    client = SOURCES / "go_clients.py"
    digests = stage.run([sys.executable, client, protocol, port, file, rounds]).split()
    check_equal(digests, [digest(file)] * rounds, "digests")
    return 2 * rounds * SIZE


def nats(stage: Stage) -> int:
    port = new_port()
    stage.serve(["nats-server", "--addr", HOST, "--port", port], port)
    return fetch_copies(stage, "nats", port, 20000)


def etcd(stage: Stage) -> int:
    port = new_port()
    clients, peers = f"http://{HOST}:{port}", f"http://{HOST}:{new_port()}"
    options = [f"--{name}-client-urls={clients}" for name in ("listen", "advertise")]
    options += [f"--{name}-peer-urls={peers}" for name in ("listen", "initial-advertise")]
    server = stage.serve(["etcd", *options, f"--initial-cluster=default={peers}"], port)
    server.wait_for(lambda: "serving insecure client requests" in server.stderr, "a leader")
    return fetch_copies(stage, "etcd", port, 5000)


def load_through(stage: Stage, port: int) -> int:
    stage.measure_from_here()
    load = web.Load(stage, port, stage.random_file("page", 16 * KB))
    load.run_for(4)
    return 2 * load.finish()


def caddy(stage: Stage) -> int:
    port = new_port()
    text = _CADDYFILE.format(host=HOST, port=port, origin=Nginx(stage).port)
    config = stage.write("Caddyfile", text)
    folders = dict.fromkeys(("HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"), str(stage.folder))
    stage.serve(["caddy", "run", "--config", config], port, env=stage.server_env | folders)
    return load_through(stage, port)


def static_proxy(stage: Stage) -> int:
    proxy, port = stage.folder / "proxy", new_port()
    toolchain.Build(toolchain.DEBIAN, "static").go("build", "-o", proxy, "proxy.go", folder=SOURCES)
    if "LD_PRELOAD" in stage.server_env:
        shutil.copy(artifacts.built("preload", "smcsock-go-loader"), stage.folder)
    # It takes a preloaded parent, or smcctl, to choose the loader.
    stage.serve(["env", proxy, port, Nginx(stage).port], port)
    return load_through(stage, port)


CASES = [
    Case("nats", "NATS", "8 KB messages from a publisher to a subscriber", nats, True, rated=True),
    Case("etcd", "etcd", "Reads of 8 KB, through its gateway to gRPC", etcd, True, rated=True),
    Case("caddy", "Caddy", "A reverse proxy between wrk and nginx", caddy, True, rated=True),
    Case(
        "go-proxy",
        "Go",
        "A static proxy with `io.Copy`, between wrk and nginx",
        static_proxy,
        True,
        rated=True,
    ),
]
