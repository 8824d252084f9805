"""What a release showed its users is still there. Each release has a folder, which never changes."""

import json
import shlex
import shutil
import tempfile
import unittest
from pathlib import Path

from tests.package import examples
from tests.release import names
from tests.support import artifacts, netns, processes

RELEASE = Path(__file__).with_name("0.1.0")


class ReleaseTest(unittest.TestCase):
    def setUp(self):
        if artifacts.preload_env()["LD_PRELOAD"] != str(artifacts.preload()):
            self.skipTest("a sanitized build is not for installing")
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.prefix = self.folder / "prefix"
        processes.run(["tools/packaging/install", ".", self.prefix], cwd=artifacts.ROOT)

    def test_its_examples_build_and_run(self):
        env = artifacts.plain_env() | {"PKG_CONFIG_PATH": str(self.prefix / "lib/pkgconfig")}
        flags = shlex.split(processes.run(["pkg-config", "--cflags", "--libs", "smcsock"], env=env))
        server, client = self.folder / "server", self.folder / "client"
        processes.run(["gcc", "-Werror", RELEASE / "echo_server.c", *flags, "-o", server])
        processes.run(["g++", "-std=c++20", RELEASE / "zero_copy_client.cc", *flags, "-o", client])
        examples.check(self, server, client)

    def test_its_key_file_opens(self):
        key = Path(shutil.copy(RELEASE / "key", self.folder))
        key.chmod(0o600)
        report = names.smcctl(self.prefix, "doctor", "--json", SMCSOCK_KEY_FILE=str(key))
        (finding,) = (row for row in json.loads(report) if row["check"] == "key")
        self.assertEqual((finding["status"], finding["detail"].split(", ")[0]), ("ok", str(key)))

    def test_its_names_are_all_there(self):
        promised = set((RELEASE / "names.txt").read_text().splitlines())
        missing = sorted(promised - names.of(self.prefix))
        self.assertFalse(missing, "these are gone")


if __name__ == "__main__":
    netns.enter()
    unittest.main(verbosity=2)
