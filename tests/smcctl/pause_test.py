"""smcctl pause and smcctl resume."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.smcctl import ctl, puppet
from tests.smcctl.ctl import listing, smcctl
from tests.support import artifacts, netns, processes

# Requests of many sizes on two connections, and on a third a stream that keeps its ring full.
LOAD = """
import random
stopping, failures, finished = False, [], []

def checked(work, *arguments):
    try:
        finished.append(work(*arguments))
    except Exception as error:
        failures.append(repr(error))

def ask(peer):
    count = 0
    while not stopping:
        peer.sendall(data := random.randbytes(random.choice([1, 100, 3000, 40000])))
        assert peer.recv(len(data), socket.MSG_WAITALL) == data
        count += 1
    return count

def write(peer):
    source, count = random.Random(1), 0
    while not stopping:
        peer.sendall(source.randbytes(50000))
        count += 1
    peer.shutdown(socket.SHUT_WR)
    return ("written", count)

def read(peer):
    source, count = random.Random(1), 0
    while data := peer.recv(50000, socket.MSG_WAITALL):
        assert data == source.randbytes(50000)
        count += 1
    return ("read", count)

def load(port):
    one, two, stream = (socket.create_connection(("127.0.0.1", port)) for _ in range(3))
    for work, peer in (ask, one), (ask, two), (write, stream), (read, stream):
        spawn(checked, work, peer)
