"""The kernel's rdma_cm device, in the datagram port space: see <rdma/rdma_user_cm.h>."""

from __future__ import annotations

import errno
import socket
import struct
from collections import deque
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tests.standin import profiles
from tests.standin.client import Client, notify, require
from tests.standin.ports import Port

if TYPE_CHECKING:
    from tests.standin.fabric import Fabric

# Each command's name and layout, by its number.
COMMANDS = {
    0: ("create", "QQHB5x"),
    1: ("destroy", "QI4x"),
    2: ("bind", "8x28sI"),
    3: ("resolve_address", "28s28sI4x"),
    4: ("resolve_route", "I4x"),
    5: ("query_route", "QI4x"),
    6: ("connect", "8x256sB6xBI12x"),
    7: ("listen", "I4x"),
    9: ("reject", "IB3x256s"),
    12: ("get_event", "Q"),
    14: ("set_option", "QIIII"),
}
ADDRESS_RESOLVED, ADDRESS_ERROR, ROUTE_RESOLVED, CONNECT_REQUEST, UNREACHABLE = 0, 1, 2, 4, 7
UNSUPPORTED, REJECTED = 1, 2
DATAGRAM_SPACE = 0x111
EVENT = struct.Struct("QIIi8x32x256sB7x12x")
PATH = struct.Struct("16s16s2s2s4x4s4xI2sBBxB3xxBx")


@dataclass(eq=False)
class Id:
    channel: Channel
    number: int
    uid: int = 0
    state: str = "idle"
    port: Port | None = None
    port_number: int = 0
    peer: Port | None = None
    peer_port_number: int = 0
    traffic_class: int = profiles.TRAFFIC_CLASS
    asker: Id | None = None

    def raise_event(self, kind: int, status: int = 0, data: bytes = b"", about: int = 0) -> None:
        if self.uid and self.number in self.channel.ids:
            event = EVENT.pack(self.uid, about or self.number, kind, status, data, len(data))
            self.channel.events.append(event)
            self.channel.show_events()


def parse(address: bytes) -> tuple[str, int]:
    require(struct.unpack_from("H", address)[0] == socket.AF_INET, errno.EADDRNOTAVAIL)
    return socket.inet_ntoa(address[4:8]), int.from_bytes(address[2:4])


class Channel:
    def __init__(self, fabric: Fabric, client: Client) -> None:
        self.fabric, self.client = fabric, client
        self.ids: dict[int, Id] = {}
        self.events: deque[bytes] = deque()
        self._readable = False
        self._room = 0

    def serve(self, command: bytes) -> None:
        self._readable = True  # The caller reads past anything that comes before the reply.
        error = 0
        try:
            number, size, self._room = struct.unpack_from("IHH", command)
            name, layout = COMMANDS[number]
            require(size == struct.calcsize(layout) == len(command) - 8)
            getattr(self, f"_{name}")(*struct.unpack_from(layout, command, 8))
        except OSError as refusal:
            error = refusal.errno or errno.EIO
        self.client.reply(error)
        self._readable = False
        self.show_events()

    def show_events(self) -> None:
        if self.events and not self._readable:
            self._readable = True
            notify(self.client.connection, b"!")

    def close(self) -> None:
        self.ids.clear()

    def _respond(self, address: int, response: bytes) -> None:
        require(self._room >= len(response), errno.ENOSPC)
        self.client.write(address, response)

    def _find(self, number: int, state: str | None = None) -> Id:
        require(number in self.ids, errno.ENOENT)
        require(state in (None, self.ids[number].state))
        return self.ids[number]

    def _holder(self, port: Port | None, port_number: int) -> Id | None:
        ids = (each for channel in self.fabric.channels.values() for each in channel.ids.values())
        return next((x for x in ids if (x.port, x.port_number) == (port, port_number)), None)

    def _new_id(self) -> Id:
        number = next(self.fabric.handles)
        self.ids[number] = Id(self, number)
        return self.ids[number]

    def _create(self, uid: int, response: int, space: int, _: int) -> None:
        require(space == DATAGRAM_SPACE)
        (new := self._new_id()).uid = uid
        self._respond(response, struct.pack("I", new.number))

    def _destroy(self, response: int, number: int) -> None:
        self._respond(response, bytes(4))
        del self.ids[self._find(number).number]

    def _bind(self, address: bytes, number: int) -> None:
        bound, (text, port_number) = self._find(number, "idle"), parse(address)
        port = self.fabric.port_at(text)
        require(port and port.host == self.client.host, errno.ENODEV)
        require(not port_number or not self._holder(port, port_number), errno.EADDRINUSE)
        bound.state, bound.port, bound.port_number = "bound", port, port_number or -number

    def _listen(self, number: int) -> None:
        listener = self._find(number, "bound")
        listener.state = "listening"
        if listener.port and listener.port.profile.iwarp:
            self.fabric.complain("an iWARP listener has taken a TCP port")

    def _set_option(self, value: int, number: int, level: int, name: int, size: int) -> None:
        require((level, name, size) == (0, 0, 1), errno.ENOSYS)
        self._find(number).traffic_class = self.client.read(value, 1)[0]

    def _resolve_address(self, _: bytes, address: bytes, number: int) -> None:
        asker = self._find(number, "bound")
        text, asker.peer_port_number = parse(address)
        asker.peer = self.fabric.port_at(text)
        if asker.port and asker.peer and asker.port.reaches(asker.peer):
            asker.port.neighbours.add(asker.peer.gid)
            asker.state = "addressed"
            asker.raise_event(ADDRESS_RESOLVED)
        else:
            asker.raise_event(ADDRESS_ERROR, -errno.ETIMEDOUT)

    def _resolve_route(self, number: int) -> None:
        asker = self._find(number, "addressed")
        asker.state = "routed"
        asker.raise_event(ROUTE_RESOLVED)

    def _query_route(self, response: int, number: int) -> None:
        found = self._find(number)
        port, peer, path = found.port, found.peer, b""
        assert port is not None
        if found.state == "routed" and peer is not None:
            on_infiniband = port.profile.infiniband
            path = PATH.pack(
                *(peer.gid, port.gid, peer.index.to_bytes(2), port.index.to_bytes(2)),
                *(profiles.FLOW_LABEL.to_bytes(4), profiles.PATH_MTU),
                (profiles.PARTITION if on_infiniband else 0xFFFF).to_bytes(2),
                *(0 if on_infiniband else profiles.HOP_LIMIT, found.traffic_class),
                *(profiles.service_level(found.traffic_class), profiles.PACKET_LIFETIME),
            )
        # Every GUID is 0, as a virtual function's may be.
        self._respond(response, struct.pack("8x128s56xIB3xI4x", path, bool(path), 1, port.index))

    def _connect(self, data: bytes, size: int, valid: int, number: int) -> None:
        asker = self._find(number, "routed")
        require(valid and size <= 180)
        listener = self._holder(asker.peer, asker.peer_port_number)
        if listener is None or listener.state != "listening":
            asker.raise_event(UNREACHABLE, UNSUPPORTED, bytes(136))
            return
        request = listener.channel._new_id()
        request.state, request.asker = "asked", asker
        listener.raise_event(CONNECT_REQUEST, 0, data[:180], request.number)

    def _reject(self, number: int, size: int, data: bytes) -> None:
        asker = self._find(number, "asked").asker
        require(size <= 136)
        assert asker is not None
        asker.raise_event(UNREACHABLE, REJECTED, data[:136])

    def _get_event(self, response: int) -> None:
        require(self.events, errno.EAGAIN)
        self._respond(response, self.events.popleft())
