"""What cases are written with: the two ends of a connection, other processes, and checks."""

from __future__ import annotations

import copy
import ctypes
import errno
import faulthandler
import fcntl
import importlib
import mmap
import os
import pickle
import select
import signal
import socket
import struct
import subprocess
import sys
import termios
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NoReturn

KB = 1024
MB = 1024 * KB
SOON = 0.03  # Long enough for a waiter to fall asleep, too short to count as a stall.
STALL = 0.25  # Long enough for unread bytes to count as stalled.
SLOWDOWN = int(os.environ.get("SCENARIO_SLOWDOWN", 1))  # Above 1 under a sanitizer.
PATIENCE = 5.0 * SLOWDOWN  # For things that must happen.
CHECKING = bool(os.environ.get("SCENARIO_CHECK_ACCELERATION"))
# False on the RDMA transport, where a killed process may end its streams with a reset.
MAPPED = os.environ.get("SMCSOCK_MAP_RINGS") != "off"
SPARES = bool(os.environ.get("SCENARIO_SPARES"))  # connect() gives a spare lease.
LOOPBACK = "127.0.0.1"
# With --two-namespaces, a process in the case's network namespace, and one in its programs'.
NAMESPACES = os.environ.get("SCENARIO_NAMESPACES", "").split()
PYTHON = [sys.executable, "-BPSc"]
NOTE = "note: "  # Starts a line of output that the runner shows.
STALLED = "the reader stopped reading"  # How the library logs the reason `stalled`.
PROBE_AND_ACK = 104  # The bytes that one keep-alive probe puts on lo.
SKIPPED = 77  # An exit status; also in check.h.

# These four are also in check.h.
MESSAGE = 2 * KB
BURST = 16
SERVER_ORIGIN = 30011
PERIOD = bytes(low ^ high for high in range(241) for low in range(251))

CASES: dict[str, Callable[[], None]] = {}
STALLING: set[Callable[[], None]] = set()
TIME_LIMITS: dict[Callable[[], None], float] = {}  # Seconds, where the suite's limit is not apt.
libc = ctypes.CDLL(None, use_errno=True)  # Resolves symbols as a program does: preload first.


def case(function: Callable[[], None]) -> Callable[[], None]:
    """Registers a case. Its docstring says what TCP promises."""
    CASES[f"{function.__module__}.{function.__name__}"] = function
    return function


def leaves_bytes_unread(function: Callable[[], None]) -> Callable[[], None]:
    """Marks a case, below @case, whose reader pauses on purpose. Only these get the stall timer."""
    STALLING.add(function)
    return function


def parameter(name: str) -> int:
    """A number that the runner passed on from its command line."""
    return int(os.environ[f"SCENARIO_{name.upper()}"])


def note(text: str) -> None:
    """Puts text beside the case's verdict."""
    print(NOTE + text, flush=True)


def skip(reason: str) -> NoReturn:
    note(reason)
    os._exit(SKIPPED)


def needs_library() -> None:
    """For cases about the library itself, which kernel TCP has no answer to."""
    if not CHECKING:
        skip("needs --preload, with the acceleration check")


# Checks


class Failure(Exception):
    """The program saw something that it would not see on TCP."""


def equal(actual: object, wanted: object) -> None:
    if actual != wanted:
        raise Failure(f"got {actual!r:.80}, wanted {wanted!r:.80}")


@contextmanager
def fails(*codes: int) -> Iterator[None]:
    """The block must fail with one of these errno values."""
    try:
        yield
    except OSError as error:
        if error.errno not in codes:
            raise
    else:
        raise Failure(f"succeeded, wanted {' or '.join(errno.errorcode[c] for c in codes)}")


@contextmanager
def lasts(seconds: float) -> Iterator[None]:
    """The block must wait about this long: at most a clock tick less or a second more."""
    start = time.monotonic()
    yield
    elapsed = time.monotonic() - start
    if not seconds - 0.011 <= elapsed <= seconds + SLOWDOWN:
        raise Failure(f"took {elapsed:.3f} s, wanted {seconds} s")


