"""Runs smcctl, and small programs for it to look at."""

import json
import os
import subprocess
import sys
import unittest

from tests.support import artifacts, netns, processes

PORT = 7000

ECHO_SERVER = f"""
import socket, sys, threading
def echo(peer):
    while data := peer.recv(65536):
        peer.sendall(data)
family = socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET
listener = socket.create_server((sys.argv[1], {PORT}), family=family)
while True:
    threading.Thread(target=echo, args=[listener.accept()[0]]).start()
"""

CLIENT = f"""
import socket, sys, time
peer = socket.create_connection((sys.argv[1], {PORT}))
for _ in range(int(sys.argv[2])):
    peer.sendall(bytes(1000))
    assert peer.makefile("rb").read(1000) == bytes(1000)
    time.sleep(0.001)
"""


def environment(**extra):
    # A sanitizer's runtime would refuse to come after the preload.
    quiet = {"ASAN_OPTIONS": "verify_asan_link_order=0:detect_leaks=0"}
    return {**artifacts.plain_env(), "LC_ALL": "C.UTF-8", **quiet, **extra}


def smcctl(*arguments, program=None, env=None, **options):
    return subprocess.run(
        [program or artifacts.smcctl(), *map(str, arguments)],
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options},
        stdin=subprocess.DEVNULL,
        text=True,
        errors="surrogateescape",
        env=environment(**(env or {})),
        timeout=processes.PATIENCE,
    )


def listing(*arguments, **options):
    done = smcctl(*arguments, "--json", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def python(code, *arguments, flags=()):
    """The command that runs `code` under `smcctl run`, or plain if `flags` is None."""
    launcher = [] if flags is None else [artifacts.smcctl(), "run", *flags]
    return [*launcher, sys.executable, "-c", code, *map(str, arguments)]


def main():
    netns.enter()
    unittest.main(verbosity=2)


def main_alone():
    """Like main, where smcctl can see no process but the test's own."""
    if os.getpid() != 1:
        netns.enter()
        alone = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
        os.execvp("unshare", [*alone, sys.executable, *sys.orig_argv[1:]])
    unittest.main(verbosity=2)
