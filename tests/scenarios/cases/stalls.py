"""The suite's own means of finding a lost wake-up. Kernel TCP has no answer to these."""

import time

from cost import idle_processes_sleep
from harness import (
    STALL, STALLED, case, connect, equal, eventually, leaves_bytes_unread, loopback_bytes,
    needs_library,
)  # fmt: skip
from settings import stderr_of

leaves_bytes_unread(idle_processes_sleep)


def leave_unread():
    """Returns the reader, and a probe of whether its bytes have been sent again through TCP."""
    end, peer = connect()
    before = loopback_bytes()
    peer.send(10_000)
    return end, lambda: loopback_bytes() - before >= 10_000


@case
def timer_is_off():
    """In an ordinary case, nothing rescues bytes that wait in a ring."""
    needs_library()
    end, sent_again = leave_unread()
    time.sleep(2 * STALL)
    equal(sent_again(), False)
    end.expect(10_000)


def stall():
    end, sent_again = leave_unread()
    eventually(sent_again, True)
    end.expect(10_000)
    end.send(1)


@case
@leaves_bytes_unread
def stall_is_seen():
    """In a marked case unread bytes go back to TCP, and the log says so in the expected words."""
    lines = stderr_of("import stalls; stalls.stall()", SMCSOCK_LOG="info")
    assert any(STALLED in line for line in lines), f"no stall in {lines}"
