"""The cases of tests/scenarios that can span two hosts, with a stock kernel's buffer limits."""

from tests.lab.hosts import INSTALLED, Host, accelerated, case
from tests.lab.scenario_names import PLAIN_PORT, PORT, SCENARIOS
from tests.support.processes import Command

PYTHON = [
    "env",
    f"PYTHONPATH={INSTALLED}/tests/scenarios:{INSTALLED}",
    "SCENARIO_CHECK_ACCELERATION=1",
    "SCENARIO_SLOWDOWN=20",
    *["python3", "-PS", f"{INSTALLED}/tests/lab/two_hosts.py"],
]


def run_scenarios(a: Host, b: Host, group: str) -> None:
    def as_root(*arguments: str | int) -> Command:  # So that setuid has an effect.
        return accelerated([*PYTHON, *arguments], user=False)

    b.start(as_root("serve", b.address, PORT)).await_output("serving")
    if group == "peers":
        b.start([*PYTHON, "serve", b.address, PLAIN_PORT]).await_output("serving")
    cases = [f"{group}.{name}" for name in SCENARIOS[group].split()]
    a.start(as_root("run", a.address, b.address, *cases)).finish(120 * len(cases))


@case()
def ending(a: Host, b: Host) -> None:
    """Half close, close with full buffers, resets, exit, and a peer that is stopped or killed."""
    run_scenarios(a, b, "ending")


@case()
def processes(a: Host, b: Host) -> None:
    """Fork, exec and setuid keep every byte."""
    run_scenarios(a, b, "processes")


@case()
def data(a: Host, b: Host) -> None:
    """The ways to read and write."""
    run_scenarios(a, b, "data")


@case()
def readiness(a: Host, b: Host) -> None:
    """select, poll and epoll."""
    run_scenarios(a, b, "readiness")


@case()
def peers(a: Host, b: Host) -> None:
    """Plain peers and small buffers."""
    run_scenarios(a, b, "peers")


@case()
def stopped_peer(a: Host, b: Host) -> None:
    """close and shutdown do not wait for a stopped peer."""
    run_scenarios(a, b, "stopped_peer")


@case()
def dead_peer(a: Host, b: Host) -> None:
    """Bytes that could be read stay readable when their writer dies."""
    run_scenarios(a, b, "readable")
