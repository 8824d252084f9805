"""What IPsec or WireGuard protects stays on TCP, and never shows on the wire."""

import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from tests.lab.hosts import Host, case, check, eventually
from tests.lab.streams import Stream, check_reasons, stays_on_tcp

ESP = f"proto esp spi 1000 mode transport enc 'cbc(aes)' 0x{'5a' * 16} auth sha256 0x{'a5' * 32}"
TUNNEL_ADDRESS = {"a": "198.51.100.10", "b": "198.51.100.20"}


def markers() -> list[bytes]:
    """Pieces from all over the start of stream.cc's pattern, which comes from minstd_rand."""
    state, pattern = 1, bytearray()
    for _ in range(16_000):
        state = state * 48271 % 2147483647
        pattern.append(state >> 8 & 0xFF)
    return [bytes(pattern[at : at + 12]) for at in range(0, len(pattern), 500)]


@contextmanager
def payload_on_wire(host: Host, expected: bool) -> Iterator[None]:
    capture = host.guest.share / "protected.pcap"
    with host.guest.capture(capture):
        yield
    packets = capture.read_bytes()
    check(len(packets) > 1 << 20, f"only {len(packets)} bytes were captured")
    seen = any(marker in packets for marker in markers())
    check(seen == expected, f"the payload is {'' if seen else 'not '}on the wire in the clear")


@contextmanager
def ipsec(a: Host, b: Host, selector: str) -> Iterator[None]:
    with ExitStack() as changes:
        for host, other in (a, b), (b, a):
            script = ""
            for way, source, target in ("out", host, other), ("in", other, host):
                ends = f"src {source.address} dst {target.address}"
                script += f"ip xfrm state add {ends} {ESP}\n"
                script += f"ip xfrm policy add {ends} {selector} dir {way} tmpl proto esp\n"
            changes.enter_context(host.changed(script, "ip xfrm policy flush; ip xfrm state flush"))
        yield


@contextmanager
def wireguard(a: Host, b: Host) -> Iterator[None]:
    """A tunnel with the MTU of the ports, so that its MTU does not give it away."""
    with ExitStack() as changes:
        keys = {host: host.shell("umask 77; wg genkey | tee /tmp/wg | wg pubkey") for host in (a, b)}
        for host, other in (a, b), (b, a):
            script = f"""
                ip link add wg0 mtu 1500 type wireguard
                wg set wg0 private-key /tmp/wg listen-port 51820 peer {keys[other].strip()} \\
                    endpoint {other.address}:51820 allowed-ips 0.0.0.0/0
                ip address add {TUNNEL_ADDRESS[host.guest.name]}/24 dev wg0
                ip link set wg0 up
                ip route add {other.address} dev wg0 table 7
            """
            changes.enter_context(host.changed(script, "ip link delete wg0"))
        yield


@contextmanager
def rule(a: Host, b: Host, selector: str) -> Iterator[None]:
    """Both hosts send what the selector matches into the tunnel."""
    add, delete = (f"ip rule {verb} priority 1 {selector} table 7" for verb in ("add", "delete"))
    with a.changed(add, delete), b.changed(add, delete):
        yield


def stays_protected(a: Host, b: Host, reasons: dict[Host, str]) -> None:
    with payload_on_wire(a, False):
        stream = Stream(a, b)
        stream.await_progress(2 << 20)
    stays_on_tcp(stream, reasons)


@case(quick=True)
def ipsec_for_tcp(a: Host, b: Host) -> None:
    """A policy covers TCP alone."""
    with ipsec(a, b, "proto tcp"):
        stays_protected(a, b, {a: "ipsec", b: "ipsec"})


@case()
def ipsec_for_two_addresses(a: Host, b: Host) -> None:
    """A policy covers the first ports' RDMA too, but not that of a second link."""
    with ipsec(a, b, ""):
        stays_protected(a, b, {a: "ipsec", b: "ipsec"})


@case()
def ipsec_beside_a_link_group(a: Host, b: Host) -> None:
    """Two processes that have a link group do not use it for a protected connection."""
    with payload_on_wire(a, True):
        stream = Stream(a, b)
        stream.await_rdma()
        stream.await_progress()
    with ipsec(a, b, "proto tcp"):
        # The stall hands the connection back, and the next upgrade is proposed to the group.
        stream.server.signal(signal.SIGSTOP)
        time.sleep(2)
        stream.server.signal(signal.SIGCONT)
        eventually(lambda: check_reasons({b: "ipsec"}))
        with payload_on_wire(a, False):
            stream.await_progress()
        stream.finish()


@case(quick=True)
def wireguard_by_a_rule(a: Host, b: Host) -> None:
    """The connection has the ports' addresses, and a rule sends TCP into the tunnel."""
    with wireguard(a, b), rule(a, b, "ipproto tcp"):
        stays_protected(a, b, {a: "tunnel", b: "tunnel"})


@case()
def wireguard_by_a_firewall_mark(a: Host, b: Host) -> None:
    """No route shows the tunnel, since the firewall chooses it."""
    chain = "type route hook output priority 0; meta l4proto tcp meta mark set 5;"
    add, delete = f"nft 'table ip t {{ chain c {{ {chain} }}; }}'", "nft flush ruleset"
    with wireguard(a, b), rule(a, b, "fwmark 5 ipproto tcp"):
        with a.changed(add, delete), b.changed(add, delete):
            stays_protected(a, b, {a: "tunnel"})


@case()
def wireguard_by_its_addresses(a: Host, b: Host) -> None:
    """The connection has the tunnel's own addresses."""
    with wireguard(a, b):
        a.address = TUNNEL_ADDRESS["a"]
        stays_protected(a, b, {a: "tunnel", b: "tunnel"})
