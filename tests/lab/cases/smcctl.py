"""What a user runs to set two hosts up."""

import json
import re

from tests.lab.hosts import AS_USER, KEY, LOCKED_MEMORY, SMCCTL, Host, case, check
from tests.support.processes import Command

PORT = 7609


def smcctl(*arguments: str | int, locked: int = LOCKED_MEMORY) -> Command:
    user = ["prlimit", f"--memlock={locked}", *AS_USER]
    return [*user, "env", f"SMCSOCK_KEY_FILE={KEY}", SMCCTL, *arguments]


def check_path(a: Host, b: Host, expected: list[str], locked: int = LOCKED_MEMORY) -> str:
    """Runs `smcctl check`, with `locked` for the server. Exactly the `expected` steps must fail."""
    timeout = ["--timeout", 24 if expected else 120]
    server = a.serve(smcctl("check", "--listen", a.address, *timeout, locked=locked), PORT)
    client = b.start(smcctl("check", a.address, *timeout))
    statuses = {client.wait(), server.wait()}
    failed = re.findall(r"^fail +(\w+) +(\w+)", client.stdout, re.MULTILINE)
    check([" ".join(step) for step in failed] == expected, f"these failed: {failed}")
    check(statuses == {int(bool(expected))}, f"exit statuses: {statuses}")
    check(client.stdout == server.stdout, "the two reports differ")
    return client.stdout


@case()
def set_up(a: Host, b: Host) -> None:
    """devices, doctor and check pass on working hosts, and check names the end that is at fault."""
    fingerprints = set()
    for host in a, b:
        host.shell("/run/modprobe tcp_diag")  # Loading it on demand uses up doctor's time.
        devices = host.guest.run(smcctl("devices"))
        check(re.search(r"rxe0 +1 +ACTIVE", devices) and "eth1" in devices, devices)
        findings = {x["check"]: x for x in json.loads(host.guest.run(smcctl("doctor", "--json")))}
        for name in "connection", "rdma_devices", "rdma_libraries", "locked_memory", "key":
            check(findings[name]["status"] == "ok", str(findings[name]))
        fingerprints.update(re.findall(r"fingerprint ([\w-]+)", findings["key"]["detail"]))
    check(len(fingerprints) == 1, f"fingerprints: {fingerprints}")

    report = check_path(a, b, [])
    check(re.search(r"[1-9]\d*% of the round trips", report), "no bytes went by RDMA")
    check("RDMA works" in report, "it did not use RDMA")
    check(len(re.findall(r"(?:[\d.]+ (?:us|Gbit/s) +){2}", report)) == 4, "figures are missing")

    check_path(a, b, ["server locked_memory"], locked=8 << 10)
    for host, end in (b, "client"), (a, "server"):
        with host.without_roce(0):
            check_path(a, b, [f"{end} rdma_packets"])
