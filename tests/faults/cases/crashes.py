"""Crash handlers, and buffers that fault."""

import os

from harness import SLOWDOWN, case, leaves_bytes_unread, run_alone, skip


def needs_mapped_rings():
    if os.environ.get("SMCSOCK_MAP_RINGS") == "off":
        skip("on the RDMA transport, a process that dies of a signal resets its connections")


@case
@leaves_bytes_unread
def handler_after_watchdog():
    """A watchdog's fatal signal ends a wait, and its handler's write follows the last reply."""
    needs_mapped_rings()
    run_alone("crashes", "killed_by_watchdog")


@case
@leaves_bytes_unread
def handler_after_crash():
    """After abort or a null pointer, the handler's write follows the last reply."""
    needs_mapped_rings()
    run_alone("crashes", "crashes_itself")


@case
@leaves_bytes_unread
def handler_that_returns():
    """A crash signal from outside interrupts a read, and its handler can use sockets."""
    run_alone("crashes", "survives_watchdog")


def needs_no_sanitizer():
    if SLOWDOWN > 1:
        skip("a sanitizer takes faults for itself")


@case
def bad_buffers():
    """A truncated mapping, or memory without access, gives EFAULT and costs no byte."""
    needs_no_sanitizer()
    run_alone("crashes", "bad_buffers")


@case
def unhandled_faults():
    """The program's own faults still kill it, and it sees no handler for them."""
    needs_no_sanitizer()
    run_alone("crashes", "unhandled_faults")
