"""Each libc name that moves bytes or waits for them, and its odd arguments."""

from harness import case, run_alone


@case
def data_calls():
    """Every name for sending and receiving carries the stream, and is accelerated."""
    run_alone("calls", "data_calls")


@case
def wait_calls():
    """Every name for waiting wakes on data and times out without, and is accelerated."""
    run_alone("calls", "wait_calls")


@case
def bad_arguments():
    """A call with a bad argument gives the kernel's error and leaves the stream alone."""
    run_alone("calls", "bad_arguments")


@case
def null_pointers():
    """A null pointer gives EFAULT, not a crash, and moves no byte."""
    run_alone("calls", "null_pointers")


@case
def errno_is_kept():
    """A call that succeeds leaves errno as it was."""
    run_alone("calls", "errno_is_kept")


@case
def poll_arrays():
    """poll takes negative, closed and repeated descriptors, and as many as the limit allows."""
    run_alone("calls", "poll_arrays")


@case
def select_sets():
    """select counts bits, updates its timeout, and uses as much of a set as it is told to."""
    run_alone("calls", "select_sets")


@case
def epoll_events():
    """epoll returns the caller's 64 bits, and takes turns when there is room for one event."""
    run_alone("calls", "epoll_events")


@case
def nonblocking_flags():
    """SOCK_NONBLOCK and fcntl64 work, and the flag is shared by copies and by children."""
    run_alone("calls", "nonblocking_flags")