@contextmanager
def variant(name: object) -> Iterator[None]:
    """Says in a failure which of several variants the block was trying."""
    try:
        yield
    except Exception as error:
        error.add_note(f"[{name}]")
        raise


def eventually(probe: Callable[[], object], wanted: object) -> None:
    deadline = time.monotonic() + PATIENCE
    while (actual := probe()) != wanted and time.monotonic() < deadline:
        time.sleep(0.001)
    equal(actual, wanted)


@contextmanager
def woken(timeout: float = PATIENCE) -> Iterator[None]:
    """The wait in the block must end before its timeout, at which it would look once more."""
    start = time.monotonic()
    yield
    if time.monotonic() - start >= timeout:
        raise Failure(f"not woken within {timeout:g} s")


def poll(file: Any, events: int, timeout: float = PATIENCE) -> int:
    """Returns what poll() reports for one descriptor."""
    poller = select.poll()
    poller.register(file, events)
    with woken(max(timeout, PATIENCE)):
        return sum(revents for _, revents in poller.poll(timeout * 1000))


def watch(file: Any, events: int) -> select.epoll:
    epoll = select.epoll()
    epoll.register(file, events)
    return epoll


def expect_event(epoll: select.epoll, file: Any, events: int) -> None:
    with woken():
        equal(epoll.poll(PATIENCE), [(file.fileno(), events)])


def describe_status(status: int) -> str:
    return f"killed by {signal.Signals(-status).name}" if status < 0 else f"exit status {status}"


# One end of a connection


