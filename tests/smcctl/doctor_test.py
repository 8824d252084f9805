"""smcctl doctor, on a host that works and on ones that do not."""

import json
import subprocess
import tempfile
import unittest
from pathlib import Path

from tests.smcctl import ctl


class DoctorTest(unittest.TestCase):
    def setUp(self):
        self.key = Path(self.enterContext(tempfile.TemporaryDirectory())) / "key"
        ctl.smcctl("keygen", self.key, check=True)

    def check(self, name, **settings):
        done = ctl.smcctl("doctor", "--json", env={"SMCSOCK_KEY_FILE": str(self.key), **settings})
        findings = {finding["check"]: finding for finding in json.loads(done.stdout)}
        failed = any(finding["status"] == "fail" for finding in findings.values())
        self.assertEqual(done.returncode, int(failed))
        for finding in findings.values():
            self.assertEqual("remedy" in finding, finding["status"] != "ok", finding)
        return findings[name]

    def assert_fails(self, name, cause, **settings):
        finding = self.check(name, **settings)
        self.assertEqual(finding["status"], "fail")
        self.assertIn(cause, finding["detail"])

    def test_it_makes_an_accelerated_connection_whatever_the_ports(self):
        finding = self.check("connection", SMCSOCK_PORTS="6379")
        self.assertEqual(finding["status"], "ok", finding)

    def test_it_says_why_a_connection_stays_on_tcp(self):
        self.assert_fails("connection", "SMCSOCK_UPGRADE is off", SMCSOCK_UPGRADE="off")

    def test_it_notices_that_loopback_is_down(self):
        subprocess.run(["ip", "link", "set", "lo", "down"], check=True)
        self.addCleanup(subprocess.run, ["ip", "link", "set", "lo", "up"], check=True)
        self.assert_fails("connection", "127.0.0.1")

    def test_it_names_a_bad_setting(self):
        self.assert_fails("settings", "SMCSOCK_RING_SIZE=big", SMCSOCK_RING_SIZE="big")

    def test_it_takes_a_key_that_was_saved_on_windows(self):
        self.key.write_bytes(b"\xef\xbb\xbf" + self.key.read_bytes().replace(b"\n", b"\r\n"))
        self.assertEqual(self.check("key")["status"], "ok")

    def test_it_names_what_is_wrong_with_a_key(self):
        self.key.write_text(self.key.read_text()[:-9])
        self.assert_fails("key", "damaged")
        self.key.chmod(0o644)
        self.assert_fails("key", "other users")
        self.key.unlink()
        self.assert_fails("key", "does not exist")


if __name__ == "__main__":
    ctl.main()
