"""What the folder adds to connections that gain nothing from it, in system calls."""

import os
import shutil

from harness import case, equal, needs_library, skip
from network import listen, new_folder, twin
from paths import call_briefly, serve_briefly

STAMPED = 16  # A destination's first connections.


def counted(end, function, count):
    os.getppid()
    function(end, count)
    os.getppid()


def calls_in_windows(log):
    lines = [line for line in log.read_text().splitlines() if "clock_gettime" not in line]
    marks = [i for i, line in enumerate(lines) if line.startswith("getppid(")]
    # The allocators map memory when they please.
    return [
        sum(not line.startswith(("brk", "mmap", "munmap", "madvise")) for line in lines[start:end])
        for start, end in zip(marks[::2], marks[1::2])
    ]


def measure(spaces, folder):
    logs = [new_folder() / "log" for _ in spaces]
    client, server = (
        space.start(folder, ["strace", "-o", str(log)]) for space, log in zip(spaces, logs)
    )
    server.call(listen)
    for count in (1, STAMPED - 1, 50):
        with server.doing(counted, serve_briefly, count):
            client.call(counted, call_briefly, count)
    client.wait()
    server.wait()
    return [calls_in_windows(log)[1:] for log in logs]


@case
def short_connections():
    """A client makes three more calls on each of its first connections. Otherwise there are none."""
    needs_library()
    if shutil.which("strace") is None:
        skip("needs strace")
    with_folder, without = measure(twin(), new_folder()), measure(twin(), "")
    extra = [[a - b for a, b in zip(*side)] for side in zip(with_folder, without)]
    equal(extra, [[3 * (STAMPED - 1), 0], [0, 0]])
