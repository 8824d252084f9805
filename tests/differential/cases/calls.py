"""What one end of a connection can be told to do. Each function returns what the program saw."""

import ctypes
import errno
import os
import pickle
import select
import socket
import struct
from contextlib import suppress
from select import EPOLLET, EPOLLIN, EPOLLONESHOT, EPOLLOUT, EPOLLRDHUP

import harness
from harness import PATIENCE, Child, End, poll

EVERYTHING = select.POLLIN | select.POLLOUT | select.POLLPRI | select.POLLRDHUP
SO_PEEK_OFF = 42
SIOCGSKNS = 0x894C  # It opens a descriptor.
# Those that take a pointer: the locks, the owner, and the write hints.
STORING_FCNTLS = {5, 6, 7, 15, 16, 17, 36, 37, 38, 1035, 1036}
MODES = {
    "level": EPOLLIN | EPOLLOUT | EPOLLRDHUP,
    "readable": EPOLLIN,
    "edge": EPOLLIN | EPOLLRDHUP | EPOLLET,
    "oneshot": EPOLLIN | EPOLLRDHUP | EPOLLONESHOT,
}


def outcome(end, function, *args):
    """The result of a call, or the name of its errno."""
    try:
        return function(end, *args)
    except OSError as error:
        return errno.errorcode[error.errno]


def start(end):
    end.sent.value = end.received.value = 0
    end.sets = {}


def join_sets(end, names):
    end.sets |= {name: harness.watch(end, MODES[name]) for name in names}


def finish(end):
    """Does nothing in a process that replaces a killed one."""
    if hasattr(end, "sock"):
        for file in (end.sock, *end.sets.values()):
            file.close()


# Moving bytes. Both directions carry a pattern, so equal counts mean equal bytes.


def thirds(data):
    return [data[: len(data) // 3], data[:0], data[len(data) // 3 :]]


def by_sendfile(end, data):
    with open(os.memfd_create("payload"), "wb", buffering=0) as file:
        file.write(data)
        return os.sendfile(end.fileno(), file.fileno(), 0, len(data))


def by_splice(end, data):
    source, sink = os.pipe()
    try:
        return os.splice(source, end.fileno(), os.write(sink, data[:60_000]))
    finally:
        os.close(source)
        os.close(sink)


def splice_out(end, size):
    """How much a pipe takes at once depends on how the bytes came, so this takes all there is."""
    source, sink = os.pipe()
    data = b""
    try:
        while len(data) < size and (not data or end.unread()):
            if not (count := os.splice(end.fileno(), sink, size - len(data))):
                break
            data += os.read(source, count)
    finally:
        os.close(source)
        os.close(sink)
    return data


def by_readv(end, size):
    buffers = thirds(bytearray(size))
    count = os.readv(end.fileno(), buffers)
    return b"".join(buffers)[:count]


SENDERS = {
    "write": lambda end, data: os.write(end.fileno(), data),
    "send": lambda end, data: end.sock.send(data, socket.MSG_NOSIGNAL),
    "writev": lambda end, data: os.writev(end.fileno(), thirds(data)),
    "sendmsg": lambda end, data: end.sock.sendmsg(thirds(data)),
    "sendfile": by_sendfile,
    "splice": by_splice,
}
RECEIVERS = {
    "read": lambda end, size: os.read(end.fileno(), size),
    "readv": by_readv,
    "recv": lambda end, size: end.sock.recv(size),
    "recvmsg": lambda end, size: end.sock.recvmsg(size)[0],
    "splice": splice_out,
    "waitall": lambda end, size: end.sock.recv(size, socket.MSG_WAITALL),
    "peek": lambda end, size: end.sock.recv(size, socket.MSG_PEEK),
}


def send(end, how, size):
    count = SENDERS[how](end, harness.pattern(end.sent.value, size))
    end.sent.value += count
    return count


def receive(end, how, size, blocking):
    end.sock.setblocking(blocking)
    try:
        data = RECEIVERS[how](end, size)
    finally:
        end.sock.setblocking(True)
    end.check(data, peeked=how == "peek")
    return len(data)


def drain(end):
    """Returns the byte count, and how the stream ended."""
    before = end.received.value
    result = outcome(end, End.drain)
    return end.received.value - before, result if isinstance(result, str) else "EOF"


# Readiness


def events(end, name, timeout=0):
    with harness.woken():
        return [mask for _, mask in end.sets[name].poll(timeout)]


def observe(end):
    """Everything that can be asked without changing it."""
    selected = [bool(files) for files in select.select([end], [end], [end], 0)]
    nested = poll(end.sets["readable"], select.POLLIN, 0)
    return end.unread(), poll(end, EVERYTHING, 0), selected, events(end, "level"), nested


def rearm(end, name):
    end.sets[name].modify(end, MODES[name])


WAITS = {
    "recv": lambda end: len(end.sock.recv(1, socket.MSG_PEEK)),
    "poll": lambda end: poll(end, select.POLLIN),
    "select": lambda end: len(select.select([end], [], [], PATIENCE)[0]),
    "epoll": lambda end: events(end, "readable", PATIENCE),
    "nested": lambda end: poll(end.sets["readable"], select.POLLIN),
}


def wait(end, how):
    with harness.woken():
        return WAITS[how](end)


def await_event(end, event):
    return bool(poll(end, event))


# Descriptors and processes


def renumber(end, how):
    """Goes on with a copy of the descriptor, and closes the original."""
    if how == "dup":
        fd = os.dup(end.fileno())
    else:
        left, right = socket.socketpair()
        with left, right:
            socket.send_fds(left, [b"."], [end.fileno()])
            fd = socket.recv_fds(right, 1, 1)[1][0]
    for epoll in end.sets.values():
        epoll.unregister(end)
    end.close()
    end.sock = socket.socket(fileno=fd)
    for name, epoll in end.sets.items():
        epoll.register(end, MODES[name])


def in_child(end, function, *args):
    source, sink = os.pipe()
    Child(lambda: os.write(sink, pickle.dumps(outcome(end, function, *args)))).join()
    os.close(sink)
    with open(source, "rb") as pipe:
        return pickle.load(pipe)


def nothing(_):
    return None


def own_pid(_):
    return os.getpid()


def leave(end, keep):
    """Exits, leaving a child to take further orders. It keeps the socket, or closes it first."""
    source, sink = os.pipe()
    parent = os.pidfd_open(os.getpid())
    if os.fork():
        os.read(source, 1)
        harness.libc.exit(0)
    if not keep:
        end.close()
    os.write(sink, b".")
    poll(parent, select.POLLIN)
    for fd in (source, sink, parent):
        os.close(fd)


def fault(_, name):
    harness.hand_back(name)


def set_send_buffer(end, size):
    end.sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, size)
    return end.sock.getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF)


