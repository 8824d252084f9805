"""What an accelerated connection costs when it is busy, and when it is idle."""

import os
import select
import time
from pathlib import Path
from select import EPOLLIN, POLLIN

from harness import (
    PATIENCE, SLOWDOWN, Failure, Peer, accelerated_between, case, join_peers, needs_library,
    poll, run_alone, skip, stays_on_tcp, watch,
)  # fmt: skip


def count_calls(scenario):
    needs_library()
    if SLOWDOWN > 1:
        skip("a sanitizer has its own allocator and system calls")
    run_alone("cost", scenario)


@case
def busy_data_calls():
    """A read or write on a busy ring makes no system call and no allocation."""
    count_calls("data_calls")


@case
def busy_wait_calls():
    """On a busy ring, poll, epoll_wait and epoll_ctl never allocate and mostly skip the kernel."""
    count_calls("wait_calls")


def activity(peers):
    """For each thread: its state, its CPU time and how often it has been scheduled."""
    found = []
    for peer in peers:
        for task in Path(f"/proc/{peer.process.pid}/task").iterdir():
            try:
                stat = (task / "stat").read_text().rpartition(") ")[2].split()
                switches = (task / "status").read_text().partition("voluntary_ctxt_switches")[2]
            except OSError:
                continue  # The thread has just ended.
            found.append((stat[0], stat[11:13], switches))
    return found


def fall_silent(peers):
    """Waits for a whole second in which no thread of these processes runs."""
    if "libtsan" in os.environ["LD_PRELOAD"]:
        skip("ThreadSanitizer has a thread that ticks")
    deadline = time.monotonic() + 2 * PATIENCE
    last, since = activity(peers), time.monotonic()
    while time.monotonic() - since < 1:
        time.sleep(0.05)
        if (latest := activity(peers)) != last or any(state != "S" for state, *_ in latest):
            last, since = latest, time.monotonic()
        if since > deadline:
            raise Failure("an idle process keeps waking up")


def wait_in_read(end):
    end.expect(1)


def wait_in_poll(end):
    poll(end, POLLIN, 600)


def wait_in_epoll(end):
    watch(end, EPOLLIN).poll()


def wait_in_select_on_epoll(end):
    select.select([watch(end, EPOLLIN)], [], [])


@case
def idle_processes_sleep():
    """Idle processes use no CPU and never wake: waiting or not, with unread bytes or without."""
    pairs = [(Peer(), Peer()) for _ in range(5)]
    for pair in pairs:
        join_peers(*pair)
        accelerated_between(*pair)
    waits = (wait_in_read, wait_in_poll, wait_in_epoll, wait_in_select_on_epoll)
    for (waiter, _), wait in zip(pairs, waits):
        waiter.start(wait)
    pairs[-1][0].send(1000)
    fall_silent([peer for pair in pairs for peer in pair])
    for (waiter, sender), _ in zip(pairs, waits):
        sender.send(1)
        waiter.finish()


@case
def idle_beside_plain_peer():
    """A process whose peer never answered an offer stops asking, and sleeps."""
    pairs = [(Peer(), Peer(plain=True)), (Peer(plain=True), Peer())]
    for pair in pairs:
        join_peers(*pair)
        stays_on_tcp(*pair)
    fall_silent([peer for pair in pairs for peer in pair])
