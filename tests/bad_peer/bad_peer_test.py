"""A mock peer misbehaves towards a preloaded victim, which also serves an honest bystander."""

import ctypes
import itertools
import mmap
import os
import random
import select
import signal
import socket
import struct
import subprocess
import sys
import time
import unittest
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tests.bad_peer import victim, wire
from tests.bad_peer.fuse import StuckFile
from tests.bad_peer.peer import MEMFD_NAME, Peer, memfd, ringer
from tests.support import artifacts, netns
from tests.support.processes import PATIENCE, Process, wait_until

SECRET = b"the bystander's secret."
LINE = SECRET * 200
STRANGER = 2
# Below the ephemeral ports, and never used twice.
PORTS = itertools.count(20000)

needs_second_uid = unittest.skipUnless(netns.has_second_uid(), "only a real root has a second uid")


@contextmanager
def as_user(uid):
    """Sockets that are made, and channels that are opened, in this block belong to `uid`."""
    before = os.geteuid()
    os.seteuid(uid)
    try:
        yield
    finally:
        os.seteuid(before)


def new_channel():
    channel = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    channel.settimeout(PATIENCE)
    return channel


def offer(ports):
    listener = new_channel()
    listener.bind(wire.offer_name(ports))
    listener.listen()
    return listener


def probe(ports):
    channel = new_channel()
    wait_until(lambda: channel.connect_ex(wire.offer_name(ports)) == 0, "the victim's offer")
    return channel


def readable(sock, timeout=0):
    return bool(select.select([sock], [], [], timeout)[0])


def lingering_socket(stack):
    """Closing it blocks for an hour, since its peer reads nothing."""
    with socket.create_server((victim.HOST, 0)) as listener:
        sock = socket.create_connection(listener.getsockname())
        stack.enter_context(listener.accept()[0])
    with suppress(BlockingIOError):
        while sock.send(bytes(1 << 20), socket.MSG_DONTWAIT):
            pass
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 3600))
    return sock


class Program(Process):
    def __init__(self, *words):
        env = artifacts.preload_env(SMCSOCK_UPGRADE="eager", SMCSOCK_RING_SIZE="64KiB")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        super().__init__([sys.executable, "-S", victim.__file__, *words], env=env, **pipes)

    def __exit__(self, *_):
        super().__exit__()
        self.popen.stdin.close()
        self.popen.stdout.close()

    def ask(self, line=None):
        if line:
            self.popen.stdin.write(line + b"\n")
        answer = readable(self.popen.stdout, PATIENCE) and self.popen.stdout.readline()
        assert answer, f"no answer (exit status {self.popen.poll()}): {self.describe()}"
        return answer

    def proc(self, name):
        return Path(f"/proc/{self.pid}/{name}").read_text()

    def is_idle(self):
        clock = ctypes.c_int()
        assert ctypes.CDLL(None).clock_getcpuclockid(self.pid, ctypes.byref(clock)) == 0
        before = time.clock_gettime(clock.value)
        time.sleep(0.1)
        # A spinning thread that the machine keeps waiting is still shown as running.
        states = [self.proc(f"task/{t}/stat") for t in os.listdir(f"/proc/{self.pid}/task")]
        return time.clock_gettime(clock.value) - before < 0.005 and ") R " not in "".join(states)

    def tcp_sockets(self):
        found = 0
        for fd in Path(f"/proc/{self.pid}/fd").iterdir():
            with suppress(OSError):
                found += os.getxattr(fd, "system.sockprotoname") == b"TCP\0"
        return found


