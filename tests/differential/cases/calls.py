"""What one end of a connection can be told to do. Each function returns what the program saw."""

import errno
import os
import pickle
import select
import socket
from select import EPOLLET, EPOLLIN, EPOLLONESHOT, EPOLLOUT, EPOLLRDHUP

import harness
from harness import PATIENCE, Child, End, poll

EVERYTHING = select.POLLIN | select.POLLOUT | select.POLLPRI | select.POLLRDHUP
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
        return os.splice(source, end.fileno(), os.write(sink, data[:4096]))
    finally:
        os.close(source)
        os.close(sink)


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
