"""Ways for a program to start, to end, or to become another."""

import os
import time

from harness import (
    SOON, STALL, End, Peer, accelerated_between, burst, case, connect, connect_helper, equal,
    join_peers, lasts, leaves_bytes_unread, libc, run_alone, still_accelerated, variant,
)  # fmt: skip


@case
def before_constructors():
    """A connection, an epoll set and a handler from before any constructor ran work later on."""
    run_alone("startup", "carry_on")


@case
def exit_with_blocked_reader():
    """However a program ends while a thread is blocked in read, its last bytes arrive, then EOF."""
    for way in ("exit", "_exit", "_Exit", "quick_exit", "exit_group", "exec"):
        with variant(way):
            end, helper = connect_helper("lifetime", f"by_{way}")
            helper.cue()
            helper.wait()
            equal(end.drain(), 1000)


@case
def pthread_exit():
    """A blocked reader outlives the main thread, and the process ends with its last thread."""
    end, helper = connect_helper("lifetime", "main_thread_leaves")
    helper.cue()
    helper.finish()
    time.sleep(STALL)
    end.send(100)
    helper.wait()
    equal(end.drain(), 1000)

    end, helper = connect_helper("lifetime", "only_thread_leaves")
    helper.cue()
    helper.wait()
    equal(end.drain(), 1000)


@case
def exit_handlers():
    """Exit handlers and destructors, a library's too, can still read and write."""
    for way in ("exit_handlers", "a_library_destructor", "quick_exit_handlers"):
        with variant(way):
            end, helper = connect_helper("lifetime", f"in_{way}")
            end.send(200)
            helper.cue()
            equal(end.drain(), 2000)


@case
def daemon():
    """After daemon() the child reads on where its parent stopped."""
    end, helper = connect_helper("lifetime", "as_daemon")
    end.send(200)
    helper.cue()
    end.expect(2000)
    still_accelerated(end, helper)
    helper.cue()
    equal(end.drain(), 100)


@case
def fork_without_handlers():
    """A child of _Fork, clone or syscall(SYS_clone) takes its turn on the stream."""
    for way in ("_Fork", "clone", "syscall"):
        with variant(way):
            end, helper = connect_helper("lifetime", f"with_{way}")
            end.send(300)
            helper.cue()
            end.expect(3000)


@case
def failed_exec():
    """An exec that fails leaves the connection as it was."""
    end, helper = connect_helper("lifetime", "exec_fails")
    end.send(200)
    helper.cue()
    end.expect(2000)
    still_accelerated(end, helper)


@case
def every_exec():
    """Unread and unsent bytes survive each name for exec, and vfork with dup2."""
    ways = "execl execle execlp execv execvp execvpe fexecve execveat sys_execve vfork"
    for way in ways.split():
        with variant(way):
            end, helper = connect_helper("lifetime", f"with_{way}")
            end.sock.sendall(end.take(100) + b"for the heir")
            helper.cue()
            end.expect(1000)
            equal(end.read(12), b"for the heir")
            end.shutdown()
            end.expect_eof()


@case
def spawn_leaves_others_alone():
    """Running a command does not slow down the connections that it does not inherit."""
    end, peer = connect()
    peer.send(100)
    equal(libc.system(b"true"), 0)
    equal(os.waitpid(os.posix_spawnp("true", ["true"], os.environ), 0)[1], 0)
    end.expect(100)
    still_accelerated(end, peer)


@case
def unshare():
    """A program that started no thread can enter a user namespace, and keeps its connection."""
    end, helper = connect_helper("lifetime", "new_user_namespace")
    end.send(200)
    helper.cue()
    end.expect(2000)
    burst(end, helper)


@case
@leaves_bytes_unread
def close_and_exit_while_reader_stopped():
    """A writer can close and exit while the reader is stopped in read. Nothing is lost."""
    writer, reader = Peer(), Peer()
    join_peers(writer, reader)
    accelerated_between(writer, reader)
    reader.start(End.drain)
    time.sleep(SOON)
    with reader.stopped():
        writer.send(20_000)
        with lasts(0):
            writer.close()
        writer.wait()
        time.sleep(STALL)
    equal(reader.finish(), 20_000)
