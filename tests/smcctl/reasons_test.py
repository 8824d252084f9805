"""Provokes the reasons for staying on TCP that one host can show, and checks what is said.

The lab provokes those of RDMA, and the unit tests those that need a broken peer.
"""

import errno
import os
import signal
import sys
from pathlib import Path

from tests.smcctl import ctl, puppet
from tests.support import netns, processes, summary

# Runs a command under a seccomp filter that fails socket(AF_NETLINK) with the given errno.
WITHOUT_NETLINK = """
import ctypes, os, struct, sys
LOAD, JUMP_IF, RETURN, ALLOW, ERRNO = 0x20, 0x15, 0x06, 0x7FFF0000, 0x50000
steps = [(LOAD, 0, 0, 0), (JUMP_IF, 0, 3, 41), (LOAD, 0, 0, 16), (JUMP_IF, 0, 1, 16),
         (RETURN, 0, 0, ERRNO | int(sys.argv[1])), (RETURN, 0, 0, ALLOW)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
prctl = ctypes.CDLL(None).prctl
assert prctl(38, 1, 0, 0, 0) == 0
assert prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(code))) == 0
os.execv(sys.argv[2], sys.argv[2:])
"""

# Each makes an accelerated connection go back to TCP.
HAND_BACKS = {
    "passed": "a, b = socket.socketpair(); socket.send_fds(a, [b'x'], [s.fileno()])",
    "exec": "s.set_inheritable(True); os.waitpid(os.posix_spawn('/bin/true', ['true'], {}), 0)",
    "stdio": "libc.fdopen(s.fileno(), b'r')",
    "rare_call": "libc.ioctl(s.fileno(), 0x8906, bytes(16))",  # SIOCGSTAMP
    "urgent_data": "s.send(b'x', socket.MSG_OOB)",
    "socket_option": "s.setsockopt(socket.SOL_SOCKET, 35, 1)",  # SO_TIMESTAMPNS
    "sandbox": "libc.unshare(0x10000000)",  # CLONE_NEWUSER
    "requested": "libc.smcsock_fault(b'hand-back')",
    "link_failed": "libc.smcsock_fault(b'qp-error')",
    "shutdown": "s.shutdown(socket.SHUT_RDWR)",
    "shared": "os.waitpid(fork(lambda: chat(1)), 0)",
    "io_uring": "libc.syscall(425, 1, ctypes.create_string_buffer(120))",
}

# Writes to the socket without libc.
RAW_WRITE = """
import mmap
page = mmap.mmap(-1, 4096, prot=7)
page.write(bytes.fromhex("b801000000 0f05 c3"))
write = ctypes.CFUNCTYPE(ctypes.c_long)(ctypes.addressof(ctypes.c_char.from_buffer(page)))
write(s.fileno(), b"x", 1)
"""