def take_error(end):
    return end.sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)


# The rest of the kernel's surface. Each call is made through libc, with whatever it is given.


def checked(result):
    if result == -1:
        raise OSError(ctypes.get_errno(), "")
    return result


def get_option(end, level, number, room):
    """Some options read the buffer too, and Python's own is not zeroed."""
    buffer, size = ctypes.create_string_buffer(room), ctypes.c_uint(room)
    checked(harness.libc.getsockopt(end.fileno(), level, number, buffer, ctypes.byref(size)))
    return buffer.raw[: size.value]


def set_option(end, level, number, value):
    end.sock.setsockopt(level, number, value)


def call_with_zeros(end, function, command):
    """An ioctl or fcntl. Returns its result and what it stored."""
    buffer = ctypes.create_string_buffer(256)
    stores = function == "ioctl" or command in STORING_FCNTLS
    call = getattr(harness.libc, function)
    result = checked(call(end.fileno(), command, buffer if stores else 0))
    if (function, command) == ("ioctl", SIOCGSKNS):
        return os.close(result)
    return result, buffer.raw.rstrip(b"\0")


def system_call(end, number):
    """With nothing but the descriptor, so that it moves no byte."""
    checked(harness.libc.syscall(number, end.fileno(), *[ctypes.c_long(0)] * 5))


def send_message(end, size, flags, control):
    count = end.sock.sendmsg([harness.pattern(end.sent.value, size)], control, flags)
    end.sent.value += count
    return count


def receive_message(end, size, flags, room):
    """Says whether the bytes were the right ones. Timestamps are left out of the result."""
    buffer, position = bytearray(size), end.received.value
    if flags & socket.MSG_PEEK:
        with suppress(OSError):  # TCP has had the option only since Linux 6.9.
            position += max(end.sock.getsockopt(socket.SOL_SOCKET, SO_PEEK_OFF), 0)
    count, control, result, _ = end.sock.recvmsg_into([buffer], room, flags | socket.MSG_DONTWAIT)
    if not flags & socket.MSG_PEEK:
        end.received.value += count
    control = [each for each in control if each[0] != socket.SOL_SOCKET]
    wanted = bytes(count) if flags & socket.MSG_TRUNC else harness.pattern(position, count)
    return count, buffer[:count] == wanted, control, result


def send_urgent(end):
    end.sock.send(b"!", socket.MSG_OOB)


def receive_urgent(end):
    return poll(end, select.POLLPRI), end.sock.recv(1, socket.MSG_OOB)


def raw_poll(end, number, events, nanoseconds):
    """The kernel's ppoll. Returns the events, and whether a timeout left no time."""
    entry = ctypes.create_string_buffer(struct.pack("iHH", end.fileno(), events, 0))
    time = (ctypes.c_long * 2)(0, nanoseconds)
    count = checked(harness.libc.syscall(number, entry, ctypes.c_long(1), time, None, None))
    return struct.unpack_from("iHH", entry)[2], count > 0 or time[1] == 0
