"""Running out of what acceleration needs."""

import subprocess

from harness import (
    BURST, MESSAGE, PATIENCE, SLOWDOWN, End, Peer, accelerated, ask_others, case, dial_others,
    join_peers, needs_library, run_alone, skip, stays_on_tcp,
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