class ReasonsTest(puppet.Test):
    def expect(self, client, code, peer_code=None):
        def wanted(row):
            return (row.get("reason_code"), row.get("peer_reason_code")) == (code, peer_code)

        row = client.chat_until(wanted, code)
        self.assertRegex(row["remedy"], r"^[^`|]{5,}$")
        return row

    def expect_hand_back(self, process, code):
        look = lambda: process.stats()["hand_backs"]
        processes.wait_until(lambda: code in look(), f"{code}, from {look()}", timeout=10)

    def test_hand_backs(self):
        server = self.puppet()
        for code, order in HAND_BACKS.items():
            with self.subTest(code):
                client = self.dial(server)
                client.accelerate()
                client(order)
                self.expect_hand_back(client, code)
                client.stop(signal.SIGKILL)
        self.expect_hand_back(server, "peer_handed_back")

    def test_hand_backs_that_traffic_causes(self):
        server, client = self.pair()
        client.accelerate()
        client("s.send(b'x')")
        self.expect_hand_back(server, "stalled")
        client("s.recv(1)")
        client.accelerate()
        self.expect_hand_back(client, "idle")
        client.accelerate()
        client(RAW_WRITE)
        self.expect_hand_back(server, "foreign_io")

    def test_a_full_ring(self):
        # A mapped ring grows in place.
        for flags, code in ([], "resizing"), (["--ring-size", "16k"], "ring_full"):
            server, client = self.pair(flags, SMCSOCK_MAP_RINGS="off")
            client.accelerate()
            os.kill(server.pid, signal.SIGSTOP)
            os.waitpid(server.pid, os.WUNTRACED)
            client("s.send(bytes(1 << 20), socket.MSG_DONTWAIT)")
            self.expect_hand_back(client, code)
            server.stop(signal.SIGKILL)

    def test_short_lived(self):
        server, client = self.puppet(), self.puppet()
        port = server("listen()")
        server("fork(lambda: echo(listener.accept()[0]))")
        client(f"dial({port})")
        # That worker ends with its connection, before its link group has paid.
        client.chat_until(puppet.on_rings, "an upgrade", "chat(10)")
        redial = f"s.close(); dial({port})"
        client.chat_until(lambda row: row["reason_code"] == "short_lived", "short_lived", redial)

    def test_peer_gone(self):
        server, client = self.pair()
        client.accelerate()
        client.stop(signal.SIGKILL)
        self.expect_hand_back(server, "peer_gone")

    def test_settings_and_limits(self):
        server, client = self.pair()
        self.assertEqual(client.connections()[0]["reason_code"], "little_traffic")
        self.expect(self.dial(server, ["--upgrade", "off"]), "disabled")
        self.expect(self.dial(server, ["--ports", "1"]), "port_excluded")
        self.expect(self.dial(server, ["--ring-budget", "16k", "--ring-size", "1m"]), "ring_budget")
        for limit, value, code in [("FSIZE", 4096, "no_memory"), ("NOFILE", 16, "no_descriptors")]:
            client = self.dial(server)
            client(f"resource.setrlimit(resource.RLIMIT_{limit}, ({value}, {value}))")
            self.expect(client, code)

    def test_no_answer_is_left_for_a_peer_that_has_nothing_to_say(self):
        row = self.expect(self.dial(self.puppet(flags=None)), "no_answer")
        self.assertNotIn("may not run", row["reason"])
        self.expect(self.dial(self.puppet(["--upgrade", "off"])), "peer_declined", "disabled")
        pinned, client = self.puppet(), self.puppet()
        port = pinned("serve(prepare=lambda peer: libc.fdopen(peer.fileno(), b'r'))")
        client(f"dial({port})")
        self.expect(client, "peer_declined", "stdio")
        # The second has no room even for its counters.
        for limit in 16, 7:
            short = self.puppet()
            short(f"resource.setrlimit(resource.RLIMIT_NOFILE, ({limit}, {limit}))")
            client = self.dial(short)
            self.expect(client, "peer_declined", "no_descriptors")
        text = " ".join(self.succeed("connections", "--verbose", "--pid", client.pid).split())
        self.assertIn("At the peer: Raise ulimit -n", text)

    def test_a_sandbox_is_not_a_kernel_without_sock_diag(self):
        server = self.puppet()
        for error, code in (errno.EAFNOSUPPORT, "kernel"), (errno.EPROTONOSUPPORT, "no_sock_diag"):
            launcher = [sys.executable, "-c", WITHOUT_NETLINK, error]
            self.expect(self.dial(server, launcher=launcher), code)

    def test_nor_is_a_socket_from_another_namespace_or_one_bound_to_a_device(self):
        both = self.puppet()
        both("dial(listen()); far = listener.accept()[0]; assert libc.unshare(0x40000000) == 0")
        both("spawn(echo, far)")
        client = self.puppet()
        client("s = socket.socket()")
        client("s.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b'lo')")
        client(f"s.connect(('127.0.0.1', {self.puppet()('serve()')}))")
        self.expect(client, "socket_option")
        # Its sockets are not in its namespace's list, so only their end shows the reason.
        both("for _ in range(30): chat(); time.sleep(0.01)")
        both("s.close()")
        self.assertIn("other_namespace", both.stats()["fallbacks"])

    def test_a_container_on_this_host_is_not_remote(self):
        server, client = self.puppet(), self.puppet(launcher=["unshare", "--net"])
        script = f"""
            ip link add outer type veth peer name inner netns {client.pid}
            ip address add 10.9.0.1/24 dev outer; ip link set outer up
            nsenter -t {client.pid} -n ip address add 10.9.0.2/24 dev inner
            nsenter -t {client.pid} -n ip link set inner up
        """
        processes.run(["sh", "-ec", script])
        port = server("serve('10.9.0.1')")
        client(f"dial({port}, '10.9.0.1')")
        self.expect(client, "other_namespace")

    def test_relatives_that_share_a_socket_are_no_impostors(self):
        client = self.dial(self.puppet(flags=None), ["--summary"])
        # The child's offer outlasts its traffic, as with rsync's two processes.
        client("""
done, tell = os.pipe()
def child():
    for _ in range(5): chat(); time.sleep(0.01)
    os.write(tell, b"x")
    time.sleep(60)
fork(child)
os.read(done, 1)
""")
        self.expect(client, "shared")

    def test_a_server_that_changes_user_is_no_impostor(self):
        if not netns.has_second_uid():
            self.skipTest("needs a second uid")
        server, client = self.puppet(), self.puppet()
        client(f"dial({server('listen()')})")
        server("far = listener.accept()[0]; os.setuid(1); spawn(echo, far)")
        self.expect(client, "peer_declined", "sandbox")


