"""Totals that never fall, the metrics that carry them, and a program's own view of its bytes."""

import http.client
import os
import re
import signal
import socket
import subprocess

from tests.smcctl import ctl, puppet
from tests.smcctl.ctl import listing, smcctl
from tests.support import artifacts, processes

SENT = 'smcsock_all_sent_bytes_total{path="%s"}'
RESETS = 'smcsock_all_resets_total{cause="%s"}'

# The byte counts, and the bytes that were sent twice.
TCP_INFO = """
def counts(peer):
    info = peer.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 216)
    acked, received = struct.unpack_from("QQ", info, 120)
    sent, again = struct.unpack_from("QQ", info, 200)
    return acked, received, sent - again
"""


def parse(text):
    return {name: float(value) for name, value in re.findall(r"(?m)^(smcsock_all_\S+) (.*)", text)}


def series():
    return parse(smcctl("stats", "--prometheus").stdout)


def sent(values):
    return values[SENT % "tcp"] + values[SENT % "shm"]


class TotalsTest(puppet.Test):
    def test_the_series_exist_from_the_start_and_stay_the_same(self):
        empty = series()
        self.assertEqual(set(empty.values()), {0})
        self.pair()[1].accelerate()
        self.assertEqual(series().keys(), empty.keys())
        self.assertNotIn("pid", "".join(empty))

    def test_an_upgrade_pays_once_its_rings_have_carried_enough(self):
        server, client = self.pair(["--upgrade", "eager"])
        for end in server, client:
            end("libc.smcsock_fault(b'no-stall-timer')")
        client.chat_until(puppet.on_rings, "an upgrade", "chat(1)")
        self.assertEqual(client.stats()["upgrades_paid"], 0)
        # Enough for a first contact even if each round trip has a sleep.
        client("chat(2000); s.close()")
        client.wait_for(lambda: client.stats()["upgrades_paid"] == 1, "the upgrade to have paid")

    def test_a_total_is_exact_while_connections_close_and_open(self):
        holder = self.puppet(["--upgrade", "off"])
        holder("""
port = listen()
def pair():
    return socket.create_connection(("127.0.0.1", port)), listener.accept()[0]
pairs = [pair() for _ in range(400)]
for near, far in pairs:
    near.sendall(bytes(1000))
    far.recv(1000, socket.MSG_WAITALL)
def replace():
    for i in range(len(pairs)):
        pairs[i] = pair()
        time.sleep(0.001)
    pairs.clear()
spawn(replace)
""")
        totals = set()
        while holder("len(pairs)"):
            totals.add(holder.stats()["sent"]["tcp_bytes"])
        self.assertEqual(totals | {holder.stats()["sent"]["tcp_bytes"]}, {400_000})

    def check_that_a_killed_workers_bytes_stay(self, parent, work, client):
        start = sent(series())
        worker = parent(f"fork(lambda: {work})")
        client("chat()")
        client.accelerate()
        rows = client.connections() + listing("connections", "--pid", worker)
        expected = start + sum(row["sent"]["tcp_bytes"] + row["sent"]["shm_bytes"] for row in rows)
        parent.wait_for(lambda: sent(series()) == expected, "the totals to have every byte")
        before = series()
        os.kill(worker, signal.SIGKILL)
        parent(f"os.waitpid({worker}, 0)")
        for name, value in series().items():
            if "_total" in name:
                self.assertGreaterEqual(value, before[name], name)
        self.assertEqual(sent(series()), expected)
        stats = listing("stats")
        self.assertEqual(stats["sent"]["tcp_bytes"] + stats["sent"]["shm_bytes"], expected)

    def test_a_server_keeps_its_own_earlier_bytes_and_its_workers(self):
        parent, client = self.puppet(), self.puppet()
        port = parent("listen()")
        parent(f"for _ in range(3): dial({port}); s.send(bytes(7)); listener.accept(); s.close()")
        self.assertEqual(sent(series()), 21)
        client(f"dial({port})")
        self.check_that_a_killed_workers_bytes_stay(parent, "echo(listener.accept()[0])", client)
        self.assertEqual(series()["smcsock_all_connections_opened_total"], 8)

    def test_so_does_a_parent_that_has_no_socket(self):
        parent, client = self.puppet(), self.puppet()
        client("""
port = listen()
_chat = chat
def chat():
    global s, chat
    s, chat = listener.accept()[0], _chat
""")
        work = f"(dial({client('port')}), echo(s))"
        self.check_that_a_killed_workers_bytes_stay(parent, work, client)
        self.assertEqual(sorted(os.listdir(f"/proc/{parent.pid}/fd")), ["0", "1", "2"])

    def test_a_peers_death_is_not_our_reset(self):
        server, client = self.pair(SMCSOCK_MAP_RINGS="off")
        client.accelerate()
        server.stop(signal.SIGKILL)
        client("try: s.recv(1)\nexcept ConnectionResetError: reset = True")
        self.assertTrue(client("reset"))
        values = series()
        self.assertEqual((values[RESETS % "peer_death"], values[RESETS % "smcsock"]), (1, 0))

    def test_a_close_with_unread_bytes_is_nobodys(self):
        server, client = self.pair()
        server("libc.smcsock_fault(b'no-stall-timer')")
        client.accelerate()
        client("s.send(b'x'); s.recv(1, socket.MSG_PEEK); s.close()")
        values = series()
        self.assertEqual((values[RESETS % "peer_death"], values[RESETS % "smcsock"]), (0, 0))

    def test_a_reader_that_leaves_before_a_stopped_writer_resends_is_our_reset(self):
        server, client = self.pair()
        server("libc.smcsock_fault(b'no-stall-timer')")
        client.accelerate()
        client("s.send(b'x'); s.recv(1, socket.MSG_PEEK)")
        os.kill(server.pid, signal.SIGSTOP)
        self.addCleanup(os.kill, server.pid, signal.SIGCONT)
        os.waitpid(server.pid, os.WUNTRACED)
        client("libc.fdopen(s.fileno(), b'r')")
        values = series()
        self.assertEqual((values[RESETS % "peer_death"], values[RESETS % "smcsock"]), (0, 1))

    def test_top_and_stats_say_whether_it_helps(self):
        self.pair()[1].accelerate()
        self.assertRegex(self.succeed("stats"), r"paid for themselves +\d+\nTime spent spinning")
        self.assertRegex(self.succeed("top", "-n", 1, "-d", 0.05), r"\d+% of a core; \d+ of [1-9]")

    def test_tcp_info_counts_each_byte_once(self):
        for mapped in "on", "off":
            server, client = self.pair(SMCSOCK_MAP_RINGS=mapped)
            server(TCP_INFO)
            client(TCP_INFO)

            def check():
                way = client.connections()[0]["sent"]
                total = way["tcp_bytes"] + way["shm_bytes"]
                # The kernel counts the opener's SYN.
                expected = [(total + 1, total, total), (total, total, total)]
                look = lambda: [client("counts(s)"), server("counts(accepted[0])")]
                processes.wait_until(lambda: look() == expected, f"{expected}, from {look()}", 10)

            client.accelerate()
            client("chat()")
            self.assertGreater(client.connections()[0]["sent"]["shm_bytes"], 0)
            check()
            client("s.sendall(bytes(5000))")  # The echo lies unread, and TCP then repeats it.
            check()
            self.succeed("pause", "--pid", f"{server.pid},{client.pid}")
            check()
            client("s.recv(5000, socket.MSG_WAITALL); chat()")
            check()


