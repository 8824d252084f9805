"""Keys for services: who may read one, rotating it, and what doctor says."""

import hashlib
import hmac
import json
import os
import re
import shutil
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

from tests.smcctl import ctl
from tests.support import artifacts, netns

SERVICE, OTHER = 4001, 4002  # Each is a user and its group.
ACL = "system.posix_acl_access"


def fingerprint(text):
    return re.search(r"fingerprint (?:is )?([0-9a-f-]{19})", text)[1]


class Keys(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(dir="/tmp")))
        self.folder.chmod(0o755)
        # Without the library beside it, doctor skips its connection.
        self.program = shutil.copy(artifacts.smcctl(), self.folder)
        self.key = self.folder / "the service's key"
        self.made = self.smcctl("keygen", self.key).stdout

    def smcctl(self, *arguments, user=None, **options):
        who = {"user": user, "group": user, "extra_groups": []} if user else {}
        return ctl.smcctl(*arguments, program=self.program, cwd="/", **who, **options)

    def doctor(self, user=None, key=None):
        env = {"SMCSOCK_KEY_FILE": str(key or self.key)}
        findings = json.loads(self.smcctl("doctor", "--json", user=user, env=env).stdout)
        return next(finding for finding in findings if finding["check"] == "key")

    def follow(self, finding):
        """Runs the remedy, and returns the key file that is then in use."""
        self.assertEqual(finding["status"], "fail", finding)
        command = re.search(r"`(.*)`|$", finding["remedy"])[1] or finding["remedy"]
        tools = f'sudo() {{ "$@"; }}; smcctl() {{ {self.program} "$@" > /dev/null; }}'
        script = f'{tools}; {command} && printf %s "$SMCSOCK_KEY_FILE"'
        env = ctl.environment(SMCSOCK_KEY_FILE=str(self.key))
        return subprocess.check_output(["sh", "-c", script], env=env, text=True)


class OwnKeyTest(Keys):
    def test_the_fingerprint_is_a_mac_of_a_fixed_text(self):
        secret = bytes.fromhex(self.key.read_text().split()[-1])
        tag = hmac.digest(secret, b"smcsock key fingerprint", hashlib.sha256)
        self.assertEqual(fingerprint(self.made), tag[:8].hex("-", 2))
        self.assertEqual(fingerprint(self.doctor()["detail"]), fingerprint(self.made))

    def test_the_fingerprint_follows_the_key_and_not_the_file(self):
        self.key.write_text("# Another host's copy.\r\n" + self.key.read_text().upper())
        self.assertEqual(fingerprint(self.doctor()["detail"]), fingerprint(self.made))
        self.smcctl("keygen", "--force", self.key, check=True)
        self.assertNotEqual(fingerprint(self.doctor()["detail"]), fingerprint(self.made))

    def test_the_advice_mends_an_open_key_and_a_damaged_one(self):
        for spoil in lambda: self.key.chmod(0o666), lambda: self.key.write_text("smcsock-key 1 0"):
            spoil()
            self.follow(self.doctor())
            self.assertEqual(self.doctor()["status"], "ok")


@unittest.skipUnless(netns.has_second_uid(), "only root can give files to other users")
class ServiceKeyTest(Keys):
    def give(self, user, group, mode):
        os.chown(self.key, user, group)
        self.key.chmod(mode)

    def access(self):
        status = self.key.stat()
        return status.st_uid, status.st_gid, status.st_mode & 0o7777

    def test_a_service_reads_roots_key_by_its_group(self):
        self.give(0, SERVICE, 0o640)
        for user in SERVICE, None:
            self.assertEqual(self.doctor(user)["status"], "ok")
        self.assertIn(f"for root and the group {SERVICE}", self.doctor()["detail"])

    def test_rotation_keeps_owner_group_and_mode(self):
        for access in (0, SERVICE, 0o640), (0, SERVICE, 0o440), (SERVICE, OTHER, 0o600):
            self.give(*access)
            rotated = self.smcctl("keygen", "--force", self.key, check=True).stdout
            self.assertEqual(self.access(), access)
            self.assertEqual(fingerprint(self.doctor(SERVICE)["detail"]), fingerprint(rotated))

    def test_rotation_shows_the_new_key_to_no_others(self):
        self.give(0, SERVICE, 0o666)
        self.smcctl("keygen", "--force", self.key, check=True)
        self.assertEqual(self.access(), (0, SERVICE, 0o640))

    def test_rotation_keeps_an_acl(self):
        # The owner, one named user, the group, the mask and others.
        entries = [(1, 6, -1), (2, 4, SERVICE), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
        acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *each) for each in entries)
        self.give(0, OTHER, 0o600)
        try:
            os.setxattr(self.key, ACL, acl)
        except OSError as error:
            self.skipTest(f"no ACLs here: {error}")
        self.smcctl("keygen", "--force", self.key, check=True)
        self.assertEqual(self.doctor(SERVICE)["status"], "ok")
        self.assertEqual(self.doctor(OTHER)["status"], "fail")

    def test_who_cannot_keep_the_owner_changes_nothing(self):
        os.chown(self.folder, OTHER, OTHER)
        self.give(0, SERVICE, 0o640)
        before = self.key.read_text(), sorted(self.folder.iterdir())
        done = self.smcctl("keygen", "--force", self.key, user=OTHER)
        self.assertEqual(done.returncode, 1)
        self.assertIn("as root", done.stderr)
        self.assertEqual((self.key.read_text(), sorted(self.folder.iterdir())), before)

    def test_root_rotates_the_services_key_if_it_has_none_of_its_own(self):
        script = """
            mount -t tmpfs none /etc && "$0" keygen /etc/smcsock/key && "$0" keygen --force
        """
        command = ["--mount", "sh", "-c", script, self.program]
        done = ctl.smcctl(*command, program="unshare", env={"HOME": str(self.folder)}, check=True)
        self.assertEqual(re.findall("new key to (.*)", done.stdout), ["/etc/smcsock/key"] * 2)

    def test_the_advice_lets_the_service_in(self):
        for asker, access in [
            (None, (0, SERVICE, 0o644)),
            (None, (0, SERVICE, 0o660)),
            (None, (OTHER, SERVICE, 0o640)),
            (None, (SERVICE, SERVICE, 0o640)),
            (SERVICE, (0, SERVICE, 0o660)),
            (SERVICE, (0, 0, 0o600)),
            (SERVICE, (0, 0, 0o644)),
            (SERVICE, (SERVICE, SERVICE, 0o200)),
            (SERVICE, (SERVICE, OTHER, 0o640)),
        ]:
            with self.subTest(asker=asker, access=access):
                self.give(*access)
                key = self.follow(self.doctor(asker))
                self.assertEqual(self.doctor(SERVICE, key)["status"], "ok")

    def test_the_advice_does_not_lock_another_service_out(self):
        for access in (0, OTHER, 0o640), (OTHER, OTHER, 0o600):
            self.give(*access)
            key = self.follow(self.doctor(SERVICE))
            self.assertEqual(self.doctor(SERVICE, key)["status"], "ok")
            self.assertEqual(self.doctor(OTHER)["status"], "ok")


if __name__ == "__main__":
    unittest.main(verbosity=2)
