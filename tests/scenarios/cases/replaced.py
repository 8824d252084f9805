"""Another thread drops a client during a call, and serves the next. No byte goes astray."""

import os
import select
import time
from contextlib import suppress

from harness import SOON, TIME_LIMITS, End, Peer, Task, case, connect, equal, poll, run_alone


def stepping_case(function):
    """It makes two connections for every few instructions of a call, which takes long."""
    TIME_LIMITS[function] = 120
    return case(function)


@stepping_case
def writes():
    """A write to a descriptor that dup2 overwrites never reaches the next client."""
    run_alone("replaced", "during_write")
    run_alone("replaced", "during_writev")


@stepping_case
def reads():
    """A read from a descriptor that dup2 overwrites never takes the next client's bytes."""
    run_alone("replaced", "during_read")
    run_alone("replaced", "during_readv")


@stepping_case
def questions():
    """Nor does FIONREAD count them, or a wait on an overwritten epoll set take their event."""
    run_alone("replaced", "during_fionread")
    run_alone("replaced", "during_epoll_wait")


@stepping_case
def long_write():
    """Once a client has the start of a write, the rest does not follow the descriptor's number."""
    run_alone("replaced", "long_write")


@stepping_case
def long_sendfile():
    """Nor does the rest of a sendfile, blocking or not."""
    run_alone("replaced", "nonblocking_sendfile")
    # This is about the pieces on TCP. A thread's blocking sendfile on a new connection is split
    # only under the eager policy, and without a budget no ring can take the pieces over.
    os.environ.update(SMCSOCK_UPGRADE="eager", SMCSOCK_RING_BUDGET="0")
    run_alone("replaced", "long_sendfile")


@stepping_case
def several_messages():
    """All messages of one sendmmsg or recvmmsg belong to one connection."""
    run_alone("replaced", "two_sent")
    run_alone("replaced", "two_received")


@stepping_case
def woken_read():
    """A blocked read that a hand-back moves to TCP stays with its connection."""
    run_alone("replaced", "woken_read")


def splice_from(fd):
    with suppress(OSError):
        os.splice(fd, os.pipe()[1], 100)


@case
def waiting_for_a_hand_back():
    """Nor does a call that waited for a stopped peer take the next client's bytes."""
    end, peer = connect()
    following, client = End(), Peer(plain=True)
    client.dial(following.listen())
    following.accept()
    client.send(100)
    equal(poll(following, select.POLLIN), select.POLLIN)
    peer.send(10)
    with peer.stopped():
        reader = Task(splice_from, end.fileno())
        time.sleep(3 * SOON)
        os.dup2(following.fileno(), end.fileno())
    reader.join()
    equal(following.unread(), 100)
