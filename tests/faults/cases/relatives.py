"""A fork relative carries on with a connection when the other is killed or stopped."""

import os
import resource
import signal
import socket
from contextlib import contextmanager

from harness import (
    BURST, MESSAGE, PATIENCE, SLOWDOWN, Child, End, Failure, Peer, accelerated, accelerated_between,
    connect, equal, join_peers, libc,
)  # fmt: skip
from rings import (
    SMALL, leave_unread, needs_mapped_rings, promptly, read_to_end, resume, stalling_case, stop,
    terminate, with_unread,
)  # fmt: skip

CUE = {signal.SIGUSR1}


def fork_heir(end, action):
    """Returns the pid of a child that awaits its cue, acts, and then makes a round trip."""

    def heir():
        signal.sigwait(CUE)
        action(end)
        end.ask(1, MESSAGE)
        end.send(1)

    signal.pthread_sigmask(signal.SIG_BLOCK, CUE)
    return Child(heir).pid


@contextmanager
def heir_of(end, peer, action):
    """The block does something to the heir's parent. The heir must then be heard from."""
    pid = peer.call(fork_heir, action)
    yield
    os.kill(pid, signal.SIGUSR1)
    end.set_timeout(socket.SO_RCVTIMEO, 3 * SLOWDOWN)
    try:
        end.answer(1, MESSAGE)
        end.expect(1)
    except BlockingIOError:
        raise Failure("the child is stuck") from None


def nothing(_):
    pass


def without_waiting(end):
    """Makes the heir's first write one that must not wait."""
    blocking_send = end.send
    end.send = lambda size: blocking_send(size, socket.MSG_DONTWAIT)


def run_command(end):
    end.sock.set_inheritable(True)
    equal(os.system("true"), 0)


def end_parent(_):
    parent = os.pidfd_open(os.getppid())
    signal.pidfd_send_signal(parent, signal.SIGTERM)


def expect_small(end):
    end.expect(SMALL)


def beside_stopped_parent(action):
    needs_mapped_rings()
    end, peer = connect()
    with heir_of(end, peer, action):
        stop(peer)
    peer.kill()


@stalling_case
def parent_killed():
    """The child goes on after its parent has died of a signal."""
    needs_mapped_rings()
    end, peer = connect()
    with heir_of(end, peer, nothing):
        terminate(peer)


@stalling_case
def parent_killed_with_unread():
    """It reads what its parent had left unread."""
    needs_mapped_rings()
    end, peer = with_unread(SMALL, reader_is_peer=True)
    with heir_of(end, peer, expect_small):
        peer.kill()


@stalling_case
def parent_stopped():
    """The child goes on while its parent is stopped."""
    beside_stopped_parent(nothing)


@stalling_case
def parent_stopped_nonblocking():
    """Its write does not fail with EAGAIN for that."""
    beside_stopped_parent(without_waiting)


@stalling_case
def parent_stopped_child_runs_command():
    """It can run a command that inherits the socket."""
    beside_stopped_parent(run_command)


@stalling_case
def child_ends_parent():
    """A child that tells its parent to die, as a daemon does when it is ready, goes on at once."""
    needs_mapped_rings()
    end, peer = connect()
    with heir_of(end, peer, end_parent):
        pass
    peer.wait(-signal.SIGTERM)


def exit_normally(_):
    libc.exit(0)


def expect_and_send(end):
    end.expect(SMALL)
    end.send(SMALL)


@stalling_case
def parent_exits_beside_stopped_peer():
    """A parent can exit with bytes unread while the other end is stopped."""
    # On the RDMA transport, only the parent could hear where the other end's re-send starts.
    needs_mapped_rings()
    parent, other = Peer(), Peer()
    join_peers(other, parent)
    accelerated_between(parent, other)
    other.send(SMALL)
    parent.send(SMALL)
    with other.stopped(), promptly():
        heir = parent.call(fork_heir, expect_and_send)
        parent.start(exit_normally)
        parent.wait()
    os.kill(heir, signal.SIGUSR1)
    other.set_timeout(socket.SO_RCVTIMEO, PATIENCE)
    other.expect(2 * SMALL)
    other.answer(1, MESSAGE)
    other.expect(1)


def read_to_end_on_cue(end):
    signal.sigwait(CUE)
    assert read_to_end(end) in ((SMALL, "EOF"), (0, "reset"))


@stalling_case
def early_child_gets_no_early_end():
    """A child from before the lease gets the bytes or a reset, when both ends have let go."""
    end, peer = End(), Peer()
    peer.dial(end.listen())
    end.accept()
    signal.pthread_sigmask(signal.SIG_BLOCK, CUE)
    child = Child(read_to_end_on_cue, end)
    accelerated_between(end, peer)
    leave_unread(end, peer, SMALL)
    stop(peer)
    end.close()
    peer.process.kill()
    peer.wait(-signal.SIGKILL)
    os.kill(child.pid, signal.SIGUSR1)
    child.join()


@stalling_case
def second_child_reads_after_a_duplicate_is_closed():
    """Children take turns on a stopped writer's bytes, while their parent closes a duplicate."""
    end, peer = with_unread(SMALL)
    with peer.stopped():
        for _ in range(2):
            Child(End.expect, end, SMALL // 4).join()
            os.close(os.dup(end.fileno()))
    end.expect(SMALL // 2)


def take_half_on_cue(end):
    signal.sigwait(CUE)
    with promptly():
        end.sock.setblocking(False)
        end.expect(SMALL // 2)
        end.sock.setblocking(True)


@stalling_case
def early_child_reads_what_had_arrived():
    """A child from before the lease shares the bytes of a stopped or dead writer with its parent."""
    needs_mapped_rings()
    signal.pthread_sigmask(signal.SIG_BLOCK, CUE)
    for killed in (False, True):
        end, peer = End(), Peer()
        peer.dial(end.listen())
        end.accept()
        child = Child(take_half_on_cue, end)
        accelerated_between(end, peer)
        leave_unread(end, peer, SMALL)
        terminate(peer) if killed else stop(peer)
        os.kill(child.pid, signal.SIGUSR1)
        child.join()
        end.expect(SMALL // 2)
        if killed:
            equal(read_to_end(end), (0, "EOF"))
        else:
            resume(peer)
            accelerated_between(end, peer)


def talk_and_crash(end):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    accelerated(lambda: end.ask(BURST, MESSAGE), 2 * BURST * MESSAGE)
    os.abort()


def echo(end):
    while data := end.sock.recv(MESSAGE):
        end.check(data)
        end.send(len(data))


@stalling_case
def child_crashes():
    """The parent goes on after the child that did all the talking has crashed."""
    needs_mapped_rings()
    end, peer = End(), Peer()
    end.dial(peer.listen())
    child = Child(talk_and_crash, end)
    peer.accept()  # Only now, so that the lease cannot be the parent's.
    with peer.doing(echo):
        status = os.waitpid(child.pid, 0)[1]
        equal(os.waitstatus_to_exitcode(status), -signal.SIGABRT)
        end.set_timeout(socket.SO_RCVTIMEO, 3 * SLOWDOWN)
        end.ask(1, MESSAGE)
        end.close()