def pattern(offset: int, size: int) -> bytes:
    """The bytes that belong at this position of a stream."""
    start = offset % len(PERIOD)
    return (PERIOD * ((start + size) // len(PERIOD) + 1))[start : start + size]


class End:
    """A TCP socket that sends the pattern and checks that it receives the pattern.

    The two stream positions live in shared memory, so aliases and forked children keep count
    together.
    """

    sock: socket.socket
    listener: socket.socket
    others: list[End]  # In a peer of connect_many().

    def __init__(self) -> None:
        positions = mmap.mmap(-1, 16)
        self.sent = ctypes.c_uint64.from_buffer(positions, 0)
        self.received = ctypes.c_uint64.from_buffer(positions, 8)

    def fileno(self) -> int:
        return self.sock.fileno()

    def alias(self, fd: int) -> End:
        """The same end, reached through another descriptor."""
        other = copy.copy(self)
        other.sock = socket.socket(fileno=fd)
        return other

    def listen(self, host: str = LOOPBACK, buffers: int = 0) -> int:
        self.listener = new_socket(host, buffers)
        self.listener.bind((host, 0))
        self.listener.listen(256)
        return self.listener.getsockname()[1]

    def accept(self, listener: socket.socket | None = None) -> None:
        self.sock = (listener or self.listener).accept()[0]
        self.sent.value = SERVER_ORIGIN

    def dial(self, port: int, host: str = LOOPBACK, buffers: int = 0) -> None:
        self.sock = new_socket(host, buffers)
        self.sock.connect((host, port))
        self.received.value = SERVER_ORIGIN

    def positions(self) -> tuple[int, int]:
        return self.sent.value, self.received.value

    def take(self, size: int) -> bytes:
        """The next bytes to send, for a caller that sends all of them itself."""
        self.sent.value += size
        return pattern(self.sent.value - size, size)

    def send(self, size: int, flags: int = 0) -> None:
        """One blocking send(), which must accept everything."""
        equal(self.send_some(size, flags), size)

    def send_some(self, size: int, flags: int = 0) -> int:
        count = self.sock.send(pattern(self.sent.value, size), flags)
        self.sent.value += count
        return count

    def fill(self, settle: float = 0) -> int:
        """Sends until the socket has been full for `settle` seconds. Returns the bytes taken."""
        total = 0
        while total < 64 * MB:
            try:
                total += self.send_some(60_000, socket.MSG_DONTWAIT)
            except BlockingIOError:
                if not settle or not poll(self, select.POLLOUT, settle):
                    return total
        raise Failure("no backpressure after 64 MB")

    def check(self, data: bytes, size: int | None = None, *, peeked: bool = False) -> None:
        """Verifies bytes that the caller received itself."""
        if size is not None:
            equal(len(data), size)
        wanted = pattern(self.received.value, len(data))
        if data != wanted:
            index = next(i for i, (a, b) in enumerate(zip(data, wanted)) if a != b)
            raise Failure(f"wrong byte {index} of {len(data)} at position {self.received.value}")
        if not peeked:
            self.received.value += len(data)

    def read(self, size: int) -> bytes:
        """Receives exactly this many bytes, unchecked."""
        data = bytearray()
        while len(data) < size:
            chunk = self.sock.recv(min(size - len(data), 256 * KB))
            if not chunk:
                raise Failure(f"end of stream after {len(data)} of {size} bytes")
            data += chunk
        return bytes(data)

    def expect(self, size: int) -> None:
        self.check(self.read(size))

    def expect_eof(self) -> None:
        equal(self.sock.recv(64), b"")

    def drain(self, flags: int = 0) -> int:
        """Receives and checks until end of stream or EAGAIN. Returns the byte count."""
        total = 0
        with suppress(BlockingIOError):
            while data := self.sock.recv(256 * KB, flags):
                self.check(data)
                total += len(data)
        return total

    def ask(self, count: int, size: int) -> None:
        for _ in range(count):
            self.send(size)
            self.expect(size)

    def answer(self, count: int, size: int) -> None:
        for _ in range(count):
            self.expect(size)
            self.send(size)

    def unread(self) -> int:
        return struct.unpack("i", fcntl.ioctl(self, termios.FIONREAD, bytes(4)))[0]

    def set_timeout(self, option: int, seconds: float) -> None:
        timeval = struct.pack("ll", *divmod(round(seconds * 1e6), 10**6))
        self.sock.setsockopt(socket.SOL_SOCKET, option, timeval)

    def shutdown(self, how: int = socket.SHUT_WR) -> None:
        self.sock.shutdown(how)

    def close(self) -> None:
        os.close(self.sock.detach())

    def start_over(self) -> None:
        """Closes, so that this can be the end of another connection."""
        self.close()
        self.sent.value = self.received.value = 0

    def abort(self) -> None:
        self.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()


def new_socket(host: str = LOOPBACK, buffers: int = 0) -> socket.socket:
    sock = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if buffers:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, buffers)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, buffers)
    return sock


# Other processes and threads


def environment(plain: bool) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not plain or name != "LD_PRELOAD"}


class Program:
    """A separately executed process, steered through a Unix socket on its standard input."""

    started: list[Program] = []

    def __init__(self, command: list[str], plain: bool = False, **settings: str) -> None:
        self.control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            env = environment(plain) | settings
            if NAMESPACES:
                command = ["nsenter", f"--net=/proc/{NAMESPACES[1]}/ns/net", *command]
            self.process = subprocess.Popen(command, stdin=theirs, env=env)
        Program.started.append(self)

    def start_burst(self) -> None:
        raise NotImplementedError

    def finish(self) -> Any:
        """Waits for the program's next report."""
        if report := self.control.recv(64 * KB):
            return report
        raise Failure(f"the other process is gone: {describe_status(self.process.wait())}")

    def wait(self, status: int = 0) -> None:
        """Lets the program end, and checks how it did."""
        self.control.shutdown(socket.SHUT_WR)
        if self.process.wait() != status:
            raise Failure(f"the other process ended: {describe_status(self.process.returncode)}")

    def kill(self) -> None:
        self.process.kill()
        self.wait(-signal.SIGKILL)

    @contextmanager
    def stopped(self) -> Iterator[None]:
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED)
        yield
        self.process.send_signal(signal.SIGCONT)


