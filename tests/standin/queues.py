"""Queue pairs and completion queues, as unkind as the specification allows."""

from __future__ import annotations

import errno
import random
import socket
import struct
import time
from collections import deque
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from tests.standin import profiles
from tests.standin.client import notify, require

if TYPE_CHECKING:
    from tests.standin.context import Context

# The numbers of <infiniband/verbs.h>.
RESET, INIT, RTR, RTS, ERR = 0, 1, 2, 3, 6
SUCCESS, LENGTH_ERROR, PROTECTION_ERROR, FLUSHED = 0, 1, 4, 5
INVALID_REQUEST, ACCESS_ERROR, REMOTE_ERROR, RETRY_EXCEEDED, RNR_EXCEEDED = 9, 10, 11, 12, 13
WRITE, SEND, RECEIVED = 0, 2, 128
SIGNALED, SOLICITED, INLINE = 2, 4, 8
LOCAL_WRITE, REMOTE_WRITE, RELAXED_ORDERING = 1, 2, 1 << 20
CQ_ERROR, DEVICE_FATAL, PORT_ACTIVE, PORT_ERROR = 0, 8, 9, 10
MASKS = {(RESET, INIT): 0x39, (INIT, RTR): 0x129181, (RTR, RTS): 0x12E01}

COMPLETION = struct.Struct("qIIII")
GARBAGE = 0x5A5A5A5A  # For the fields that a failed completion leaves undefined.
LATE = 0.003  # How long an earlier write may lag behind a later one.


class Region(NamedTuple):
    domain: int
    address: int
    size: int
    access: int

    def covers(self, domain: int, address: int, size: int, access: int = 0) -> bool:
        inside = self.address <= address <= self.address + self.size - size
        return inside and domain == self.domain and self.access & access == access


class Request(NamedTuple):
    wr_id: int
    opcode: int
    flags: int
    address: int
    size: int
    lkey: int
    remote_address: int
    rkey: int
    inline: bytes


class Attributes(NamedTuple):
    access: int
    pkey_index: int
    port: int
    mtu: int
    peer_qpn: int
    receive_psn: int
    send_psn: int
    timeout: int
    retries: int
    is_global: int
    dlid: int
    service_level: int
    gid_index: int
    hop_limit: int
    traffic_class: int
    flow_label: int


class Header(NamedTuple):
    """What an observer on the wire would see of a packet."""

    device: str
    netdev: str
    pkey: int
    service_level: int
    traffic_class: int
    flow_label: int
    hop_limit: int


@dataclass(eq=False)
class Cq:
    context: Context
    size: int
    channel: socket.socket
    pointer: int
    counters: int  # The address of `produced`, which `consumed` follows.
    entries: int
    produced: int = 0
    consumed: int = 0
    last_urgent: int = -1
    solicited_only: bool | None = None  # None unless it is armed.
    overrun: bool = False

    def push(self, qpn: int, wr_id: int, status: int, kind: int, size: int, urgent: bool) -> None:
        memory = self.context.client
        if self.produced - self.consumed == self.size:
            self.consumed = int.from_bytes(memory.read(self.counters + 8, 8), "little")
        if self.overrun or self.produced - self.consumed >= self.size:
            if not self.overrun:
                self.context.raise_event(CQ_ERROR, self.pointer)
            self.overrun = True
            return
        if status != SUCCESS:
            kind, size, urgent = GARBAGE, GARBAGE, True
        place = self.entries + self.produced % self.size * COMPLETION.size
        memory.write(place, COMPLETION.pack(wr_id, status, kind, size, qpn))
        if urgent:
            self.last_urgent = self.produced
        self.produced += 1
        memory.write(self.counters, self.produced.to_bytes(8, "little"))
        if self.solicited_only is not None and (urgent or not self.solicited_only):
            self._fire()

    def arm(self, solicited_only: bool, produced: int) -> None:
        """`produced` is the count when the process asked."""
        self.solicited_only = solicited_only and self.solicited_only is not False
        if self.last_urgent >= produced if solicited_only else self.produced > produced:
            self._fire()

    def _fire(self) -> None:
        self.solicited_only = None
        notify(self.channel, struct.pack("qq", 0, self.pointer))


