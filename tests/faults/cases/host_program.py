"""What a program may rely on besides its sockets: memory, signals, fork and descriptors."""

import os
import sys
import tempfile

from harness import CHECKING, SLOWDOWN, case, run_alone, skip


@case
def large_thread_locals():
    """A program with megabytes of thread-local variables runs, and is accelerated."""
    run_alone("thread_locals", "large")


@case
def lowest_descriptor():
    """In a program with one thread, open gives the standard descriptor that was just closed."""
    run_alone("host_program", "lowest_descriptor")


@case
def queued_signals():
    """Real-time signals reach a thread once each and in order, while it uses a socket."""
    run_alone("host_program", "queued_signals")


@case
def collector_during_fork():
    """A thread whose fork waits for a lock of libc's runs its signal handler, and forks later."""
    run_alone("host_program", "collector_during_fork")


@case
def locked_memory():
    """Connections take next to nothing of the memory that mlockall may lock."""
    if SLOWDOWN > 1:
        skip("a sanitizer makes mlockall do nothing")
    run_alone("host_program", "locked_future")
    run_alone("host_program", "locked_current")


def run_without_thread(scenario):
    with tempfile.TemporaryFile("w+") as log:
        try:
            summarised = os.environ | {"SMCSOCK_SUMMARY": "on"}
            run_alone("host_program", scenario, env=summarised, stderr=log)
        finally:
            log.seek(0)
            print(output := log.read(), end="", file=sys.stderr)
    assert "(no_thread)" in output or not CHECKING, "the summary does not name the reason"


@case
def small_task_limit():
    """A server can fork as many workers as a small RLIMIT_NPROC allows."""
    run_without_thread("small_task_limit")


@case
def half_used_task_limit():
    """Under a larger limit, connections are accelerated until half of it is used."""
    run_without_thread("half_used_task_limit")