class Peer(Program):
    """A Python process that holds an End. Any End method called on the Peer runs there."""

    def __init__(self, plain: bool = False, under: Sequence[str] = (), **settings: str) -> None:
        """`under` is a command that starts the process."""
        super().__init__([*under, *PYTHON, "import harness; harness.run_peer()"], plain, **settings)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return partial(self.call, getattr(End, name))

    def start(self, function: Callable[..., Any], *args: Any, after: float = 0) -> None:
        """Has the peer run function(its End, *args). The function must be importable."""
        self.control.send(pickle.dumps((after, function, args)))

    def finish(self) -> Any:
        """Returns the result of the oldest started call, or raises its exception."""
        result = pickle.loads(super().finish())
        if isinstance(result, Exception):
            raise result
        return result

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        self.start(function, *args)
        return self.finish()

    @contextmanager
    def doing(self, function: Callable[..., Any], *args: Any, after: float = 0) -> Iterator[None]:
        """Runs a call in the peer while the block runs here."""
        self.start(function, *args, after=after)
        yield
        self.finish()

    def start_burst(self) -> None:
        self.start(End.answer, BURST, MESSAGE)

    def adopt(self, end: End) -> None:
        """Passes a socket to the peer by SCM_RIGHTS, to become its End."""
        with self.doing(_receive_socket, *end.positions()):
            socket.send_fds(self.control, [b"."], [end.fileno()])


def _receive_socket(end: End, sent: int, received: int) -> None:
    control = socket.socket(fileno=0)
    end.sock = socket.socket(fileno=socket.recv_fds(control, 1, 1)[1][0])
    end.sent.value, end.received.value = sent, received
    control.detach()


def helper_path(program: str) -> str:
    return os.path.join(os.environ["SCENARIO_HELPERS"], program)


def run_alone(program: str, scenario: str, **options: Any) -> None:
    """Runs one scenario of a C program built on pair.h, which makes its own connections."""
    status = subprocess.run([helper_path(program), scenario], **options).returncode
    if status == SKIPPED:
        os._exit(SKIPPED)
    if status:
        raise Failure(f"{program} {scenario}: {describe_status(status)}")


class Helper(Program):
    """One scenario of a C program built on peer.h. finish() waits for its report()."""

    def __init__(self, program: str, scenario: str, port: int) -> None:
        super().__init__([helper_path(program), scenario, str(port)])

    def start_burst(self) -> None:
        self.control.send(b"b")

    def cue(self) -> None:
        """Starts the scenario, or releases it from await_cue()."""
        self.control.send(b"c")


class Child:
    """Runs a function in a forked child, which then calls _exit()."""

    def __init__(self, function: Callable[..., Any], *args: Any) -> None:
        self.pid = os.fork()
        if self.pid == 0:
            with _reporting_failure():
                function(*args)
            os._exit(0)

    def join(self) -> None:
        if status := os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1]):
            raise Failure(f"the child ended: {describe_status(status)}")


class Task:
    """Runs a function in a thread."""

    def __init__(self, function: Callable[..., Any], *args: Any) -> None:
        def run() -> None:
            with _reporting_failure():
                self._result = function(*args)

        self._thread = threading.Thread(target=run)
        self._thread.start()

    def blocked(self) -> Task:
        """Returns once the thread is asleep in its call."""
        while True:
            time.sleep(SOON)
            with open(f"/proc/self/task/{self._thread.native_id}/stat") as status:
                if status.read().rpartition(") ")[2].startswith("S"):
                    return self

    def signal(self, number: int) -> None:
        signal.pthread_kill(self._thread.ident, number)

    def join(self) -> Any:
        self._thread.join()
        return self._result


