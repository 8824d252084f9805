"""The cases of tests/scenarios that can span two hosts, and where two_hosts.py serves peers."""

# For peers with and without the library.
PORT, PLAIN_PORT = 7000, 7001

SCENARIOS = {
    "ending": """half_close close_with_full_buffers close_with_unread_data linger_zero sigpipe
        exit_without_close reader_killed reader_stopped writer_killed""",
    "processes": """fork_parent_carries_on fork_child_carries_on fork_taking_turns
        exec_preloaded_heir exec_plain_heir setuid""",
    "data": """bulk_transfer scatter_gather zero_length peek_and_fionread waitall nonblocking_modes
        timeouts receive_low_water_mark more_and_cork sendfile splice urgent_data""",
    "readiness": """select_and_poll epoll_level_triggered epoll_edge_triggered epoll_oneshot
        epoll_hangup epoll_nested epoll_forgets_closed_socket backpressure""",
    "peers": "plain_client plain_server small_buffers",
    # These two are of tests/faults.
    "stopped_peer": """close close_with_unread close_after_fork shutdown_writing shutdown_both
        close_duplicate_and_read""",
    "readable": "writer_stopped_then_killed writer_dead splice_after_death",
}
