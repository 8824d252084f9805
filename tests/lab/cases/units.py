"""The unit tests that need an RDMA device."""

import re

from tests.lab.hosts import INSTALLED, Host, case, check


def run_gtest(host: Host, program: str) -> None:
    # With these set, a test that finds no device fails instead of being skipped.
    variables = ["WR_REQUIRE_VERBS=1", f"RDMA_TEST_ADDRESS={host.address}"]
    output = host.start(["env", *variables, f"{INSTALLED}/{program}"]).finish(300)
    check(re.search(r"PASSED +\] [1-9]", output), "no test ran")


@case(quick=True)
def conformance(a: Host, _: Host) -> None:
    """One suite passes on both the shm and the verbs provider."""
    run_gtest(a, "wr/conformance_test")


@case()
def verbs_device(a: Host, _: Host) -> None:
    """What only the verbs provider does."""
    run_gtest(a, "wr/verbs/device_test")


@case(quick=True)
def rendezvous(a: Host, _: Host) -> None:
    """Offers outlast strangers and a replay, and work after fork and setuid."""
    run_gtest(a, "smc/rendezvous/remote/remote_test")
