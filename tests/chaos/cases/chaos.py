"""Four kinds of server, each under signals, forks, stops, pauses and tiny buffers."""

from harness import case, leaves_bytes_unread, run_alone


@case
@leaves_bytes_unread
def thread_per_connection():
    """With blocking calls, no byte is wrong and nothing hangs or is reset."""
    run_alone("chaos", "thread_per_connection")


@case
@leaves_bytes_unread
def shared_one_shot():
    """Nor with a pool of threads on one epoll set, where a member fires once."""
    run_alone("chaos", "shared_one_shot")


@case
@leaves_bytes_unread
def shared_edge_triggered():
    """Nor with such a pool on edges."""
    run_alone("chaos", "shared_edge_triggered")


@case
@leaves_bytes_unread
def set_per_thread():
    """Nor with a level-triggered set for each thread, and an exclusive listener."""
    run_alone("chaos", "set_per_thread")
