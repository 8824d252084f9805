"""memcached with four worker threads. It drops root if it has it."""

from __future__ import annotations

import sys
from pathlib import Path

from tests.programs.stage import HOST, Stage, check_dropped_root, new_port


def set_and_get(stage: Stage) -> int:
    port = new_port()
    # Its own periodic crawl would make it answer the client's with BUSY.
    options = ["-u", "nobody", "-t", "4", "-o", "no_lru_maintainer"]
    server = stage.serve(["memcached", "-l", HOST, "-p", port, *options], port)
    check_dropped_root(server.pid)
    client = Path(__file__).with_name("memcached_client.py")
    return int(stage.run([sys.executable, "-I", client, port]))


WORKLOADS = [set_and_get]
