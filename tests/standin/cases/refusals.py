"""When RDMA cannot be used, the streams arrive over TCP and smcctl gives the true reason."""

import sys

from tests.lab.hosts import check
from tests.standin import profiles
from tests.standin.hosts import Site, case
from tests.standin.streams import Stream
from tests.support import artifacts

CONTROL_PORTS = range(7700, 7703)
IN_RANGE = {"SMCSOCK_RDMA_CONTROL_PORTS": f"{CONTROL_PORTS[0]}-{CONTROL_PORTS[-1]}"}


@case(quick=True, profile=profiles.IWARP)
def iwarp(site: Site) -> None:
    """No listener is opened."""
    Stream(site).stays_on_tcp("iwarp", "iwarp")
    check("iWARP" in site.a.run([artifacts.smcctl(), "devices"]), "smcctl devices is silent")


@case()
def control_ports(site: Site) -> None:
    """The control connection keeps to its range, which more groups than ports can share."""
    streams = [Stream(site, on_b=IN_RANGE) for _ in range(len(CONTROL_PORTS) + 1)]
    for stream in streams:
        stream.await_rdma()
        control = stream.client.groups()[0]["control"]
        check(int(control["local"].rpartition(":")[2]) in CONTROL_PORTS, f"control: {control}")
    for stream in streams:
        stream.finish()


@case()
def control_blocked(site: Site) -> None:
    """A firewall drops the control connection."""
    rule = f"type filter hook input priority 0; tcp dport {CONTROL_PORTS[0]}-{CONTROL_PORTS[-1]} drop;"
    site.b.run(["nft", f"table ip t {{ chain c {{ {rule} }}; }}"])
    Stream(site, on_b=IN_RANGE).stays_on_tcp("control_blocked", "control_blocked")


@case()
def unusable_key(site: Site) -> None:
    """The end that cannot use its key names the fault, and the other blames the key too."""
    damaged = site.folder / "damaged"
    damaged.touch(0o600)
    Stream(site, on_b={"SMCSOCK_KEY_FILE": str(damaged)}).stays_on_tcp("key_mismatch", "key_invalid")
    missing = str(site.folder / "missing")
    # smcctl sees that these two hosts are one. The lab's are not, and show no_key.
    Stream(site, on_b={"SMCSOCK_KEY_FILE": missing}).stays_on_tcp("no_answer", "other_namespace")


@case()
def queues_need_locked_memory(site: Site) -> None:
    """There is room for rings, but not for a link's queues."""
    Stream(site, on_b={"locked": 128 << 10}).stays_on_tcp(None, "locked_memory")
    check(site.fabric.refused_pins == 0, "the limit was found only by reaching it")


@case()
def no_copy_on_fork(site: Site) -> None:
    """Where fork would share pinned pages, nothing is pinned."""
    Stream(site, STANDIN_NO_COPY_ON_FORK="1").stays_on_tcp("kernel", "kernel")


RELAY = """
import ctypes, socket, sys, threading
def copy(source, target):
    while data := source.recv(65536):
        target.sendall(data)
    target.shutdown(socket.SHUT_WR)
def transparent():
    made = socket.socket()
    made.setsockopt(socket.SOL_IP, socket.IP_TRANSPARENT, 1)
    return made
listener = transparent()
listener.bind((sys.argv[1], int(sys.argv[2])))
listener.listen()
print("listening", flush=True)
client, origin = listener.accept()
with open(sys.argv[3]) as namespace:
    assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0
server = transparent()
server.bind(origin)
server.connect(client.getsockname())
threading.Thread(target=copy, args=(client, server)).start()
copy(server, client)
"""


def stream_through_proxy(site: Site) -> None:
    a, b, port = site.a, site.b, 7800
    # Each host sends that port to a namespace that takes every address for its own. Those add no
    # offset to their timestamps, since on one kernel it would be the client's.
    sides = []
    for host, match in (b, "dport"), (a, "sport"):
        side = site.start(["unshare", "--net", "sh", "-c", "echo ready; exec sleep inf"])
        side.wait_for(lambda: "ready" in side.stdout, "the namespace")
        host.shell(
            f"""ip link add detour type veth peer eth0 netns {side.pid}
            ip link set detour up; ip address add 203.0.113.1/30 dev detour
            nsenter --target {side.pid} --net sh -ec '
                ip link set lo up; ip link set eth0 up; ip address add 203.0.113.2/30 dev eth0
                ip route add default via 203.0.113.1
                ip rule add iif eth0 table 7; ip route add local default dev lo table 7
                echo 2 >/proc/sys/net/ipv4/tcp_timestamps'
            ip rule add fwmark 7 table 7; ip route add default via 203.0.113.2 table 7
            nft 'table ip t {{ chain c {{
                type route hook output priority 0; tcp {match} {port} meta mark set 7; }}; }}'"""
        )
        sides.append(side.pid)
    relay = [sys.executable, "-c", RELAY, a.address, str(port), f"/proc/{sides[1]}/ns/net"]
    proxy = site.start(["nsenter", "--target", sides[0], "--net", *relay])
    proxy.wait_for(lambda: "listening" in proxy.stdout, "the proxy")
    Stream(site, port=port).stays_on_tcp("unproven", None)


@case()
def transparent_proxy(site: Site) -> None:
    """A proxy that keeps the client's address and port is not bypassed, though RDMA could."""
    stream_through_proxy(site)


@case()
def transparent_proxy_without_timestamps(site: Site) -> None:
    """Nor is it bypassed for a client that has no timestamps to compare."""
    site.b.shell("echo 0 >/proc/sys/net/ipv4/tcp_timestamps")
    stream_through_proxy(site)
