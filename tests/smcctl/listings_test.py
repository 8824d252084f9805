"""The listings, on real processes that run the library."""

import json
import os
import pty
import resource
import select
import signal
import subprocess
import termios
import time
import unittest
from pathlib import Path

from tests.smcctl import ctl
from tests.smcctl.ctl import PORT, listing, smcctl
from tests.support import artifacts, processes

FOR_EVER = 10**9
# It tries to clear a terminal, to end a string and a line, and is not UTF-8.
HOSTILE_NAME = b'\033[2J"\\\n\xc2\x9b\xff'


class Programs(unittest.TestCase):
    def start(self, command, **options):
        return self.enterContext(processes.Process(command, env=ctl.environment(), **options))

    def serve(self, host="127.0.0.1", flags=()):
        server = self.start(ctl.python(ctl.ECHO_SERVER, host, flags=flags))
        server.wait_for_port(PORT)
        return server

    def client(self, host="127.0.0.1", flags=(), before=""):
        return self.start(ctl.python(before + ctl.CLIENT, host, FOR_EVER, flags=flags))

    def wait_for(self, process, condition):
        """The process's first connection that meets the condition."""
        found = []

        def look():
            found.extend(filter(condition, listing("connections", "--pid", process.pid)))
            return found

        process.wait_for(look, "smcctl to list the connection")
        return found[0]

    def wait_for_ring(self, process):
        return self.wait_for(process, lambda row: row["mode"] == "shm" and row["sent"]["shm_bytes"])


class AcceleratedTest(Programs):
    def setUp(self):
        self.server = self.serve()
        self.peer = self.client(flags=["--ring-size", "64k"])
        self.near = self.wait_for_ring(self.peer)
        self.far = self.wait_for_ring(self.server)
        self.both = f"{self.server.pid},{self.peer.pid}"

    def test_connections(self):
        self.assertEqual(self.near["peer"], f"127.0.0.1:{PORT}")
        self.assertEqual(self.near["local"], self.far["peer"])
        self.assertEqual(self.near["sent"]["ring_size"], 65536)
        self.assertNotIn("reason", self.near)
        self.assertIn("socket:", os.readlink(f"/proc/{self.peer.pid}/fd/{self.near['fd']}"))
        pids = {row["pid"] for row in listing("connections", "--port", PORT)}
        self.assertLessEqual({self.server.pid, self.peer.pid}, pids)
        self.assertEqual(listing("connections", "--pid", self.both, "--port", 1), [])

    def test_each_end_of_a_link_group_names_the_other(self):
        one, other = listing("linkgroups", "--pid", self.both)
        self.assertEqual({one["role"], other["role"]}, {"client", "server"})
        for group, peer in (one, other), (other, one):
            self.assertEqual((group["provider"], group["peer_pid"]), ("shm", peer["pid"]))
            link, far = group["links"][0], peer["links"][0]
            self.assertEqual(
                (link["qp_state"], link["peer_qpn"], link["peer_psn"], link["mtu"]),
                ("RTS", far["qpn"], far["psn"], far["mtu"]),
            )

    def test_stats_keep_the_bytes_of_a_closed_connection(self):
        self.peer.stop()
        self.server.wait_for(lambda: not listing("connections", "-p", self.server.pid), "close")
        stats = listing("stats", "--pid", self.server.pid)
        self.assertGreaterEqual(stats["sent"]["shm_bytes"], self.far["sent"]["shm_bytes"])
        self.assertEqual((stats["connections_opened"], stats["connections_accelerated"]), (1, 1))
        self.assertEqual([each["pid"] for each in stats["processes"]], [self.server.pid])

    def test_tables_fit_and_show_the_facts(self):
        for words, fact in [
            ("connections", "of 64KiB"),
            ("linkgroups", "RTS"),
            ("linkgroups --verbose", "retry_cnt="),
            ("stats", "Upgrades"),
            ("top -n 1 -d 0.1", f"127.0.0.1:{PORT}"),
        ]:
            text = smcctl(*words.split(), "--pid", self.both).stdout
            self.assertIn(fact, " ".join(text.split()))
            self.assertLessEqual(max(map(len, text.splitlines())), 100, text)

    def test_top_prints_a_line_of_json_for_each_sample(self):
        text = smcctl("top", "--json", "-n", 3, "-d", 0.5, "--pid", self.peer.pid).stdout
        rates = [json.loads(line)[0]["sent"]["bytes_per_second"] for line in text.splitlines()]
        self.assertEqual(len(rates), 3)
        self.assertGreater(max(rates), 0)

    def test_top_has_colour_on_a_terminal_and_restores_it(self):
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        before = termios.tcgetattr(theirs)
        command = ["env", "TERM=xterm", artifacts.smcctl(), "top", "-d", "0.1", "-p", self.both]
        top = self.start(command, stdin=theirs, stdout=theirs)
        screen = bytearray()

        def shows(text):
            while select.select([ours], [], [], 0)[0]:
                screen.extend(os.read(ours, 65536))
            return text in screen

        top.wait_for(lambda: shows(b"\033[32mshm"), "a green row")
        os.write(ours, b"q")
        top.wait_for(lambda: shows(b"\033[?1049l"), "the normal screen")
        top.finish()
        self.assertEqual(termios.tcgetattr(theirs), before)

    def test_a_stopped_process_is_listed(self):
        os.kill(self.server.pid, signal.SIGSTOP)
        self.addCleanup(os.kill, self.server.pid, signal.SIGCONT)
        (row,) = listing("connections", "--pid", self.server.pid)
        self.assertEqual(row["peer"], self.near["local"])
        self.assertGreater(row["sent"]["shm_bytes"], 0)


