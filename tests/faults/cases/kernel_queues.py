"""I/O that the kernel does for the program keeps its place among the program's own."""

import os
import subprocess
import tempfile
from pathlib import Path

from harness import case, environment, run_alone, skip


def run_with_liburing(scenario, library):
    if not os.path.exists("/usr/include/liburing.h"):
        skip("needs liburing-dev")
    source = Path(__file__).with_name("library_queue.c")
    with tempfile.TemporaryDirectory() as folder:
        output = f"{folder}/queue.so"
        # As in a program, a static liburing's names are bound when it is linked.
        flags = ["-D_GNU_SOURCE", "-shared", "-fPIC", "-Wl,--exclude-libs,ALL"]
        command = [os.environ.get("CC", "cc"), *flags, source, library, "-o", output]
        subprocess.run(command, check=True, env=environment(plain=True))
        run_alone("kernel_queues", scenario, env=os.environ | {"QUEUE_LIBRARY": output})


@case
def shared_liburing():
    """A queue from a shared liburing can take over a busy connection, unread bytes and all."""
    run_with_liburing("shared_liburing", "-luring")


@case
def static_liburing():
    """A queue from a static liburing can share the connections that are made after it."""
    run_with_liburing("static_liburing", "-l:liburing.a")


@case
def kernel_aio():
    """io_submit can share a connection, and others are still accelerated."""
    run_alone("kernel_queues", "kernel_aio")
