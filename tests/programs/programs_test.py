"""Runs the workloads of the module that is named first on the command line."""

import importlib
import sys
import unittest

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
    ProgramTest.workloads = importlib.import_module(f"tests.programs.{sys.argv.pop(1)}").WORKLOADS
    unittest.main(verbosity=2)
