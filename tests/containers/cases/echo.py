"""What the proof asks of the kernel never shows in the application, even with a plain peer."""

import select
import socket
import struct
import subprocess
import time
from errno import EAGAIN, ECONNRESET, EINVAL
from select import EPOLLERR, EPOLLET, EPOLLIN, EPOLLONESHOT, POLLERR, POLLIN

from harness import (
    CHECKING, MB, PATIENCE, PYTHON, SOON, End, Task, case, environment, equal, eventually, fails,
    hand_back, lasts, leaves_bytes_unread, poll, variant, watch,
)  # fmt: skip
from network import (
    TCP_SAVE_SYN, TCP_SAVED_SYN, bridge, goes_off_tcp, join, log_to, new_folder, pair, rejoin,
)  # fmt: skip

SO_TIMESTAMPING, SO_MEMINFO = 37, 55
TX_SCHED = 1 << 8


def by_poll(end):
    return lambda seconds: poll(end, POLLIN, seconds)


def by_select(end):
    return lambda seconds: POLLIN * len(select.select([end], [], [], seconds)[0])


def by_epoll(end, flags=0):
    epoll = watch(end, EPOLLIN | flags)
    return lambda seconds: sum(events for _, events in epoll.poll(seconds))


def by_edge(end):
    return by_epoll(end, EPOLLET)


def by_one_shot(end):
    return by_epoll(end, EPOLLONESHOT)


WAITS = (by_poll, by_select, by_epoll, by_edge, by_one_shot)


def cork(end, on):
    end.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, on)


def has_echo(end):
    """The error queue counts as memory for receiving."""
    return struct.unpack("I", end.sock.getsockopt(socket.SOL_SOCKET, SO_MEMINFO, 4))[0] > 0


def leave_echo(end):
    """The cork holds the first write back, so that its echo comes after the call."""
    cork(end, 1)
    end.send(100)
    cork(end, 0)
    eventually(lambda: has_echo(end), CHECKING)


def wait_after_echo(end, make_wait):
    end.wait = make_wait(end)
    leave_echo(end)
    with lasts(SOON):
        equal(end.wait(SOON), 0)


def wait_for_reply(end):
    equal(end.wait(PATIENCE), POLLIN)
    end.expect(100)


@case
def late_echo():
    """No wait ends for an echo that comes after the write, and each still sees the reply."""
    client, server = pair(new_folder(), None)
    for make_wait in WAITS:
        with variant(make_wait.__name__):
            rejoin(client, server)
            client.call(wait_after_echo, make_wait)
            server.answer(1, 100)
            client.call(wait_for_reply)


def ask_and_wait(end, make_wait):
    end.wait = make_wait(end)
    end.send(100)
    wait_for_reply(end)
    equal(has_echo(end), False)


@case
def retransmission():
    """The first write is lost, so it is echoed again during the wait."""
    _, near, far = bridge()
    far.rules("filter", "input", "tcp flags & psh == psh numgen inc mod 2 == 0 drop")
    client, server = near.start(new_folder()), far.start(None)
    join(client, server)
    for make_wait in WAITS:
        with variant(make_wait.__name__):
            rejoin(client, server)
            with server.doing(End.answer, 1, 100):
                client.call(ask_and_wait, make_wait)


def wait_in_another_thread(end, make_wait):
    end.wait = make_wait(end)
    waiter = Task(wait_for_reply, end)
    time.sleep(SOON)
    end.send(100)
    waiter.join()


@case
def waiting_thread():
    """A thread that waits already is not disturbed by another's first write."""
    client, server = pair(new_folder(), None)
    for make_wait in WAITS * 3:
        with variant(make_wait.__name__):
            rejoin(client, server)
            with client.doing(wait_in_another_thread, make_wait):
                server.expect(100)
                time.sleep(SOON / 3)
                server.send(100)


def see_reset(end, make_wait):
    wait = make_wait(end)
    eventually(lambda: end.sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1), b"\7")
    equal(wait(PATIENCE) & (POLLERR | EPOLLERR), POLLERR)
    with fails(ECONNRESET):
        end.sock.recv(1)
    equal(poll(end, POLLIN) & POLLERR, 0)


