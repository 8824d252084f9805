"""When the library upgrades, and what it says. Kernel TCP has no answer to these."""

import select
import subprocess
import time

from harness import (
    PYTHON, SLOWDOWN, STALL, End, Failure, Peer, accelerated_between, case, environment, equal,
    expect_event, join_peers, loopback_bytes, needs_library, stays_on_tcp, variant, watch,
)  # fmt: skip


def pair(server=None, client=None):
    needs_library()
    peers = Peer(**server or {}), Peer(**client or {})
    join_peers(*peers)
    return peers


def leaves_tcp(asker, answerer, size):
    """Whether one exchange stays off lo. A late ACK does not count against it."""
    before = loopback_bytes()
    with answerer.doing(End.answer, 1, size):
        asker.ask(1, size)
    return loopback_bytes() - before < 100


@case
def eager():
    """With SMCSOCK_UPGRADE=eager, a connection is accelerated without first earning it."""
    settings = {"SMCSOCK_UPGRADE": "eager"}
    server, client = pair(settings, settings)
    time.sleep(SLOWDOWN)  # As long as any upgrade may take.
    # Either end may learn of its rings only in its first call.
    leaves_tcp(client, server, 10)
    assert leaves_tcp(client, server, 10), "the second message went over TCP"


def watch_edges(end):
    end.epoll = watch(end, select.EPOLLIN | select.EPOLLOUT | select.EPOLLET)


def expect_edge(end, events):
    expect_event(end.epoll, end, events)


def expect_no_edge(end):
    equal(end.epoll.poll(STALL), [])


@case
def eager_upgrade_is_no_edge():
    """The edge of a new, writable socket comes once, before the upgrade or after it."""
    needs_library()
    for early in True, False:
        server, client = Peer(SMCSOCK_UPGRADE="eager"), Peer(SMCSOCK_UPGRADE="eager")
        client.dial(server.listen())
        client.call(watch_edges)
        if early:
            client.call(expect_edge, select.EPOLLOUT)
        server.accept()
        if not early:
            time.sleep(STALL)
            client.call(expect_edge, select.EPOLLOUT)
        client.call(expect_no_edge)
        server.send(10)
        client.call(expect_edge, select.EPOLLIN | select.EPOLLOUT)
        client.expect(10)
        accelerated_between(client, server)


@case
def off():
    """With SMCSOCK_UPGRADE=off at either end, the connection stays on TCP."""
    never, eagerly = {"SMCSOCK_UPGRADE": "off"}, {"SMCSOCK_UPGRADE": "eager"}
    stays_on_tcp(*pair(never, eagerly))
    stays_on_tcp(*pair(eagerly, never))


@case
def eager_meets_auto():
    """Ends with different policies agree."""
    accelerated_between(*pair(server={"SMCSOCK_UPGRADE": "eager"}))
    accelerated_between(*pair(client={"SMCSOCK_UPGRADE": "eager"}))


@case
def slow_steady_traffic():
    """Ten small messages a second are accelerated within a second."""
    server, client = pair()
    # Counted in messages, so that a loaded machine gets more time and not less.
    for _ in range(11 * SLOWDOWN):
        if leaves_tcp(client, server, 10):
            return
        time.sleep(0.1)
    raise Failure("not accelerated after a second")


@case
def ring_sizes():
    """The smallest and the largest ring carry a stream, also when the two ends differ."""
    server, client = pair({"SMCSOCK_RING_SIZE": "16KiB"}, {"SMCSOCK_RING_SIZE": "16MiB"})
    accelerated_between(server, client)
    with server.doing(End.answer, 2, 5_000_000):
        client.ask(2, 5_000_000)
    total = client.fill()
    client.close()
    equal(server.drain(), total)


def stderr_of(script, **settings):
    needs_library()
    env = {k: v for k, v in environment(plain=False).items() if not k.startswith("SMCSOCK_")}
    done = subprocess.run([*PYTHON, script], env=env | settings, capture_output=True, text=True)
    equal((done.returncode, done.stdout), (0, ""))
    return done.stderr.splitlines()


def stderr_of_conversation(**settings):
    return stderr_of("import peers; peers.same_process()", **settings)


@case
def silent():
    """The library prints nothing unless it is asked to."""
    equal(stderr_of_conversation(), [])
    assert stderr_of_conversation(SMCSOCK_LOG="debug"), "SMCSOCK_LOG=debug printed nothing"


@case
def bad_size():
    """A bad size gets one line that names it, and the default is used."""
    lines = stderr_of_conversation(SMCSOCK_RING_BUDGET="-1")
    equal(["SMCSOCK_RING_BUDGET=-1" in line for line in lines], [True])


@case
def bad_policy_or_ports():
    """A bad policy or list of ports gets one line that names it, and nothing is accelerated."""
    eagerly = {"SMCSOCK_UPGRADE": "eager"}
    for name, value in (
        ("SMCSOCK_UPGRADE", "sometimes"),
        ("SMCSOCK_PORTS", "redis"),
        ("SMCSOCK_EXCLUDE_PORTS", "6379;5432"),
    ):
        with variant(name):
            lines = stderr_of("pass", **{name: value})
            equal([f"{name}={value} turns acceleration off" in line for line in lines], [True])
            stays_on_tcp(*pair(eagerly | {name: value}, eagerly))