class Qp:
    def __init__(self, context: Context, qpn: int, domain: int, cq: Cq, depth: int) -> None:
        self.context, self.qpn, self.domain, self.cq, self.depth = context, qpn, domain, cq, depth
        self.state = RESET
        self.sends: deque[Request] = deque()
        self.receives: deque[tuple[int, ...]] = deque()
        self.unplaced: list[tuple[int, bytes]] = []  # Writes that have arrived here.
        self.place_at = self.retry_at = 0.0
        self.flushed_at = 0  # The CQ's count when the queues were first flushed.
        self.tries = self.send_psn = self.receive_psn = 0
        self.peer_gid = b""
        self.init = self.path = self.timers = Attributes(*[0] * 16)

    def modify(self, mask: int, state: int, new: Attributes, gid: bytes) -> None:
        port = self.context.port
        leaves = state == RESET or (state == ERR and self.state != RESET)
        require(mask == (1 if leaves else MASKS.get((self.state, state))))
        if state == INIT:
            pkeys = len(profiles.PARTITIONS) if port.profile.infiniband else 1
            require(new.port == 1 and new.pkey_index < pkeys)
            self.init = new
        elif state == RTR:
            require(1 <= new.mtu <= profiles.PORT_MTU and new.service_level < 16)
            require(new.is_global and new.gid_index < len(port.gids) and new.flow_label < 1 << 20)
            require(port.up, errno.ENETUNREACH)
            if not port.profile.infiniband and gid != port.gid and gid not in port.neighbours:
                self.context.fabric.complain("the step to RTR waited for a neighbour")
            self.path, self.peer_gid, self.receive_psn = new, gid, new.receive_psn
        elif state == RTS:
            require(new.timeout < 32 and new.retries < 8)
            self.timers, self.send_psn = new, new.send_psn
        elif state == RESET:
            self.sends.clear()
            self.receives.clear()
        self.state = state
        if state == ERR:
            self.fail()

    def fail(self) -> None:
        self.state, self.retry_at = ERR, 0
        self.place()
        for wr_id in [each.wr_id for each in self.sends] + [each[0] for each in self.receives]:
            self.cq.push(self.qpn, wr_id, FLUSHED, 0, 0, True)
        self.sends.clear()
        self.receives.clear()
        self.flushed_at = self.flushed_at or self.cq.produced

    def place(self) -> None:
        """Only a completion promises that earlier writes have landed, and not in which order."""
        while self.unplaced:
            self.context.client.write(*self.unplaced.pop())

    def work(self) -> float | None:
        """Does what is due, and returns when there will be more."""
        now = time.monotonic()
        while self.sends and now >= self.retry_at and not self.context.held:
            request = self.sends[0]
            status = self._transmit(request)
            if status is None and self.tries < self.timers.retries + 1:
                self.tries += 1
                self.retry_at = now + 4.096e-6 * 2**self.timers.timeout
                break
            self.tries = 0
            self.sends.popleft()
            status = RETRY_EXCEEDED if status is None else status
            if status != SUCCESS or request.flags & SIGNALED:
                kind = 1 if request.opcode == WRITE else 0
                self.cq.push(self.qpn, request.wr_id, status, kind, request.size, False)
            if status != SUCCESS:
                self.fail()
        if now >= self.place_at:
            self.place()
        if self.sends and not self.context.held:
            return min(self.retry_at, self.place_at) if self.unplaced else self.retry_at
        return self.place_at if self.unplaced else None

    def _pkey(self) -> int:
        on_infiniband = self.context.port.profile.infiniband
        return profiles.PARTITIONS[self.init.pkey_index] if on_infiniband else 0xFFFF

    def _find_peer(self, size: int, packets: int) -> Qp | None:
        """None if the packets do not get there, or are not taken."""
        fabric, port = self.context.fabric, self.context.port
        peer = fabric.queue_pairs.get(self.path.peer_qpn)
        if peer is None or peer.state not in (RTR, RTS) or peer.path.peer_qpn != self.qpn:
            return None
        there = peer.context.port
        if not port.reaches(there) or there.gid != self.peer_gid:
            return None
        if port.profile.infiniband and self.path.dlid != there.index:
            return None
        ours, theirs = self._pkey(), peer._pkey()
        if (ours ^ theirs) & 0x7FFF or not (ours | theirs) & 0x8000:
            return None
        packet = min(size, 128 << self.path.mtu)
        if packet > 128 << min(peer.path.mtu, 5 if port is there else profiles.PATH_MTU):
            return None
        # A loss is repaired at once, unless the request to repeat or the repetition is lost too.
        if fabric.loss and random.random() > (1 - 2 * fabric.loss**2) ** packets:
            return None
        return peer if peer.receive_psn == self.send_psn else None

    def _transmit(self, request: Request) -> int | None:
        """Returns the status, or None if nothing is acknowledged."""
        context, size = self.context, request.size
        data = request.inline
        if size and not request.flags & INLINE:
            region = context.regions.get(request.lkey)
            if region is None or not region.covers(self.domain, request.address, size):
                return PROTECTION_ERROR
            data = context.client.read(request.address, size)
        packets = max(-(-size // (128 << self.path.mtu)), 1)
        peer = self._find_peer(size, packets)
        if peer is None or len(data) != size:
            return None
        path, port = self.path, context.port
        marks = path.service_level, path.traffic_class, path.flow_label, path.hop_limit
        header = Header(port.name, port.gids[path.gid_index].netdev, self._pkey(), *marks)
        context.fabric.headers[port.host].add(header)
        self.send_psn = peer.receive_psn = (self.send_psn + packets) & 0xFFFFFF
        if request.opcode == SEND:
            return peer._receive(data, bool(request.flags & SOLICITED))
        return peer._take_write(request, data)

    def _take_write(self, request: Request, data: bytes) -> int:
        if data:
            region = self.context.regions.get(request.rkey)
            wanted = self.domain, request.remote_address, len(data), REMOTE_WRITE
            if region is None or not region.covers(*wanted) or not self.init.access & REMOTE_WRITE:
                self.fail()
                return ACCESS_ERROR
            if len(data) <= 8 and not request.flags & SIGNALED:  # A cursor overtakes its bytes.
                self.context.client.write(request.remote_address, data)
                return SUCCESS
            if not self.unplaced:
                self.place_at = time.monotonic() + LATE
            self.unplaced.append((request.remote_address, data))
            self.context.fabric.busy.add(self)
        if request.flags & SIGNALED:
            self.place()
        return SUCCESS

    def _receive(self, data: bytes, solicited: bool) -> int:
        if not self.receives:
            self.context.fabric.read_requests(self.context.client)
        if not self.receives:
            return RNR_EXCEEDED
        self.place()
        wr_id, address, room, lkey = self.receives.popleft()
        region = self.context.regions.get(lkey)
        status = SUCCESS
        if len(data) > room:
            status = LENGTH_ERROR
        elif region is None or not region.covers(self.domain, address, room, LOCAL_WRITE):
            status = PROTECTION_ERROR
        else:
            self.context.client.write(address, data)
        self.cq.push(self.qpn, wr_id, status, RECEIVED, len(data), solicited)
        if status == SUCCESS:
            return SUCCESS
        self.fail()
        return INVALID_REQUEST if status == LENGTH_ERROR else REMOTE_ERROR
