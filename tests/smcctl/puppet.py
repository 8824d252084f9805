"""Python processes that run the library, and do what a test tells them."""

import ast
import select
import subprocess
import unittest

from tests.smcctl import ctl
from tests.support import processes

PROGRAM = """
import ctypes, os, resource, signal, socket, struct, sys, threading, time
libc = ctypes.CDLL(None, use_errno=True)
accepted = []

def echo(peer):
    try:
        while data := peer.recv(65536):
            peer.sendall(data)
    except OSError:
        pass
    peer.close()

def spawn(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()

def listen(host="127.0.0.1"):
    global listener
    listener = socket.create_server((host, 0))
    return listener.getsockname()[1]

def serve(host="127.0.0.1", prepare=lambda peer: None):
    def accept(listener):
        while True:
            accepted.append(peer := listener.accept()[0])
            prepare(peer)
            spawn(echo, peer)
    port = listen(host)
    spawn(accept, listener)
    return port

def dial(port, host="127.0.0.1"):
    global s
    s = socket.create_connection((host, port))
    return s.fileno()

def chat(rounds=50, peer=None):
    peer = peer or s
    for _ in range(rounds):
        peer.sendall(data := os.urandom(1000))
        assert peer.recv(1000, socket.MSG_WAITALL) == data

def fork(function):
    if pid := os.fork():
        return pid
    function()
    os._exit(0)

while line := sys.stdin.readline():
    code = eval(line)
    try:
        code = compile(code, "order", "eval")
    except SyntaxError:
        pass
    print(repr(eval(code) if not isinstance(code, str) else exec(code)), flush=True)
"""


class Puppet(processes.Process):
    def __init__(self, flags=(), launcher=(), **settings):
        command = [*launcher, *ctl.python(PROGRAM, flags=flags)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        super().__init__(command, env=ctl.environment(**settings), text=True, **pipes)

    def __exit__(self, *details):
        super().__exit__(*details)
        self.popen.stdin.close()
        self.popen.stdout.close()

    def __call__(self, code):
        """Runs statements, or returns the value of an expression."""
        print(repr(code), file=self.popen.stdin, flush=True)
        ready = select.select([self.popen.stdout], [], [], processes.PATIENCE)[0]
        if not ready or not (answer := self.popen.stdout.readline()):
            raise ChildProcessError(f"no answer to {code}: {self.stderr}")
        return ast.literal_eval(answer)

    def connections(self):
        return ctl.listing("connections", "--pid", self.pid)

    def stats(self):
        return ctl.listing("stats", "--pid", self.pid)

    def chat_until(self, condition, what, order="chat()"):
        """Makes traffic until one of its connections meets the condition, and returns that."""
        found = []

        def look():
            self(order)
            found.extend(filter(condition, rows := self.connections()))
            self.last_seen = rows
            return found

        try:
            processes.wait_until(look, what, timeout=20)
        except TimeoutError as error:
            raise TimeoutError(f"{error}: {self.last_seen} {self.stderr}") from None
        return found[0]

    def accelerate(self):
        fd = self("s.fileno()")
        return self.chat_until(lambda row: row["fd"] == fd and on_rings(row), "an upgrade")


def on_rings(row):
    return row["sent"]["ring_size"] != 0 and row["received"]["ring_size"] != 0


class Test(unittest.TestCase):
    maxDiff = None

    def puppet(self, *arguments, **options):
        puppet = self.enterContext(Puppet(*arguments, **options))
        puppet("None")
        return puppet

    def pair(self, flags=(), **settings):
        """A server, and a client that has dialled it."""
        server, client = self.puppet(flags, **settings), self.puppet(flags, **settings)
        self.port = server("serve()")
        client(f"dial({self.port})")
        return server, client

    def dial(self, server, *arguments, **options):
        client = self.puppet(*arguments, **options)
        client(f"dial({server('serve()')})")
        return client

    def succeed(self, *arguments):
        done = ctl.smcctl(*arguments)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout
