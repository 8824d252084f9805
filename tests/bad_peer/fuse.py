"""A file on a FUSE mount of our own, which no other process can finish closing."""

import ctypes
import errno
import os
import select
import struct
import tempfile
import threading
from contextlib import ExitStack

OPEN, FLUSH, INIT = 14, 25, 26
MNT_DETACH = 2
REQUEST = struct.Struct("=IIQQIII4x")
REPLIES = {INIT: struct.pack("=II56x", 7, 31), OPEN: bytes(16)}
_libc = ctypes.CDLL(None, use_errno=True)


class StuckFile(ExitStack):
    """Raises OSError where we may not mount. Leaving it lets every close return."""

    def open(self):
        self.device = self.enter_context(open("/dev/fuse", "r+b", buffering=0))
        self.closes_held = 0
        self.stopping = False
        with tempfile.NamedTemporaryFile() as place:
            path = place.name.encode()
            options = f"fd={self.device.fileno()},rootmode=100600,user_id=0,group_id=0"
            if _libc.mount(b"stuck", path, b"fuse", 0, options.encode()) != 0:
                raise OSError(ctypes.get_errno(), "mount")
            server = threading.Thread(target=self._serve)
            server.start()
            self.callback(server.join)
            self.callback(setattr, self, "stopping", True)
            try:
                self.fd = os.open(path, os.O_RDONLY)
            finally:
                _libc.umount2(path, MNT_DETACH)
        self.callback(os.close, self.fd)

    def fileno(self):
        return self.fd

    def _serve(self):
        while not self.stopping:
            if not select.select([self.device], [], [], 0.02)[0]:
                continue
            try:
                request = self.device.read(1 << 20)
            except OSError:  # The mount has gone with its last file.
                return
            _, kind, unique, _, _, _, thread = REQUEST.unpack_from(request)
            if kind == FLUSH and not os.path.exists(f"/proc/self/task/{thread}"):
                self.closes_held += 1
                continue
            body = REPLIES.get(kind, b"")
            error = 0 if body or kind == FLUSH else -errno.ENOSYS
            self.device.write(struct.pack("=IiQ", 16 + len(body), error, unique) + body)
