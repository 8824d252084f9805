"""What RDMA costs a process, and what it must leave alone."""

import sys
from collections import Counter

from tests.lab.hosts import Json, check, eventually
from tests.standin.hosts import LOCKED_MEMORY, Site, case
from tests.standin.streams import PATIENCE, Stream
from tests.support.processes import Command, Process

PORT = 8000
ECHO = f"""
import socket, sys, threading
def echo(connection):
    while data := connection.recv(4096):
        connection.sendall(data)
listener = socket.create_server((sys.argv[1], {PORT}))
print("listening", flush=True)
while True:
    threading.Thread(target=echo, args=[listener.accept()[0]]).start()
"""
ASK = f"""
import socket, sys, time
connection = socket.create_connection((sys.argv[1], {PORT}))
while True:
    connection.sendall(b"x")
    assert connection.recv(1) == b"x"
    time.sleep(0.005)
"""
# One connection has large messages while the file "large" exists. Others join it after "crowd".
ASK_IN_CROWD = f"""
import os, socket, sys, time
def connect():
    made = socket.create_connection((sys.argv[1], {PORT}))
    made.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return made
def ask(connection, size):
    message = os.urandom(size)
    connection.sendall(message)
    assert connection.recv(size, socket.MSG_WAITALL) == message
first, others = connect(), []
while True:
    ask(first, 64 << 10 if os.path.exists(sys.argv[2] + "/large") else 1)
    if not others and os.path.exists(sys.argv[2] + "/crowd"):
        others = [connect() for _ in range(int(sys.argv[3]))]
    for other in others:
        ask(other, 1)
    time.sleep(0.005)
"""
LISTEN_AND_SETUID = """
import os, socket
listener = socket.create_server(("127.0.0.1", 0))
os.setuid(os.getuid())
print("loaded" if "libibverbs" in open("/proc/self/maps").read() else "not loaded")
"""
# Has a context on a device that smcsock leaves alone. It opens that before or after its traffic.
USE_VERBS = f"""
import ctypes, os, socket, sys, time
def open_device():
    verbs = ctypes.CDLL("libibverbs.so.1")
    verbs.ibv_get_device_list.restype = ctypes.POINTER(ctypes.c_void_p)
    verbs.ibv_open_device.restype = verbs.ibv_alloc_pd.restype = ctypes.c_void_p
    return verbs, ctypes.c_void_p(verbs.ibv_open_device(
        ctypes.c_void_p(verbs.ibv_get_device_list(None)[2])))
if sys.argv[2] == "before":
    verbs, context = open_device()
with socket.create_connection((sys.argv[1], {PORT})) as connection:
    while not os.path.exists(sys.argv[3] + "/upgraded"):
        connection.sendall(b"x")
        assert connection.recv(1) == b"x"
    if sys.argv[2] == "after":
        verbs, context = open_device()
    print("opened", flush=True)
while not os.path.exists(sys.argv[3] + "/idle"):
    time.sleep(0.01)
assert verbs.ibv_dealloc_pd(ctypes.c_void_p(verbs.ibv_alloc_pd(context))) == 0
assert verbs.ibv_close_device(context) == 0
"""


def python(script: str, *arguments: str) -> Command:
    return [sys.executable, "-BPSc", script, *arguments]


def start_echo(site: Site, *wrapper: str) -> Process:
    server = site.a.start([*wrapper, *python(ECHO, site.a.address)])
    server.wait_for(lambda: "listening" in server.stdout, "the listener")
    return server


def await_links(site: Site, server: Process, wanted: list[int]) -> None:
    def that_many() -> None:
        links = [len(group["links"]) for group in site.a.smcctl("linkgroups", server)]
        modes = [each["mode"] for each in site.a.smcctl("connections", server)]
        check(links == wanted and set(modes) == {"rdma"}, f"links: {links}, modes: {modes}")

    eventually(that_many, PATIENCE)


@case()
def peers_share_contexts(site: Site) -> None:
    """A server of three peers opens each device once, and every group hears of a port's events."""
    server = start_echo(site)
    for _ in range(3):
        site.b.start(python(ASK, site.a.address))
    await_links(site, server, [2, 2, 2])
    with site.changed() as fabric:
        held = [x.port.name for x in fabric.contexts.values() if x.client.pid == server.pid]
    check(sorted(held) == [port.name for port in site.a.ports[:2]], f"contexts: {held}")
    site.fabric.set_port(site.a.ports[1], up=False)
    await_links(site, server, [1, 1, 1])
    groups = site.a.smcctl("linkgroups", server)
    check(all(x["failed_links"][0]["reason_code"] == "port_down" for x in groups), str(groups))
    with open(f"/proc/{server.pid}/maps") as maps:
        check("librdmacm" not in maps.read(), "librdmacm, which the program may use, is loaded")


