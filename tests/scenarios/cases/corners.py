"""Legal but unusual ways to wait, fork and close."""

import ctypes
import os
import select
import signal
import socket
import struct
import time

from harness import (
    KB, MB, SOON, Child, End, case, connect, equal, expect_event, libc, run_alone,
    still_accelerated, variant, watch,
)  # fmt: skip


@case
def cancel_a_wait_that_never_sleeps():
    """Every wait is a cancellation point, also with a timeout of zero."""
    run_alone("corners", "cancel_a_wait_that_never_sleeps")


@case
def mask_without_timeout():
    """ppoll and pselect let a pending signal through, even if they are not to wait."""
    run_alone("corners", "mask_without_timeout")


@case
def select_in_a_large_set():
    """select sees a pipe above FD_SETSIZE, though the count is only a bound."""
    run_alone("corners", "select_in_a_large_set")


@case
def syscall_that_never_returns():
    """syscall() still carries the stream after a jump out of it, and after a vfork child's exec."""
    run_alone("corners", "syscall_that_never_returns")


@case
def unshare_by_close_range():
    """After CLOSE_RANGE_UNSHARE, closing a descriptor closes its file."""
    run_alone("corners", "unshare_by_close_range")


@case
def child_unshares_while_parent_is_stopped():
    """A child that closes everything with CLOSE_RANGE_UNSHARE needs nothing of its parent."""
    end, peer = connect()

    def close_everything():
        close_range_unshare = 2
        os.kill(os.getppid(), signal.SIGSTOP)
        equal(libc.close_range(3, -1, close_range_unshare), 0)
        os.kill(os.getppid(), signal.SIGCONT)

    Child(close_everything).join()
    still_accelerated(end, peer)


def install_permissive_filter():
    set_no_new_privs, set_seccomp, filter_mode = 38, 22, 2
    allow = ctypes.create_string_buffer(struct.pack("HBBI", 0x06, 0, 0, 0x7FFF0000))
    equal(libc.prctl(set_no_new_privs, 1, 0, 0, 0), 0)
    equal(libc.prctl(set_seccomp, filter_mode, struct.pack("HP", 1, ctypes.addressof(allow))), 0)


@case
def deleted_member_stays_deleted():
    """A child's seccomp filter does not bring back a one-shot that its parent has deleted."""
    end, peer = connect()
    epoll = watch(end, select.EPOLLIN | select.EPOLLONESHOT)
    peer.send(10)
    expect_event(epoll, end, select.EPOLLIN)
    cue, give_cue = os.pipe()
    child = Child(lambda: (os.read(cue, 1), install_permissive_filter()))
    epoll.unregister(end)
    os.write(give_cue, b".")
    child.join()
    epoll.register(end, select.EPOLLIN)
    expect_event(epoll, end, select.EPOLLIN)
    end.expect(10)


@case
def child_without_descriptors():
    """A child that may open nothing more can use the socket that it inherited."""
    run_alone("corners", "child_without_descriptors")


@case
def early_fork_handlers():
    """Fork handlers from another library's constructor can use sockets."""
    run_alone("corners", "early_fork_handlers")


@case
def signal_after_some_bytes():
    """A signal ends a read that has some bytes, even with SA_RESTART."""
    run_alone("corners", "signal_after_some_bytes")


@case
def many_pieces_across_a_hand_back():
    """MSG_WAITALL fills every one of many buffers."""
    run_alone("corners", "many_pieces_across_a_hand_back")


def sip(end):
    """Reads slowly, but never so slowly that the writer waits long."""
    while data := end.sock.recv(256 * KB):
        end.check(data)
        time.sleep(0.01)


@case
def one_timeout_for_a_long_write():
    """SO_SNDTIMEO bounds the whole of a write to a slow reader."""
    end, peer = connect(plain=True, buffers=256 * KB)
    end.set_timeout(socket.SO_SNDTIMEO, 0.2)
    with peer.doing(sip):
        equal(end.send_some(64 * MB) < 32 * MB, True)
        end.shutdown()


@case
def stream_after_shutdown_for_reading():
    """A socket that no longer reads can go on writing."""
    end, peer = connect()
    end.shutdown(socket.SHUT_RD)
    with peer.doing(End.expect, 2000 * KB):
        for _ in range(2000):
            end.send(KB)
            time.sleep(0.0002)


@case
def one_shot_armed_by_child_and_parent():
    """A spent one-shot can be armed again, and deleted, by either process that has the set."""
    once = select.EPOLLIN | select.EPOLLONESHOT
    end, peer = connect()
    epoll = watch(end, once)
    peer.send(1)
    expect_event(epoll, end, select.EPOLLIN)
    Child(epoll.modify, end, once).join()
    epoll.modify(end, select.EPOLLIN)
    expect_event(epoll, end, select.EPOLLIN)
    epoll.unregister(end)
    equal(epoll.poll(SOON), [])


@case
def sending_side_after_writer_killed():
    """What a killed writer had sent can be read after calls that concern only sending."""

    def splice_nothing(end):
        reader, writer = os.pipe()
        os.close(writer)
        os.splice(reader, end.fileno(), 1)

    for name, call in {
        "SO_SNDBUF": lambda end: end.sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, MB),
        "splice": splice_nothing,
    }.items():
        with variant(name):
            end, peer = connect()
            peer.send(1000)
            peer.kill()
            call(end)
            end.expect(1000)
