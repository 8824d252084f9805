"""Runs the workloads of the module that is named first on the command line."""

import importlib
import sys
import unittest
from contextlib import suppress
from pathlib import Path

from tests.programs.stage import Stage, perform, perform_accelerated
from tests.support import netns


class ProgramTest(unittest.TestCase):
    workloads = []

    def test_payload_leaves_tcp(self):
        for workload in self.workloads:
            with self.subTest(workload.__name__):
                outcome = perform_accelerated(workload)
                print(f"{workload.__name__}: {outcome.share_off_tcp:.1%} of the payload left TCP")

    def test_plain_server(self):
        self.check_stays_on_tcp(preload_server=False, preload_client=True)

    def test_plain_client(self):
        self.check_stays_on_tcp(preload_server=True, preload_client=False)

    def check_stays_on_tcp(self, **ends):
        for workload in self.workloads:
            with self.subTest(workload.__name__):
                outcome = perform(workload, Stage(**ends))
                self.assertGreaterEqual(outcome.on_lo, outcome.payload)


if __name__ == "__main__":
    netns.enter()
    # A write goes to TCP when its reader pauses, and TCP then takes as much as its buffers hold.
    # Recent kernels allow 36 MiB, which is over a fifth of a workload.
    for name, start in (("tcp_rmem", 131072), ("tcp_wmem", 16384)):
        with suppress(OSError):
            Path("/proc/sys/net/ipv4", name).write_text(f"4096 {start} {512 << 10}")
    ProgramTest.workloads = importlib.import_module(f"tests.programs.{sys.argv.pop(1)}").WORKLOADS
    unittest.main(verbosity=2)
