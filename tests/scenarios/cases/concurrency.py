"""Threads that are inside the library at the same time, or never leave it."""

import time
from select import EPOLLIN, POLLIN

from harness import (
    MB, MESSAGE, PATIENCE, SOON, Task, accelerated, case, connect, connect_many, equal, eventually,
    poll, run_alone, watch,
)  # fmt: skip


@case
def fork_among_threads():
    """A child forked while other threads talk, connect and close can use sockets and exec."""
    run_alone("concurrency", "fork_among_threads")


@case
def cancel_waits():
    """Every wait can be cancelled at any moment, runs its clean-up, and strands no other waiter."""
    run_alone("concurrency", "cancel_waits")


@case
def cancel_busy_threads():
    """A thread that never waits can be cancelled, and so can a blocked writer."""
    run_alone("concurrency", "cancel_busy_threads")


@case
def wake_every_waiter():
    """One byte wakes all threads that wait for it, each in another call."""
    run_alone("concurrency", "wake_every_waiter")


@case
def upgrade_under_waiter():
    """A thread that went to sleep on a new connection wakes after any amount of traffic."""
    run_alone("concurrency", "upgrade_under_waiter")


@case
def competing_readers():
    """Threads that read one socket get each byte once between them, and all get EOF."""
    run_alone("concurrency", "competing_readers")


@case
def oneshot_thread_pool():
    """With EPOLLONESHOT, one thread of a pool has the socket at a time, and only with data."""
    run_alone("concurrency", "oneshot_thread_pool")


@case
def short_lived_threads():
    """One thread after another, each with a small stack, can use the socket and end."""
    run_alone("concurrency", "short_lived_threads")


@case
def sleepers_on_one_link():
    """Threads asleep on different sockets to one peer each wake for their own bytes."""
    ends, peer = connect_many(4)
    order = [0, 1, 2, 3, 3, 1, 0, 2, 2, 0, 3, 1]

    def sleep_and_answer(number):
        end = ends[number]
        epoll = watch(end, EPOLLIN)
        wait = [bool, bool, lambda: poll(end, POLLIN), epoll.poll][number]
        for _ in range(order.count(number)):
            wait()
            end.answer(1, MESSAGE)

    for pause in (0, 0.0001, SOON / 3):

        def round_trips():
            sleepers = [Task(sleep_and_answer, number) for number in range(len(ends))]
            peer.call(ask_in_order, order, pause)
            for sleeper in sleepers:
                sleeper.join()

        accelerated(round_trips, 2 * len(order) * MESSAGE)


def ask_in_order(first, order, pause):
    for number in order:
        time.sleep(pause)
        first.others[number].ask(1, MESSAGE)


@case
def full_duplex():
    """One thread streams out while another streams in, on both ends at once."""
    end, peer = connect()

    def stream():
        with peer.doing(send_and_expect, 8 * MB):
            send_and_expect(end, 8 * MB)

    accelerated(stream, 16 * MB, within=PATIENCE)


def send_and_expect(end, size):
    writer = Task(end.send, size)
    end.expect(size)
    writer.join()


@case
def shutdown_wakes_writer():
    """shutdown ends another thread's blocked write with the count that the peer then gets."""
    end, peer = connect()
    writer = Task(end.send_some, 32 * MB).blocked()
    eventually(lambda: peer.unread() > 0, True)
    end.shutdown()
    total = writer.join()
    equal(peer.drain(), total)
