"""Calls that do not return in the usual way."""

from harness import run_alone
from rings import stalling_case


@stalling_case
def close_in_handler():
    """A handler that replaces a blocked read's descriptor ends its connection there and then."""
    run_alone("interruptions", "close_in_handler")


@stalling_case
def fork_in_handler():
    """A child forked by a signal handler, in the middle of a wait, can use the socket."""
    run_alone("interruptions", "fork_in_handler")


@stalling_case
def jump_out_of_splice():
    """siglongjmp out of a blocked splice does not keep later connections on TCP."""
    run_alone("interruptions", "jump_out_of_splice")


@stalling_case
def read_outlives_descriptor():
    """Nor does a thread that stays blocked in a read of a closed descriptor."""
    run_alone("interruptions", "read_outlives_descriptor")


@stalling_case
def leave_empty_recv():
    """An empty recv that is cancelled, or left by a jump, leaves SO_PEEK_OFF as it was."""
    run_alone("interruptions", "leave_empty_recv")
