"""Adds up what processes print at exit under SMCSOCK_SUMMARY=on."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass

_LINE = r"smcsock\[\d+\]: .*?: "
_TOTALS = r"(\d+) of (\d+) connections accelerated; (\d+) bytes through rings, (\d+) through TCP"
_REASON = r"(\d+) (?:stayed on TCP|handed back): .* \((\w+)\)"


@dataclass(frozen=True)
class Summary:
    """Both ends of a connection count it, and its bytes."""

    accelerated: int
    connections: int
    ring_bytes: int
    tcp_bytes: int
    reasons: list[str]  # For using TCP, the commonest first.


def parse(stderr: str) -> Summary:
    totals = re.findall(_LINE + _TOTALS, stderr)
    accelerated, connections, ring, tcp = (sum(int(row[i]) for row in totals) for i in range(4))
    reasons: Counter[str] = Counter()
    for count, name in re.findall(_LINE + _REASON, stderr):
        reasons[name] += int(count)
    ranked = sorted(reasons, key=lambda name: (-reasons[name], name))
    return Summary(accelerated, connections, ring, tcp, ranked)
