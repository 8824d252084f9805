"""The examples against each kind of peer, and the library as a file."""

import re
import socket
import sys
import unittest
from pathlib import Path

from tests.support import artifacts, netns, processes

ADDRESS = ["127.0.0.1", 7000]
LIBRARY = artifacts.built("smc", "libsmcsock.so")
# Not resolved, so that they find the library among the runfiles.
SERVER = artifacts.ROOT / "examples/echo_server"
CLIENT = artifacts.ROOT / "examples/zero_copy_client"
PLAIN_SERVER = [sys.executable, Path(__file__).with_name("plain_echo.py")]
SENT = 20_000_000


def symbols(library):
    return set(re.findall(r" [TW] (\S+)", processes.run(["nm", "-D", "--defined-only", library])))


class ExamplesTest(unittest.TestCase):
    def by_ring(self, server, server_env, client_env):
        """The bytes that the client sent by ring. It checks the echo itself."""
        with processes.serve([*server, *ADDRESS], ADDRESS[1], env=server_env):
            before = netns.lo_bytes()
            report = processes.run([CLIENT, *ADDRESS], env=client_env)
        ring, tcp = map(int, re.findall(r"\d+", report)[:2])
        self.assertEqual(ring + tcp, SENT)
        self.assertEqual(netns.lo_bytes() - before < 2 * SENT, ring > 0)
        return ring

    def test_linked_to_linked(self):
        self.assertGreater(self.by_ring([SERVER], artifacts.plain_env(), artifacts.plain_env()), 0)

    def test_linked_to_preloaded(self):
        server_env = artifacts.preload_env() | {"ASAN_OPTIONS": "detect_leaks=0"}
        self.assertGreater(self.by_ring(PLAIN_SERVER, server_env, artifacts.plain_env()), 0)

    def test_linked_to_plain(self):
        self.assertEqual(self.by_ring(PLAIN_SERVER, artifacts.plain_env(), artifacts.plain_env()), 0)

    def test_a_client_that_never_reads_does_not_hold_up_the_server(self):
        with processes.serve([SERVER, *ADDRESS], ADDRESS[1]):
            with socket.create_connection(ADDRESS, timeout=0.2) as greedy:
                with self.assertRaises(TimeoutError):
                    greedy.sendall(bytes(100_000_000))
                self.assertIn("by ring", processes.run([CLIENT, *ADDRESS]))


class LibraryTest(unittest.TestCase):
    def test_linking_and_preloading_gives_one_instance(self):
        with processes.serve([SERVER, *ADDRESS], ADDRESS[1], env=artifacts.preload_env()) as server:
            self.assertNotIn("sent 0 bytes", processes.run([CLIENT, *ADDRESS]))
            maps = Path(f"/proc/{server.pid}/maps").read_text()
        self.assertIn("libsmcsock.so", maps)
        self.assertIn("libsmcsock-preload.so", maps)
        states = {line.split()[4] for line in maps.splitlines() if "smcsock-state" in line}
        self.assertEqual(len(states), 1)

    def test_the_api_passes_its_tests_under_the_preload(self):
        processes.run([artifacts.ROOT / "tests/api/api_test"], 240, env=artifacts.preload_env())

    def test_both_libraries_export_the_header_and_one_nothing_else(self):
        header = (artifacts.ROOT / "smc/api/smcsock.h").read_text()
        declared = set(re.findall(r"\b(smcsock_\w+)\(", header))
        self.assertEqual(symbols(LIBRARY), {f"{name}@@SMCSOCK_0" for name in declared})
        self.assertLessEqual(declared, {s.split("@")[0] for s in symbols(artifacts.preload())})

    def test_it_has_a_soname_and_needs_no_cxx_runtime(self):
        dynamic = processes.run(["readelf", "-d", LIBRARY])
        self.assertIn("[libsmcsock.so.0]", dynamic)
        self.assertNotRegex(dynamic, r"libstdc|absl|verbs")


if __name__ == "__main__":
    netns.enter()
    unittest.main()
