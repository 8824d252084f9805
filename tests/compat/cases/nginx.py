"""nginx, and the HTTP clients."""

from __future__ import annotations

import os
import re
import signal
from functools import partial

from tests.compat.case import Case
from tests.programs import nginx, web
from tests.programs.nginx import Nginx
from tests.programs.stage import HOST, KB, MB, Stage, check, check_equal
from tests.support import processes


def reload(stage: Stage) -> int:
    server = Nginx(stage)
    load = web.Load(stage, server.port, stage.random_file("page", 16 * KB))
    for _ in range(2):
        load.run_for(0.5)
        old = server.workers()
        os.kill(server.master(), signal.SIGHUP)
        server.process.wait_for(lambda: not old & server.workers(), "the old workers to end")
    payload = load.finish(restarts=2)
    server.check_log()
    return payload


def binary_upgrade(stage: Stage, main: str) -> int:
    server = Nginx(stage, main)
    page = stage.random_file("page", 16 * KB)
    load = web.Load(stage, server.port, page)
    load.run_for(0.5)
    old = server.master()
    os.kill(old, signal.SIGUSR2)
    server.process.wait_for(lambda: server.master() not in (0, old), "the new master")
    server.process.wait_for(lambda: len(server.workers()) == nginx.WORKERS, "its workers")
    load.run_for(0.5)
    os.kill(old, signal.SIGQUIT)
    server.process.wait_for(
        lambda: old not in processes.children(server.process.pid), "the old master to end"
    )
    load.finish(restarts=1)

    stage.measure_from_here()
    payload = web.Load(stage, server.port, page).finish()
    server.check_log()
    return payload


def tls(stage: Stage) -> int:
    key, certificate = stage.folder / "key.pem", stage.folder / "certificate.pem"
    subject = ["-subj", "/CN=test", "-addext", f"subjectAltName=IP:{HOST}"]
    request = ["openssl", "req", "-x509", "-newkey", "ed25519", "-noenc", *subject]
    stage.prepare([*request, "-keyout", key, "-out", certificate])
    keys = f"ssl_certificate {certificate}; ssl_certificate_key {key};"
    server = Nginx(stage, listen="ssl deferred", server=keys)
    file = stage.random_file("large", 100 * MB)
    return web.download(stage, web.url(server.port, file, "https"), file, "--cacert", certificate)


def proxy(stage: Stage) -> int:
    origin = Nginx(stage)
    upstream = (
        f"location / {{ proxy_pass http://{HOST}:{origin.port}; proxy_max_temp_file_size 0; }}"
    )
    server = Nginx(stage, listen="reuseport", server=upstream)
    file = stage.random_file("large", 100 * MB)
    return 2 * web.download(stage, web.url(server.port, file), file)


def ab(stage: Stage, requests: int, keep_alive: bool) -> int:
    server = Nginx(stage)
    page = stage.random_file("page", 16 * KB)
    options = ["-n", str(requests), "-c", "8", *(["-k"] if keep_alive else [])]
    report = stage.run(["ab", *options, web.url(server.port, page)])
    figures = dict(re.findall(r"^(.+):\s+(\d+)", report, re.MULTILINE))
    check("Non-2xx responses" not in figures, report)
    check_equal(figures["Failed requests"], "0", "failed requests")
    check_equal(int(figures["HTML transferred"]), requests * 16 * KB, "bytes of the pages")
    return requests * 16 * KB


CASES = [
    Case("nginx", "nginx, wrk", "Two workers under load", nginx.under_wrk, True),
    Case("nginx-sendfile", "nginx, curl", "100 MB by `sendfile`", nginx.sendfile_100_mb, True),
    Case("nginx-tls", "nginx, curl", "100 MB over TLS", tls, True),
    Case("nginx-proxy", "nginx, curl", "100 MB through `proxy_pass`", proxy, True),
    Case("nginx-reload", "nginx, wrk", "Two reloads under load", reload, True),
    Case(
        "nginx-upgrade",
        "nginx, wrk",
        "After a binary upgrade under load, with `env LD_PRELOAD;`",
        partial(binary_upgrade, main="env LD_PRELOAD;"),
        True,
    ),
    Case(
        "nginx-upgrade-plain",
        "nginx, wrk",
        "The same without that line",
        partial(binary_upgrade, main=""),
        cause="nginx drops `LD_PRELOAD` when it executes the new binary",
    ),
    Case(
        "ab-keep-alive",
        "nginx, ab",
        "Keep-alive",
        partial(ab, requests=20_000, keep_alive=True),
        True,
    ),
    Case(
        "ab",
        "nginx, ab",
        "A connection a request",
        partial(ab, requests=2000, keep_alive=False),
        cause="Each connection ends before an upgrade would pay",
    ),
]
