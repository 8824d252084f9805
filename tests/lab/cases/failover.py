"""Checked streams in both directions arrive whole, whatever happens to the links."""

import random
import signal
import time
from contextlib import ExitStack

from tests.lab.hosts import Host, case, check, eventually, ready_links
from tests.lab.streams import Stream, totals

CUTS = 20


def on_two_links(a: Host, b: Host) -> Stream:
    stream = Stream(a, b, connections=2)
    stream.await_rdma()
    stream.await_two_links()
    return stream


def await_only(stream: Stream, device: str) -> None:
    def all_on_that_device() -> None:
        links = [(x["device"], x["connections"]) for each in ready_links(stream.a) for x in each]
        check(links == [(device, 2)], f"links and their connections: {links}")

    eventually(all_on_that_device)
    stream.await_rdma()


def await_tcp(stream: Stream) -> None:
    def all_on_tcp() -> None:
        modes = [each["mode"] for each in stream.a.connections()]
        check(modes == ["tcp", "tcp"], f"modes: {modes}")

    eventually(all_on_tcp)
    stream.await_progress()


@case()
def each_link_in_turn(a: Host, b: Host) -> None:
    """One link goes down; it returns and the other goes down; the payload stays on RDMA."""
    stream = on_two_links(a, b)
    with a.unplugged(1):
        await_only(stream, "rxe0")
    stream.await_two_links()
    with b.without_roce(0):
        await_only(stream, "rxe1")
    stream.await_two_links()
    stream.finish()


@case(quick=True)
def all_rdma_fails(a: Host, b: Host) -> None:
    """With no link left the streams go on over TCP, and they return with the links."""
    stream = on_two_links(a, b)
    with a.without_roce(0), a.without_roce(1):
        await_tcp(stream)
    stream.await_rdma()
    stream.await_two_links()
    stream.finish()


@case()
def cable_under_tcp(a: Host, b: Host) -> None:
    """The port that also carries TCP and the control channel goes down for a while."""
    stream = on_two_links(a, b)
    with b.unplugged(0):
        time.sleep(5)
    stream.await_progress()
    stream.await_two_links()
    stream.await_rdma()
    stream.finish()


@case()
def device_removed(a: Host, b: Host) -> None:
    """Removing a device harms no stream, and an idle process lets go of it."""
    stream = on_two_links(a, b)
    # Unlike an adapter's driver, Soft-RoCE tells nobody, and waits for its users to leave.
    removal = a.start(["rdma", "link", "delete", "rxe1"])
    try:
        stream.await_progress()
        stream.finish()
        removal.finish()
    finally:
        stream.server.stop()
        removal.wait()
        a.shell("rdma link add rxe1 type rxe netdev eth1")


@case()
def packets_dropped(a: Host, b: Host) -> None:
    """Every port loses one packet in fifty. The streams settle on TCP, and return afterwards."""

    def settled() -> None:
        reasons = [each.get("reason_code") for each in a.connections()]
        check(reasons == ["packet_loss"] * 2, f"reasons: {reasons}")

    stream = on_two_links(a, b)
    with ExitStack() as stack:
        for host in a, b:
            for port in "eth0", "eth1":
                qdisc = f"dev {port} root netem"
                stack.enter_context(
                    host.changed(f"tc qdisc add {qdisc} loss 2%", f"tc qdisc delete {qdisc}")
                )
        eventually(settled)
        upgrades = [each["upgrades"] for each in a.connections()]
        time.sleep(10)
        stream.await_progress()
        check([each["upgrades"] for each in a.connections()] == upgrades, "it flaps")
        check("dropped 0," not in a.shell("tc -s qdisc show dev eth0"), "nothing was dropped")
    stream.await_rdma()
    stream.finish()


@case()
def random_cuts(a: Host, b: Host) -> None:
    """Twenty cuts of one kind or another, at random moments and of random length."""
    stream = on_two_links(a, b)
    for _ in range(CUTS):
        host, job = random.choice([(a, stream.server), (b, stream.client)])
        kind = random.choice(["cable", "roce", "both", "queue pairs"])
        time.sleep(random.random())
        with ExitStack() as stack:
            if kind == "queue pairs":
                job.signal(signal.SIGUSR1)
            if kind in ("cable", "both"):
                stack.enter_context(host.unplugged(1))
            if kind in ("roce", "both"):
                stack.enter_context(host.without_roce(0))
            time.sleep(random.uniform(0.1, 3))
        stream.await_rdma()
    stream.finish()


def kill_one(a: Host, b: Host, kill_server: bool) -> None:
    stream = Stream(a, b)
    stream.await_rdma()
    victim, survivor = (stream.server, stream.client)[:: 1 if kill_server else -1]
    victim.stop()
    survivor.await_output("closed")  # Unasked, so it has not hung.
    seen, sent = totals(survivor), stream.sent_by(a if kill_server else b)
    # The ledger may lack the victim's last write.
    check(seen.errno or seen.received >= sent, f"end of stream at {seen.received} of {sent}")


@case(quick=True)
def client_killed(a: Host, b: Host) -> None:
    """The server gets an error or a true end of stream."""
    kill_one(a, b, kill_server=False)


@case()
def server_killed(a: Host, b: Host) -> None:
    """The client gets an error or a true end of stream."""
    kill_one(a, b, kill_server=True)
