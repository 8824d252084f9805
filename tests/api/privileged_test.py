"""A program that gains privileges by exec takes no settings from its caller."""

import json
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from tests.support import artifacts, netns, processes

ADDRESS = ["127.0.0.1", 7000]
CLIENT = artifacts.ROOT / "examples/zero_copy_client"
# The kernel sets AT_SECURE when the real and effective ids differ, as after a set-group-ID exec.
AS_SET_GROUP_ID = ["setpriv", "--egid=1", "--keep-groups"]
SETTINGS = {"SMCSOCK_UPGRADE": "off", "SMCSOCK_LOG": "debug", "SMCSOCK_RING_SIZE": "chosen-text"}

REMOTE_CLIENT = """
import socket, subprocess, sys
print("ready", flush=True)
sys.stdin.readline()
subprocess.run("ip address add 192.0.2.2/24 dev far && ip link set far up", shell=True, check=True)
peer = socket.create_connection(("192.0.2.1", 7000))
while True:
    peer.sendall(b".")
    peer.recv(1)
"""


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

    def test_a_privileged_program_keeps_away_from_the_rdma_libraries(self):
        command = ["unshare", "--net", sys.executable, "-c", REMOTE_CLIENT]
        client = self.enterContext(processes.Process(command, stdin=subprocess.PIPE))
        client.wait_for(lambda: client.stdout, "its namespace")
        for change in (
            f"link add near type veth peer name far netns {client.pid}",
            "address add 192.0.2.1/24 dev near",
            "link set near up",
        ):
            processes.run(["ip", *change.split()])
        command = [*AS_SET_GROUP_ID, self.server, "192.0.2.1", 7000]
        server = self.enterContext(processes.serve(command, 7000, env=artifacts.plain_env()))
        client.popen.stdin.close()

        def reasons():
            listing = [artifacts.smcctl(), "connections", "--pid", server.pid, "--json"]
            return [each["reason_code"] for each in json.loads(processes.run(listing))]

        processes.wait_until(lambda: reasons() not in ([], ["little_traffic"]), "an attempt")
        self.assertEqual(reasons(), ["privileged"])


if __name__ == "__main__":
    netns.enter()
    unittest.main(verbosity=2)
