"""What the preload adds to a process's symbols."""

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
        prefixes = ("smcsock_", "io_uring_", "pidfd_spawn")
        others = {name for name in names - exported(libc) if not name.startswith(prefixes)}
        self.assertEqual(others, set())


if __name__ == "__main__":
    unittest.main()
