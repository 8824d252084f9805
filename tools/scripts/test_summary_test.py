import unittest

from tools.scripts.test_summary import Tally, count, summarise

GOOGLETEST = """[==========] Running 3 tests from 1 test suite.
[ RUN      ] A.Good
[       OK ] A.Good (0 ms)
[ RUN      ] A.Rare
a_test.cc:9: Skipped
needs a device
[  SKIPPED ] A.Rare (0 ms)
[ RUN      ] A.Bad
[  FAILED  ] A.Bad (1 ms)
[  SKIPPED ] A.Rare
[  FAILED  ] A.Bad
"""

UNITTEST = """test_a (__main__.T.test_a) ... skipped 'needs a second uid'
test_b (__main__.T.test_b)
Its docstring. ... skipped "it isn't here"

Ran 6 tests in 0.1s

FAILED (failures=1, errors=1, skipped=2)
"""


class SummaryTest(unittest.TestCase):
    def test_googletest(self):
        self.assertEqual(count(GOOGLETEST, False), Tally(1, 1, ["A.Rare: needs a device"]))

    def test_unittest(self):
        skipped = ["test_a: needs a second uid", "test_b: it isn't here"]
        self.assertEqual(count(UNITTEST, False), Tally(2, 2, skipped))

    def test_scenarios(self):
        log = "ok   one\nskip two: needs root\n1 skipped\n1 passed, 0 failed\n"
        self.assertEqual(count(log, True), Tally(1, 0, ["two: needs root"]))

    def test_a_crash_after_the_last_case_is_a_failure(self):
        self.assertEqual(count("Ran 2 tests in 0.1s\n\nOK\n", False), Tally(2, 1))

    def test_a_test_that_did_not_build_is_a_failure(self):
        events = [
            {"id": {"targetConfigured": {"label": label}}, "configured": {"testSize": "SMALL"}}
            for label in ("//a", "//b")
        ]
        self.assertEqual(summarise(events), Tally(0, 2))

    def test_a_run_that_never_finished_is_a_failure(self):
        self.assertEqual(summarise([]), Tally(0, 1))


if __name__ == "__main__":
    unittest.main(verbosity=2)