# The namespace, and the proof of acceleration


def _configure_loopback(request: int, value: int) -> None:
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        fcntl.ioctl(sock, request, struct.pack("16si20x", b"lo", value))


def use_ethernet_mtu() -> None:
    """Gives later connections small segments, and so the small buffers of a real network."""
    siocsifmtu = 0x8922
    _configure_loopback(siocsifmtu, 1500)


def loopback_bytes() -> int:
    """With --two-namespaces, it also counts the cable between them."""
    total = 0
    for process in NAMESPACES or ["self"]:
        with open(f"/proc/{process}/net/dev") as table:
            for name, _, counts in (line.strip().partition(":") for line in table):
                total += int(counts.split()[0]) if name in ("lo", "cable") else 0
    return total


def accelerated(
    traffic: Callable[[], None], payload: int, within: float = 2, noise: int = 0
) -> None:
    """Repeats the traffic until its payload no longer shows on lo; once, if that is not checked."""
    within *= SLOWDOWN
    deadline = time.monotonic() + within
    while True:
        # On a busy machine one round can outlast the deadline, with the upgrade in its middle.
        is_last = time.monotonic() > deadline
        before = loopback_bytes()
        traffic()
        seen = loopback_bytes() - before
        if seen < payload // 32 + noise or not CHECKING:
            return
        if is_last:
            raise Failure(f"not accelerated within {within} s: {seen} bytes on lo for {payload}")
        time.sleep(0.002)


def burst(end: End, peer: Program, wait: Callable[[], object] = lambda: None) -> None:
    """A few round trips. Calls `wait` before reading each reply."""
    peer.start_burst()
    for _ in range(BURST):
        end.send(MESSAGE)
        wait()
        end.expect(MESSAGE)
    peer.finish()


def warm_up(end: End, peer: Program) -> None:
    accelerated(lambda: burst(end, peer), 2 * BURST * MESSAGE, within=1)


def still_accelerated(end: End, peer: Program, wait: Callable[[], object] = lambda: None) -> None:
    accelerated(lambda: burst(end, peer, wait), 2 * BURST * MESSAGE)


def invite_upgrade(end: End, peer: Program, wait: Callable[[], object] = lambda: None) -> None:
    """Talks for long enough to be upgraded, where the library is free to decline."""
    for _ in range(10):
        burst(end, peer, wait)
        time.sleep(SOON / 3)


def hand_back(fault: str = "hand-back") -> None:
    """Has the library, if it is here, put this process's connections back on TCP for now."""
    if hasattr(libc, "smcsock_fault"):
        equal(libc.smcsock_fault(fault.encode()), 0)


def connect(
    *,
    client: bool = False,
    plain: bool = False,
    listen_on: str = LOOPBACK,
    dial_to: str = LOOPBACK,
    buffers: int = 0,
) -> tuple[End, Peer]:
    """A connection to a new process, warmed up unless that process is plain."""
    end, peer = End(), Peer(plain)
    acceptor, opener = (peer, end) if client else (end, peer)
    port = acceptor.listen(listen_on, buffers)
    deadline = time.monotonic() + PATIENCE
    while True:
        opener.dial(port, dial_to, buffers)
        acceptor.accept()
        if plain or not SPARES or leaves_tcp_at_once(end, peer):
            break
        if time.monotonic() > deadline:
            raise Failure("no connection got a spare lease")
        end.start_over()
        peer.start_over()
    if not plain:
        warm_up(end, peer)
    return end, peer


def leaves_tcp_at_once(end: End, peer: Peer) -> bool:
    """Whether a new connection is accelerated sooner than any but a spare lease can be."""
    with peer.doing(End.answer, 4, MESSAGE):
        end.ask(4, MESSAGE)
    before = loopback_bytes()
    with peer.doing(End.answer, 8, MESSAGE):
        end.ask(8, MESSAGE)
    if loopback_bytes() - before < MESSAGE:
        return True
    # So that the next one is expected to pay on crowded cores too.
    with peer.doing(End.answer, 68, MESSAGE):
        end.ask(68, MESSAGE)
    return False


