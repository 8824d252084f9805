"""HAProxy before nginx. Its worker has an empty root, no right to start a thread, and no root."""

from __future__ import annotations

import os
import signal
import socket

from tests.compat.case import Case
from tests.programs import web
from tests.programs.nginx import Nginx
from tests.programs.stage import (
    HOST,
    KB,
    MB,
    Stage,
    check,
    check_dropped_root,
    check_equal,
    new_port,
)
from tests.support import netns, processes

_CONFIG = """
global
    chroot {jail}
    {user}
    nbthread 2
    maxconn 200
    stats socket {admin} level admin expose-fd listeners
listen proxy
    bind {host}:{port}
    timeout connect 60s
    timeout client 60s
    timeout server 60s
    server origin {host}:{origin}
    {options}
"""


class Haproxy:
    def __init__(self, stage: Stage, *options: str) -> None:
        self.port = new_port()
        self.admin = stage.folder / "admin"
        jail = stage.folder / "jail"
        jail.mkdir()
        config = _CONFIG.format(
            jail=jail,
            user="user nobody" if netns.has_second_uid() else "",
            admin=self.admin,
            host=HOST,
            port=self.port,
            origin=Nginx(stage).port,
            options="\n".join(options),
        )
        self.master = stage.serve(["haproxy", "-W", "-f", stage.write("config", config)], self.port)
        self.master.wait_for(self.workers, "the worker")
        (worker,) = self.workers()
        check_dropped_root(worker)
        self.info("Pid")  # Once it answers, it is confined.
        check_equal(os.readlink(f"/proc/{worker}/root"), str(jail), "the worker's root")

    def workers(self) -> set[int]:
        return set(processes.children(self.master.pid))

    def info(self, field: str) -> int:
        with socket.socket(socket.AF_UNIX) as admin:
            admin.settimeout(processes.PATIENCE)
            admin.connect(str(self.admin))
            admin.sendall(b"show info\n")
            return int(dict(line.partition(": ")[::2] for line in admin.makefile())[field])


def http(stage: Stage) -> int:
    haproxy = Haproxy(stage, "mode http")
    return 2 * web.Load(stage, haproxy.port, stage.random_file("page", 16 * KB)).finish()


def reload(stage: Stage) -> int:
    haproxy = Haproxy(stage, "mode http")
    load = web.Load(stage, haproxy.port, stage.random_file("page", 16 * KB))
    load.run_for(0.5)
    old = haproxy.workers()
    haproxy.master.popen.send_signal(signal.SIGUSR2)
    haproxy.master.wait_for(lambda: not old & haproxy.workers(), "the old worker to end")
    return 2 * load.finish(restarts=1)


def splice(stage: Stage) -> int:
    haproxy = Haproxy(stage, "mode tcp", "option splice-request", "option splice-response")
    # Each of the two connections has moved up to 10 MB by the time that it is upgraded.
    file = stage.random_file("large", 400 * MB)
    stage.measure_from_here()
    size = web.download(stage, web.url(haproxy.port, file), file)
    check(haproxy.info("PipesUsed") + haproxy.info("PipesFree") > 0, "HAProxy did not splice")
    return 2 * size


CASES = [
    Case("haproxy", "HAProxy", "Two threads in a `chroot`, between wrk and nginx", http, True),
    Case("haproxy-reload", "HAProxy", "A reload under load", reload, True),
    Case(
        "haproxy-splice",
        "HAProxy",
        "400 MB by `splice`, in a `chroot`",
        splice,
        must_accelerate=True,
        rated=True,
    ),
]
