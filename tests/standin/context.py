"""An open device. Each `on_` method is a command of library.cc, and gets its numbers."""

from __future__ import annotations

import errno
import os
import re
import socket
import struct
from pathlib import Path
from typing import TYPE_CHECKING

from tests.standin import profiles, queues
from tests.standin.client import Client, notify, require
from tests.standin.ports import Port
from tests.standin.queues import Attributes, Cq, Qp, Region, Request

if TYPE_CHECKING:
    from tests.standin.fabric import Fabric

PAGE = 4096
CAP_IPC_LOCK = 14
FIRST_USER_NAMESPACE = 0xEFFFFFFD
Numbers = tuple[int, ...]


def rounded(size: int, unit: int = PAGE) -> int:
    return -(-size // unit) * unit


def power_of_two(count: int) -> int:
    return 1 << (count - 1).bit_length()


def may_pin(pid: int, size: int) -> bool:
    status = Path(f"/proc/{pid}/status").read_text()
    capabilities = int(re.findall(r"CapEff:\s*(\w+)", status)[0], 16)
    namespace = os.stat(f"/proc/{pid}/ns/user").st_ino
    if capabilities >> CAP_IPC_LOCK & 1 and namespace == FIRST_USER_NAMESPACE:
        return True
    limit = re.findall(r"Max locked memory +(\w+)", Path(f"/proc/{pid}/limits").read_text())[0]
    return limit == "unlimited" or size <= int(limit)


class Context:
    def __init__(self, fabric: Fabric, client: Client, port: Port, events: socket.socket) -> None:
        self.fabric, self.client, self.port, self.events = fabric, client, port, events
        self.profile = port.profile
        self.domains: set[int] = set()
        self.regions: dict[int, Region] = {}
        self.channels: dict[int, socket.socket] = {}
        self.cqs: dict[int, Cq] = {}
        self.qps: dict[int, Qp] = {}
        self.pinned: dict[int, int] = {}  # By handle.

    @property
    def held(self) -> bool:
        return self.port.host in self.fabric.held

    def raise_event(self, kind: int, element: int) -> None:
        notify(self.events, struct.pack("qq", kind, element))

    def close(self) -> None:
        """Whatever is still queued is never sent."""
        for qp in self.qps.values():
            self.fabric.forget(qp)
        self.qps.clear()
        for each in self.events, *self.channels.values():
            each.close()

    def _pin(self, size: int) -> int:
        """Returns a new handle."""
        pid = self.client.pid
        if not may_pin(pid, self.fabric.pinned_by(pid) + size):
            self.fabric.refused_pins += 1
            require(False, errno.ENOMEM)
        handle = next(self.fabric.handles)
        self.pinned[handle] = size
        return handle

    def on_query_device(self, *_: int) -> Numbers:
        return self.profile.max_requests, 1 << 20

    def on_query_port(self, number: int, *_: int) -> Numbers:
        require(number == 1)
        port, needs_grh = self.port, 1
        lid = port.index if self.profile.infiniband else 0
        return 4 if port.up else 1, profiles.PORT_MTU, len(port.gids) + 2, lid, needs_grh

    def on_find_pkey(self, pkey: int, *_: int) -> Numbers:
        table = profiles.PARTITIONS if self.profile.infiniband else [0xFFFF]
        require(pkey in table, errno.ENOENT)
        return (table.index(pkey),)

    def on_alloc_pd(self, *_: int) -> Numbers:
        self.domains.add(handle := next(self.fabric.handles))
        return (handle,)

    def on_dealloc_pd(self, handle: int, *_: int) -> Numbers:
        users = [each.domain for each in self.regions.values()]
        require(handle not in users + [qp.domain for qp in self.qps.values()], errno.EBUSY)
        self.domains.remove(handle)
        return ()

    def on_reg_mr(self, domain: int, at: int, size: int, iova: int, access: int, *_: int) -> Numbers:
        require(domain in self.domains and size > 0 and iova == at)
        require(access & queues.LOCAL_WRITE or not access & queues.REMOTE_WRITE)
        if not access & queues.RELAXED_ORDERING:
            self.fabric.complain("a region does without relaxed ordering")
        handle = self._pin(rounded(at % PAGE + size))
        self.regions[handle] = Region(domain, at, size, access)
        return (handle,)

    def on_dereg_mr(self, handle: int, *_: int) -> Numbers:
        for qp in self.qps.values():
            qp.place()
        del self.regions[handle], self.pinned[handle]
        return ()

    def on_destroy_channel(self, handle: int, *_: int) -> Numbers:
        require(all(cq.channel is not self.channels[handle] for cq in self.cqs.values()), errno.EBUSY)
        self.channels.pop(handle).close()
        return ()

    def on_create_cq(self, size: int, channel: int, *addresses: int) -> Numbers:
        require(0 < size <= 1 << 20)
        handle = self._pin(rounded(power_of_two(size + 1) * self.profile.completion_size))
        pointer, counters, entries = addresses[:3]
        self.cqs[handle] = Cq(self, size, self.channels[channel], pointer, counters, entries)
        return (handle,)

    def on_destroy_cq(self, handle: int, *_: int) -> Numbers:
        require(all(qp.cq is not self.cqs[handle] for qp in self.qps.values()), errno.EBUSY)
        del self.cqs[handle], self.pinned[handle]
        return ()

    def on_create_qp(self, domain: int, cq: int, *capacity: int) -> Numbers:
        profile = self.profile
        sends, receives, inline = capacity[:3]
        require(max(sends, receives) <= profile.max_requests and inline <= profile.max_inline)
        entry = rounded(profile.entry_overhead + inline, profile.entry_unit)
        send_queue = power_of_two(sends * entry)
        qpn = self._pin(rounded(send_queue) + rounded(power_of_two(receives) * 16) + PAGE)
        depth = send_queue // entry
        self.qps[qpn] = self.fabric.queue_pairs[qpn] = Qp(self, qpn, domain, self.cqs[cq], depth)
        return qpn, depth

    def on_destroy_qp(self, qpn: int, *_: int) -> Numbers:
        qp = self.qps.pop(qpn)
        consumed = int.from_bytes(self.client.read(qp.cq.counters + 8, 8), "little")
        if qp.sends or qp.receives or consumed < qp.flushed_at:
            self.fabric.complain("a queue pair was destroyed without a drain")
        self.fabric.forget(qp)
        del self.pinned[qpn]
        return ()

    def on_query_qp(self, qpn: int, *_: int) -> Numbers:
        return (self.qps[qpn].state,)

    def serve(self, verb: str, numbers: list[int], data: bytes, passed: int | None) -> None:
        """Doorbells get no reply."""
        if verb in ("arm", "post_send", "post_recv"):
            if not self.port.removed:
                self._ring(verb, numbers, data)
            return
        require(not self.port.removed, errno.EIO)
        if verb == "query_gid":
            require(numbers[0] < len(self.port.gids), errno.ENODATA)
            entry = self.port.gids[numbers[0]]
            self.client.reply(0, (entry.kind, entry.ifindex), entry.gid)
        elif verb == "create_channel":
            self.channels[handle := next(self.fabric.handles)] = socket.socket(fileno=passed)
            self.client.reply(0, (handle,))
        elif verb == "modify_qp":
            qpn, mask, state = numbers[:3]
            self.qps[qpn].modify(mask, state, Attributes(*numbers[3:19]), data)
            self.client.reply(0)
        else:
            self.client.reply(0, getattr(self, f"on_{verb}")(*numbers))

    def _ring(self, verb: str, numbers: list[int], data: bytes) -> None:
        if verb == "arm":
            self.fabric.armings[bool(numbers[1])] += 1
            self.cqs[numbers[0]].arm(bool(numbers[1]), numbers[2])
            return
        qp = self.qps[numbers[0]]
        if verb == "post_recv":
            qp.receives.extend(struct.iter_unpack("4q", data))
        else:
            qp.sends.append(Request._make([*numbers[1:9], data]))
            self.fabric.busy.add(qp)
            if len(qp.sends) > qp.depth:
                self.fabric.complain("a send queue overflowed")
        if qp.state == queues.ERR:
            qp.fail()
