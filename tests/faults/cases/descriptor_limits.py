"""How many client processes a server accelerates under ulimit -n 1024."""

import os
import resource
import subprocess
from errno import EBADF, EMFILE

from harness import (
    BURST, MESSAGE, End, Peer, accelerated, case, equal, fails, helper_path, needs_library, skip,
)  # fmt: skip

LIMIT = 1024


def with_clients(count, hard, then):
    needs_library()
    if resource.getrlimit(resource.RLIMIT_NOFILE)[1] < hard:
        skip("the hard RLIMIT_NOFILE is too low")
    server = Peer(under=["prlimit", f"--nofile={LIMIT}:{hard}"])
    port = server.listen()
    with subprocess.Popen([helper_path("echo_clients"), str(port), str(count)]) as clients:
        try:
            server.call(accelerate_all, count)
            server.call(then)
        except BaseException:
            clients.kill()
            raise
        finally:
            server.kill()


def talk(sock):
    def round_trips():
        for _ in range(BURST):
            sock.sendall(bytes(MESSAGE))
            left = MESSAGE
            while left:
                left -= len(sock.recv(left))

    accelerated(round_trips, 2 * BURST * MESSAGE, within=10)


def accelerate_all(end: End, count):
    end.others = [end.listener.accept()[0] for _ in range(count)]
    for sock in end.others:
        talk(sock)
    # No client may have got its place at the cost of an earlier one.
    for sock in end.others:
        talk(sock)
    equal(resource.getrlimit(resource.RLIMIT_NOFILE)[0], LIMIT)


def take_every_number(end: End):
    for sock in end.others:
        talk(sock)
    files = []
    with fails(EMFILE):
        while True:
            files.append(os.open(os.devnull, os.O_RDONLY))
    # A descriptor of the library's would be a gap in the series.
    equal(files[-LIMIT // 2 :], list(range(LIMIT // 2, LIMIT)))
    with fails(EMFILE):
        end.listener.accept()
    for fd in files:
        os.close(fd)


def duplicate_above_limit(_):
    def ours():
        return sorted(fd for fd in map(int, os.listdir("/proc/self/fd")) if fd >= LIMIT)

    before = ours()
    assert before, "the library has no descriptor above the limit"
    for fd in before:
        with fails(EBADF):
            os.dup2(0, fd)
    equal(ours(), before)


@case
def dup2_above_the_limit():
    """It fails, and leaves the library's descriptors there alone."""
    with_clients(1, 4 * LIMIT, duplicate_above_limit)


@case
def higher_hard_limit():
    """A higher hard limit gives 300 clients their rings, and leaves the server all its numbers."""
    with_clients(300, 4096, take_every_number)


@case
def equal_limits():
    """With a hard limit of 1,024, 100 clients have their rings."""
    with_clients(100, LIMIT, End.positions)