def connect_many(count: int) -> tuple[list[End], Peer]:
    """Warmed-up connections to one new process, where they are the `others` of its End."""
    first, peer = End(), Peer()
    ends = [End() for _ in range(count)]
    with peer.doing(dial_others, first.listen(), count):
        for end in ends:
            end.accept(first.listener)

    def round_trips() -> None:
        with peer.doing(ask_others, BURST):
            for end in ends:
                end.answer(BURST, MESSAGE)

    # Both ends of each lease send keep-alive probes, which show on lo.
    accelerated(round_trips, 2 * BURST * MESSAGE, noise=2 * count * PROBE_AND_ACK)
    return ends, peer


def dial_others(first: End, port: int, count: int) -> None:
    first.others = [End() for _ in range(count)]
    for end in first.others:
        end.dial(port)


def ask_others(first: End, count: int, size: int = MESSAGE) -> None:
    for end in first.others:
        end.ask(count, size)


def join_peers(server: Peer, client: Peer) -> None:
    client.dial(server.listen())
    server.accept()


def accelerated_between(asker: Peer, answerer: Peer) -> None:
    def round_trips() -> None:
        with answerer.doing(End.answer, BURST, MESSAGE):
            asker.ask(BURST, MESSAGE)

    accelerated(round_trips, 2 * BURST * MESSAGE)


def stays_on_tcp(asker: End | Peer, answerer: Peer) -> None:
    """Talks for long enough to invite an upgrade, which must not happen."""
    for _ in range(10):
        before = loopback_bytes()
        with answerer.doing(End.answer, BURST, MESSAGE):
            asker.ask(BURST, MESSAGE)
        if loopback_bytes() - before < 2 * BURST * MESSAGE:
            raise Failure("the payload is not on lo")
        time.sleep(SOON)


def connect_helper(program: str, scenario: str) -> tuple[End, Helper]:
    """A connection to a C program that awaits its cue, warmed up unless the program is static."""
    end = End()
    helper = Helper(program, scenario, end.listen())
    end.accept()
    if not program.startswith("static_"):
        warm_up(end, helper)
    return end, helper


# Entry points of the processes


def _locate(error: Exception) -> None:
    """Notes on the exception which lines of case code it passed through."""
    trace = error.__traceback__
    while trace:
        path = trace.tb_frame.f_code.co_filename
        if path != __file__ and not path.startswith((os.path.dirname(os.__file__), "<")):
            error.add_note(f"({os.path.basename(path)}:{trace.tb_lineno})")
        trace = trace.tb_next


@contextmanager
def _reporting_failure() -> Iterator[None]:
    """Turns an exception into one line of output and exit status 1."""
    try:
        yield
    except Exception as error:
        _locate(error)
        reason = error if isinstance(error, Failure) else f"{type(error).__name__} {error}".strip()
        print(reason, *getattr(error, "__notes__", []), file=sys.stderr, flush=True)
        os._exit(1)


def run_peer() -> NoReturn:
    end = End()
    with suppress(ConnectionError):
        while request := os.read(0, 64 * KB):
            delay, function, args = pickle.loads(request)
            time.sleep(delay)
            try:
                result = function(end, *args)
            except Exception as error:
                _locate(error)
                result = error
            os.write(0, pickle.dumps(result))
    sys.exit(0)


def run_case() -> None:
    name = sys.argv[1]
    faulthandler.register(signal.SIGQUIT)
    with _reporting_failure():
        siocsifflags, iff_up = 0x8914, 1
        _configure_loopback(siocsifflags, iff_up)
        importlib.import_module(name.partition(".")[0])
        CASES[name]()
        for program in Program.started:
            if program.process.returncode is None:
                program.wait()
