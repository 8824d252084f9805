"""Epoll sets that the kernel will not let grow."""

from harness import case, run_alone


@case
def refused_at_hand_back():
    """A socket stays in its set, though the kernel has no room for it when its lease ends."""
    run_alone("epoll_limit", "refused_at_hand_back")
