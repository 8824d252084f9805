"""Containers, and the networks between them. It has no case of its own.

The case's own namespace plays the host, so every bridge and rule vanishes with the case.
"""

import os
import re
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from harness import (
    BURST, CHECKING, MESSAGE, PATIENCE, SERVER_ORIGIN, SOON, End, Failure, Peer, equal,
    eventually, skip,
)  # fmt: skip

PORT = 7000
TCP_SAVE_SYN, TCP_SAVED_SYN = 27, 28
PAYLOAD = 2 * BURST * MESSAGE
# Its own user, pid, mount and IPC namespaces, and no capability.
CONFINE = [
    "unshare", "--map-root-user", "--pid", "--fork", "--kill-child", "--mount", "--ipc",
    "setpriv", "--bounding-set=-all", "--inh-caps=-all", "--no-new-privs",
]  # fmt: skip


def new_folder():
    """The suite removes it with its helpers."""
    folder = Path(tempfile.mkdtemp(dir=os.environ["SCENARIO_HELPERS"]))
    folder.chmod(0o1777)
    return folder


class Space:
    """A network namespace."""

    def __init__(self, own=False):
        self.env = {"PATH": os.environ.get("PATH", os.defpath) + ":/usr/sbin:/sbin"}
        self.pid, self.enter = os.getpid(), []
        if own:
            return
        command = ["unshare", "--net", "sh", "-c", "echo; exec cat"]
        pipe = subprocess.PIPE
        self.holder = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=self.env)
        self.holder.stdout.readline()
        self.pid = self.holder.pid
        self.enter = ["nsenter", f"--net=/proc/{self.pid}/ns/net"]
        self.ip("link set lo up")

    def run(self, *command, text=""):
        done = subprocess.run(
            [*self.enter, *command], input=text, env=self.env, capture_output=True, text=True
        )
        if done.returncode:
            skip(f"{command[0]} refused: {done.stderr.splitlines()[0]}")

    def ip(self, *lines):
        self.run("ip", "-batch", "-", text="\n".join(lines) + "\n")

    def rules(self, kind, hook, *rules):
        priority = {"prerouting": -100, "postrouting": 100, "output": -100}.get(hook, 0)
        chain = f"type {kind} hook {hook} priority {priority}\n" + "\n".join(rules)
        self.run("nft", "-f", "-", text=f"table ip test {{\nchain {hook} {{\n{chain}\n}}\n}}\n")

    def sysctl(self, name, value):
        self.run("tee", f"/proc/sys/net/{name}", text=str(value))

    def bytes_moved(self):
        """In either direction, on every interface."""
        rows = Path(f"/proc/{self.pid}/net/dev").read_text().splitlines()[2:]
        counts = [row.partition(":")[2].split() for row in rows]
        return sum(int(row[0]) + int(row[8]) for row in counts)

    def start(self, folder, under=CONFINE, **settings):
        """A program in this namespace. It is plain if `folder` is None."""
        if folder:
            settings |= {"SMCSOCK_SHARED_DIR": str(folder), "SMCSOCK_SUMMARY": "on"}
        peer = Peer(folder is None, [*self.enter, *under], **settings)
        peer.space = self
        return peer


def bridge(count=2):
    """Returns the host, which is 10.1.0.1, and containers from 10.1.0.2 and fd00::2 up."""
    host, spaces = Space(own=True), [Space() for _ in range(count)]
    host.ip("link add br0 up type bridge", "address add 10.1.0.1/24 dev br0")
    for number, space in enumerate(spaces, 2):
        host.ip(f"link add to{number} up master br0 type veth peer name eth0 netns {space.pid}")
        space.ip(
            f"address add 10.1.0.{number}/24 dev eth0",
            f"address add fd00::{number}/64 dev eth0 nodad",
            "link set eth0 up",
            "route add default via 10.1.0.1",
        )
    host.sysctl("ipv4/ip_forward", 1)
    return host, *spaces


def twin():
    """Two namespaces on one cable. Every twin has the addresses 10.1.0.2 and 10.1.0.3."""
    spaces = Space(), Space()
    spaces[0].ip(f"link add eth0 type veth peer name eth0 netns {spaces[1].pid}")
    for number, space in enumerate(spaces, 2):
        space.ip(f"address add 10.1.0.{number}/24 dev eth0", "link set eth0 up")
    return spaces


def listen(end, port=PORT, save_syn=False):
    end.listener = socket.socket(socket.AF_INET6)
    end.listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if save_syn:
        end.listener.setsockopt(socket.IPPROTO_TCP, TCP_SAVE_SYN, 1)
    end.listener.bind(("::", port))
    end.listener.listen(256)


def dial(end, address="10.1.0.3", port=PORT, source_port=0):
    end.__init__()
    sock = socket.create_connection((address, port), source_address=("", source_port))
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    end.sock, end.received.value = sock, SERVER_ORIGIN


def accept(end):
    end.__init__()
    end.accept()


def join(client, server, *destination, save_syn=False):
    server.call(listen, PORT, save_syn)
    rejoin(client, server, *destination)


def rejoin(client, server, *destination):
    client.call(dial, *destination)
    server.call(accept)


def pair(client_folder, server_folder, **options):
    """A client and a server, connected over a bridge."""
    _, near, far = bridge()
    client, server = near.start(client_folder), far.start(server_folder)
    join(client, server, **options)
    return client, server


def round_trips(client, server):
    with server.doing(End.answer, BURST, MESSAGE):
        client.ask(BURST, MESSAGE)


def goes_off_tcp(client, server, traffic=round_trips, payload=PAYLOAD):
    """Repeats the traffic until the client's interfaces no longer see it."""
    deadline = time.monotonic() + 2 * PATIENCE
    while True:
        before = client.space.bytes_moved()
        traffic(client, server)
        seen = client.space.bytes_moved() - before
        if seen < payload // 32 or not CHECKING:
            return
        if time.monotonic() > deadline:
            raise Failure(f"not accelerated: {seen} bytes on the network for {payload}")
        time.sleep(0.002)


def keeps_to_tcp(client, server, rounds=10):
    """Talks for long enough to invite an upgrade, which must not happen."""
    for _ in range(rounds):
        before = client.space.bytes_moved()
        round_trips(client, server)
        if client.space.bytes_moved() - before < PAYLOAD:
            raise Failure("the payload is not on the network")
        time.sleep(SOON)


def offers(folder):
    return sorted(folder.glob("smcsock-offer-*"))


def await_offer(folder, client, server):
    """Talks until the client's offer stands, and returns its file."""

    def is_open():
        round_trips(client, server)
        return [file.stat().st_mode & 0o777 for file in offers(folder)]

    eventually(is_open, [0o666])
    return offers(folder)[0]


def wanted_name(end):
    """The file that this acceptor looks for. It must have listened with `save_syn`."""
    return f"smcsock-offer-{end.sock.getsockopt(socket.IPPROTO_TCP, TCP_SAVED_SYN, 256)[24:26].hex()}"


def log_to(_, path):
    os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), 2)


def ends_with_reason(peer, wanted):
    """Ends a program, and checks why it has stayed on TCP."""
    log = new_folder() / "log"
    peer.call(log_to, log)
    peer.wait()
    equal(set(re.findall(r"stayed on TCP: .* \((\w+)\)", log.read_text())), {wanted})