class Misbehaviours:
    """For either role. After each test, tearDown checks that the victim is none the worse."""

    def setUp(self):
        self.stack = ExitStack()
        self.addCleanup(self.stack.close)
        self.victim = self.stack.enter_context(Program(self.WAITS_IN))
        self.port = int(self.victim.ask())
        self.bystander = self.stack.enter_context(Program("bystander", self.port))
        self.check_accelerated(self.bystander)
        self.descriptors = self.count_descriptors()
        self.random = random.Random(self.id())
        self.peers = []
        self.theirs = self.stack.enter_context(ExitStack())

    def tearDown(self):
        self.check_accelerated(self.bystander)
        with Program("bystander", self.port) as newcomer:
            self.check_accelerated(newcomer)
        wait_until(self.victim_is_idle, "the victim to stop spinning")
        for peer in self.peers:
            while not peer.closed and readable(peer.channel):
                peer.listen()
            for seen in (*peer.heard, *(memory.bytes for memory in peer.memories)):
                self.assertEqual(seen.find(SECRET), -1)
        self.theirs.close()
        # Its listener and the bystander.
        wait_until(lambda: self.victim.tcp_sockets() == 2, "the victim to see its connections end")
        wait_until(lambda: MEMFD_NAME not in self.victim.proc("maps"), "our memory to be unmapped")
        # The bystander's group may have got its second link since.
        wait_until(lambda: self.count_descriptors() <= self.descriptors + 1, "descriptors to close")
        self.assertTrue(self.victim.running(), self.victim.describe())
        self.assertEqual(self.victim.stderr, "")

    def victim_is_idle(self):
        with suppress(FileNotFoundError, ProcessLookupError):  # A thread has just ended.
            return self.victim.is_idle()

    def count_descriptors(self):
        return len(os.listdir(f"/proc/{self.victim.pid}/fd"))

    def check_accelerated(self, bystander):
        def leaves_tcp():
            before = netns.lo_bytes()
            bystander.ask(LINE)
            return netns.lo_bytes() - before < len(LINE)

        # More than one try, since a loaded machine can stall any ring for a moment.
        wait_until(leaves_tcp, "a bystander to be accelerated")

    def keep(self, resource):
        return self.theirs.enter_context(resource)

    def meet(self, steps=len(Peer.STEPS)):
        ports = self.new_ports()
        peer = self.keep(Peer(*self.rendezvous(ports), ports, self.PEER_OPENS))
        self.peers.append(peer)
        return peer.proceed(steps)

    @contextmanager
    def victim_stopped(self):
        os.kill(self.victim.pid, signal.SIGSTOP)
        os.waitpid(self.victim.pid, os.WUNTRACED)
        yield
        os.kill(self.victim.pid, signal.SIGCONT)

    def pass_lingering(self, channel, message, count=1):
        """While the victim is stopped, so that its close is the last."""
        socks = [lingering_socket(self.theirs) for _ in range(count)]
        socket.send_fds(channel, [message], [sock.fileno() for sock in socks])
        for sock in socks:
            sock.close()

    def check_dropped(self, peer):
        peer.wait(lambda: peer.closed, "the victim to close the channel")

    def check_reset(self, peer):
        with self.assertRaises(ConnectionResetError):
            peer.tcp.recv(1)

    def check_ring_works(self, peer):
        peer.write_to_ring(b"r")
        self.assertEqual(peer.tcp.recv(1), b"r")

    def check_tcp_works(self, tcp):
        tcp.sendall(b"plain")
        self.assertEqual(tcp.recv(5, socket.MSG_WAITALL), b"plain")

    def test_honest_peer_is_served_through_both_rings(self):
        peer = self.meet()
        peer.let_victim_switch()
        peer.write_to_ring(b"hello")
        peer.wait(lambda: peer.ring[wire.PRODUCED] == 5, "the echo")
        self.assertEqual(peer.ring.bytes[wire.DATA : wire.DATA + 5], b"hello")

    def test_malformed_control_messages(self):
        page = self.keep(memfd(4096))
        region = wire.grant(wire.REGION, 1, 4096)
        bell = wire.grant(wire.DOORBELL, 1, 0)
        for name, messages in {
            "empty": [(b"",)],
            "too long": [(bytes(300),)],
            "short notice": [(wire.notice(wire.RELEASE)[:-1],)],
            "short ending": [(wire.notice(wire.ENDING),)],
            "short nudge": [(bytes([wire.NUDGE]),)],
            "second hello": [(wire.hello(),)],
            "two liveness words": [(bytes([wire.LIVENESS]), page)] * 2,
            "short grant": [(region[:-1], page)],
            "grant of a later layout": [(wire.grant(wire.REGION, 1, 4096, version=3), page)],
            "grant of no kind": [(wire.grant(9, 1, 4096), page)],
            "empty region": [(wire.grant(wire.REGION, 1, 0), page)],
            "huge region": [(wire.grant(wire.REGION, 1, 1 << 30), self.keep(memfd(1 << 30)))],
            "region beyond its file": [(wire.grant(wire.REGION, 1, 8192), page)],
            "region that can shrink": [(region, self.keep(memfd(4096, sealed=False)))],
            "region that is a socket": [(region, self.keep(new_channel()))],
            "one key twice": [(region, page)] * 2,
            "doorbell that is a file": [(bell, page)],
            "doorbell that is a Unix socket": [(bell, self.keep(socket.socket(socket.AF_UNIX)))],
            "doorbell of another program": [(bell, self.keep(ringer(port=os.getpid())))],
            "queue of three slots": [(wire.grant(wire.QUEUE, 1, 3), page)],
        }.items():
            with self.subTest(name):
                peer = self.meet(0)
                # An idle channel is closed too, but not this one, which has a Proposal.
                peer.greet()
                for message in messages:
                    peer.send(*message)
                self.check_dropped(peer)
                self.assertFalse(peer.clcs(wire.DECLINE), "it timed out instead")
                self.check_tcp_works(peer.tcp)

    def test_messages_of_a_later_release_are_ignored(self):
        peer = self.meet()
        peer.send(bytes([15, 1, 2]))
        peer.send(wire.notice(200))
        peer.send(wire.notice(wire.RELEASE, lease=99))
        peer.send_llc(wire.llc(99))
        self.check_ring_works(peer)

    def test_another_version_hears_only_hello(self):
        peer = self.meet(0)
        peer.send(wire.hello(version=wire.VERSION + 1))
        self.check_dropped(peer)
        self.assertEqual([(m[0], m[9]) for m in peer.heard], [(wire.HELLO, wire.VERSION)])
        self.check_tcp_works(peer.tcp)

    def test_victims_liveness_can_only_be_read(self):
        peer = self.meet()
        word = int.from_bytes(os.pread(peer.liveness.fileno(), 4, 0), sys.byteorder)
        self.assertEqual(self.victim.proc(f"task/{word}/comm"), "smcsock\n")
        with self.assertRaises(PermissionError):
            os.pwrite(peer.liveness.fileno(), wire.OWNER_DIED.to_bytes(4, sys.byteorder), 0)

    def test_liveness_that_could_fault_is_not_mapped(self):
        for file in memfd(0), memfd(4096), memfd(4096, sealed=False), new_channel():
            peer = self.meet(1)
            peer.send(bytes([wire.LIVENESS]), self.keep(file))
            for step in Peer.STEPS[1:]:
                step(peer)
            self.check_ring_works(peer)
            self.assertNotIn(f" {os.fstat(file.fileno()).st_ino} ", self.victim.proc("maps"))

    def test_malformed_clc(self):
        for name, (at, value) in {
            "first eye catcher": (0, 0),
            "type": (4, 9),
            "length": (6, 200),
            "version": (7, 0x28),
            "element": (45, 2),
            "token of 0": (49, 0),
            "impossible ring size": (50, 0xF5),
            "larger ring than was asked for": (50, 0x45),
            "MTU": (50, 0x20),
            "address in no region": (52, 1),
            "misaligned ring": (59, 1),
            "last eye catcher": (67, 0),
        }.items():
            with self.subTest(name):
                peer = self.meet(1)
                peer.ring = peer.map(memfd(2 * wire.RING_SIZE))  # Room to be misaligned in.
                peer.name_terms(lambda message: wire.patch(message, wire.CLC_AT + at, value))
                self.check_dropped(peer)
                self.assertFalse(peer.notices(wire.NUDGE) + peer.clcs(wire.CONFIRM))
                self.check_tcp_works(peer.tcp)

    def test_malformed_llc_fails_the_link(self):
        test = wire.llc(wire.TEST_LINK)
        for name, (message, faults) in {
            "confirmed twice": (wire.confirm_link(77, 0), {}),
            "short": (test, {"length": 10}),
            "longer than a slot": (test, {"length": 255}),
            "credit that was never used": (test, {"extra_credit": 5000}),
        }.items():
            with self.subTest(name):
                peer = self.meet()
                peer.send_llc(message, **faults)
                peer.wait(lambda: peer.closed or peer.notices(wire.SHUTDOWN), "the link to fail")

    def test_random_llc(self):
        for kind in range(12):
            peer = self.meet()
            for _ in range(100):
                body = self.random.randbytes(40)
                peer.send_llc(wire.llc(kind, self.random.randrange(256), body))
                peer.listen()
            peer.send_llc(wire.llc(wire.TEST_LINK, 0, b"last"))
            peer.wait(
                lambda: peer.closed
                or peer.notices(wire.SHUTDOWN)
                or any(reply[4:8] == b"last" for reply in peer.llcs(wire.TEST_LINK)),
                "an answer, or the link to fail",
            )

    def test_impossible_cursors_reset(self):
        for name, cursors in {
            "more than the ring holds": {"producer": (1, 1)},
            "producer beyond the ring": {"producer": (0, wire.RING_SIZE)},
            "consumed what was never sent": {"consumer": (0, 1)},
            "consumer beyond the ring": {"consumer": (0xFFFF0000, 0xFFFFFFFF)},
        }.items():
            with self.subTest(name):
                peer = self.meet()
                peer.post(wire.cdc(peer.theirs.token, **cursors))
                peer.send(wire.notice(wire.SWITCHED))
                self.check_reset(peer)

    def test_cdc_for_other_tokens_is_ignored(self):
        peer = self.meet()
        # The bystander's token is the same as ours or next to it, but on another link.
        for distance in (-65536, -1, 1, 2, 65535, 65536, 1 << 31):
            peer.post(wire.cdc(peer.theirs.token + distance, (1, 1), (1, 1)))
        self.check_ring_works(peer)

    def test_impossible_end_resets(self):
        peer = self.meet()
        # In this order, since the second alone would end an empty ring properly.
        peer.their_ring[wire.END] = 1 << 62
        peer.their_ring[wire.RESEND_FROM] = 1
        peer.write_to_ring(b"")
        self.check_reset(peer)

    def test_scribbling(self):
        for fill in (bytes, lambda size: b"\xff" * size, *[self.random.randbytes] * 3):
            peer = self.meet()
            peer.let_victim_switch()
            peer.write_to_ring(bytes(30000))
            peer.wait(lambda: peer.ring[wire.PRODUCED], "the echo to begin")
            for _ in range(20):
                for memory in peer.memories:
                    memory.bytes[:] = fill(len(memory.bytes))
                peer.ring_bell()
                peer.send(wire.notice(wire.SWITCHED))
                self.bystander.ask(SECRET)

    def test_scribbling_on_one_word(self):
        for at, value in itertools.product(wire.HEADER_WORDS, (1 << 20, (1 << 64) - 1)):
            peer = self.meet()
            peer.let_victim_switch()
            peer.write_to_ring(b"before")
            peer.ring[at] = peer.their_ring[at] = value
            peer.post(wire.patch(wire.cdc(0), 27, 1))  # Scan your rings.
            peer.write_to_ring(b"after")

    def test_hiding_that_the_victim_sleeps(self):
        peer = self.meet()
        self.check_ring_works(peer)
        wait_until(self.victim_is_idle, "the victim to sleep")
        peer.their_ring[wire.INTEREST] = 0
        peer.tcp.close()
        wait_until(lambda: self.victim.tcp_sockets() == 2, "the victim to see the end")

    def test_moving_a_cursor_back_and_forth_keeps_no_lease(self):
        peer = self.meet()
        peer.let_victim_switch()
        peer.write_to_ring(bytes(100))
        peer.wait(lambda: peer.ring[wire.PRODUCED] == 100, "the echo")

        def ended():
            peer.ring[wire.CONSUMED] = self.random.randrange(1, 20)
            peer.their_ring[wire.TCP_READ] = self.random.randrange(peer.tcp_sent)
            return peer.notices(wire.ENDING)

        peer.wait(ended, "the victim to hand back")

    def test_flood_of_changes_does_not_hold_the_others_up(self):
        peer = self.meet()
        self.check_ring_works(peer)
        change = wire.cdc(peer.theirs.token, (0, peer.produced))
        self.bystander.popen.stdin.write(SECRET + b"\n")

        def served():
            for _ in range(wire.DEPTH // 4):
                if peer.has_room_to_post():
                    peer.post(change)
            return readable(self.bystander.popen.stdout)

        deadline = time.monotonic() + PATIENCE
        while not served():
            self.assertLess(time.monotonic(), deadline)
        self.bystander.ask()

    def test_passing_a_file_that_cannot_be_closed(self):
        with StuckFile() as file:
            try:
                file.open()
            except OSError as error:
                self.skipTest(f"cannot mount FUSE: {error}")
            peer = self.meet()
            peer.send(wire.grant(wire.REGION, 100, 4096), file)
            wait_until(lambda: file.closes_held, "the victim to close the file")
            self.check_dropped(peer)
            self.check_tcp_works(peer.tcp)
            with Program("bystander", self.port) as newcomer:
                self.check_accelerated(newcomer)

    def test_ring_that_starts_beyond_the_stream(self):
        peer = self.meet(4)
        peer.tcp_sent += 1000
        peer.switch()
        peer.write_to_ring(b"out of reach")

    def test_ring_that_has_bytes_but_no_start(self):
        peer = self.meet(4)
        peer.write_to_ring(b"from nowhere")
        self.check_reset(peer)

    def test_shrinking(self):
        peer = self.meet()
        self.check_ring_works(peer)
        for memory in peer.memories:
            with self.assertRaises(PermissionError):
                memory.file.truncate(0)
            memory.bytes.madvise(mmap.MADV_REMOVE)  # Seals do not stop a hole being punched.
        peer.write_to_ring(b"after")

    def test_granting_without_end(self):
        peer = self.meet()
        page = self.keep(memfd(4096))
        for key in range(100, 3100):
            peer.send(wire.grant(wire.REGION, key, 4096), page)
        peer.send_llc(wire.llc(wire.TEST_LINK))
        peer.wait(lambda: peer.llcs(wire.TEST_LINK), "the victim to catch up")
        self.assertLess(self.victim.proc("maps").count(MEMFD_NAME), 300)

    def test_passing_descriptors_to_a_doorbell(self):
        peer = self.meet()
        with self.assertRaisesRegex(OSError, "Invalid argument"):
            socket.send_fds(peer.their_ringer, [b"x"], [peer.ring.file.fileno()])

    def test_passing_sockets_that_linger(self):
        later, malformed = bytes([15, 1, 2]), bytes([wire.NUDGE])
        peer = self.meet()
        with self.victim_stopped():
            self.pass_lingering(peer.channel, later)
            self.pass_lingering(peer.channel, later, count=3)
            peer.send(malformed)
            self.pass_lingering(peer.channel, later)  # Unread when the channel closes.
        self.check_dropped(peer)

    def test_never_answering(self):
        silent = [self.meet(steps) for steps in range(3)]
        unreleasing = self.meet()
        # Closes the connection, but not the channel.
        unreleasing.tcp.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        unreleasing.tcp.close()
        for peer in silent:
            self.check_tcp_works(peer.tcp)
        for peer in (*silent[:2], unreleasing):
            self.check_dropped(peer)
        silent[2].wait(lambda: silent[2].notices(wire.SHUTDOWN), "the unconfirmed link to fail")
        for peer in silent:
            self.check_tcp_works(peer.tcp)


class VictimAccepts(Misbehaviours, unittest.TestCase):
    PEER_OPENS = True
    WAITS_IN = "epoll"

    def new_ports(self):
        return next(PORTS), self.port

    def connect(self, ports):
        here, there = ((victim.HOST, port) for port in ports)
        return self.keep(socket.create_connection(there, PATIENCE, here))

    def rendezvous(self, ports):
        with offer(ports) as listener:
            return self.connect(ports), listener.accept()[0]

    def test_one_connection_gets_one_ring(self):
        peer = self.meet(1)
        for lease in range(2, 50):
            peer.send(wire.proposal(peer.ports, lease, code=10))
        peer.wait(lambda: len(peer.clcs(wire.DECLINE)) >= 48, "the rest to be declined")
        # The first Proposal has not timed out, so nor did these.
        self.assertEqual(wire.number(peer.clcs(wire.DECLINE)[0], 1, 8), 2)

    def test_one_connection_gets_few_channels(self):
        ports = self.new_ports()
        listener = self.keep(offer(ports))
        tcp = self.connect(ports)
        channels = []
        while len(channels) < 8:
            self.check_tcp_works(tcp)
            if readable(listener, 0.001):
                channels.append(self.keep(listener.accept()[0]))
        greeted = [channel for channel in channels if channel.recv(256)]
        self.assertLessEqual(sum(not readable(channel) for channel in greeted), 4)

    def test_asking_without_reading(self):
        peer = self.meet()
        with self.assertRaises(ConnectionError):
            for _ in range(20000):
                peer.channel.send(wire.proposal((1, 1), lease=2))

    @needs_second_uid
    def test_stranger_takes_the_name_first(self):
        ports = self.new_ports()
        with as_user(STRANGER):
            listener = self.keep(offer(ports))
        tcp = self.connect(ports)
        self.assertEqual(self.keep(listener.accept()[0]).recv(256), b"")
        self.check_tcp_works(tcp)

    @needs_second_uid
    def test_stranger_proposes_the_connection_of_another_user(self):
        ports = self.new_ports()
        tcp = self.connect(ports)
        self.check_tcp_works(tcp)
        with as_user(STRANGER):
            peer = self.meet()
        peer.send(wire.proposal(ports, lease=2))
        decline = peer.wait(lambda: peer.clcs(wire.DECLINE), "a Decline")[0]
        self.assertEqual(decline[wire.CLC_AT + 19], wire.REASON_PEER_UID)
        self.check_tcp_works(tcp)


class VictimOpens(Misbehaviours, unittest.TestCase):
    PEER_OPENS = False
    WAITS_IN = "threads"

    def new_ports(self):
        return next(PORTS), next(PORTS)

    def connect(self, ports):
        with socket.create_server((victim.HOST, ports[1])) as listener:
            self.victim.ask(b"%d %d" % ports)
            return self.keep(listener.accept()[0])

    def rendezvous(self, ports):
        return self.connect(ports), probe(ports)

    @needs_second_uid
    def test_stranger_takes_the_name_first(self):
        ports = self.new_ports()
        with as_user(STRANGER):
            listener = self.keep(offer(ports))
        tcp = self.connect(ports)
        for _ in range(100):
            self.check_tcp_works(tcp)
        self.assertFalse(readable(listener))

    def test_lingering_socket_in_a_channel_that_is_never_accepted(self):
        ports = self.new_ports()
        tcp = self.connect(ports)
        wait_until(lambda: wire.offer_name(ports)[1:] in self.victim.proc("net/unix"), "an offer")
        with self.victim_stopped():
            self.keep(probe(ports))
            self.pass_lingering(self.keep(probe(ports)), b"x")
        self.check_tcp_works(tcp)

    @needs_second_uid
    def test_stranger_answers_the_offer_first(self):
        ports = self.new_ports()
        tcp = self.connect(ports)
        with as_user(STRANGER):
            channel = self.keep(probe(ports))
        with suppress(ConnectionError):
            channel.send(wire.hello())
            self.assertEqual(channel.recv(256), b"")
        # The offer still stands for the connection's owner.
        self.check_ring_works(self.keep(Peer(tcp, probe(ports), ports, False)).proceed())


if __name__ == "__main__":
    netns.enter()
    unittest.main(verbosity=2)
