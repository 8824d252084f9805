"""The same random calls on two connections: one without the library, one with it.

Only what TCP promises is compared. Delivery may take a moment, so a call that depends on it comes
after both worlds show every byte that was sent. How much a full socket holds is not compared, and
the library may report an edge too many but never one too few.

Either end may be stopped or killed. Only two outcomes may then differ from TCP's, and in both the
reader gets a reset, never an early end: see Episode.pass_on and Episode.kill.
"""

import os
import random
import select
import signal
import socket
import struct
import time
from collections import Counter
from contextlib import contextmanager, nullcontext, suppress

import calls
import surface
from harness import (
    BURST, CHECKING, KB, LOOPBACK, MAPPED, MB, MESSAGE, PATIENCE, End, Failure, Peer, Program,
    accelerated_between, case, leaves_bytes_unread, libc, loopback_bytes, note, parameter,
)  # fmt: skip

STRAY_BYTES = 700  # Late ACKs and keep-alive probes can put this much on lo during a send.
HAS_IPV6 = os.path.exists("/proc/net/if_inet6")
READ_OPTIONS = "SO_RCVLOWAT", "SO_PEEK_OFF", "TCP_INQ"  # They change most, and so come up most.
NOT_IDLE = 0.5  # After a longer silence, in seconds, the library may give its rings back.


