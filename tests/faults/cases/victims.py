"""Ends that are stopped or killed in mid-stream."""

from harness import case, leaves_bytes_unread, run_alone


@case
@leaves_bytes_unread
def random_signals():
    """SIGKILL and SIGSTOP of either end give no wrong byte, no silent truncation and no hang."""
    run_alone("victims", "at_random")