@case
def true_error():
    """A reset shows as an error, beside an unread echo too, and only until it has been read."""
    client, server = pair(new_folder(), None)
    for make_wait in (by_poll, by_epoll, by_edge, by_one_shot):
        with variant(make_wait.__name__):
            rejoin(client, server)
            client.call(leave_echo)
            server.abort()
            client.call(see_reset, make_wait)


def count_own_echoes(end, after_ours):
    if after_ours:
        leave_echo(end)
    # With OPT_TSONLY an entry has no packet, unlike ours.
    end.sock.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPING, TX_SCHED | 1 << 11)
    with fails(EAGAIN):
        end.sock.recv(200, socket.MSG_ERRQUEUE)
    end.send(100)
    equal(poll(end, POLLIN), POLLERR)
    equal(end.sock.recv(200, socket.MSG_ERRQUEUE), b"")


@case
def own_timestamps():
    """An application that uses the error queue gets its own entries, and no other."""
    client, server = pair(new_folder(), None)
    for after_ours in (False, True):
        rejoin(client, server)
        client.call(count_own_echoes, after_ours)


def hand_to_plain_program(end):
    cork(end, 1)
    end.send(100)
    check = (
        "import select, socket; s = socket.socket(fileno=0); s.setsockopt(6, socket.TCP_CORK, 0);"
        "p = select.poll(); p.register(s, select.POLLIN); assert p.poll(30) == []"
    )
    subprocess.run([*PYTHON, check], stdin=end.sock, env=environment(plain=True), check=True)


@case
def plain_heir():
    """A program without the library inherits no echo, even of bytes that have yet to leave."""
    client, server = pair(new_folder(), None)
    client.call(hand_to_plain_program)
    server.expect(100)


def read_with_write_held_back(end):
    cork(end, 1)
    end.send(100)
    for _ in range(100):
        end.expect(100)
        time.sleep(0.0005)
    cork(end, 0)


def send_one_by_one(end):
    for _ in range(100):
        time.sleep(0.0005)
        end.send(100)
    end.expect(100)


def send_and_hand_back(end):
    end.send(1000)
    hand_back()


@case
@leaves_bytes_unread
def lease_within_a_namespace():
    """A lease that needs no proof does not take a late echo for the end of the connection."""
    folder, space = new_folder(), bridge()[2]
    client, server = space.start(folder, []), space.start(folder, [])
    join(client, server)
    log = new_folder() / "log"
    client.call(log_to, log)
    with server.doing(send_one_by_one):
        client.call(read_with_write_held_back)
    goes_off_tcp(client, server)
    client.call(send_and_hand_back)
    server.expect(1000)
    assert "shut down" not in log.read_text(), log.read_text()


def send_in_many_pieces(end):
    equal(end.sock.sendmsg([end.take(10) for _ in range(1000)]), 10_000)


@case
def whole_first_write():
    """A first write that is too long to be stamped whole still goes in one call."""
    client, server = pair(new_folder(), None)
    with server.doing(End.expect, 4 * MB):
        client.send(4 * MB)
    rejoin(client, server)
    client.send(20_000, socket.MSG_DONTWAIT)
    server.expect(20_000)
    rejoin(client, server)
    client.call(send_in_many_pieces)
    server.expect(10_000)


def saved_syn(end, size=256):
    return end.sock.getsockopt(socket.IPPROTO_TCP, TCP_SAVED_SYN, size)


def saves_syn(end):
    return [s.getsockopt(socket.IPPROTO_TCP, TCP_SAVE_SYN) for s in (end.listener, end.sock)]


@case
def saved_syn_is_hidden():
    """A server that has not asked for the SYN does not get it, and asking does no harm."""
    folder = new_folder()
    client, server = pair(folder, folder)
    equal(server.call(saves_syn), [0, 0])
    equal(server.call(saved_syn), b"")
    goes_off_tcp(client, server)


@case
def saved_syn_is_kept():
    """A server that has asked for the SYN gets it once, after the upgrade too."""
    folder = new_folder()
    client, server = pair(folder, folder, save_syn=True)
    goes_off_tcp(client, server)
    equal(server.call(saves_syn), [1, 1])
    with fails(EINVAL):
        server.call(saved_syn, 10)
    equal(socket.inet_ntoa(server.call(saved_syn)[12:16]), "10.1.0.2")
    equal(server.call(saved_syn), b"")
