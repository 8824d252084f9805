"""Runs a command in this network namespace, with a second one for the programs that it starts.

Both have 127.0.0.1, and a cable joins them. Each takes its ports from a range of its own, and a
routing rule sends the other's range over the cable. So a case needs no change to cross it.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile

RANGES = ("20000-39999", "40000-59999")
ENV = {"PATH": os.environ.get("PATH", os.defpath) + ":/usr/sbin:/sbin"}


def start_holder() -> str:
    """The holder is not our child, since a case may wait for all of those."""
    script = "unshare --net sh -c 'echo $$; exec sleep infinity >&-' &"
    return subprocess.check_output(script, shell=True, env=ENV, text=True).strip()


def configure(pid: str, side: int) -> None:
    enter = ["nsenter", f"--net=/proc/{pid}/ns/net"]
    settings = {
        "ip_local_port_range": RANGES[side].replace("-", " "),
        "conf/cable/route_localnet": "1",
        "conf/cable/accept_local": "1",
    }
    for name, value in settings.items():
        command = [*enter, "sh", "-c", f"echo {value} >/proc/sys/net/ipv4/{name}"]
        subprocess.run(command, env=ENV, check=True)
    lines = f"""link set lo up
        link set cable address 02:00:00:00:00:01 arp off mtu 65535 addrgenmode none
        link set cable up
        route add 127.0.0.1 dev cable src 127.0.0.1 table 7
        rule add priority 1 iif lo dport {RANGES[1 - side]} lookup 7
        rule add priority 2 lookup local
        rule del priority 0
    """
    subprocess.run([*enter, "ip", "-batch", "-"], input=lines.rstrip(), env=ENV, text=True, check=True)


def main() -> None:
    pids = [str(os.getpid()), start_holder()]
    cable = ["ip", "link", "add", "cable", "type", "veth", "peer", "name", "cable", "netns", pids[1]]
    subprocess.run(cable, env=ENV, check=True)
    for side, pid in enumerate(pids):
        configure(pid, side)
    folder = tempfile.mkdtemp(dir=sys.argv[1])
    os.chmod(folder, 0o1777)
    os.environ |= {"SMCSOCK_SHARED_DIR": folder, "SCENARIO_NAMESPACES": " ".join(pids)}
    os.execvp(sys.argv[2], sys.argv[2:])


if __name__ == "__main__":
    main()
