"""A socket that another program inherits stays on TCP for as long as that program may use it."""

import os
import socket
import subprocess

from harness import (
    BURST, MESSAGE, PATIENCE, PYTHON, accelerated, burst, case, connect, environment, equal, libc,
    stays_on_tcp, variant,
)  # fmt: skip


def inheritable_connection():
    end, peer = connect()
    os.set_inheritable(end.fileno(), True)
    return end, peer


def accelerated_again(end, peer):
    accelerated(lambda: burst(end, peer), 2 * BURST * MESSAGE, within=PATIENCE)


def by_fork_and_exec():
    if (pid := os.fork()) == 0:
        os.execv("/bin/true", ["true"])
    os.waitpid(pid, 0)


def by_failed_spawn():
    try:
        os.posix_spawn("/nowhere", ["nothing"], os.environ)
    except FileNotFoundError:
        return
    raise AssertionError("the spawn succeeded")


STARTS = {
    "system": lambda: equal(libc.system(b"cat /dev/null | cat"), 0),
    "posix_spawnp": lambda: os.waitpid(os.posix_spawnp("true", ["true"], os.environ), 0),
    "vfork": lambda: subprocess.run(["true"], close_fds=False, check=True),
    "fork": by_fork_and_exec,
    "failure": by_failed_spawn,
}


@case
def after_the_heir_has_ended():
    """However the program was started, the connection is accelerated again."""
    for name, start in STARTS.items():
        with variant(name):
            end, peer = inheritable_connection()
            start()
            accelerated_again(end, peer)
            end.close()


def start_heir(code, plain=False):
    """It has run `code` by the time that this returns, and ends with its standard input."""
    script = f"import os\n{code}\nos.write(1, b'.')\nos.read(0, 1)"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    heir = subprocess.Popen([*PYTHON, script], close_fds=False, env=environment(plain), **pipes)
    equal(heir.stdout.read(1), b".")
    return heir


@case
def after_the_heir_has_closed_it():
    """A launcher closes what it finds, and its program goes on running."""
    end, peer = inheritable_connection()
    heir = start_heir(f"os.close({end.fileno()})")
    accelerated_again(end, peer)
    heir.communicate()


@case
def while_an_heir_has_it():
    """It may have moved it to another number, or left it to a child."""
    for code in ("", "os.dup({0}); os.close({0})", "os.fork() and os._exit(0)"):
        with variant(code):
            end, peer = inheritable_connection()
            heir = start_heir(code.format(end.fileno()))
            stays_on_tcp(end, peer)
            heir.communicate()
            end.close()


@case
def an_heir_without_the_library():
    """Nobody knows whom it has given the socket to, even once another heir has come and gone."""
    end, peer = inheritable_connection()
    start_heir("", plain=True).communicate()
    start_heir("").communicate()
    stays_on_tcp(end, peer)


@case
def an_heir_that_passes_it_on():
    """The socket may then be anywhere, though the heir has ended."""
    end, peer = inheritable_connection()
    ours, theirs = socket.socketpair()
    os.set_inheritable(theirs.fileno(), True)
    channel = f"socket.socket(fileno={theirs.fileno()})"
    start_heir(f"import socket; socket.send_fds({channel}, [b'.'], [{end.fileno()}])").communicate()
    stays_on_tcp(end, peer)
    ours.close()
