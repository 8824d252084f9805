"""Signal handlers, and what they do to a call that waits."""

from harness import case, needs_library, run_alone


@case
def early_signal():
    """A signal between the start of a wait and its sleep interrupts it."""
    needs_library()
    run_alone("signals", "early_signal")


@case
def masked_waits():
    """The mask of ppoll, pselect and epoll_pwait holds for the whole wait, and no longer."""
    run_alone("signals", "masked_waits")


@case
def jump_out_of_waits():
    """After siglongjmp out of a blocked call, any thread can use the socket and close it."""
    run_alone("signals", "jump_out_of_waits")


@case
def jump_out_before_upgrade():
    """A connection that siglongjmp left in mid-call is accelerated like any other."""
    run_alone("signals", "jump_out_before_upgrade")


@case
def actions():
    """SA_SIGINFO, SA_RESETHAND, SA_ONSTACK and sa_mask apply, and the old action is reported."""
    run_alone("signals", "actions")


@case
def restart_rules():
    """signal() restarts a read; siginterrupt or a timeout does not; SIG_IGN disturbs nothing."""
    run_alone("signals", "restart_rules")


@case
def partial_transfers():
    """An interrupted write or MSG_WAITALL returns the true count, even with SA_RESTART."""
    run_alone("signals", "partial_transfers")


@case
def blocked_signals_stay_pending():
    """A signal that every thread of the program blocks waits for its signalfd."""
    run_alone("signals", "blocked_signals_stay_pending")


@case
def handler_uses_sockets():
    """A handler may write, poll, read and close, whichever socket call it interrupted."""
    run_alone("signals", "handler_uses_sockets")


@case
def handler_closes_socket():
    """A restarted read finds that the handler closed its socket, and the peer gets EOF."""
    run_alone("signals", "handler_closes_socket")