class Episode:
    """The life of one connection in each world. Sides are 0 and 1."""

    def __init__(self, seed, worlds, backlog, stalls, tally):
        self.random = random.Random(seed)
        self.kernel, self.library = self.worlds = worlds
        self.backlog = backlog  # The most unread bytes that TCP is sure to deliver.
        self.stalls = stalls  # Whether the stall timer may hand back at any moment.
        self.on_rings = False  # Whether the library has no cause to use TCP.
        self.last_send = time.monotonic()
        self.tally = tally
        self.history = []
        self.unread = [0, 0]
        self.shut = [False, False]
        self.edge_due = [False, False]
        self.stopped_side = None
        self.explores = self.random.random() < 0.5
        self.rearmable = ("edge", "oneshot") if self.random.random() < 0.3 else ("edge",)

    def run(self):
        server = self.random.randrange(2)
        host = "::1" if HAS_IPV6 and self.explores and self.random.random() < 0.3 else LOOPBACK
        for world in self.worlds:
            world[1 - server].dial(world[server].listen(host), host)
            world[server].accept()
        for side in range(2):
            self.both(side, calls.start)
            self.both(side, calls.join_sets, ("level", "readable", "edge"))
        if self.random.random() < 0.85:
            accelerated_between(*self.library)
            self.last_send = time.monotonic()
            self.on_rings = CHECKING and not self.stalls and "oneshot" not in self.rearmable
        # A one-shot that is seldom armed again keeps a socket on TCP, so most episodes have none.
        for side in range(2):
            self.both(side, calls.join_sets, self.rearmable[1:])
        # Much of the surface keeps a socket on TCP for good, so half of the episodes leave it out.
        steps, weights = zip(*(STEPS | SURFACE if self.explores else STEPS).items())
        for step in self.random.choices(steps, weights, k=self.random.randrange(80)):
            self.on_rings &= step not in DISTURBING
            step(self, self.random.randrange(2))
            self.tally["steps"] += 1
        [ending] = self.random.choices(list(ENDINGS), ENDINGS.values())
        ending(self, self.random.randrange(2))
        for side in range(2):
            self.both(side, calls.finish)

    # Comparing

    def each(self, side, function, *args):
        self.history.append(f"{side}.{function.__name__}{args}")
        return [world[side].call(calls.outcome, function, *args) for world in self.worlds]

    def agree(self, kernel, library):
        if kernel != library:
            raise Failure(f"TCP gave {kernel}, the library {library}")
        return kernel

    def both(self, side, function, *args):
        return self.agree(*self.each(side, function, *args))

    def settle(self, side):
        """Waits until everything sent to this side has arrived, and both worlds look alike."""
        self.history.append(f"{side}.settle")
        deadline = time.monotonic() + PATIENCE
        while True:
            kernel, library = [world[side].call(calls.observe) for world in self.worlds]
            arrived = kernel[0], bool(kernel[1] & select.POLLRDHUP)
            if kernel == library and arrived == (self.unread[side], self.shut[1 - side]):
                return
            if time.monotonic() > deadline:
                self.agree(kernel, library)
                raise Failure(f"TCP shows {kernel}, which this test does not expect")
            time.sleep(0.002)

    def size(self, most):
        return self.random.randint(1, min(most, self.random.choice((8, 600, 5000, 40_000, most))))

    def perhaps_in_child(self, *call):
        if self.random.random() >= 0.02:
            return call
        self.on_rings = False
        return calls.in_child, *call

    # Stopping and killing

    def pids(self, side):
        """They change whenever an end leaves its socket to a child."""
        return [world[side].call(calls.own_pid) for world in self.worlds]

    def suspend(self, side):
        self.history.append(f"{side}.stop")
        self.tally["stops"] += 1
        pids = self.pids(side)
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
            os.waitid(os.P_PID, pid, os.WSTOPPED)
        return pids

    @contextmanager
    def stopped(self, side):
        pids, self.stopped_side = self.suspend(side), side
        yield
        self.history.append(f"{side}.continue")
        for pid in pids:
            os.kill(pid, signal.SIGCONT)
        self.stopped_side = None

    def perhaps_stopped(self, side):
        return self.stopped(side) if self.random.random() < 0.3 else nullcontext()

    def work_alone(self, side):
        """Steps that need nothing of the other side. One that waits for it takes too long."""
        steps, weights = zip(*(ALONE | SURFACE_ALONE if self.explores else ALONE).items())
        for step in self.random.choices(steps, weights, k=self.random.randrange(8)):
            start = time.monotonic()
            step(self, side)
            if (elapsed := time.monotonic() - start) > PATIENCE * 0.8:
                raise Failure(f"{step.__name__} took {elapsed:.1f} s beside a stopped peer")

    def replace(self, side, pids):
        """Kills this side's processes, and starts others for the next episode."""
        self.history.append(f"{side}.kill")
        self.tally["kills"] += 1
        for world, pid in zip(self.worlds, pids):
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
            Program.started.remove(world[side])
            world[side].control.close()
            # Its first process may be long gone, and its pid in use again.
            world[side].process.returncode = -signal.SIGKILL
            world[side] = Peer(plain=world is self.kernel)

    # Steps

    def send(self, side):
        if (room := self.backlog - self.unread[1 - side]) <= 0:
            return
        how = self.random.choices(list(calls.SENDERS), (20, 20, 20, 20, 10, 10))[0]
        call = self.perhaps_in_child(calls.send, how, self.size(room))
        self.history.append(f"{side}.send{call[-2:]}{' in a child' * (len(call) > 3)}")
        kernel = self.kernel[side].call(calls.outcome, *call)
        before = loopback_bytes()
        count = self.agree(kernel, self.library[side].call(calls.outcome, *call))
        self.on_rings &= time.monotonic() - self.last_send < NOT_IDLE
        if isinstance(count, int):
            self.last_send = time.monotonic()
            if count > STRAY_BYTES:
                self.count_send(on_ring=loopback_bytes() - before < count)
            self.unread[1 - side] += count
            self.edge_due[1 - side] = True

    def count_send(self, on_ring):
        if self.on_rings and not on_ring:
            raise Failure("a send went through TCP without a cause")
        self.tally["large sends"] += 1
        self.tally["of them on rings"] += on_ring
        self.tally["that had to be"] += self.on_rings

    def receive(self, side):
        self.settle(side)
        how, size = self.random.choice(list(calls.RECEIVERS)), self.size(self.backlog)
        ready = self.shut[1 - side] or self.unread[side] >= (size if how == "waitall" else 1)
        blocking = ready and self.random.random() < 0.5
        count = self.both(side, *self.perhaps_in_child(calls.receive, how, size, blocking))
        if isinstance(count, int) and how != "peek":
            self.unread[side] -= count

    def catch_up(self, side):
        self.both(side, End.expect, self.unread[side])
        self.unread[side] = 0

    def wake(self, side):
        """Sends to a side that is waiting, perhaps just after a hand-back."""
        if self.shut[1 - side]:
            return
        self.catch_up(side)
        how, delay = self.random.choice(list(calls.WAITS)), self.random.choice((0, 0, 0.003))
        disturb = self.random.random() < 0.1
        self.on_rings &= not disturb
        self.history.append(f"{side}.wake{how, delay, disturb}")
        results = []
        for world in self.worlds:
            world[side].start(calls.wait, how)
            time.sleep(delay)
            if disturb:
                world[1 - side].call(calls.fault, "hand-back")
            world[1 - side].send(100)
            results.append(world[side].finish())
        self.agree(*results)
        self.unread[side], self.edge_due[side] = 100, True

    def stream(self, side):
        if self.shut[side]:
            return
        size, unread = self.size(2 * MB), self.unread[1 - side]
        self.history.append(f"{side}.stream({size})")
        for world in self.worlds:
            with world[1 - side].doing(End.expect, unread + size):
                world[side].send(size)
        self.unread[1 - side] = 0

    def fill(self, side):
        """What a non-blocking writer got rid of arrives, whatever happens next."""
        if self.shut[side]:
            return
        disturb = self.random.choice((None, side, 1 - side))
        self.history.append(f"{side}.fill({disturb})")
        for world in self.worlds:
            total = world[side].fill()
            if disturb is not None:
                world[disturb].call(calls.fault, "hand-back")
            world[1 - side].expect(self.unread[1 - side] + total)
        self.unread[1 - side] = 0

    def talk(self, side):
        """Enough traffic to earn another upgrade."""
        if any(self.shut):
            return
        for each in range(2):
            self.catch_up(each)
        self.history.append(f"{side}.talk")
        for world in self.worlds:
            with world[1 - side].doing(End.answer, 2 * BURST, MESSAGE):
                world[side].ask(2 * BURST, MESSAGE)

    def edge(self, side):
        self.settle(side)
        kernel, library = self.each(side, calls.events, "edge")
        if kernel and self.edge_due[side]:
            self.agree(kernel, library or self.library[side].call(calls.events, "edge", PATIENCE))
        self.edge_due[side] = False

    def oneshot(self, side):
        if "oneshot" in self.rearmable:
            self.settle(side)
            self.both(side, calls.events, "oneshot")

    def rearm(self, side):
        name = self.random.choice(self.rearmable)
        self.both(side, calls.rearm, name)
        self.edge_due[side] |= name == "edge"

    def pause(self, _):
        seconds = self.random.choice((0.001, 0.001, 0.01, 0.01, 0.1, 0.15))
        self.history.append(f"pause({seconds})")
        time.sleep(seconds)

    def fault(self, side):
        self.both(side, calls.fault, self.random.choices(("hand-back", "qp-error"), (4, 1))[0])

    def renumber(self, side):
        self.both(side, calls.renumber, self.random.choices(("dup", "scm_rights"), (3, 1))[0])
        self.edge_due[side] = True

    def duplicate(self, side):
        self.both(side, calls.renumber, "dup")
        self.edge_due[side] = True

    def stop(self, side):
        with self.stopped(side):
            self.work_alone(1 - side)
        for each in range(2):
            self.settle(each)

    def fork(self, side):
        # On the RDMA transport, only the owner of a lease can hear where the peer's re-send starts.
        # So its exit is a reader that leaves the library, and needs the peer to be running.
        may_exit = MAPPED or self.stopped_side is None
        if self.random.random() < 0.7 or not may_exit:
            self.both(side, calls.in_child, calls.nothing)
        else:
            self.both(side, calls.leave, True)

    def resize(self, side):
        self.both(side, calls.set_send_buffer, self.random.choice((100 * KB, 200 * KB)))

    def shutdown(self, side):
        if self.shut[side] and self.stopped_side is not None:
            return
        self.settle(side)
        self.both(side, End.shutdown)
        self.edge_due[1 - side] |= not self.shut[side]
        self.shut[side] = True
        # Whether a second shutdown succeeds depends on the last ACK.
        for each in {0, 1} - {self.stopped_side}:
            self.settle(each)

    # The rest of the kernel's surface

    def bits(self, usual):
        """Some of the usual flags, and now and then any other."""
        flags = sum(int(flag) for flag in usual if self.random.random() < 0.3)
        return flags | (1 << self.random.randrange(31) if self.random.random() < 0.2 else 0)

    def alike(self, side, names, *call):
        """Compares the results, or for a value that varies only the errors."""
        results = self.each(side, *call)
        # TCP itself has no route from some options until its next packet, such as a delayed ACK.
        if results[0] == "ENOTCONN" and surface.matches(surface.NEEDS_ROUTE, names):
            return results
        varies = surface.matches(surface.VARYING, names)
        self.agree(*[None if varies and not isinstance(r, str) else r for r in results])
        return results

    def read_option(self, side):
        names, *option = self.random.choice(surface.options())
        self.settle(side)
        self.alike(side, names, calls.get_option, *option, self.random.choice((1, 4, 16, 256)))

    def under_option(self, side):
        """Sets an option, has some traffic, and sets it back."""
        names, *option = self.random.choice(surface.options())
        if self.random.random() < 0.7:
            names, *option = surface.option(self.random.choice(READ_OPTIONS))
        # It reads the stream in the kernel, so the reader leaves the library and needs the writer.
        if names == "TCP_ZEROCOPY_RECEIVE" and self.stopped_side is not None:
            return
        self.history.append(f"{side}.option({names})")
        self.settle(side)
        before = self.alike(side, names, calls.get_option, *option, 16)
        values = (0, 1, 1, 2, 100, 3000, -1)
        if surface.matches(surface.SIZES, names):
            values = (2 * MB,)
        elif "BINDTO" in names:
            values = (0, 1)  # Bound to any device but lo, it answers a late ACK with a reset.
        elif names == "SO_RCVLOWAT":
            values = values[:-1]  # The largest is half of the receive buffer, which varies.
        value = struct.pack("i12x", self.random.choice(values))[: self.random.choice((1, 4, 4, 16))]
        if self.both(side, calls.set_option, *option, value):
            return
        self.alike(side, names, calls.get_option, *option, 16)
        if not surface.matches(surface.OBSTRUCTIVE, names):
            for _ in range(self.random.randrange(8)):
                self.use_option(side, ample="TIMESTAMP" in names)
            self.alike(side, names, calls.get_option, *option, 16)
        if not isinstance(before[0], str) and not surface.matches(surface.SIZES, names):
            self.both(side, calls.set_option, *option, before[0])
        # The kernel gives no edge for less than the low-water mark.
        self.edge_due[side] = False

    def use_option(self, side, ample):
        choice = self.random.random()
        if choice < 0.55:
            self.receive_message(side, ample)
        elif choice < 0.65:
            self.both(side, calls.fault, "hand-back")
        elif self.stopped_side is None:
            self.send(1 - side)

    def receive_message(self, side, ample=False):
        self.settle(side)
        usual = socket.MSG_PEEK, socket.MSG_WAITALL, socket.MSG_TRUNC, socket.MSG_CMSG_CLOEXEC
        flags = self.bits(usual)
        # With a flag that we do not know, the reader leaves the library and needs the writer.
        if self.stopped_side is not None:
            flags &= sum(map(int, usual))
        size = self.size(self.backlog) if self.random.random() < 0.95 else 0
        room = 256 if ample else self.random.choice((0, 8, 16, 18, 20, 24, 256))
        result = self.both(side, calls.receive_message, size, flags, room)
        if not isinstance(result, str) and not flags & socket.MSG_PEEK:
            self.unread[side] -= result[0]

    def send_message(self, side):
        if (room := self.backlog - self.unread[1 - side]) <= 0:
            return
        flags = self.bits((socket.MSG_EOR, socket.MSG_DONTROUTE)) & ~int(socket.MSG_OOB)
        control = []
        if self.random.random() < 0.3:
            _, level, number = self.random.choice(surface.options())
            control = [(level, number, bytes(self.random.choice((0, 4, 12))))]
        count = self.both(side, calls.send_message, self.size(room), flags, control)
        if isinstance(count, int):
            self.unread[1 - side] += count
            self.edge_due[1 - side] = True
            self.settle(1 - side)

    def urgent(self, side):
        if self.shut[side]:
            return
        self.catch_up(1 - side)
        self.both(side, calls.send_urgent)
        self.both(1 - side, calls.receive_urgent)
        # Until a read has passed the mark, FIONREAD stops there.
        self.both(side, End.send, 1)
        self.both(1 - side, End.expect, 1)

    def ioctl(self, side):
        name, command = self.random.choice(surface.ioctls())
        self.settle(side)
        self.alike(side, name, calls.call_with_zeros, "ioctl", command)

    def fcntl(self, side):
        self.both(side, calls.call_with_zeros, "fcntl", self.random.choice(surface.fcntls()))

    def system_call(self, side):
        name = self.random.choice(surface.DESCRIPTOR_CALLS)
        self.history.append(f"{side}.{name}")
        self.settle(side)
        self.both(side, calls.system_call, surface.system_call(name))

    def raw_poll(self, side):
        self.settle(side)
        events = self.random.getrandbits(14) & self.random.getrandbits(14)
        self.both(side, calls.raw_poll, surface.system_call("ppoll"), events, 1_000_000)

    # Endings

    def before_ending(self, side):
        if self.random.random() < 0.6:
            self.catch_up(side)
        for each in range(2):
            self.settle(each)

    def close(self, side):
        self.before_ending(side)
        call = self.random.choice(((End.close,), (End.close,), (End.abort,), (calls.leave, False)))
        with self.perhaps_stopped(1 - side):
            self.both(side, *call)
        self.outlive(1 - side, reset=call == (End.abort,) or self.unread[side] > 0)

    def kill(self, side):
        other = 1 - side
        self.before_ending(side)
        if self.random.random() < 0.5:
            pids, self.stopped_side = self.suspend(side), side
            # TCP ends a dead process's connection by what it had been sent, so that is left alone.
            for step in self.random.choices(READING, k=self.random.randrange(4)):
                step(self, other)
        else:
            pids = self.pids(side)
            if not self.shut[side] and self.random.random() < 0.5:
                self.last_words(side)
        with self.perhaps_stopped(other):
            self.replace(side, pids)
        if MAPPED or not CHECKING:
            self.outlive(other, reset=self.unread[side] > 0)
        else:
            # On the RDMA transport nobody knows where the stream ended, but what landed is kept.
            self.both(other, calls.await_event, select.POLLRDHUP)
            self.same_or_reset(self.drain(other), least=self.unread[other])

    def last_words(self, side):
        """A write that nobody has seen arrive. It is not counted as unread."""
        if (room := self.backlog - self.unread[1 - side]) > 0:
            self.both(side, calls.send, "write", self.size(room))

    def pass_on(self, side):
        """The reader leaves the library, and its writer is dead and cannot send again."""
        other = 1 - side
        self.catch_up(other)
        for each in range(2):
            self.settle(each)
        self.replace(other, self.pids(other))
        self.both(side, calls.renumber, "scm_rights")
        self.same_or_reset(self.drain(side), least=0)

    def drain(self, side):
        """Reads to the end, perhaps after a call that must not matter."""
        step = self.random.choice((None, None, Episode.duplicate, Episode.fork))
        if step:
            step(self, side)
        call = (calls.in_child, calls.drain) if self.random.random() < 0.1 else (calls.drain,)
        return self.each(side, *call)

    def same_or_reset(self, results, least):
        kernel, library = results
        if library[1] != "ECONNRESET" or not least <= library[0] <= kernel[0]:
            self.agree(kernel, library)
        self.tally["excused resets"] += kernel != library

    def outlive(self, side, reset):
        self.both(side, calls.await_event, 0 if reset else select.POLLRDHUP)
        self.agree(*self.drain(side))
        for _ in range(2):
            self.both(side, calls.send, "send", 1)
            self.both(side, calls.await_event, 0)
        self.both(side, calls.take_error)