@case(quick=True)
def solicited_only(site: Site) -> None:
    """A thread that sleeps until a message comes arms its queue for solicited completions only."""
    # Single bytes never fill the send queue. A full one makes a thread wake for its own sends.
    server = start_echo(site)
    client = site.b.start(python(ASK, site.a.address), SMCSOCK_SPIN="off")
    await_links(site, server, [2])
    armings = site.fabric.armings
    with site.changed():
        armings.clear()
    client.wait_for(lambda: armings[True] + armings[False] >= 200, "200 armings")
    # If the machine stalls, a hand-back may wait for its last writes.
    check(armings[False] < 20, f"armed {armings}")


def use_verbs(site: Site, when: str) -> None:
    server = start_echo(site)
    client = site.b.start(python(USE_VERBS, site.a.address, when, str(site.folder)))
    await_links(site, server, [2])
    (site.folder / "upgraded").touch()
    client.wait_for(lambda: "opened" in client.stdout, "its own context")

    def only_its_own_is_left() -> None:
        with site.changed() as fabric:
            held = [x.port for x in fabric.contexts.values() if x.client.pid == client.pid]
        check(held == [site.b.ports[2]], f"contexts: {[port.name for port in held]}")

    eventually(only_its_own_is_left, PATIENCE)
    (site.folder / "idle").touch()
    client.finish()


@case()
def verbs_before_ours(site: Site) -> None:
    """A context that the program has opened itself outlasts ours."""
    use_verbs(site, "before")


@case()
def verbs_after_ours(site: Site) -> None:
    """So does one that it opens while we have the library loaded."""
    use_verbs(site, "after")


@case()
def only_our_thread_reads_the_key(site: Site) -> None:
    """The key's file system may hang, and the application's calls must not."""
    trace = site.folder / "trace"
    tracer = start_echo(site, "strace", "-f", "-Y", "-o", str(trace), "-P", str(site.key))
    site.b.start(python(ASK, site.a.address))
    tracer.wait_for(lambda: site.fabric.headers["a"], "RDMA")
    calls = [line for line in trace.read_text().splitlines() if str(site.key) in line]
    check(calls and all("<smcsock>" in line for line in calls), "\n".join(calls))


@case(quick=True)
def setuid_loads_nothing(site: Site) -> None:
    """The loader's lock may be held by a thread that waits for the caller."""
    output = site.a.start(python(LISTEN_AND_SETUID)).finish()
    check(output == "not loaded\n", output)


def count_reasons(connections: list[Json]) -> Counter[str]:
    return Counter(each.get("reason_code", "rdma") for each in connections)


@case()
def past_the_limit(site: Site) -> None:
    """Busy connections that find no locked memory leave the others on RDMA."""
    limit = LOCKED_MEMORY // 8
    stream = Stream(site, connections=30, locked=limit)

    def settled() -> Counter[str]:
        reasons = count_reasons(stream.client.connections())
        check(reasons["rdma"] >= 10 and reasons["locked_memory"], f"{reasons}")
        return reasons

    eventually(settled, PATIENCE)
    stream.await_progress(1 << 20)
    for end in stream.ends:
        check("idle" not in end.process.stderr, "a busy connection was evicted")
        with site.changed() as fabric:
            check(fabric.pinned_by(end.process.pid) < limit, "nothing is left for the application")
    check(site.fabric.refused_pins == 0, "the limit was found only by reaching it")
    stream.finish()


@case()
def large_rings_give_way(site: Site) -> None:
    """A busy connection whose messages have become small leaves its memory to others."""
    count = 41  # With the smallest rings, that many fit into the limit.
    server = start_echo(site)
    (site.folder / "large").touch()
    command = python(ASK_IN_CROWD, site.a.address, str(site.folder), str(count - 1))
    client = site.b.start(command, locked=LOCKED_MEMORY // 4)

    def has_large_ring() -> None:
        sizes = [each["sent"]["ring_size"] for each in site.b.smcctl("connections", client)]
        check(max(sizes, default=0) >= 256 << 10, f"ring sizes: {sizes}")

    def reasons() -> Counter[str]:
        return count_reasons(site.b.smcctl("connections", client))

    eventually(has_large_ring, PATIENCE)
    await_links(site, server, [2])
    (site.folder / "crowd").touch()
    eventually(lambda: check(reasons()["locked_memory"], "no connection lacks memory"), PATIENCE)
    (site.folder / "large").unlink()
    eventually(lambda: check((found := reasons()) == {"rdma": count}, str(found)), 2 * PATIENCE)
    check("idle" not in client.stderr, "a busy connection was evicted")


@case(every_profile=True)
def killed_with_writes_queued(site: Site) -> None:
    """The survivor gets what had landed and then a reset, never a short stream."""
    stream = Stream(site)
    stream.await_rdma()

    def hold_writes() -> None:
        with site.changed() as fabric:
            queued = [x for qp in fabric.queue_pairs.values() if qp.context.held for x in qp.sends]
            fabric.held.add("b")
            check(any(request.size > 64 for request in queued), "no write is queued")
            stream.client.process.popen.kill()

    eventually(hold_writes, PATIENCE)
    stream.server.await_output("closed")
    _, received, error = stream.server.totals()
    sent = stream.client.sent()
    check(error or received >= sent, f"end of stream at {received} of {sent}")
