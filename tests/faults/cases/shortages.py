"""Running out of what acceleration needs."""

import resource
import subprocess
import time

from harness import (
    BURST, KB, MESSAGE, PATIENCE, SLOWDOWN, End, Peer, accelerated, ask_others, case, dial_others,
    join_peers, loopback_bytes, needs_library, run_alone, skip, stays_on_tcp,
)  # fmt: skip


@case
def descriptors():
    """With few descriptors left, or none, connections work; later ones are accelerated."""
    run_alone("shortages", "descriptors")


@case
def memory():
    """With little address space left, or none, connections work; later ones are accelerated."""
    if SLOWDOWN > 1:
        skip("a sanitizer aborts when it cannot map memory")
    run_alone("shortages", "memory")


@case
def no_room_for_a_ring():
    """A process that cannot map a ring of its peer's keeps the leases that it has with that peer."""
    needs_library()
    if SLOWDOWN > 1:
        skip("a sanitizer aborts when it cannot map memory")
    for short in range(2):
        peers = server, client = Peer(), Peer()
        with client.doing(dial_others, server.listen(), 6):
            server.call(accept_others, 6)

        def round_trips(count):
            with server.doing(use_some, count, End.answer):
                client.call(use_some, count, End.ask)

        accelerated(lambda: round_trips(1), 2 * BURST * MESSAGE)
        peers[short].call(leave_address_space, 512 * KB)
        # Briefly, since each upgrade that fails makes the next one wait longer.
        until = time.monotonic() + 0.3
        while time.monotonic() < until:
            before = loopback_bytes()
            round_trips(6)
        assert loopback_bytes() - before > 2 * BURST * MESSAGE, "every connection found a ring"
        accelerated(lambda: round_trips(1), 2 * BURST * MESSAGE)
        peers[short].call(leave_address_space, None)
        accelerated(lambda: round_trips(6), 2 * BURST * MESSAGE, within=PATIENCE)


def use_some(first, count, verb):
    for end in first.others[:count]:
        verb(end, BURST, MESSAGE)


def leave_address_space(_, room):
    with open("/proc/self/statm") as sizes:
        used = int(sizes.read().split()[0]) * resource.getpagesize()
    soft = resource.RLIM_INFINITY if room is None else used + room
    resource.setrlimit(resource.RLIMIT_AS, (soft, resource.RLIM_INFINITY))


@case
def file_size():
    """Under a small RLIMIT_FSIZE, connections work and no SIGXFSZ is raised."""
    # The limit would also apply to the log, if that went straight to the runner's file.
    relay = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
    with relay:
        run_alone("shortages", "file_size", stderr=relay.stdin)


@case
def threads():
    """When no thread can be started, connections work; later ones are accelerated."""
    run_alone("shortages", "threads")


@case
def no_ring_budget():
    """With a budget of 0, connections work on TCP."""
    peers = Peer(SMCSOCK_RING_BUDGET="0"), Peer(SMCSOCK_RING_BUDGET="0")
    join_peers(*peers)
    stays_on_tcp(*peers)


@case
def small_ring_budget():
    """More connections than rings all work, and a busy one gets the ring of an idle one."""
    needs_library()
    count, budget = 100, 2 * 2**20
    server, client = (Peer(SMCSOCK_RING_BUDGET=str(budget)) for _ in range(2))
    with client.doing(dial_others, server.listen(), count):
        server.call(accept_others, count)
    for size in (MESSAGE, MESSAGE, 100_000):
        with server.doing(answer_others, BURST, size):
            client.call(ask_others, BURST, size)
    # Each maps its own rings and its peer's, besides queues and published state.
    mapped = client.call(shared_memory)
    assert 0 < mapped < 4 * budget, f"{mapped} bytes of shared memory for a budget of {budget}"
    join_peers(server, client)

    def round_trips():
        with server.doing(End.answer, BURST, MESSAGE):
            client.ask(BURST, MESSAGE)

    accelerated(round_trips, 2 * BURST * MESSAGE, within=PATIENCE)


def accept_others(first, count):
    first.others = [End() for _ in range(count)]
    for end in first.others:
        end.accept(first.listener)


def answer_others(first, count, size):
    for end in first.others:
        end.answer(count, size)


def shared_memory(_):
    """The resident bytes, since address space may be reserved ahead."""
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith("RssShmem"))
