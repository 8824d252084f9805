"""The cases of tests/scenarios that can span two hosts."""

import sys

from tests.lab.scenario_names import PLAIN_PORT, PORT, SCENARIOS
from tests.standin.hosts import Site, case
from tests.support import artifacts, netns
from tests.support.processes import Command

PYTHON: Command = [
    *["env", f"PYTHONPATH={artifacts.ROOT}/tests/scenarios:{artifacts.ROOT}"],
    *["SCENARIO_CHECK_ACCELERATION=1", "SCENARIO_SLOWDOWN=10"],
    *[sys.executable, "-BPS", artifacts.ROOT / "tests/lab/two_hosts.py"],
]


def run_scenarios(site: Site, *groups: str) -> None:
    a, b = site.a, site.b
    servers = [b.start([*PYTHON, "serve", b.address, PORT])]
    if "peers" in groups:
        servers.append(site.start(b.inside([*PYTHON, "serve", b.address, PLAIN_PORT])))
    for server in servers:
        server.wait_for(lambda: "serving" in server.stdout, "the peers' server")
    names = [f"{group}.{name}" for group in groups for name in SCENARIOS[group].split()]
    if "processes.setuid" in names and not netns.has_second_uid():
        print("  processes.setuid is left out: there is no second user")
        names.remove("processes.setuid")
    a.start([*PYTHON, "run", a.address, b.address, *names]).finish(600)


@case(quick=True, every_profile=True)
def ending(site: Site) -> None:
    """Half close, close with full buffers, resets, exit, and a peer that is stopped or killed."""
    run_scenarios(site, "ending")


@case(quick=True, every_profile=True)
def processes(site: Site) -> None:
    """Fork, exec and setuid keep every byte."""
    run_scenarios(site, "processes")


@case(quick=True, every_profile=True)
def data(site: Site) -> None:
    """The ways to read and write."""
    run_scenarios(site, "data")


@case(quick=True, every_profile=True)
def readiness(site: Site) -> None:
    """select, poll and epoll; plain peers and small buffers."""
    run_scenarios(site, "readiness", "peers")


@case(quick=True, every_profile=True)
def faults(site: Site) -> None:
    """No call waits for a stopped peer, and a dead one's bytes stay readable."""
    run_scenarios(site, "stopped_peer", "readable")
