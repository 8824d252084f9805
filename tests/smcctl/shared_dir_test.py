"""smcctl doctor, with a shared folder that works and with ones that do not."""

import json
import subprocess
import tempfile
import unittest
from pathlib import Path

from tests.smcctl import ctl
from tests.support import artifacts

NO_CAPABILITY = ["setpriv", "--bounding-set=-all", "--inh-caps=-all", "--ambient-caps=-all"]


class SharedDirTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.folder.chmod(0o1777)

    def findings(self, prepare="true"):
        """Runs the doctor after a command, in mount and network namespaces of their own."""
        script = f'ip link set lo up && {prepare} && exec "$@"'
        command = ["unshare", "--mount", "--net", "sh", "-c", script, "sh", *NO_CAPABILITY]
        done = subprocess.run(
            [*command, artifacts.smcctl(), "doctor", "--json"],
            env=artifacts.plain_env() | {"SMCSOCK_SHARED_DIR": str(self.folder)},
            capture_output=True,
        )
        if not done.stdout:
            self.skipTest(f"cannot {prepare}: {done.stderr.decode()}")
        return {finding["check"]: finding for finding in json.loads(done.stdout)}

    def expect(self, status, cure, prepare="true", check="shared_dir"):
        finding = self.findings(prepare)[check]
        self.assertEqual(finding["status"], status, finding)
        self.assertIn(cure, finding["remedy"])

    def test_a_good_folder_passes_and_stays_empty(self):
        findings = self.findings()
        self.assertEqual([findings[c]["status"] for c in ("shared_dir", "syn_proof")], ["ok"] * 2)
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_missing(self):
        self.folder /= "missing"
        self.expect("fail", "mkdir -m 1777")

    def test_not_writable(self):
        self.folder.chmod(0o555)
        self.expect("fail", "chmod 1777")

    def test_read_only(self):
        self.expect("fail", "writable", f"mount --bind -o ro {self.folder} {self.folder}")

    def test_full(self):
        self.expect("fail", "Remove files", f"mount -t tmpfs -o nr_inodes=1 tmpfs {self.folder}")

    def test_other_modes_get_a_note(self):
        for mode in (0o755, 0o777):
            self.folder.chmod(mode)
            self.expect("note", "chmod 1777")

    def test_syn_cookies(self):
        prepare = "echo 2 >/proc/sys/net/ipv4/tcp_syncookies"
        self.expect("fail", "tcp_syncookies", prepare, "syn_proof")

    def test_no_echo(self):
        prepare = "echo 0 >/proc/sys/net/core/tstamp_allow_data"
        self.expect("fail", "tstamp_allow_data", prepare, "syn_proof")


if __name__ == "__main__":
    ctl.main()