STEPS = {
    Episode.send: 30,
    Episode.receive: 25,
    Episode.settle: 5,
    Episode.wake: 6,
    Episode.edge: 6,
    Episode.oneshot: 4,
    Episode.rearm: 4,
    Episode.talk: 4,
    Episode.stream: 2,
    Episode.fill: 0.5,
    Episode.pause: 2,
    Episode.fault: 1.5,
    Episode.renumber: 1,
    Episode.fork: 1,
    Episode.resize: 0.3,
    Episode.shutdown: 0.7,
    Episode.stop: 2,
}
# What one side does while the other is stopped. Passing the socket would wait for the writer.
ALONE = {
    Episode.send: 10,
    Episode.receive: 10,
    Episode.edge: 2,
    Episode.rearm: 1,
    Episode.pause: 3,
    Episode.duplicate: 2,
    Episode.fork: 1,
    Episode.resize: 0.3,
    Episode.shutdown: 0.5,
}
SURFACE_ALONE = {
    Episode.under_option: 6,
    Episode.receive_message: 4,
    Episode.ioctl: 1,
    Episode.fcntl: 1,
    Episode.raw_poll: 1,
}
SURFACE = SURFACE_ALONE | {
    Episode.read_option: 3,
    Episode.send_message: 4,
    Episode.system_call: 2,
    Episode.urgent: 0.2,
}
READING = Episode.receive, Episode.pause, Episode.duplicate, Episode.fork
ENDINGS = {Episode.close: 14, Episode.kill: 5, Episode.pass_on: 1}
# After one of these, the library is free to use TCP.
DISTURBING = {
    Episode.stream, Episode.fill, Episode.fault, Episode.renumber, Episode.fork, Episode.resize,
    Episode.shutdown, Episode.stop, *SURFACE,
}  # fmt: skip


