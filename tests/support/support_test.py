import os
import socket
import sys
import unittest
from pathlib import Path

from tests.support import netns, processes


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


class NetnsTest(unittest.TestCase):
    def test_lo_counts_this_test_alone(self):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            before = netns.lo_bytes()
            self.assertTrue(netns.listening(listener.getsockname()[1]))
            with socket.create_connection(listener.getsockname()) as client:
                client.sendall(bytes(10_000))
                with listener.accept()[0] as server:
                    server.recv(10_000, socket.MSG_WAITALL)
        self.assertIn(netns.lo_bytes() - before, range(10_000, 40_000))

    def test_root_can_always_drop_privileges(self):
        self.assertEqual(os.geteuid() == 0, netns.has_second_uid())


class ProcessTest(unittest.TestCase):
    def test_stop_ends_a_child_in_another_session(self):
        with processes.Process(["sh", "-c", "setsid sleep 600 & echo $!; wait"]) as shell:
            shell.wait_for(lambda: shell.stdout, "the child's pid")
            child = int(shell.stdout)
        processes.wait_until(lambda: not alive(child), "the child to end")

    def test_a_server_that_fails_to_start_shows_its_output(self):
        with self.assertRaisesRegex(ChildProcessError, "42"):
            processes.serve([sys.executable, "-c", "print(6 * 7)"], 8000)


if __name__ == "__main__":
    netns.enter()
    unittest.main()
