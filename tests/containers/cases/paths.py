"""Connections that the shared folder accelerates."""

from harness import (
    BURST, KB, MB, MESSAGE, End, case, equal, hand_back, leaves_bytes_unread, needs_library,
)  # fmt: skip
from network import (
    PORT, accept, bridge, dial, goes_off_tcp, join, listen, new_folder, pair, rejoin, twin,
)  # fmt: skip


def across(near, far, *destination, **settings):
    folder = new_folder()
    client, server = near.start(folder, **settings), far.start(folder, **settings)
    join(client, server, *destination)
    goes_off_tcp(client, server)
    return client, server


def publish(host, *matches):
    host.rules("nat", "prerouting", *(f"{m} dnat to 10.1.0.3:{PORT}" for m in matches))
    host.rules("nat", "output", *(f"{m} dnat to 10.1.0.3:{PORT}" for m in matches))
    host.rules("nat", "postrouting", "ct status dnat masquerade fully-random")


def hand_back_there(_):
    hand_back()


@case
def bridged():
    """Two containers on a bridge, each with its own user and pid namespace and no capability."""
    across(*bridge()[1:])


@case
def bridged_ipv6():
    """The same over IPv6."""
    across(*bridge()[1:], "fd00::3")


@case
def unmapped():
    """The same on the transport that RDMA takes."""
    across(*bridge()[1:], SMCSOCK_MAP_RINGS="off")


@case
def eager():
    """The same under the eager policy."""
    across(*bridge()[1:], SMCSOCK_UPGRADE="eager")


@case
def without_tcp_timestamps():
    """The server declines the timestamps that the client's SYN offers."""
    _, near, far = bridge()
    far.sysctl("ipv4/tcp_timestamps", 0)
    across(near, far)


@case
def service_address():
    """DNAT and masquerade change both addresses and ports, also for the lease after a hand-back."""
    host, near, far = bridge()
    publish(host, "ip daddr 10.96.0.1 tcp dport 80")
    client, server = across(near, far, "10.96.0.1", 80)
    client.call(hand_back_there)
    goes_off_tcp(client, server)


@case
def hairpin():
    """A container reaches itself through its own published port."""
    host, _, far = bridge()
    host.ip("link set to3 type bridge_slave hairpin on")
    publish(host, "ip daddr 10.1.0.1 tcp dport 80")
    across(far, far, "10.1.0.1", 80)


@case
def from_the_host():
    """The host calls a container at its address, and at a port published on its own addresses."""
    host, _, far = bridge()
    host.sysctl("ipv4/conf/all/route_localnet", 1)
    publish(host, "tcp dport 80")
    client, server = across(host, far)
    for address in ("10.1.0.1", "127.0.0.1"):
        rejoin(client, server, address, 80)
        goes_off_tcp(client, server)


@case
def twins():
    """Two networks with the same addresses and ports each pair their own ends."""
    folder, pairs = new_folder(), []
    for near, far in (twin(), twin()):
        pairs.append((near.start(folder), far.start(folder)))
        join(*pairs[-1], "10.1.0.3", PORT, 20000)
    # The two streams are now at different positions, so a swap would show.
    with pairs[0][1].doing(End.answer, 1, 7):
        pairs[0][0].ask(1, 7)
    for client, server in pairs * 2:
        goes_off_tcp(client, server)


@case
def two_backends():
    """One address leads to two servers in turn, and each gets its own connections."""
    host, near, *backends = bridge(3)
    targets = "numgen inc mod 2 map { 0 : 10.1.0.3, 1 : 10.1.0.4 }"
    host.rules("nat", "prerouting", f"ip daddr 10.96.0.1 dnat to {targets}")
    host.rules("nat", "postrouting", "ct status dnat masquerade")
    folder = new_folder()
    client, servers = near.start(folder), [space.start(folder) for space in backends]
    for server in servers:
        server.call(listen)
    for server in servers * 2:
        rejoin(client, server, "10.96.0.1")
        goes_off_tcp(client, server)


def stream(writer, reader):
    with reader.doing(End.expect, MB):
        writer.send(MB)


@case
@leaves_bytes_unread
def download():
    """A client that writes once, and then only reads."""
    folder = new_folder()
    client, server = pair(folder, folder)
    client.send(100)
    server.expect(100)
    goes_off_tcp(client, server, lambda client, server: stream(server, client), MB)


@case
@leaves_bytes_unread
def upload():
    """A client that makes only large writes."""
    folder = new_folder()
    goes_off_tcp(*pair(folder, folder), stream, MB)


def call_briefly(end, count):
    for _ in range(count):
        dial(end)
        end.ask(1, KB)
        end.close()


def serve_briefly(end, count):
    for _ in range(count):
        accept(end)
        end.answer(1, KB)
        end.close()


@case
def long_after_short():
    """After many short connections have shown that the proof does not pay, a long one gets it."""
    folder = new_folder()
    client, server = pair(folder, folder)
    with server.doing(serve_briefly, 40):
        client.call(call_briefly, 40)
    rejoin(client, server)
    goes_off_tcp(client, server)


def open_many(end, how, count):
    end.others = [End() for _ in range(count)]
    for other in end.others:
        other.listener = getattr(end, "listener", None)
        how(other)


def on_each(end, method):
    for other in end.others:
        method(other, BURST, MESSAGE)


@case
def many_connections():
    """More connections at once than may be proven at once."""
    needs_library()
    folder, count = new_folder(), 40
    client, server = pair(folder, folder)
    with server.doing(open_many, accept, count):
        client.call(open_many, dial, count)

    def traffic(client, server):
        with server.doing(on_each, End.answer):
            client.call(on_each, End.ask)

    # Not one connection's payload may be left.
    goes_off_tcp(client, server, traffic, 32 * BURST * MESSAGE)
    equal(list(folder.iterdir()), [])
