"""The devices of a host, each with one port, and how sysfs shows them."""

from __future__ import annotations

import ipaddress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tests.standin.profiles import Profile

INFINIBAND, ROCE_V1, ROCE_V2 = range(3)
OTHER_VLAN = "vlan9", 99


class GidEntry(NamedTuple):
    gid: bytes
    kind: int
    netdev: str
    ifindex: int


def mapped(address: str) -> bytes:
    return ipaddress.IPv6Address(f"::ffff:{address}").packed


@dataclass(eq=False)
class Port:
    host: str
    name: str
    index: int  # Also its LID.
    profile: Profile
    address: str
    netdev: str
    ifindex: int
    up: bool = True
    removed: bool = False
    cabled: bool = True  # If not, it is up and reaches nobody.
    neighbours: set[bytes] = field(default_factory=set)

    def __post_init__(self) -> None:
        if self.profile.infiniband:
            self.gid = ipaddress.IPv6Address(f"{self.profile.subnet}::2:c903:0:{self.index}").packed
            self.gids = [GidEntry(self.gid, INFINIBAND, "", 0)]
        else:
            self.gid = mapped(self.address)
            own = self.netdev, self.ifindex
            self.gids = [
                GidEntry(self.gid, kind, *interface)
                for interface in ([OTHER_VLAN, own] if self.netdev == "eth0" else [own])
                for kind in (ROCE_V1, ROCE_V2)
            ]

    def reaches(self, other: Port) -> bool:
        ends = self, other
        return self is other or all(end.up and end.cabled and not end.removed for end in ends)

    def publish(self, classes: Path) -> None:
        """Writes its part of /sys/class."""
        device, port = f"infiniband/{self.name}", f"infiniband/{self.name}/ports/1"
        files = {
            f"{device}/node_type": "4: RNIC" if self.profile.iwarp else "1: CA",
            f"{port}/state": "4: ACTIVE",
            f"{port}/link_layer": "InfiniBand" if self.profile.infiniband else "Ethernet",
        }
        for index, entry in enumerate(self.gids):
            files[f"{port}/gids/{index}"] = ipaddress.IPv6Address(entry.gid).exploded
            if entry.netdev:
                kind = "RoCE v2" if entry.kind == ROCE_V2 else "IB/RoCE v1"
                files[f"{port}/gid_attrs/types/{index}"] = kind
                files[f"{port}/gid_attrs/ndevs/{index}"] = entry.netdev
                files[f"net/{entry.netdev}/address"] = f"02:00:00:00:00:{self.index:02x}"
                files[f"net/{entry.netdev}/ifindex"] = str(entry.ifindex)
                files[f"net/{entry.netdev}/mtu"] = "9000"
        for name, text in files.items():
            (classes / name).parent.mkdir(parents=True, exist_ok=True)
            (classes / name).write_text(text + "\n")
