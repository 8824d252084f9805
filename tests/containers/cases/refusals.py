"""Nobody but the true other end gets a connection, even if it finds the offer."""

import os
import socket
import threading
from contextlib import suppress

from harness import PATIENCE, End, case, equal, eventually, needs_library
from network import (
    PAYLOAD, PORT, await_offer, bridge, dial, ends_with_reason, goes_off_tcp, join, keeps_to_tcp,
    listen, new_folder, offers, pair, rejoin, round_trips, twin, wanted_name,
)  # fmt: skip

# The generator of ristretto255: a valid point, which stands for a wrong guess.
POINT = bytes.fromhex("e2f2ae0a6abc4e71a884a961c500515f58e30b6aa582dd8db6a65945e08d2d76")
GREETING = b"\1\0\0" + 2 * POINT
ANSWER_SIZE = 96


def copy(source, target, sizes):
    with suppress(OSError):
        while data := source.recv(65536):
            sizes.append(len(data))
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)


def relay(first, second):
    """Returns the sizes of what passes, as it does."""
    sizes = []
    for ends in ((first, second), (second, first)):
        threading.Thread(target=copy, args=(*ends, sizes), daemon=True).start()
    return sizes


def be_proxy(end):
    end.accept()
    upstream = End()
    dial(upstream)
    end.sizes = relay(end.sock, upstream.sock)


def proxied(end):
    return sum(end.sizes)


def through_proxy(folder, proxy_folder):
    _, near, far, middle = bridge(3)
    client, server, proxy = near.start(folder), far.start(folder), middle.start(proxy_folder)
    server.call(listen, PORT, True)
    proxy.call(listen)
    client.call(dial, "10.1.0.4")
    proxy.call(be_proxy)
    server.accept()
    return client, server, proxy


def unix_socket():
    sock = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    sock.settimeout(PATIENCE)
    return sock


def through(folder, name):
    """A short path, as a Unix socket needs."""
    return f"/proc/self/fd/{os.open(folder, os.O_PATH)}/{name}"


def call(offer):
    sock = unix_socket()
    sock.connect(through(offer.parent, offer.name))
    return sock


def squat(folder, name):
    sock = unix_socket()
    sock.bind(through(folder, name))
    (folder / name).chmod(0o666)
    sock.listen()
    return sock


def introduce(offer, file):
    """Makes the offer's very file appear where an acceptor looks."""
    with suppress(FileExistsError):  # The names can be the same by chance.
        os.link(offer, file)


@case
def proxy():
    """A proxy sees every byte, even if the client and the server are made to meet."""
    needs_library()
    folder = new_folder()
    client, server, middle = through_proxy(folder, None)
    introduce(await_offer(folder, client, server), folder / server.call(wanted_name))
    before = middle.call(proxied)
    keeps_to_tcp(client, server, 30)
    equal(middle.call(proxied) - before, 30 * PAYLOAD)
    ends_with_reason(server, "unproven")


@case
def preloaded_proxy():
    """A proxy that has the folder too gets a lease on each side, and still sees every byte."""
    folder = new_folder()
    client, server, middle = through_proxy(folder, folder)
    goes_off_tcp(client, server)
    goes_off_tcp(server, client)
    before = middle.call(proxied)
    round_trips(client, server)
    equal(middle.call(proxied) - before, PAYLOAD)


@case
def wrong_twins():
    """A client and a server with the same tuple, but of different networks, are made to meet."""
    needs_library()
    folder, (near, far), (other_near, other_far) = new_folder(), twin(), twin()
    first = near.start(folder), far.start(None)
    second = other_near.start(None), other_far.start(folder)
    for ends in (first, second):
        join(*ends, "10.1.0.3", PORT, 20000, save_syn=True)
    name = second[1].call(wanted_name)
    introduce(await_offer(folder, *first), folder / name)
    for _ in range(10):
        keeps_to_tcp(*second, 1)
        keeps_to_tcp(*first, 1)
    ends_with_reason(second[1], "unproven")


@case
def relay_in_the_folder():
    """The true ends do not accept each other through a third process."""
    needs_library()
    near, far = new_folder(), new_folder()
    client, server = pair(near, far, save_syn=True)
    offer = await_offer(near, client, server)
    listener, passed = squat(far, offer.name), []
    threading.Thread(
        target=lambda: passed.append(relay(listener.accept()[0], call(offer))), daemon=True
    ).start()
    eventually(lambda: keeps_to_tcp(client, server, 1) or passed, [[len(GREETING), ANSWER_SIZE]])
    keeps_to_tcp(client, server)
    ends_with_reason(server, "unproven")


