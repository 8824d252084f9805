"""Ends that are stopped or killed in mid-stream."""

from harness import case, run_alone


@case
def random_signals():
    """SIGKILL and SIGSTOP of either end give no wrong byte, no silent truncation and no hang."""
    run_alone("victims", "at_random")
