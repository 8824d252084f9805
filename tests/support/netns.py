"""A private network namespace, whose `lo` counts the bytes of one test alone."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

_ENTERED_BY = "TEST_NETNS_PID"
# `daemon` on Debian. PostgreSQL wants a user that has a name and is not root.
_STAND_IN_UID = 1


def has_second_uid() -> bool:
    """Whether this process can become another user. Root in Bazel's sandbox cannot."""
    ranges = Path("/proc/self/uid_map").read_text().splitlines()
    return os.geteuid() == 0 and sum(int(line.split()[2]) for line in ranges) > 1


def unshare_command() -> list[str]:
    """The words that run a command in a new namespace, with the right to configure it."""
    if has_second_uid():
        return ["unshare", "--net"]
    # A root that has no other uid would fail in every server that drops privileges.
    uid = os.geteuid() or _STAND_IN_UID
    gid = os.getegid() or _STAND_IN_UID
    return ["unshare", "--net", f"--map-user={uid}", f"--map-group={gid}", "--keep-caps"]


def enter() -> None:
    """Restarts this program in a new namespace that has only `lo`. Call it first."""
    if os.environ.get(_ENTERED_BY) != str(os.getpid()):
        os.environ[_ENTERED_BY] = str(os.getpid())
        # Servers and `ip` live where a plain user's PATH does not look.
        os.environ["PATH"] = os.environ.get("PATH", os.defpath) + ":/usr/sbin:/sbin"
        os.execvp("unshare", [*unshare_command(), sys.executable, *sys.orig_argv[1:]])
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def lo_bytes() -> int:
    """The bytes that have crossed `lo` in this namespace, headers included."""
    for line in Path("/proc/net/dev").read_text().splitlines():
        name, _, counters = line.partition(":")
        if name.strip() == "lo":
            return int(counters.split()[0])
    raise LookupError("/proc/net/dev does not list lo")


def listening(port: int) -> bool:
    """Whether a TCP socket listens on `port`. Makes no connection to find out."""
    return bool(subprocess.check_output(["ss", "-Hltn", f"sport = :{port}"]))
