"""The cases of tests/scenarios that can span two hosts, with a stock kernel's buffer limits."""

from tests.lab.hosts import INSTALLED, Host, accelerated, case
from tests.support.processes import Command

PYTHON = [
    "env",
    f"PYTHONPATH={INSTALLED}/tests/scenarios",
    "SCENARIO_CHECK_ACCELERATION=1",
    "SCENARIO_SLOWDOWN=20",
    *["python3", "-PS", f"{INSTALLED}/tests/lab/two_hosts.py"],
]
# As in two_hosts.py.
PORT, PLAIN_PORT = 7000, 7001


def run_scenarios(a: Host, b: Host, group: str, names: str) -> None:
    def as_root(*arguments: str | int) -> Command:  # So that setuid has an effect.
        return accelerated([*PYTHON, *arguments], user=False)

    b.start(as_root("serve", b.address, PORT)).await_output("serving")
    if group == "peers":
        b.start([*PYTHON, "serve", b.address, PLAIN_PORT]).await_output("serving")
    cases = [f"{group}.{name}" for name in names.split()]
    a.start(as_root("run", a.address, b.address, *cases)).finish(120 * len(cases))


@case()
def ending(a: Host, b: Host) -> None:
    """Half close, close with full buffers, resets and exit."""
    # Not writer_killed: between hosts, a killed writer's stream may end in a reset.
    names = """half_close close_with_full_buffers close_with_unread_data linger_zero sigpipe
        exit_without_close reader_killed"""
    run_scenarios(a, b, "ending", names)


@case()
def stopped_reader(a: Host, b: Host) -> None:
    """Writes to a stopped reader are buffered, and it gets them all when it continues."""
    # The case needs room for 512 KiB. Between hosts, plain TCP has that only if its congestion
    # window happens to grow far enough first.
    key = "net.ipv4.tcp_wmem"
    least, usual, most = a.shell(f"sysctl -n {key}").split()
    roomy, stock = (f"sysctl {key}='{least} {size} {most}'" for size in (1 << 20, usual))
    with a.changed(roomy, stock):
        run_scenarios(a, b, "ending", "reader_stopped")


@case()
def processes(a: Host, b: Host) -> None:
    """Fork, exec and setuid keep every byte."""
    names = """fork_parent_carries_on fork_child_carries_on fork_taking_turns exec_preloaded_heir
        exec_plain_heir setuid"""
    run_scenarios(a, b, "processes", names)


@case()
def data(a: Host, b: Host) -> None:
    """The ways to read and write."""
    names = """bulk_transfer scatter_gather zero_length peek_and_fionread waitall nonblocking_modes
        timeouts receive_low_water_mark more_and_cork sendfile splice urgent_data"""
    run_scenarios(a, b, "data", names)


@case()
def readiness(a: Host, b: Host) -> None:
    """select, poll and epoll."""
    names = """select_and_poll epoll_level_triggered epoll_edge_triggered epoll_oneshot epoll_hangup
        epoll_nested epoll_forgets_closed_socket backpressure"""
    run_scenarios(a, b, "readiness", names)


@case()
def peers(a: Host, b: Host) -> None:
    """Plain peers and small buffers."""
    run_scenarios(a, b, "peers", "plain_client plain_server small_buffers")
