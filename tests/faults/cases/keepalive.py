"""A leased connection stays known to firewalls, and the application never sees how."""

import socket
import time
from errno import EINVAL

from harness import (
    BURST, CHECKING, MB, MESSAGE, PATIENCE, Child, End, Peer, burst, connect, equal, eventually,
    fails, hand_back, loopback_bytes, needs_library, still_accelerated, variant, warm_up,
)  # fmt: skip
from rings import (
    administer, behind_its_back, hand_back_there, read_to_end, set_sysctl, stalling_case,
)  # fmt: skip

OPTIONS = (
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE),
    (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE),
    (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL),
    (socket.IPPROTO_TCP, socket.TCP_KEEPCNT),
)
CHOSEN = (1, 600, 70, 4)
SWITCHED_OFF = (0, 500, 60, 3)


def values_of(sock):
    return tuple(sock.getsockopt(*option) for option in OPTIONS)


def defaults():
    with socket.socket() as sock:
        return values_of(sock)


def values(end):
    return values_of(end.sock)


def choose_on(sock, chosen):
    for option, value in zip(OPTIONS, chosen):
        sock.setsockopt(*option, value)


def choose(end, chosen):
    choose_on(end.sock, chosen)


def probes_sent():
    with open("/proc/net/netstat") as table:
        names, counts = (line.split() for line in table if line.startswith("TcpExt:"))
    return int(counts[names.index("TCPKeepAlive")])


def talk_on_rings(end, peer, seconds):
    before, payload, deadline = loopback_bytes(), 0, time.monotonic() + seconds
    while time.monotonic() < deadline:
        burst(end, peer)
        payload += 2 * BURST * MESSAGE
        time.sleep(0.005)
    seen = loopback_bytes() - before
    assert not CHECKING or seen < payload // 8, f"{seen} bytes on lo for {payload}"


def expect_probes(end, peer):
    before, start = probes_sent(), time.monotonic()
    talk_on_rings(end, peer, 5)
    count, most = probes_sent() - before, 2 * (time.monotonic() - start + 1)
    assert 3 <= count <= most, f"{count} probes in 5 s"


@stalling_case
def forgetful_firewall():
    """A busy connection outlives a firewall that forgets whatever is silent for 3 s."""
    rules = """add table inet test
        add chain inet test in { type filter hook input priority 0; policy drop; }
        add rule inet test in ct state established accept
        add rule inet test in ct state new tcp flags & (syn | ack) == syn accept"""
    administer("nft", rules)
    set_sysctl("netfilter/nf_conntrack_tcp_timeout_established", 3)
    end, peer = connect()
    talk_on_rings(end, peer, 7)
    end.set_timeout(socket.SO_SNDTIMEO, PATIENCE)
    with peer.doing(End.expect, 2 * MB):
        end.send(2 * MB)
    end.shutdown()
    equal(peer.call(read_to_end), (0, "EOF"))


@stalling_case
def probes_while_busy():
    """A lease that carries traffic has a probe sent each second."""
    needs_library()
    expect_probes(*connect())


@stalling_case
def probes_despite_the_application():
    """They go on when both applications set keep-alive options of their own."""
    needs_library()
    end, peer = connect()
    choose(end, SWITCHED_OFF)
    peer.call(choose, CHOSEN)
    still_accelerated(end, peer)
    expect_probes(end, peer)


@stalling_case
def lost_probes_are_harmless():
    """With keep-alive off, a TCP_KEEPCNT of 1 does not let a brief outage end the connection."""
    end, peer = connect()
    choose(end, (0, 500, 60, 1))
    still_accelerated(end, peer)
    chain = "add chain inet test in { type filter hook input priority 0; policy drop; }"
    administer("nft", f"add table inet test; {chain}")
    # The library's rings need no packets. TCP's side of this case can only sit the outage out.
    talk_on_rings(end, peer, 4) if CHECKING else time.sleep(4)
    administer("nft", "delete table inet test")
    hand_back()
    burst(end, peer)


@stalling_case
def own_values_are_shown():
    """getsockopt gives the defaults, or what was last set, during a lease and after it."""
    end, peer = connect()
    for chosen in (None, CHOSEN, SWITCHED_OFF):
        with variant(chosen):
            if chosen:
                choose(end, chosen)
            wanted = chosen or defaults()
            still_accelerated(end, peer)
            talk_on_rings(end, peer, 0.3)
            equal(values(end), wanted)
    Child(lambda: equal(values(end), wanted)).join()
    hand_back()
    equal(values(end), wanted)


@stalling_case
def inherited_values_are_shown():
    """It gives what the socket got from its listener."""
    end, peer = End(), Peer()
    port = end.listen()
    choose_on(end.listener, CHOSEN)
    peer.dial(port)
    end.accept()
    warm_up(end, peer)
    talk_on_rings(end, peer, 0.3)
    equal(values(end), CHOSEN)


@stalling_case
def bad_values_are_refused():
    """setsockopt refuses what the kernel refuses, and keeps the old value."""
    end, _ = connect()
    for option in OPTIONS[1:]:
        for value in (0, 100_000):
            with variant((option, value)), fails(EINVAL):
                end.sock.setsockopt(*option, value)
    equal(values(end), defaults())


def each_choice():
    """A lease that sends probes, a view of its real socket at the peer, and the values that the peer chose."""
    for chosen in (None, CHOSEN, SWITCHED_OFF):
        end, peer = connect()
        kernel = behind_its_back(peer)
        if chosen:
            peer.call(choose, chosen)
        still_accelerated(end, peer)
        wanted, deadline = chosen or defaults(), time.monotonic() + PATIENCE
        while CHECKING and kernel.call(values) == wanted:
            assert time.monotonic() < deadline, "the probes never began"
            talk_on_rings(end, peer, 0.1)
        yield end, peer, kernel, wanted


@stalling_case
def restored_by_hand_back():
    """The kernel has the application's values again after a hand-back."""
    for _, peer, kernel, wanted in each_choice():
        peer.call(hand_back_there)
        eventually(lambda: kernel.call(values), wanted)


@stalling_case
def restored_when_idle():
    """It has them again once the connection idles, and then no probe is sent."""
    choices = list(each_choice())
    for _, _, kernel, wanted in choices:
        eventually(lambda: kernel.call(values), wanted)
    time.sleep(1)
    before = probes_sent()
    time.sleep(2.5)
    equal(probes_sent() - before, 0)


@stalling_case
def restored_for_an_heir():
    """A plain process that is given the socket finds the application's values."""
    end, peer = connect()
    choose(end, CHOSEN)
    still_accelerated(end, peer)
    heir = Peer(plain=True)
    talk_on_rings(end, peer, 0.3)
    heir.adopt(end)
    equal(heir.call(values), CHOSEN)
