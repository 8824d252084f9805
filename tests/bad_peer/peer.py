"""A peer that speaks the protocol of one host a step at a time, so that a test can go astray."""

import fcntl
import mmap
import os
import select
import socket
import time
from contextlib import ExitStack, suppress

from tests.bad_peer import wire
from tests.support.processes import PATIENCE

MEMFD_NAME = "bad-peer"


def memfd(size, sealed=True):
    file = open(os.memfd_create(MEMFD_NAME, os.MFD_ALLOW_SEALING), "r+b", buffering=0)
    file.truncate(size)
    if sealed:
        fcntl.fcntl(file, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
    return file


def ringer(port=wire.FIRST_BELL_PORT):
    """A socket that rings a doorbell. We never sleep on ours, so there need be none."""
    sock = socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, socket.NETLINK_USERSOCK)
    sock.connect((port, 0))
    return sock


class Memory:
    """A mapped memfd. Indexing it by offset loads or stores a whole 64-bit word."""

    def __init__(self, file):
        self.file = file
        self.bytes = mmap.mmap(file.fileno(), 0)
        self._words = memoryview(self.bytes).cast("Q")

    def __getitem__(self, offset):
        return self._words[offset // 8]

    def __setitem__(self, offset, value):
        self._words[offset // 8] = value


class Peer(ExitStack):
    """One TCP connection to the victim, and the control channel that goes with it."""

    def __init__(self, tcp, channel, ports, is_opener):
        super().__init__()
        self.tcp, self.channel = self.enter_context(tcp), self.enter_context(channel)
        self.ports, self.is_opener = ports, is_opener
        tcp.settimeout(PATIENCE)
        self.ringer = self.enter_context(ringer())
        self.ours = wire.Terms(os.urandom(16), qpn=77, psn=1000, rkey=5, token=9)
        self.theirs = None
        self.queue = self.map(memfd(wire.SLOTS + wire.DEPTH * wire.SLOT_SIZE))
        self.ring = self.map(memfd(wire.DATA + wire.RING_SIZE))
        self.granted = {}  # The victim's memory, by kind and key.
        self.ringers = {}  # Of the victim's doorbells, by queue.
        self.liveness = None  # The file with the victim's word.
        self.heard, self.llc_heard = [], []
        self.closed = False
        self.sent = self.received = self.tcp_sent = self.produced = 0

    def map(self, file):
        return Memory(self.enter_context(file))

    @property
    def memories(self):
        return [self.queue, self.ring, *self.granted.values()]

    @property
    def their_queue(self):
        return self.granted[wire.QUEUE, self.theirs.qpn]

    @property
    def their_ring(self):
        return self.granted[wire.REGION, self.theirs.rkey]

    def send(self, message, file=None):
        with suppress(ConnectionError):
            socket.send_fds(self.channel, [message], [file.fileno()] if file else [])

    def wait(self, condition, what):
        """Serves the victim's messages until `condition` gives something, and returns that."""
        deadline = time.monotonic() + PATIENCE
        while not (result := condition()):
            if time.monotonic() > deadline:
                raise TimeoutError(f"waited {PATIENCE:g} s for {what}")
            self.listen(0.005)
        return result

    def listen(self, timeout=0):
        if not select.select([] if self.closed else [self.channel], [], [], timeout)[0]:
            return
        with suppress(ConnectionResetError):
            message, fds, _, _ = socket.recv_fds(self.channel, 256, 1)
            self.closed = not message
            if message:
                self.heard.append(message)
            if fds and message[0] == wire.LIVENESS:
                self.liveness = self.enter_context(open(fds[0], "r+b", buffering=0))
            elif fds:
                _, kind, key, _, _ = wire.GRANT_BODY.unpack_from(message, 1)
                if kind == wire.DOORBELL:
                    self.ringers[key] = self.enter_context(socket.socket(fileno=fds[0]))
                else:
                    self.granted[kind, key] = self.map(open(fds[0], "r+b", buffering=0))
            if message[:1] == bytes([wire.NUDGE]):
                self._serve_link()

    def _serve_link(self):
        while True:
            at = self._slot(self.received + 1)
            if self.queue[at] >> 32 != self.received + 1:
                return
            self.received += 1
            message = self.queue.bytes[at + 8 : at + 8 + wire.MESSAGE_SIZE]
            if message[0] != wire.CDC:
                self.llc_heard.append(message)
            if message[0] == wire.ADD_LINK and not message[3] & wire.REPLY:
                self.send_llc(wire.patch(message, 3, wire.REPLY | wire.REJECTED))

    def notices(self, kind):
        return [message for message in self.heard if message[0] == kind]

    def clcs(self, kind):
        return [message for message in self.notices(wire.CLC) if message[wire.CLC_AT + 4] == kind]

    def llcs(self, kind):
        return [message for message in self.llc_heard if message[0] == kind]

    @staticmethod
    def _slot(number):
        return wire.SLOTS + number % wire.DEPTH * wire.SLOT_SIZE

    def post(self, message, length=wire.MESSAGE_SIZE, extra_credit=0):
        psn = (self.ours.psn + self.sent) % (1 << 24)
        self.sent += 1
        at = self._slot(self.sent)
        message = wire.patch(message, 42, (self.received + extra_credit) % 65536, 2)
        self.their_queue.bytes[at + 8 : at + 8 + len(message)] = message
        self.their_queue[at] = self.sent << 32 | psn << 8 | length
        self.ring_bell()

    def has_room_to_post(self):
        return self.sent < self.their_queue[wire.POSTED] & 0xFFFFFFFF

    def ring_bell(self):
        with suppress(BlockingIOError, ConnectionError):
            self.their_ringer.send(b"x", socket.MSG_DONTWAIT)

    @property
    def their_ringer(self):
        return self.ringers[self.theirs.qpn]

    def send_llc(self, message, **faults):
        self.post(message, **faults)
        self.send(bytes([wire.NUDGE, 1]))

    # An honest peer's steps, in order.

    def greet(self):
        """Ends when it is our turn to name a queue pair and a ring."""
        self.send(wire.hello(int.from_bytes(os.urandom(8), "big")))
        if self.is_opener:
            self.send(wire.proposal(self.ports))
            self._take_terms(wire.ACCEPT)
        else:
            self.wait(lambda: self.clcs(wire.PROPOSAL), "a Proposal")

    def name_terms(self, spoil=lambda message: message):
        self.send(wire.grant(wire.DOORBELL, self.ours.qpn, 0), self.ringer)
        self.send(wire.grant(wire.QUEUE, self.ours.qpn, wire.DEPTH, self.ours.gid), self.queue.file)
        self.send(wire.grant(wire.REGION, self.ours.rkey, len(self.ring.bytes)), self.ring.file)
        kind = wire.CONFIRM if self.is_opener else wire.ACCEPT
        self.send(spoil(wire.first_contact(kind, self.ports, self.ours)))

    def _take_terms(self, kind):
        self.theirs = wire.terms_in(self.wait(lambda: self.clcs(kind), "the victim's terms")[0])
        self.queue[wire.POSTED] = 1 << 30
        self.queue[wire.DOOR] = self.theirs.qpn << 32 | self.theirs.psn << 8 | 3

    def confirm_link(self):
        if not self.is_opener:
            self._take_terms(wire.CONFIRM)
            self.send_llc(wire.confirm_link(self.ours.qpn, 0))
        self.wait(lambda: self.llcs(wire.CONFIRM_LINK), "CONFIRM LINK")
        if self.is_opener:
            self.send_llc(wire.confirm_link(self.ours.qpn, wire.REPLY))

    def await_leave_to_switch(self):
        def may_switch():
            # A reader that is blocked in the kernel has to come out first.
            self.echo_on_tcp()
            return self.notices(wire.MAY_SWITCH)

        self.wait(may_switch, "leave to switch")

    def switch(self):
        self.their_ring[wire.START] = self.tcp_sent + 1
        self.send(wire.notice(wire.SWITCHED))

    STEPS = greet, name_terms, confirm_link, await_leave_to_switch, switch

    def proceed(self, steps=len(STEPS)):
        for step in self.STEPS[:steps]:
            step(self)
        return self

    def let_victim_switch(self):
        self.send(wire.notice(wire.MAY_SWITCH))
        self.wait(lambda: self.notices(wire.SWITCHED), "the victim to switch")

    def write_to_ring(self, data):
        at = wire.DATA + self.produced
        self.their_ring.bytes[at : at + len(data)] = data
        self.produced += len(data)
        self.their_ring[wire.PRODUCED] = self.produced
        self.post(wire.cdc(self.theirs.token, (0, self.produced)))
        self.send(wire.notice(wire.SWITCHED))  # Has the victim poll the link.

    def echo_on_tcp(self):
        self.tcp.sendall(b"t")
        self.tcp_sent += 1
        assert self.tcp.recv(1) == b"t"
