"""How adapters differ. Limits and refusals are those of rdma-core's providers."""

from __future__ import annotations

import errno
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Profile:
    prefix: str  # Of its devices' names.
    max_inline: int
    max_requests: int
    # The bytes of a send queue's entry beside its inline data, and what it is rounded up to.
    entry_overhead: int
    entry_unit: int
    completion_size: int
    # What posting to a queue pair in ERR returns.
    send_in_error: int = 0
    receive_in_error: int = 0
    infiniband: bool = False
    subnet: str = "fec0"  # The prefix of InfiniBand's GIDs.  # As a virtual function, which needs a GRH.
    iwarp: bool = False


MLX5 = Profile("mlx5_", 316, 32768, 196, 64, 64)
IRDMA = Profile("irdma", 101, 4063, 27, 32, 32)
PROFILES = {
    "mlx5": MLX5,
    "infiniband": replace(MLX5, infiniband=True),
    "irdma": IRDMA,
    "bnxt_re": Profile("bnxt_re", 96, 65407, 32, 128, 32, send_in_error=errno.EINVAL),
    "erdma": Profile("erdma_", 96, 8192, 32, 32, 32, -errno.EIO, -errno.EIO),
}
IWARP = replace(IRDMA, iwarp=True)
DEFAULT_SUBNET = replace(MLX5, infiniband=True, subnet="fe80")

# What the administrator has set for every path. None of it is a default.
TRAFFIC_CLASS = 96
FLOW_LABEL = 0x12345
HOP_LIMIT = 33
PACKET_LIFETIME = 16
PORT_MTU, PATH_MTU = 5, 3  # 4096 and 1024 bytes, as on a VLAN with small frames.
PARTITION = 0x8005
PARTITIONS = [0x7FFF, 0xFFFF, PARTITION]  # The first is of no use between two hosts.


def service_level(traffic_class: int) -> int:
    return traffic_class >> 5