"""


def ring_bytes(rows):
    return sum(row["sent"]["shm_bytes"] for row in rows)


def wake_ups(pid):
    text = "".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/status"))
    return sum(int(line.split()[1]) for line in text.splitlines() if "ctxt_switches" in line)


class PauseTest(puppet.Test):
    def assert_on_tcp(self, client):
        """Its next bytes cross the interface, and no traffic upgrades it."""
        before = netns.lo_bytes()
        client("for _ in range(10): chat(); time.sleep(0.01)")
        self.assertGreater(netns.lo_bytes() - before, 10 * 50 * 2000)
        (row,) = [row for row in client.connections() if row["fd"] == client("s.fileno()")]
        self.assertEqual(row.get("reason_code"), "paused")

    def cycle(self, server, client):
        client(LOAD)
        client(f"load({server('serve()')})")
        for cycle in range(100):
            start = ring_bytes(client.connections())
            client.wait_for(lambda: ring_bytes(client.connections()) > start, "bytes on a ring")
            chosen = [[server], [client], [server, client]][cycle % 3]
            pids = ",".join(str(each.pid) for each in chosen)
            self.succeed("pause", "--pid", pids)
            self.assertEqual({row["mode"] for row in listing("connections", "-p", pids)}, {"tcp"})
            self.succeed("resume", "--pid", pids)
        client("stopping = True")
        client.wait_for(lambda: client("len(finished + failures)") == 4, "the load to end")
        self.assertEqual(client("failures"), [], client.stderr + server.stderr)
        stream = dict(each for each in client("finished") if isinstance(each, tuple))
        self.assertEqual(stream["read"], stream["written"])
        stats = listing("stats", "--pid", f"{server.pid},{client.pid}")
        self.assertEqual(stats["resets"], 0)
        self.assertGreaterEqual(stats["hand_backs"]["paused"], 100)

    def test_a_hundred_cycles_under_load_on_both_transports(self):
        settings = [{"SMCSOCK_MAP_RINGS": each, "SMCSOCK_LOG": "error"} for each in ("on", "off")]
        ends = [[self.puppet(**each) for _ in "ab"] for each in settings]
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda pair: self.cycle(*pair), ends))

    def test_a_quiet_lease_is_reached_from_another_network_and_nothing_wakes_afterwards(self):
        server, client = self.pair()
        for end in server, client:
            end("libc.smcsock_fault(b'no-stall-timer')")  # So that no timer ends the lease.
        client.accelerate()
        done = smcctl("--net", artifacts.smcctl(), "pause", "-p", server.pid, program="unshare")
        self.assertEqual((done.returncode, done.stdout), (0, "Paused 1 process.\n"), done.stderr)
        self.assertEqual(server.connections()[0]["reason_code"], "paused")
        self.assertEqual(server.stats()["paused_processes"], 1)

        def sleeps():
            before = wake_ups(server.pid)
            time.sleep(0.6)
            return wake_ups(server.pid) == before

        processes.wait_until(sleeps, "the server to have no wake-ups")
        self.assert_on_tcp(client)
        self.succeed("resume", "--pid", server.pid)
        self.assertEqual(server.connections()[0]["reason_code"], "little_traffic")
        client.accelerate()

    def test_a_process_without_a_socket_and_one_that_only_listens(self):
        server, client = self.puppet(), self.puppet()
        port = server("serve()")
        for paused in client, server:
            self.succeed("pause", "--pid", paused.pid)
            client(f"dial({port})")
            self.assert_on_tcp(client)
            self.succeed("resume", "--pid", paused.pid)
        client.accelerate()

    def test_later_fork_children_are_paused_and_resumed_with_their_parent(self):
        server, client = self.puppet(), self.puppet()
        port = server("listen()")
        self.succeed("pause", "--pid", server.pid)
        child = server("fork(lambda: echo(listener.accept()[0]))")
        client(f"dial({port})")
        self.assert_on_tcp(client)
        self.assertEqual(listing("connections", "--pid", child)[0]["reason_code"], "paused")
        self.assertEqual(self.succeed("resume", "--pid", server.pid), "Resumed 2 processes.\n")
        client.accelerate()

    def test_all_leaves_later_programs_alone(self):
        _, client = self.pair()
        client.accelerate()
        self.assertEqual(self.succeed("pause", "--all"), "Paused 2 processes.\n")
        self.assert_on_tcp(client)
        self.pair()[1].accelerate()
        self.succeed("resume", "--all")
        client.accelerate()

    def test_ports(self):
        server, client = self.pair()
        other = server("serve()")
        client.accelerate()
        self.succeed("pause", "--port", self.port)
        self.assert_on_tcp(client)
        client(f"dial({other})")
        client.accelerate()
        self.succeed("pause", "--all")
        self.succeed("resume", "--port", self.port)
        self.assert_on_tcp(client)
        client(f"dial({self.port})")
        client.accelerate()

    def pause_while_stopped(self, server, client, stopped):
        """Pauses the server of a leased connection while one end is stopped."""
        for end in server, client:
            end("libc.smcsock_fault(b'no-stall-timer')")
        client.accelerate()
        os.kill(stopped.pid, signal.SIGSTOP)
        os.waitpid(stopped.pid, os.WUNTRACED)
        done = smcctl("pause", "--pid", server.pid)
        os.kill(stopped.pid, signal.SIGCONT)
        return done

    def test_a_stopped_process_is_named_and_obeys_when_it_continues(self):
        server, client = self.pair()
        done = self.pause_while_stopped(server, client, stopped=server)
        self.assertEqual(done.returncode, 1)
        self.assertIn(f"pid {server.pid}: it is stopped, and has 1 connection", done.stderr)
        server.wait_for(lambda: server.connections()[0]["mode"] == "tcp", "the hand-back")
        self.assert_on_tcp(client)

    def test_a_stopped_peer_does_not_hold_it_up(self):
        server, client = self.pair()
        done = self.pause_while_stopped(server, client, stopped=client)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assert_on_tcp(client)

    def test_another_user_is_refused(self):
        server, client = self.pair()
        # In a user namespace of its own, smcctl has no rights over a process outside.
        done = smcctl("--user", artifacts.smcctl(), "pause", "-p", server.pid, program="unshare")
        self.assertEqual(done.returncode, 1)
        self.assertIn(f"pid {server.pid}: only its own user or root", done.stderr)
        client.accelerate()

    def test_bad_choices_change_nothing(self):
        server, plain = self.puppet(), self.puppet(flags=None)
        server("serve()")
        too_many = ",".join(map(str, range(1, 66)))
        for words, status, message in [
            ([], 2, "One of --pid, --port and --all"),
            (["--all", "--port", 1], 2, "excludes"),
            (["--pid", plain.pid], 1, "does not run smcsock"),
            (["--pid", 2**22], 1, "no such process"),
            (["--port", too_many], 1, "only 64 ports"),
        ]:
            done = smcctl("pause", *words)
            self.assertEqual(done.returncode, status)
            self.assertIn(message, done.stderr)
        self.assertEqual(server.stats()["paused_processes"], 0)


if __name__ == "__main__":
    ctl.main_alone()