@case
def symbolic_link():
    """A link in the folder is not followed, even to the true offer."""
    needs_library()
    near, far = new_folder(), new_folder()
    client, server = pair(near, far, save_syn=True)
    name = server.call(wanted_name)
    (far / name).symlink_to(near / name)
    keeps_to_tcp(client, server)
    ends_with_reason(server, "name_taken")


def guess(offer):
    """Returns whether the opener has answered, which tells whether a guess was right."""
    with suppress(OSError), call(offer) as sock:
        sock.send(GREETING)
        answer, fds, _, _ = socket.recv_fds(sock, 4096, 1)
        if not answer:
            return False
        equal((len(answer), fds), (ANSWER_SIZE, []))
        sock.send(bytes(68))
        equal(socket.recv_fds(sock, 4096, 1)[:2], (b"", []))
        return True
    return False


@case
def few_guesses_at_an_opener():
    """A stranger gets four guesses at a connection, ten at a process, and nothing else."""
    needs_library()
    _, near, far = bridge()
    folder = new_folder()
    client, server = near.start(folder), far.start(None)
    server.call(listen)
    for allowed in (4, 4, 2):
        rejoin(client, server)
        offer = await_offer(folder, client, server)
        equal(sum(guess(offer) for _ in range(6)), allowed)
        offer.unlink(missing_ok=True)
    rejoin(client, server)
    keeps_to_tcp(client, server)
    equal(offers(folder), [])


@case
def few_guesses_at_an_acceptor():
    """A false offer gets one guess, and a connection gives only four such files a turn."""
    needs_library()
    folder = new_folder()
    client, server = pair(None, folder, save_syn=True)
    name, guesses = server.call(wanted_name), []

    def answer(listener):
        with suppress(OSError):
            while True:
                with listener.accept()[0] as sock:
                    sock.recv(4096)
                    sock.send(2 * POINT + bytes(32))
                    guesses.append(socket.recv_fds(sock, 4096, 1)[:2])

    for turn in range(1, 6):
        (folder / name).unlink(missing_ok=True)
        threading.Thread(target=answer, args=(squat(folder, name),), daemon=True).start()
        wanted = [(b"", [])] * min(turn, 4)
        eventually(lambda: round_trips(client, server) or guesses, wanted)
        keeps_to_tcp(client, server, 3)
        equal(guesses, wanted)


@case
def silent_callers():
    """Callers that say nothing, or nonsense, do not keep the true one out."""
    needs_library()
    near, far = new_folder(), new_folder()
    client, server = pair(near, far)
    offer = await_offer(near, client, server)
    silent = [call(offer) for _ in range(4)]
    with call(offer) as sock:
        sock.send(b"nonsense")
        equal(sock.recv(4096), b"")
    introduce(offer, far / offer.name)
    goes_off_tcp(client, server)
    equal([sock.recv(4096) for sock in silent], [b""] * 4)


@case
def taken_name():
    """Whoever takes the name first keeps the connection on TCP, and its file stays."""
    needs_library()
    folder = new_folder()
    client, server = pair(folder, None, save_syn=True)
    name = server.call(wanted_name)
    with squat(folder, name):
        keeps_to_tcp(client, server)
        ends_with_reason(client, "name_taken")
    equal(offers(folder), [folder / name])


@case
def syn_cookies():
    """The kernel keeps no SYN that it has answered with a cookie."""
    needs_library()
    _, near, far = bridge()
    far.sysctl("ipv4/tcp_syncookies", 2)
    folder = new_folder()
    client, server = near.start(folder), far.start(folder)
    join(client, server)
    keeps_to_tcp(client, server)
    ends_with_reason(server, "unproven")


@case
def no_echo():
    """A kernel can be set to withhold the echo."""
    needs_library()
    _, near, far = bridge()
    near.sysctl("core/tstamp_allow_data", 0)
    folder = new_folder()
    client, server = near.start(folder), far.start(folder)
    join(client, server)
    keeps_to_tcp(client, server, 20)
    ends_with_reason(client, "unproven")


@case
def plain_peers():
    """With a plain server or a plain client, the reason says so."""
    needs_library()
    folder = new_folder()
    near, far = twin()
    for port, preloaded in ((PORT, 0), (PORT + 1, 1)):
        ends = [space.start(folder if i == preloaded else None) for i, space in enumerate((near, far))]
        ends[1].call(listen, port)
        rejoin(*ends, "10.1.0.3", port)
        keeps_to_tcp(*ends)
        ends_with_reason(ends[preloaded], "no_answer")