class SummaryTest(puppet.Test):
    def test_it_comes_before_a_signal_ends_the_process(self):
        for number in signal.SIGTERM, signal.SIGHUP, signal.SIGINT:
            server, client = self.pair(["--summary"])
            self.assertTrue(server("signal.getsignal(signal.SIGTERM) == signal.SIG_DFL"))
            client.accelerate()
            server("_ = signal.signal(signal.SIGINT, signal.SIG_DFL)")
            server.stop(number)
            self.assertEqual(server.popen.returncode, -number)
            self.assertEqual(summary.parse(server.stderr).accelerated, 1)

    def test_a_signal_that_is_ignored_or_handled_stays_so(self):
        ignoring = ["env", "--ignore-signal=TERM"]
        server = self.puppet(["--summary"], launcher=ignoring)
        client = self.dial(server)
        server("_ = signal.signal(signal.SIGHUP, lambda *_: None)")
        for number in signal.SIGTERM, signal.SIGHUP:
            os.kill(server.pid, number)
        client("chat()")
        self.assertEqual(server.stderr, "")
        server.stop(signal.SIGKILL)

    def test_a_connection_that_has_ended_is_not_negotiating(self):
        server, client = self.puppet(["--summary"]), self.puppet()
        port = server("listen()")
        # The opener stops once it has made its offers, so the acceptor's upgrades never finish.
        client(f"peers = [socket.create_connection(('127.0.0.1', {port})) for _ in 'ab']")
        client("for _ in range(200): [peer.send(b'x') for peer in peers]")
        offers = lambda: Path("/proc/net/unix").read_text(errors="replace").count("smcsock/offer")
        while offers() < 2:
            client("[peer.send(b'x') for peer in peers]")
        os.kill(client.pid, signal.SIGSTOP)
        self.addCleanup(os.kill, client.pid, signal.SIGKILL)
        server("peers = [listener.accept()[0] for _ in 'ab']")
        server("for _ in range(200): [peer.recv(1) for peer in peers]")
        self.assertEqual([row["reason_code"] for row in server.connections()], ["negotiating"] * 2)
        server("peers[0].close()")
        server.stop()
        self.assertEqual(summary.parse(server.stderr).reasons, ["shutdown"])


if __name__ == "__main__":
    ctl.main_alone()
