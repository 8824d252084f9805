"""What the preload adds to a process's symbols and libraries."""

import re
import subprocess
import unittest

from tests.support import artifacts


def output(*command):
    return subprocess.check_output(command, text=True)


def exported(library):
    rows = (line.split() for line in output("nm", "-Dg", "--defined-only", library).splitlines())
    return {name.partition("@")[0] for _, kind, name in rows if kind != "A"}


class ExportsTest(unittest.TestCase):
    def test_exports_only_wrapped_names_and_its_own(self):
        libc = re.search(r"libc\.so\.6 => (\S+)", output("ldd", artifacts.preload()))[1]
        names = exported(artifacts.preload())
        self.assertLessEqual({"read", "epoll_wait", "smcsock_fault"}, names)
        prefixes = ("smcsock_", "io_uring_")
        others = {name for name in names - exported(libc) if not name.startswith(prefixes)}
        self.assertEqual(others, set())

    def test_needs_only_libc_and_the_unwinder(self):
        needed = re.findall(r"NEEDED.*\[(.*)\]", output("readelf", "-d", artifacts.preload()))
        if any("san.so" in name for name in needed):
            self.skipTest("a sanitizer brings its own libraries")
        self.assertIn("libc.so.6", needed)
        others = [name for name in needed if not re.match(r"libc\.so|libgcc_s\.so|ld-linux", name)]
        self.assertEqual(others, [])


if __name__ == "__main__":
    unittest.main()
