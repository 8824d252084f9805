"""Everything that is shipped runs on glibc 2.34, with no other library."""

import re
import subprocess
import tempfile
import unittest
from pathlib import Path

from tests.support import artifacts

FLOOR = (2, 34)
GLIBC = {"libc.so.6", "libm.so.6", "libutil.so.1", "ld-linux-x86-64.so.2"}


def output(*command):
    return subprocess.check_output(command, text=True)


class FloorTest(unittest.TestCase):
    def setUp(self):
        if artifacts.preload_env()["LD_PRELOAD"] != str(artifacts.preload()):
            self.skipTest("a sanitizer brings its own libraries")
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        output("tar", "-xf", artifacts.built("tools/packaging", "smcsock.tar.gz"), "-C", folder)
        files = (path for path in folder.rglob("*") if path.is_file())
        self.binaries = {path.name: path for path in files if path.read_bytes()[:4] == b"\x7fELF"}
        self.assertLessEqual(
            {"smcctl", "libsmcsock-preload.so", "libsmcsock.so"}, self.binaries.keys()
        )

    def test_nothing_but_glibc_is_linked(self):
        for name, path in self.binaries.items():
            needed = re.findall(r"NEEDED.*\[(.*)\]", output("readelf", "-d", path))
            self.assertEqual(set(needed) - GLIBC, set(), name)

    def test_the_preload_adds_no_library_to_a_process(self):
        table = output("readelf", "-d", self.binaries["libsmcsock-preload.so"])
        needed = set(re.findall(r"NEEDED.*\[(.*)\]", table))
        self.assertEqual(needed - {"ld-linux-x86-64.so.2"}, {"libc.so.6"})

    def test_no_later_version_is_asked_for(self):
        for name, path in self.binaries.items():
            # This list also has what no symbol stands for, such as GLIBC_ABI_DT_RELR.
            needs = output("readelf", "--version-info", path).partition("Version needs")[2]
            symbols = output("readelf", "--dyn-syms", "--wide", path)
            for version in set(re.findall(r"Name: (\S+)", needs)) - {"GLIBC_PRIVATE"}:
                users = re.findall(rf"(\w+)@{re.escape(version)}\b", symbols)
                self.assertRegex(version, r"^GLIBC_[\d.]+$", f"{name}: {users}")
                number = tuple(map(int, version.removeprefix("GLIBC_").split(".")))
                self.assertLessEqual(number, FLOOR, f"{name}: {users}")

    def test_it_can_do_without_what_is_private_to_glibc(self):
        for name, path in self.binaries.items():
            for line in output("readelf", "--dyn-syms", "--wide", path).splitlines():
                if "@GLIBC_PRIVATE" in line:
                    self.assertIn(" WEAK ", line, name)

    def test_only_rdma_and_unwinding_load_a_library_later(self):
        later = {"libibverbs.so.1", "libgcc_s.so.1", "libsmcsock.so.0"}
        for name, path in self.binaries.items():
            named = re.findall(rb"\0(lib[\w+]+\.so\.\d+)(?=\0)", path.read_bytes())
            self.assertEqual({each.decode() for each in named} - GLIBC - later, set(), name)


if __name__ == "__main__":
    unittest.main(verbosity=2)
