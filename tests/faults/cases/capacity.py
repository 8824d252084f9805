"""The ring's size does not show: what TCP's buffers would take is taken whole and at once."""

import os
import socket
import threading
import time
from contextlib import suppress

import harness
from harness import KB, MB, MESSAGE, Task, case, connect, equal, skip, variant
from rings import LARGE, ROOMY, grow_ring, keep_receive_buffers_small, read_to_end, stalling_case

RECORD = 1000
RECORDS = 25
WRITERS = 4


def write_records(end, start, letter):
    start.wait()
    for _ in range(RECORDS):
        equal(os.write(end.fileno(), bytes([letter]) * RECORD), RECORD)


def count_torn(end):
    records = (end.read(RECORD) for _ in range(WRITERS * RECORDS))
    return sum(len(set(record)) > 1 for record in records)


@stalling_case
def records_stay_whole():
    """Threads that each write whole records, far less than TCP holds, never mix two of them."""
    for _ in range(15):
        end, peer = connect()
        start = threading.Barrier(WRITERS)
        for _ in range(3):
            writers = [Task(write_records, end, start, letter) for letter in range(WRITERS)]
            for writer in writers:
                writer.join()
            equal(peer.call(count_torn), 0)


def write_then_read(end, rounds):
    for _ in range(rounds):
        end.send(ROOMY)
        end.expect(ROOMY)


def without_stall_timer(_):
    harness.hand_back("no-stall-timer")


@stalling_case
def both_write_before_reading():
    """Two ends that each write 1.5 MB and then read it need no timer to get on."""
    end, peer = connect()
    # A wait that the timer would have cut short is now one that SO_SNDTIMEO reports.
    for each in (end, peer):
        each.set_timeout(socket.SO_SNDTIMEO, harness.PATIENCE)
    without_stall_timer(end)
    peer.call(without_stall_timer)
    with peer.doing(write_then_read, 40):
        write_then_read(end, 40)


@case
def ring_grows_in_place():
    """After small messages, the first large one stays off TCP, though its reader is stopped."""
    if harness.CHECKING and not harness.MAPPED:
        skip("on the RDMA transport, a ring is swapped for a larger one")
    end, peer = connect()
    end.send(MESSAGE)
    peer.expect(MESSAGE)
    with peer.stopped():
        before = harness.loopback_bytes()
        end.send(LARGE, socket.MSG_DONTWAIT)
        on_tcp = harness.loopback_bytes() - before
    peer.expect(LARGE)
    assert on_tcp < MESSAGE or not harness.CHECKING, f"{on_tcp} bytes went through TCP"


def to_stopped_reader(write):
    for size, grown in (40 * KB, False), (MB, False), (ROOMY, True):
        with variant(size):
            end, peer = connect()
            if grown:
                grow_ring(end, peer)
            with peer.stopped():
                write(end, size)
            end.close()
            equal(peer.call(read_to_end), (size, "EOF"))


@stalling_case
def nonblocking_write_is_whole():
    """One non-blocking write takes it all, though the reader is stopped."""
    to_stopped_reader(lambda end, size: end.send(size, socket.MSG_DONTWAIT))


@stalling_case
def small_nonblocking_writes_all_fit():
    """So do many small ones, without an EAGAIN between them."""

    def write(end, size):
        for done in range(0, size, 4 * KB):
            end.send(min(4 * KB, size - done), socket.MSG_DONTWAIT)

    to_stopped_reader(write)


@stalling_case
def timed_write_is_whole():
    """A short SO_SNDTIMEO does not cut such a write."""

    def write(end, size):
        end.set_timeout(socket.SO_SNDTIMEO, 0.005)
        end.send(size)

    to_stopped_reader(write)


def send_until_refused(end):
    with suppress(ConnectionError):
        while True:
            end.send_some(64 * KB)


@stalling_case
def ring_waits_behind_a_backlog():
    """A slow reader needs seconds for what TCP holds. The lease outlasts that, and takes over."""
    keep_receive_buffers_small()
    end, peer = connect()
    peer.start(send_until_refused)

    def read_slowly():
        for _ in range(32):
            end.expect(16 * KB)
            time.sleep(0.01)

    # The ring fills, and then TCP does.
    time.sleep(harness.STALL)
    harness.accelerated(read_slowly, 512 * KB, within=20)
    end.abort()
    peer.finish()
