"""nginx with two workers, which drop root if they have it."""

from __future__ import annotations

import shutil
import sys

from tests.programs import web
from tests.programs.stage import HOST, KB, MB, Stage, check, check_dropped_root, new_port
from tests.support import artifacts, netns, processes

WORKERS = 2

_CONFIG = """
{main}
worker_processes {workers};
pid nginx.pid;
error_log stderr;
events {{}}
http {{
    access_log off;
    sendfile on;
    tcp_nopush on;
    keepalive_requests 1000000000;
    client_body_temp_path temp;
    fastcgi_temp_path temp;
    proxy_temp_path temp;
    scgi_temp_path temp;
    uwsgi_temp_path temp;
    server {{
        listen {host}:{port} {listen};
        root {folder};
        {server}
    }}
}}
"""


class Nginx:
    """Serves the stage's folder. The arguments add to the configuration."""

    def __init__(self, stage: Stage, main: str = "", listen: str = "", server: str = "") -> None:
        self.port = new_port()
        self.prefix = stage.folder / f"nginx{self.port}"
        self.prefix.mkdir()
        if netns.has_second_uid():
            main += "user nobody nogroup;"
        parts = {"main": main, "listen": listen, "server": server, "folder": stage.folder}
        config = self.prefix / "nginx.conf"
        config.write_text(_CONFIG.format(workers=WORKERS, host=HOST, port=self.port, **parts))
        # A binary upgrade executes argv[0], with no search.
        program = shutil.which("nginx") or "nginx"
        command = [program, "-e", "stderr", "-p", str(self.prefix), "-c", str(config)]
        # It refuses a binary upgrade unless it is a daemon.
        supervise = [sys.executable, "-Bm", "tests.programs.supervise"]
        self.process = stage.serve([*supervise, *command], self.port, cwd=artifacts.ROOT)
        self.process.wait_for(lambda: len(self.workers()) == WORKERS, "the workers")
        for worker in self.workers():
            check_dropped_root(worker)

    def master(self) -> int:
        """The newest master, or 0 while it starts."""
        try:
            return int((self.prefix / "nginx.pid").read_text())
        except (FileNotFoundError, ValueError):
            return 0

    def workers(self) -> set[int]:
        return set(processes.children(master)) if (master := self.master()) else set()

    def check_log(self) -> None:
        """The master replaces a worker that crashes, so only the log tells."""
        log = self.process.stderr
        check(not any(f"[{level}]" in log for level in ("alert", "crit", "emerg")), log)


def under_wrk(stage: Stage) -> int:
    nginx = Nginx(stage)
    payload = web.Load(stage, nginx.port, stage.random_file("page", 16 * KB)).finish()
    nginx.check_log()
    return payload


def sendfile_100_mb(stage: Stage) -> int:
    nginx = Nginx(stage)
    file = stage.random_file("large", 100 * MB)
    payload = web.download(stage, web.url(nginx.port, file), file)
    nginx.check_log()
    return payload


WORKLOADS = [under_wrk, sendfile_100_mb]
