"""The random suites, under a stock kernel's buffer limits.

Each runs inside one guest: on `a` with mapped rings, and on `b` with the RDMA transport.
"""

from tests.lab.guests import accelerator
from tests.lab.hosts import INSTALLED, Host, case

PRELOAD = f"{INSTALLED}/preload/libsmcsock-preload.so"
# For compiling, and for the rounds or episodes that a suite makes however little time it has.
SPARE_SECONDS = 900


def run_on_both(a: Host, b: Host, suite: str, seconds: int, *arguments: str) -> None:
    slowdown = 2 if accelerator() == "kvm" else 10
    command = [f"{INSTALLED}/tests/{suite}/run", "-v", "--preload", PRELOAD, *arguments]
    command += [f"--seconds={seconds}", f"--slowdown={slowdown}"]
    jobs = [
        host.start(["env", f"SMCSOCK_MAP_RINGS={mapped}", *command])
        for host, mapped in ((a, "on"), (b, "off"))
    ]
    for job in jobs:
        job.finish(Host.seconds + SPARE_SECONDS)


@case()
def differential(a: Host, b: Host) -> None:
    """Random calls, stops and kills give what they give on TCP."""
    run_on_both(a, b, "differential", Host.seconds, "-j2")


@case()
def chaos(a: Host, b: Host) -> None:
    """Four kinds of threaded server, one after another, lose nothing under disturbances."""
    run_on_both(a, b, "chaos", max(1, Host.seconds // 4))
