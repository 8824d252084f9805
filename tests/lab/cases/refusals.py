"""When RDMA cannot be used, the streams arrive over TCP and smcctl gives the reason.

A replayed proof is refused in units.rendezvous.
"""

import time
from functools import partial

from tests.lab.hosts import KEY, SMCCTL, USER, Host, accelerated, case, check
from tests.lab.streams import Stream, stays_on_tcp
from tests.support.processes import Command

OTHER_KEY = "/tmp/other-key"
with_other_key = partial(accelerated, SMCSOCK_KEY_FILE=OTHER_KEY)


def packets_sent(host: Host) -> int:
    return int(host.shell("cat /sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts"))


@case(quick=True)
def no_key(a: Host, b: Host) -> None:
    """The client has no key file."""
    stream = Stream(a, b, on_b=partial(accelerated, SMCSOCK_KEY_FILE="/tmp/missing"))
    stays_on_tcp(stream, {a: "no_answer", b: "no_key"})


@case(quick=True)
def wrong_key(a: Host, b: Host) -> None:
    """The two ends have different keys."""
    b.shell(
        f"rm -f {OTHER_KEY}; SMCSOCK_KEY_FILE={OTHER_KEY} {SMCCTL} keygen; chown {USER} {OTHER_KEY}"
    )
    stays_on_tcp(Stream(a, b, on_b=with_other_key), {a: "key_mismatch", b: "key_mismatch"})


@case()
def readable_key(a: Host, b: Host) -> None:
    """The server has the right key, in a file that others can read."""
    a.shell(f"install -m 644 {KEY} {OTHER_KEY}")
    stays_on_tcp(Stream(a, b, on_a=with_other_key), {a: "key_unsafe", b: "key_mismatch"})


@case()
def control_blocked(a: Host, b: Host) -> None:
    """The client's firewall lets no TCP connection in, until it allows the control ports."""
    chain = "type filter hook input priority 0; tcp flags == syn tcp dport != 7700-7709 drop;"
    with b.changed(f"nft 'table ip t {{ chain c {{ {chain} }}; }}'", "nft flush ruleset"):
        stays_on_tcp(Stream(a, b), {a: "control_blocked", b: "control_blocked"})
        stream = Stream(a, b, on_b=partial(accelerated, SMCSOCK_RDMA_CONTROL_PORTS="7700-7709"))
        stream.await_rdma()
        stream.finish()


@case()
def plain_client(a: Host, b: Host) -> None:
    """The client does not run smcsock. The server soon asks only now and then."""
    stream = Stream(a, b, on_b=lambda command: command)
    time.sleep(8)
    before = packets_sent(a)
    stays_on_tcp(stream, {a: "no_answer"})
    check((asked := packets_sent(a) - before) <= 10, f"it asked {asked} times")


@case()
def plain_server(a: Host, b: Host) -> None:
    """The server does not run smcsock."""
    stays_on_tcp(Stream(a, b, on_a=lambda command: command), {b: "no_answer"})


@case()
def no_device(a: Host, b: Host) -> None:
    """The client's host has no RDMA device. The server gives up, and does not keep asking."""
    with b.changed(
        "for i in 0 1; do rdma link delete rxe$i; done",
        "for i in 0 1; do rdma link add rxe$i type rxe netdev eth$i; done",
    ):
        before = packets_sent(a)
        stream = Stream(a, b)
        time.sleep(20)
        stays_on_tcp(stream, {a: "no_answer", b: "no_rdma_device"})
        check(0 < (asked := packets_sent(a) - before) <= 10, f"it asked {asked} times")


@case()
def no_library(a: Host, b: Host) -> None:
    """libibverbs cannot be loaded."""

    def hiding(command: Command) -> Command:
        script = 'mount --bind /dev/null /usr/lib/*/libibverbs.so.1 && exec "$@"'
        return ["unshare", "--mount", "sh", "-c", script, "sh", *accelerated(command)]

    stays_on_tcp(Stream(a, b, on_b=hiding), {b: "no_rdma_library"})


@case()
def no_locked_memory(a: Host, b: Host) -> None:
    """The client may lock too little memory for a ring."""
    stream = Stream(a, b, on_b=partial(accelerated, locked=8 << 10))
    stays_on_tcp(stream, {b: "locked_memory"})
