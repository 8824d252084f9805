"""smcctl check, on loopback and between two network namespaces that have no RDMA device."""

import re
import socket
import struct
import tempfile
import unittest
from pathlib import Path

from tests.smcctl import ctl
from tests.support import artifacts, processes

PORT = 7609
SERVER, CLIENT = "192.0.2.1", "192.0.2.2"
BRIEF = ["--seconds", 0.02]


def steps(report, verdict):
    return re.findall(rf"^{verdict} +(\w+) +(\w+)", report, re.MULTILINE)


def prose(report):
    return " ".join(report.split())


class Check(unittest.TestCase):
    def serve(self, address, *flags, **settings):
        command = [artifacts.smcctl(), "check", "--listen", address, *flags]
        return self.enterContext(processes.serve(command, PORT, env=ctl.environment(**settings)))

    def agree(self, server, done):
        """Both ends print the same report, and end alike. Returns the report."""
        self.assertEqual(server.popen.wait(processes.PATIENCE), done.returncode, done.stderr)
        self.assertEqual(server.stdout, done.stdout)
        self.assertEqual(done.returncode, int(bool(steps(done.stdout, "fail"))), done.stdout)
        return done.stdout


class LoopbackTest(Check):
    def test_it_measures_both_paths(self):
        for address in "127.0.0.1", "::1":
            server = self.serve(address)
            done = ctl.smcctl("check", address, "--timeout", 50, *BRIEF)
            report = self.agree(server, done)
            self.assertEqual(done.returncode, 0, report)
            self.assertRegex(prose(report), r"[1-9]\d*% of the round trips .* by shm")
            self.assertEqual(len(re.findall(r"(?:[\d.]+ (?:us|Gbit/s) +){2}[\d.]+x", report)), 4)
            self.assertIn("RDMA was not tried", report)

    def test_it_names_the_end_with_a_bad_setting(self):
        server = self.serve("127.0.0.1", SMCSOCK_RING_SIZE="big")
        report = self.agree(server, ctl.smcctl("check", "127.0.0.1", "--timeout", 1, *BRIEF))
        self.assertRegex(report, r"(fail|note) +server +settings +SMCSOCK_RING_SIZE=big")
        self.assertIn(("client", "settings"), steps(report, "ok"))

    def test_it_says_to_start_the_server(self):
        done = ctl.smcctl("check", "127.0.0.1")
        self.assertEqual((done.returncode, steps(done.stdout, "fail")), (1, [("server", "tcp")]))
        self.assertIn("smcctl check --listen 127.0.0.1", prose(done.stdout))

    def test_it_refuses_an_address_or_a_port_that_it_cannot_have(self):
        with socket.create_server(("127.0.0.1", PORT)):
            self.assertIn("--port", ctl.smcctl("check", "--listen", "127.0.0.1").stdout)
        self.assertIn("of this host's", prose(ctl.smcctl("check", "--listen", "192.0.2.99").stdout))
        self.assertEqual(ctl.smcctl("check").returncode, 2)

    def test_a_stranger_is_told_nothing(self):
        for words in b"GET / HTTP/1.0\r\n\r\n", b"SMC1\xff\xff\xff\xff", b"SMC1\0\0\0\2[]":
            server = self.serve("127.0.0.1")
            with socket.create_connection(("127.0.0.1", PORT)) as stranger:
                stranger.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                stranger.sendall(words)
                self.assertEqual(server.popen.wait(processes.PATIENCE), 1)
                try:
                    self.assertEqual(stranger.recv(1), b"")
                except ConnectionResetError:
                    pass
            self.assertIn("not `smcctl check`", server.stderr)

    def test_the_other_ends_text_stays_text(self):
        server = self.serve("127.0.0.1", SMCSOCK_KEY_FILE="/missing\x1b[2J")
        report = self.agree(server, ctl.smcctl("check", "127.0.0.1", "--timeout", 1, *BRIEF))
        self.assertIn("/missing?[2J", report)


class TwoNamespacesTest(Check):
    def setUp(self):
        holder = self.enterContext(processes.Process(["unshare", "--net", "sleep", "600"]))
        name = Path(f"/proc/{holder.pid}/comm")
        holder.wait_for(lambda: name.read_text() == "sleep\n", "the namespace")
        self.enter = ["-t", holder.pid, "--net", "--preserve-credentials"]
        self.here(f"ip link add near type veth peer name far netns {holder.pid}")
        self.addCleanup(self.here, "ip link delete near; nft flush ruleset")
        self.here(f"ip address add {SERVER}/24 dev near; ip link set near up")
        self.there(f"ip address add {CLIENT}/24 dev far; ip link set far up")
        self.there("ip link set lo up")
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.key, self.other_key = (str(folder / name) for name in ("key", "other"))
        for key in self.key, self.other_key:
            ctl.smcctl("keygen", key, check=True)

    def here(self, script):
        processes.run(["sh", "-ec", script])

    def there(self, script):
        processes.run(["nsenter", *self.enter, "sh", "-ec", script])

    def client(self, timeout=4, **settings):
        command = [*self.enter, artifacts.smcctl(), "check", SERVER, "--timeout", timeout, *BRIEF]
        env = {"SMCSOCK_KEY_FILE": self.key, **settings}
        return ctl.smcctl(*command, program="nsenter", env=env)

    def check(self, **settings):
        server = self.serve(SERVER, "--timeout", 4, SMCSOCK_KEY_FILE=self.key)
        return self.agree(server, self.client(**settings))

    def test_hosts_without_devices_still_get_the_other_steps_and_tcp(self):
        if any(Path("/sys/class/infiniband").glob("*")):
            self.skipTest("this host has an RDMA device")
        report = self.check()
        self.assertLessEqual(
            {("client", "rdma_devices"), ("server", "rdma_devices")}, set(steps(report, "fail"))
        )
        self.assertLessEqual(
            {("both", "same_key"), ("client", "control_port")}, set(steps(report, "ok"))
        )
        self.assertRegex(report, r"stream to the server +[\d.]+ Gbit/s +- +-")
        self.assertNotIn(Path(self.key).read_text().split()[-1][:8], report)

    def test_it_finds_another_key_a_closed_control_port_and_nat(self):
        drop = "type filter hook input priority 0; tcp dport 7700-7701 drop;"
        nat = f"type nat hook postrouting priority 0; tcp dport {PORT} snat to {CLIENT}:5000-5009;"
        self.there(f"nft 'table ip t {{ chain a {{ {drop} }}; chain b {{ {nat} }}; }}'")
        report = self.check(SMCSOCK_KEY_FILE=self.other_key, SMCSOCK_RDMA_CONTROL_PORTS="7700-7701")
        self.assertLessEqual(
            {("both", "same_key"), ("client", "control_port"), ("both", "direct_path")},
            set(steps(report, "fail")),
        )
        self.assertIn(f"Let TCP from {SERVER} in to ports 7700-7701", prose(report))

    def test_it_names_the_end_without_a_key(self):
        report = self.check(SMCSOCK_KEY_FILE="/missing")
        self.assertIn(("client", "key"), steps(report, "fail"))
        self.assertIn(("server", "key"), steps(report, "ok"))

    def test_it_finds_its_own_port_blocked(self):
        drop = f"type filter hook input priority 0; tcp dport {PORT} drop;"
        self.here(f"nft 'table ip t {{ chain a {{ {drop} }}; }}'")
        report = self.client(timeout=1).stdout
        self.assertEqual(steps(report, "fail"), [("server", "tcp")])
        self.assertIn(f"Let TCP port {PORT} in", prose(report))


if __name__ == "__main__":
    ctl.main()
