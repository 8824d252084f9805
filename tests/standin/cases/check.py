"""`smcctl check` between the two hosts."""

import re

from tests.lab.hosts import check
from tests.standin.hosts import Site, case
from tests.support import artifacts, processes


def check_path(site: Site, expected: list[str], timeout: int = 50, **at_server: str) -> str:
    """Exactly the `expected` steps must fail. Returns the report, as one line."""
    command = [artifacts.smcctl(), "check", site.a.address, "--seconds", "0.05"]
    server = site.start(site.a.inside([*command, "--listen"], **at_server))
    server.wait_for(lambda: "On the other host" in server.stderr, "the server to listen")
    client = site.start(site.b.inside([*command, "--timeout", timeout]))
    statuses = {end.popen.wait(2 * processes.PATIENCE) for end in (client, server)}
    failed = re.findall(r"^fail +(\w+) +(\w+)", client.stdout, re.MULTILINE)
    check([" ".join(step) for step in failed] == expected, f"these failed: {failed}")
    check(statuses == {int(bool(expected))}, f"exit statuses: {statuses}")
    check(client.stdout == server.stdout, "the two reports differ")
    return " ".join(client.stdout.split())


@case(every_profile=True)
def working_path(site: Site) -> None:
    """Every step passes, and the report has the ports and the figures."""
    report = check_path(site, [])
    check(re.search(r"[1-9]\d*% of the round trips", report), "no bytes went by RDMA")
    check(f"upgrade rdma: {site.a.ports[0].name}/1" in report, "the link is not shown")
    check(len(re.findall(r"(?:[\d.]+ (?:us|Gbit/s) ){2}", report)) == 4, "figures are missing")


@case()
def no_rdma_packets(site: Site) -> None:
    """TCP passes and RDMA does not, so the advice is about RoCE's port."""
    with site.changed():
        site.b.ports[0].cabled = False
    check("UDP port 4791" in check_path(site, ["both rdma_packets"], timeout=8), "other advice")
