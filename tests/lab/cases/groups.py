"""What a link group holds, and gives back."""

import json
from collections import Counter

from tests.lab.guests import Job
from tests.lab.hosts import SMCCTL, Host, Json, case, check, eventually
from tests.lab.streams import Stream

CONNECTIONS = 200
KEPT = ["/memfd:smcsock-state"]  # What smcctl reads stays open.


def rdma_objects(host: Host) -> Counter[str]:
    """As the kernel counts them, for the whole guest."""
    counts: Counter[str] = Counter()
    for device in json.loads(host.guest.run(["rdma", "-j", "resource"])):
        counts.update({kind: device[kind] for kind in ("qp", "cq", "mr", "pd", "cm_id")})
    return counts


def descriptors(host: Host, job: Job) -> list[str]:
    """What each one above stderr refers to."""
    table = host.shell(f"ls -l /proc/{job.pid}/fd")
    rows = [line.split(maxsplit=10)[8:] for line in table.splitlines()[1:]]
    return sorted(target for number, _, target in rows if int(number) > 2)


def link_groups(*hosts: Host) -> list[list[Json]]:
    """Looks at all hosts at once, at a low priority.

    A guest has one core. If a look takes half of that from one stream alone, the other floods it
    with packets, its reader stalls, and the connections rightly go back to TCP.
    """
    # Each job is a session, so the nice value of its process alone would change nothing.
    script = f"echo 8 >/proc/self/autogroup; exec {SMCCTL} linkgroups --json"
    looks = [Job(host.guest, ["sh", "-ec", script]) for host in hosts]
    return [json.loads(look.finish()) for look in looks]


@case()
def many_connections(a: Host, b: Host) -> None:
    """200 connections share one link group, and closing them returns every QP, region and fd."""
    before = {host: rdma_objects(host) for host in (a, b)}
    stream = Stream(a, b, CONNECTIONS)

    def all_in_one_group() -> None:
        sizes = [[group["connections"] for group in groups] for groups in link_groups(a, b)]
        check(sizes == [[CONNECTIONS]] * 2, f"groups of {sizes} connections")

    eventually(all_in_one_group, pause=5)
    stream.await_two_links()
    check((rdma_objects(a) - before[a])["qp"] == 2, "queue pairs grow with connections")
    stream.finish()

    def all_returned() -> None:
        for host, job in (a, stream.server), (b, stream.client):
            check(not (left := rdma_objects(host) - before[host]), f"left in the kernel: {left}")
            kept = [*KEPT, "socket:"] if host is a else KEPT  # The server's own listener.
            held = descriptors(host, job)
            extra = [each for each in held if not each.startswith(tuple(kept))]
            check(not extra and len(held) <= len(kept), f"descriptors left: {held}")

    eventually(all_returned)
