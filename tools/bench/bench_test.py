"""Runs the benchmark briefly, to see that it works. No speed is judged."""

import json
import runpy
import socket
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

from tests.support import artifacts, netns, processes

BRIEF = ["--rounds", "1", "--seconds", "0.01"]


def environment(**settings):
    # A sanitized smcctl already has the runtime, but it does not come first.
    return {**artifacts.plain_env(), "ASAN_OPTIONS": "verify_asan_link_order=0", **settings}


def bench(*arguments, **settings):
    command = [artifacts.smcctl(), "bench", *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=environment(**settings))


class BenchTest(unittest.TestCase):
    def rows(self, *arguments):
        done = bench("--json", *BRIEF, *arguments)
        self.assertEqual(done.returncode, 0, done.stderr)
        return {
            f"{workload['name']}/{row['contender']}": row["median"]
            for workload in json.loads(done.stdout)["workloads"]
            for row in workload["rows"]
        }

    def test_every_contender_runs_and_smcsock_leaves_tcp(self):
        rows = self.rows()
        self.assertEqual(len(rows), 22)
        for name, median in rows.items():
            with self.subTest(name):
                self.assertGreater(median["operations"], 0)
                self.assertGreater(median["cpu_ns"], 0)
                if name.endswith(("smcsock", "zero-copy")):
                    self.assertGreater(median["off_tcp"], 0.95)

    def test_the_other_patterns_run(self):
        rows = self.rows("--only", "short,Pairs,file,pipe,start,threads/tcp-2,footprint/only-1")
        self.assertTrue(all(median["operations"] > 0 for median in rows.values()))
        self.assertGreater(rows["footprint/only-1"]["resident_bytes"], 0)

    def test_shapes_run_beside_a_control(self):
        words = ["life=3", "reply=70000", "clients=2", "epoll=1", "gap=5", "work=1"]
        done = bench("--json", *BRIEF, "--only", "brief-processes", "--shape", *words)
        self.assertEqual(done.returncode, 0, done.stderr)
        named, custom = json.loads(done.stdout)["workloads"]
        self.assertEqual(custom["name"], "life=3 reply=70000 gap=5 work=1 clients=2 epoll=1")
        for workload in (named, custom):
            rates = {row["contender"]: row["rate_ratio"] for row in workload["rows"]}
            self.assertAlmostEqual(workload["targets"][0]["value"], rates["smcsock"])
            self.assertAlmostEqual(workload["targets"][0]["control"], rates["control"])

    def test_a_time_limit_ends_the_rounds(self):
        done = bench("--json", "--sweep", "--mixes", "1", "--seconds", "0.01", "--time-limit", "0")
        results = json.loads(done.stdout)
        self.assertEqual(results["rounds"], 1)
        self.assertEqual([each["suite"] for each in results["workloads"]], ["sweep"])

    def test_a_full_run_has_every_workload(self):
        parts = runpy.run_path(str(artifacts.ROOT / "tools/bench/run"))["PARTS"]
        names = set(",".join(parts).split(","))
        for line in bench("--list").stdout.splitlines()[1:]:
            if not line.startswith(" "):  # A long row wraps.
                self.assertTrue(names & set(line.split()[:2]), line)

    def test_a_plain_peer_is_not_counted_as_accelerated(self):
        rows = self.rows("--only", "plain-peer/client-only")
        self.assertEqual(rows["plain-peer/client-only"]["off_tcp"], 0)

    def test_a_row_that_stays_on_tcp_fails(self):
        done = bench("--only", "pingpong/smcsock", *BRIEF, SMCSOCK_UPGRADE="off")
        self.assertEqual(done.returncode, 1)
        self.assertIn("0% of the bytes left TCP", done.stdout)

    def test_usage_errors_name_the_mistake(self):
        mistakes = {"--only": "pingpang", "--rounds": "0", "--seconds": "nan", "--shape": "lfe=1"}
        for option, value in mistakes.items():
            done = bench(option, value)
            self.assertEqual(done.returncode, 2)
            self.assertIn(value, done.stderr)

    def test_server_and_client(self):
        self.assertIn("cannot connect", bench("--client", "127.0.0.1").stderr)
        command = [artifacts.smcctl(), "bench", "--server", "127.0.0.1"]
        with processes.serve(command, 7609, env=environment()):
            with socket.create_connection(("127.0.0.1", 7609)) as stranger:
                stranger.sendall(b"GET / HTTP/1.0\r\n")
                self.assertIn(b"not smcctl bench", stranger.recv(200))
            rows = self.rows("--client", "127.0.0.1", "--only", "pingpong")
        self.assertNotIn("pingpong/unix", rows)
        self.assertGreater(rows["pingpong/smcsock"]["off_tcp"], 0.95)

    def test_run_makes_tables_json_and_a_plot(self):
        with tempfile.TemporaryDirectory() as directory:
            saved, plot = Path(directory, "saved.json"), Path(directory, "plot.svg")
            run = [sys.executable, artifacts.ROOT / "tools/bench/run"]
            options = ["--only", "epoll,life-1,redis-1", "--program-seconds", "1", *BRIEF]
            tables = processes.run([*run, *options, "--json", saved], env=environment())
            self.assertEqual(processes.run([*run, "--load", saved, "--plot", plot]), tables)
            self.assertIn("smcsock", "".join(ElementTree.parse(plot).getroot().itertext()))
            page = Path(directory, "page.md")
            page.write_text("before\n<!-- shapes -->\nstale\n<!-- end -->\nafter\n")
            processes.run([*run, "--load", saved, "--page", page])
            self.assertRegex(page.read_text(), r"(?s)^before\n.*`life=1`.*after\n$")
            self.assertNotIn("stale", page.read_text())
            self.assertIn("TCP again", Path(directory, "page-lifetime.svg").read_text())
        self.assertRegex(tables, r"1 client \| rate over TCP's \| at least 6× \| [\d.]+× \|")


if __name__ == "__main__":
    netns.enter()
    unittest.main()
