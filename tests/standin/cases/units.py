"""The unit tests that need an RDMA device."""

import re

from tests.lab.hosts import check
from tests.standin.hosts import Site, case
from tests.support import artifacts


def run_gtest(site: Site, package: str, name: str, pattern: str) -> None:
    # With the first two set, a test that finds no device fails instead of being skipped.
    output = site.a.run(
        ["env", "-u", "XML_OUTPUT_FILE", artifacts.built(package, name), f"--gtest_filter={pattern}"],
        WR_REQUIRE_VERBS="1",
        RDMA_TEST_ADDRESS=site.a.address,
        TEST_TMPDIR=str(site.folder),
    )
    check(re.search(r"PASSED +\] [1-9]", output), "no test ran")
    site.fabric.complaints.discard("a queue pair was destroyed without a drain")


@case(quick=True, every_profile=True)
def verbs(site: Site) -> None:
    """The suite of both providers, and what only the verbs provider does."""
    run_gtest(site, "wr", "conformance_test", "*/verbs")
    run_gtest(site, "wr/verbs", "device_test", "Verbs.*")


@case()
def rendezvous(site: Site) -> None:
    """Offers outlast strangers and a replay, and work after fork and setuid."""
    run_gtest(site, "smc/rendezvous/remote", "remote_test", "*")