class OtherTest(Programs):
    def test_nothing_to_list_is_said(self):
        for command in "connections", "linkgroups", "stats":
            self.assertRegex(smcctl(command, "--pid", os.getpid()).stdout, r"^No .* match\.\n$")
        self.assertEqual(listing("connections", "--pid", os.getpid()), [])

    def test_a_pid_that_does_not_exist(self):
        done = smcctl("connections", "--pid", 2**22)
        self.assertEqual(done.returncode, 1)
        self.assertIn(f"no process with pid {2**22}", done.stderr)

    def test_a_plain_peer_is_the_reason_and_is_not_listed(self):
        server = self.serve(flags=None)
        row = self.wait_for(self.client(), lambda row: row.get("reason_code") == "no_answer")
        self.assertEqual(row["mode"], "tcp")
        self.assertIn("does not answer", row["reason"])
        self.assertEqual(listing("connections", "--pid", server.pid), [])

    def test_the_option_is_named(self):
        self.serve()
        script = f"""import socket, time
sock = socket.create_connection(("127.0.0.1", {PORT}))
sock.setsockopt(socket.SOL_SOCKET, 47, 10**9)
while sock.send(bytes(100)) and sock.recv(100): time.sleep(0.001)"""
        client = self.start(ctl.python(script))
        row = self.wait_for(client, lambda row: row.get("reason_code") == "socket_option")
        self.assertEqual(row["cause"], "setsockopt SO_MAX_PACING_RATE")

    def test_the_summary_gives_the_reason(self):
        self.serve()
        flags = ["--summary", "--exclude-ports", str(PORT)]
        client = self.start(ctl.python(ctl.CLIENT, "127.0.0.1", 200, flags=flags))
        client.finish()
        self.assertIn("the port settings leave it out", client.stderr)

    def test_ipv6(self):
        if not Path("/proc/net/if_inet6").exists():
            self.skipTest("the kernel has no IPv6")
        self.serve("::1")
        self.assertEqual(self.wait_for_ring(self.client("::1"))["peer"], f"[::1]:{PORT}")

    def test_a_socket_that_the_library_never_saw(self):
        self.serve(flags=None)
        script = f'exec 5<>/dev/tcp/127.0.0.1/{PORT}; exec "$0" run sleep 1000'
        sleeper = self.start(["bash", "-c", script, artifacts.smcctl()])
        row = self.wait_for(sleeper, lambda row: row["command"] == "sleep")
        self.assertEqual((row["fd"], row["mode"]), (5, "tcp"))
        self.assertIn(row["reason_code"], ["unseen", "exec"])

    def test_a_name_stays_text_everywhere(self):
        self.serve()
        client = self.client(before=f"open('/proc/self/comm', 'wb', 0).write({HOSTILE_NAME})")
        name = self.wait_for_ring(client)["command"]
        self.assertEqual(name, HOSTILE_NAME.decode(errors="replace"))
        for words in ["connections", "connections --json", "linkgroups", "top -n 1 -d 0.1"]:
            text = smcctl(*words.split(), "--pid", client.pid).stdout
            self.assertTrue(text.replace("\n", "").isprintable(), text)
        metrics = smcctl("stats", "--prometheus").stdout
        self.assertRegex(metrics, rf'smcsock_sent_bytes_total{{pid="{client.pid}".*"shm"}} [1-9]')
        subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True, check=True)

    def test_a_process_that_may_not_be_inspected_is_counted(self):
        self.serve()
        no_dump = "import ctypes; ctypes.CDLL(None).prctl(4, 0, 0, 0, 0); print(flush=True)"
        client = self.client(before=no_dump)
        client.wait_for(lambda: client.stdout, "PR_SET_DUMPABLE")
        without = "-sys_ptrace"
        drop = ["--bounding-set", without, "--inh-caps", without, "--ambient-caps", without]
        done = smcctl(*drop, artifacts.smcctl(), "connections", "-p", client.pid, program="setpriv")
        self.assertEqual((done.returncode, done.stdout), (0, "No connections match.\n"))
        hint = "CAP_SYS_PTRACE" if os.geteuid() == 0 else "sudo"
        self.assertRegex(done.stderr, f"1 process could not be inspected.*{hint}")

    def test_ten_thousand_connections(self):
        if resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 12_000:
            self.skipTest("needs a hard limit of 12,000 descriptors")
        code = """
import resource, socket, time
resource.setrlimit(resource.RLIMIT_NOFILE, (12_000, 12_000))
listener = socket.create_server(("127.0.0.1", 0))
address = listener.getsockname()
pairs = [(socket.create_connection(address), listener.accept()) for _ in range(5000)]
print(flush=True)
time.sleep(1000)
"""
        holder = self.start(ctl.python(code))
        holder.wait_for(lambda: holder.stdout, "the connections")
        start = time.monotonic()
        rows = listing("connections", "--pid", holder.pid)
        print(f"listed in {time.monotonic() - start:.2f} s")
        self.assertEqual(len({(row["local"], row["peer"]) for row in rows}), 10_000)


if __name__ == "__main__":
    ctl.main()
