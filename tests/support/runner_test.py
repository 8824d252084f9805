import contextlib
import io
import unittest
from pathlib import Path

from tests.support import processes, runner
from tests.support.runner import Result
from tools.scripts.test_summary import Tally, count

CASES = {"data.peek": "Peeks.", "data.splice": "Splices.", "ending.peek": "Peeks at the end."}


def choose(*arguments):
    return runner.choose(runner.make_parser(None).parse_args(arguments), CASES)


class RunnerTest(unittest.TestCase):
    def test_a_name_is_a_group_a_case_or_a_glob(self):
        self.assertEqual(choose(), list(CASES))
        self.assertEqual(choose("peek"), ["data.peek", "ending.peek"])
        self.assertEqual(choose("ending", "*.sp*"), ["data.splice", "ending.peek"])
        self.assertEqual(choose("data", "--exclude", "peek"), ["data.splice"])

    def test_choosing_nothing_is_an_error(self):
        for arguments in ["peak"], ["--exclude", "peak"], ["data", "--exclude", "data"]:
            with self.assertRaisesRegex(SystemExit, "no case"):
                choose(*arguments)

    def test_a_late_program_ends_with_its_children(self):
        status, output = runner.run_limited(["sh", "-c", "setsid sleep 600 & echo $!; wait"], 2)
        self.assertIsNone(status)
        command_line = Path(f"/proc/{int(output.split()[0])}/cmdline")

        def gone():
            with contextlib.suppress(OSError):
                return not command_line.read_bytes()
            return True

        processes.wait_until(gone, "the child to end")

    def test_the_summary_counts_what_is_reported(self):
        results = [Result("ok", "a"), Result("skip", "b", "needs root"), Result("FAIL", "c")] * 2
        with contextlib.redirect_stdout(io.StringIO()) as log:
            self.assertEqual(runner.report(results), 1)
        self.assertEqual(count(log.getvalue(), False), Tally(2, 2, ["b: needs root"] * 2))


if __name__ == "__main__":
    unittest.main()