def enlarge_receive_buffers():
    """Returns how many unread bytes a socket can now be trusted to hold."""
    try:
        with open("/proc/sys/net/ipv4/tcp_rmem", "w") as setting:
            setting.write(f"4096 {4 * MB} {8 * MB}")
    except OSError:  # The setting belongs to the namespace, but may be read-only.
        return 16 * KB
    return 300 * KB


@case
@leaves_bytes_unread
def random_calls():
    """Bytes, errors and readiness are those of kernel TCP, also with much left unread."""
    compare(backlog=enlarge_receive_buffers(), stalls=True)


@case
def without_stalls():
    """So they are without the stall timer, and every send uses a ring unless it has cause not to."""
    # Without the timer a full ring stays full, so what is left unread must fit in the smallest.
    compare(backlog=4 * KB, stalls=False)


def report_hang(*_):
    raise Failure("the episode hangs")


def compare(backlog, stalls):
    signal.signal(signal.SIGALRM, report_hang)
    # A tail loss probe would put the kernel world's last send on lo again, during the library's.
    with suppress(OSError), open("/proc/sys/net/ipv4/tcp_early_retrans", "w") as setting:
        setting.write("0")
    pr_set_child_subreaper = 36
    libc.prctl(pr_set_child_subreaper, 1)  # Adopts the children of ends that exit.
    tally = Counter()
    worlds = [Peer(plain=True), Peer(plain=True)], [Peer(), Peer()]
    seed, deadline = parameter("seed"), time.monotonic() + parameter("seconds")
    while time.monotonic() < deadline or tally["episodes"] < 20:
        episode = Episode(seed + tally["episodes"], worlds, backlog, stalls, tally)
        signal.alarm(int(6 * PATIENCE))
        try:
            episode.run()
        except Exception as error:
            print(*episode.history, sep="\n", flush=True)
            error.add_note(f"[repeat with --seed {seed + tally['episodes']}]")
            raise
        tally["episodes"] += 1
        with suppress(ChildProcessError):
            while (status := os.waitpid(-1, os.WNOHANG))[0]:
                assert status[1] == 0, f"an end exited with wait status {status[1]}"
    signal.alarm(0)
    note(", ".join(f"{count} {name}" for name, count in tally.items() if count))
    assert not CHECKING or tally["of them on rings"], "no send used a ring"
