"""Sessions of nginx under wrk: alone, before PHP and Redis, and before gunicorn."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

from tests.support import processes
from tools.bench.databases import redis_server
from tools.bench.sessions import HOST, Client, Sample, Site, number

_NANOSECONDS = {"us": 1e3, "ms": 1e6, "s": 1e9}


@contextmanager
def _nginx(site: Site, location: str, connections: int) -> Iterator[Client]:
    temporary = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (site.directory / "nginx.conf").write_text(
        f"""daemon off; worker_processes 1; pid nginx.pid; events {{}}
        http {{
            {" ".join(f"{kind}_temp_path {kind};" for kind in temporary)}
            access_log off; keepalive_requests 1000000000;
            server {{ listen {HOST}:{site.port}; location / {{ {location} }} }}
        }}"""
    )

    def client(seconds: int) -> Sample:
        command = f"wrk --latency -t1 -c{connections} -d{seconds}s http://{HOST}:{site.port}/"
        report = processes.run(command.split(), env=site.env)
        p99 = re.search(r"99%\s+([\d.]+)(us|ms|s)", report)
        if not p99 or "Socket errors" in report or "Non-2xx" in report:
            raise ChildProcessError(report + server.stderr[-1000:])
        return Sample(
            number(r"Requests/sec:\s+([\d.]+)", report),
            number(r"(\d+) requests in", report),
            float(p99[1]) * _NANOSECONDS[p99[2]],
        )

    command = ["nginx", "-p", str(site.directory), "-c", "nginx.conf", "-e", "stderr"]
    with processes.serve(command, site.port, env=site.env) as server:
        yield client


@contextmanager
def nginx(site: Site) -> Iterator[Client]:
    with _nginx(site, f'return 200 "{"x" * 64}";', 50) as client:
        yield client


@contextmanager
def php(site: Site) -> Iterator[Client]:
    php_port, redis_port = site.port + 1, site.port + 2
    page = site.directory / "page.php"
    # An exception gives status 500, which fails the trial.
    page.write_text(
        f"""<?php
        $redis = new Redis();
        $redis->connect("{HOST}", {redis_port});
        for ($i = 0; $i < 10; $i++) {{
            $redis->set("key$i", "value$i");
            if ($redis->get("key$i") !== "value$i") throw new Exception("a wrong reply");
        }}
        echo str_repeat("x", 2000);"""
    )
    (site.directory / "fpm.conf").write_text(
        "[global]\nerror_log = fpm.log\n"
        f"[pool]\nlisten = {HOST}:{php_port}\npm = static\npm.max_children = 12\n"
    )
    # The binary's name has PHP's version in it.
    fpm = ["php-fpm8.2", "-F", "-R", "-p", str(site.directory), "-y", "fpm.conf"]
    fpm += ["-d", "opcache.file_update_protection=0"]
    location = f"""fastcgi_pass {HOST}:{php_port}; fastcgi_param SCRIPT_FILENAME "{page}";
        fastcgi_param REQUEST_METHOD GET;"""
    with (
        redis_server(site, redis_port),
        processes.serve(fpm, php_port, env=site.env, cwd=site.directory),
        _nginx(site, location, 8) as client,
    ):
        yield client


@contextmanager
def gunicorn(site: Site) -> Iterator[Client]:
    port, workers = site.port + 1, 4
    (site.directory / "page.py").write_text(
        "print('loaded', flush=True)\n"
        "def application(environ, start_response):\n"
        "    start_response('200 OK', [('Content-Length', '2000')])\n"
        "    return [b'x' * 2000]\n"
    )
    command = f"gunicorn -w {workers} -b {HOST}:{port} page".split()
    with processes.serve(command, port, env=site.env, cwd=site.directory) as server:
        server.wait_for(lambda: server.stdout.count("loaded") == workers, "gunicorn's workers")
        with _nginx(site, f"proxy_pass http://{HOST}:{port};", 8) as client:
            yield client
