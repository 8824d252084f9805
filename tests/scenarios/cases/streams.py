"""Traffic that is not a quick exchange of messages."""

import os
import socket
import time

from harness import (
    KB, MB, PATIENCE, PERIOD, SOON, STALL, End, Peer, Task, accelerated, case, connect, equal,
    eventually, hand_back, join_peers, leaves_bytes_unread, still_accelerated, variant,
)  # fmt: skip


def send_in_blocks(end, total, block):
    for _ in range(total // block):
        end.send(block)


def expect_slowly(end, total, block, pause):
    for _ in range(total // block):
        end.expect(block)
        time.sleep(pause)


@case
def one_way():
    """A stream is accelerated though its reader never writes, whichever end opened it."""
    for client in (False, True):
        with variant(f"client={client}"):
            end, peer = End(), Peer()
            acceptor, opener = (peer, end) if client else (end, peer)
            opener.dial(acceptor.listen())
            acceptor.accept()

            def stream():
                with peer.doing(End.expect, 2 * MB):
                    send_in_blocks(end, 2 * MB, 64 * KB)

            accelerated(stream, 2 * MB, within=PATIENCE)


@case
def one_way_slow_reader():
    """A writer that never lets the buffers run empty is accelerated, and keeps to the pace."""
    end, peer = End(), Peer()
    peer.dial(end.listen())
    end.accept()
    peer.start(drain_slowly)
    accelerated(lambda: send_in_blocks(end, 8 * MB, 64 * KB), 8 * MB, within=PATIENCE)
    total = end.positions()[0]
    end.close()
    equal(peer.finish(), total)


def drain_slowly(end):
    while data := end.sock.recv(32 * KB):
        end.check(data)
        time.sleep(0.0005)
    return end.positions()[1]


@case
def one_huge_write():
    """A single write is accelerated on its way, and does not have to end first."""
    end, peer = End(), Peer()
    peer.dial(end.listen())
    end.accept()
    peer.start(send_in_one_call, 96 * MB)
    left = 96


    def read_some():
        nonlocal left
        assert left > 0, "the whole write went over TCP"
        expect_slowly(end, 8 * MB, MB, 0.002)
        left -= 8

    accelerated(read_some, 8 * MB, within=PATIENCE)
    expect_slowly(end, left * MB, MB, 0)
    peer.finish()


def send_in_one_call(end, size):
    """Names one block many times, which is quicker than to build all of it."""
    block = end.take(16 * len(PERIOD))
    count, rest = divmod(size, len(block))
    equal(end.sock.sendmsg([block] * count + [block[:rest]]), size)


@case
@leaves_bytes_unread
def reader_pauses():
    """A reader that stops now and then gets every byte, and is accelerated again afterwards."""
    end, peer = connect()
    with peer.doing(send_in_blocks, 24 * MB, 256 * KB):
        expect_slowly(end, 24 * MB, 8 * MB, STALL)
    accelerated(lambda: talk(end, peer), 100 * KB, within=PATIENCE)


def talk(end, peer):
    with peer.doing(End.answer, 5, 10 * KB):
        end.ask(5, 10 * KB)


@case
def single_bytes():
    """Thousands of one-byte writes before the first read all arrive, with no EAGAIN."""
    end, peer = connect()
    for _ in range(5000):
        end.send(1, socket.MSG_DONTWAIT)
    peer.call(expect_slowly, 5000, 1, 0)
    still_accelerated(end, peer)


@case
def waitall_across_hand_back():
    """MSG_WAITALL, with or without MSG_PEEK, gathers bytes that came by different paths."""
    for flags in (0, socket.MSG_PEEK):
        with variant(flags):
            end, peer = connect()
            with peer.doing(send_around_hand_back):
                data = end.sock.recv(3000, socket.MSG_WAITALL | flags)
            end.check(data, 3000, peeked=bool(flags))
            end.expect(3000 if flags else 0)


def send_around_hand_back(end):
    end.send(1000)
    time.sleep(SOON)
    end.send(1000)
    hand_back()
    end.send(1000)


@case
def peek_across_upgrade():
    """MSG_PEEK shows all that FIONREAD counts, though the oldest bytes came before the upgrade."""
    end, peer = End(), Peer()
    peer.dial(end.listen())
    end.accept()
    for total in range(100, 10_000, 100):
        peer.send(100)
        eventually(end.unread, total)
        end.check(end.sock.recv(10_000, socket.MSG_PEEK), total, peeked=True)
        end.send(100)
        peer.expect(100)


@case
def large_sendfile():
    """sendfile of more than any buffer holds is accelerated, and stops at the end of the file."""
    end, peer = connect()
    file = os.memfd_create("payload")

    def send_file():
        os.pwrite(file, end.take(8 * MB + 1), 0)
        with peer.doing(End.expect, 8 * MB + 1):
            equal(os.sendfile(end.fileno(), file, 0, 100 * MB), 8 * MB + 1)

    accelerated(send_file, 8 * MB, within=PATIENCE)


def reading_calls():
    with open("/proc/thread-self/io") as counters:
        return int(dict(line.split(": ") for line in counters)["syscr"])


def count_reads_in_sendfile(end, size):
    file = os.memfd_create("payload")
    os.pwrite(file, end.take(size), 0)

    def send_file():
        before = reading_calls()
        equal(os.sendfile(end.fileno(), file, 0, size), size)
        return reading_calls() - before

    return Task(send_file).join()


@case
def sendfile_to_a_plain_peer():
    """A thread's sendfile to a plain peer stays one call, and does not copy the file."""
    sender, reader = Peer(SMCSOCK_UPGRADE="auto"), Peer(plain=True)
    join_peers(sender, reader)
    with reader.doing(End.expect, 8 * MB):
        calls = sender.call(count_reads_in_sendfile, 8 * MB)
    # Reading the counter takes two calls itself.
    equal(calls, 3)