class ExporterTest(puppet.Test):
    def export(self, address):
        command = [artifacts.smcctl(), "stats", "--prometheus", "--listen", address]
        exporter = self.enterContext(processes.Process(command, env=ctl.environment()))
        exporter.wait_for(lambda: exporter.stdout, "the exporter")
        host, port = re.fullmatch(r"Serving http://(.*):(\d+)/metrics\n", exporter.stdout).groups()
        self.address = host, int(port)
        return exporter

    def get(self, path="/metrics", method="GET"):
        connection = http.client.HTTPConnection(*self.address, timeout=processes.PATIENCE)
        self.addCleanup(connection.close)
        connection.request(method, path)
        response = connection.getresponse()
        return response.status, response.read().decode()

    def test_its_totals_outlast_whole_programs(self):
        exporter = self.export("0")
        server, client = self.pair()
        client.accelerate()
        text = self.get()[1]
        subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
        server.stop()
        client.stop()
        self.assertGreater(sent(parse(text)), 0)
        self.assertEqual(sent(parse(self.get()[1])), sent(parse(text)))
        exporter.stop()
        self.assertEqual(exporter.popen.returncode, 0)

    def test_it_listens_on_loopback_unless_told_otherwise(self):
        for address, host in ("0", "127.0.0.1"), (":0", "127.0.0.1"), ("127.0.0.2:0", "127.0.0.2"):
            self.export(address)
            listeners = processes.run(["ss", "-Hltn", f"sport = :{self.address[1]}"])
            self.assertEqual(listeners.split()[3], f"{host}:{self.address[1]}")

    def test_bad_clients_hold_nobody_up(self):
        self.export("0")
        for request in b"", b"GET /met", b"\xff\0\r\n\r\n":
            self.enterContext(socket.create_connection(self.address)).sendall(request)
        self.assertEqual(self.get("/other")[0], 404)
        self.assertGreaterEqual(self.get(method="POST")[0], 400)
        self.assertEqual(self.get(method="HEAD"), (200, ""))
        self.assertEqual(self.get("/metrics?x=1")[0], 200)

    def test_bad_addresses(self):
        for address in "x", "70000", "::1:80", "127.0.0.1:", "-1":
            self.assertEqual(smcctl("stats", "--prometheus", f"--listen={address}").returncode, 2)
        self.assertEqual(smcctl("stats", "--listen", "0").returncode, 2)
        self.export("0")
        done = smcctl("stats", "--prometheus", "--listen", self.address[1])
        self.assertEqual(done.returncode, 1)
        self.assertIn("Address already in use", done.stderr)

    def test_the_alert_rules_are_sound_and_fire(self):
        rules = artifacts.ROOT / "docs/alerts.yml"
        processes.run(["promtool", "check", "rules", "--lint-fatal", rules])
        processes.run(["promtool", "test", "rules", artifacts.ROOT / "tests/smcctl/alerts.yml"])
        self.pair()
        text = smcctl("stats", "--prometheus").stdout
        for name in re.findall(r"smcsock_\w+", rules.read_text()):
            self.assertIn(f"# TYPE {name} ", text)


if __name__ == "__main__":
    ctl.main_alone()
