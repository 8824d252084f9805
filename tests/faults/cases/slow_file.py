"""A file that does not answer holds up only the call that reads it."""

import ctypes
import errno
import os
import struct
import tempfile
import threading
import time

from harness import (
    SLOWDOWN, STALL, Child, Peer, Task, connect, equal, libc, pattern, skip, still_accelerated,
)  # fmt: skip
from rings import SMALL, promptly, stalling_case

LOOKUP, FORGET, GETATTR, OPEN, READ, INIT, INTERRUPT, BATCH_FORGET = 1, 2, 3, 14, 15, 26, 36, 42
ROOT, FILE = 1, 2
HOUR = 3600


class SlowFileSystem:
    """A FUSE server with one file, whose reads wait until it is released."""

    def __init__(self, folder, content):
        self.content = content
        self.asked, self.released = threading.Event(), threading.Event()
        self.device = os.open("/dev/fuse", os.O_RDWR)
        clone_newns, private_tree = 0x20000, 0x44000
        options = f"fd={self.device},rootmode=40000,user_id={os.getuid()},group_id={os.getgid()}"
        # In a mount namespace of its own, the mount ends with this process.
        if (
            libc.unshare(clone_newns)
            or libc.mount(None, b"/", None, ctypes.c_ulong(private_tree), None)
            or libc.mount(b"slow", folder.encode(), b"fuse", ctypes.c_ulong(0), options.encode())
        ):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        threading.Thread(target=self.serve, daemon=True).start()

    def attributes(self, node):
        mode = 0o40755 if node == ROOT else 0o100444
        return struct.pack("6Q10I", node, len(self.content), *[0] * 7, mode, 1, *[0] * 5)

    def answer(self, operation, node, body):
        if operation == INIT:
            return struct.pack("4I2HI", 7, 22, 0, 0, 0, 0, 4096)
        if operation == LOOKUP:
            return struct.pack("4Q2I", FILE, 0, HOUR, HOUR, 0, 0) + self.attributes(FILE)
        if operation == GETATTR:
            return struct.pack("Q2I", HOUR, 0, 0) + self.attributes(node)
        if operation == OPEN:
            return bytes(16)
        if operation == READ:
            self.asked.set()
            self.released.wait()
            offset, size = struct.unpack_from("QI", body, 8)
            return self.content[offset : offset + size]
        return None

    def reply(self, request):
        operation, unique, node = struct.unpack_from("=IQQ", request, 4)
        if operation not in (FORGET, INTERRUPT, BATCH_FORGET):
            body = self.answer(operation, node, request[40:])
            error, body = (-errno.ENOSYS, b"") if body is None else (0, body)
            os.write(self.device, struct.pack("IiQ", 16 + len(body), error, unique) + body)

    def serve(self):
        # A thread for each request, since a child that exits must be able to close the file.
        while request := os.read(self.device, 1 << 17):
            threading.Thread(target=self.reply, args=[request], daemon=True).start()


def mount(end, folder, content):
    end.files = SlowFileSystem(folder, content)


def await_read(end):
    end.files.asked.wait()


def release(end):
    end.files.released.set()


@stalling_case
def sendfile_holds_up_nothing_else():
    """While sendfile waits for its file, the process can fork, and upgrade other connections."""
    server, (end, peer) = Peer(plain=True), connect()
    with tempfile.TemporaryDirectory() as folder:
        try:
            server.call(mount, folder, pattern(0, SMALL))
        except OSError as error:
            skip(f"cannot mount a FUSE file system: {error.strerror}")
        file = os.open(f"/proc/{server.process.pid}/root{folder}/file", os.O_RDONLY)
    still_accelerated(end, peer)
    sender = Task(os.sendfile, end.fileno(), file, 0, SMALL)
    server.call(await_read)
    # It answers in the end, so that a call that waits for it fails this case and does not hang.
    with server.doing(release, after=4 * SLOWDOWN):
        time.sleep(STALL)
        with promptly():
            Child(lambda: None).join()
        connect()
    equal(sender.join(), SMALL)
    equal(peer.read(SMALL), pattern(0, SMALL))
