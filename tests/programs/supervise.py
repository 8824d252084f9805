"""Runs a program that daemonizes, and stays the parent of what it leaves. Passes SIGTERM on."""

import ctypes
import os
import signal
import sys
from contextlib import suppress

from tests.support import processes

PR_SET_CHILD_SUBREAPER = 36


def pass_on(number: int, _: object) -> None:
    for child in processes.children(os.getpid()):
        os.kill(child, number)


if __name__ == "__main__":
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signal.signal(signal.SIGTERM, pass_on)
    os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ)
    with suppress(ChildProcessError):
        while True:
            os.wait()
