"""A program that gains privileges by exec takes no settings from its caller."""

import re
import tempfile
import unittest
from pathlib import Path

from tests.support import artifacts, netns, processes

ADDRESS = ["127.0.0.1", 7000]
CLIENT = artifacts.ROOT / "examples/zero_copy_client"
# The kernel sets AT_SECURE when the real and effective ids differ, as after a set-group-ID exec.
AS_SET_GROUP_ID = ["setpriv", "--egid=1", "--keep-groups"]
SETTINGS = {"SMCSOCK_UPGRADE": "off", "SMCSOCK_LOG": "debug", "SMCSOCK_RING_SIZE": "chosen-text"}


class PrivilegedTest(unittest.TestCase):
    def setUp(self):
        if not netns.has_second_uid():
            self.skipTest("changing the effective group needs root")
        # Bazel's own build finds the library by $ORIGIN, which a privileged program ignores.
        self.server = Path(self.enterContext(tempfile.TemporaryDirectory()), "server")
        library = artifacts.built("smc", "libsmcsock.so.0")
        source, headers = artifacts.ROOT / "examples/echo_server.c", artifacts.ROOT / "smc/api"
        link = [library, f"-Wl,-rpath,{library.parent}", "-o", self.server]
        processes.run(["gcc", source, "-I", headers, *link])

    def converse(self, *prefix):
        """Returns the bytes that the client sent by ring, and the server's stderr."""
        command, env = [*prefix, self.server, *ADDRESS], artifacts.plain_env()
        with processes.serve(command, ADDRESS[1], env=env | SETTINGS) as server:
            report = processes.run([CLIENT, *ADDRESS], env=env)
            return int(re.findall(r"\d+", report)[0]), server.stderr

    def test_an_ordinary_program_obeys_them(self):
        by_ring, said = self.converse()
        self.assertEqual(by_ring, 0)
        self.assertIn("chosen-text", said)

    def test_a_privileged_program_ignores_them(self):
        by_ring, said = self.converse(*AS_SET_GROUP_ID)
        self.assertGreater(by_ring, 0)
        self.assertEqual(said, "")


if __name__ == "__main__":
    netns.enter()
    unittest.main(verbosity=2)
