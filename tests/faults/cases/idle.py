"""Connections that idle hold no more memory than TCP's do."""

import time

from harness import (
    CHECKING, MB, PATIENCE, ask_others, connect_many, loopback_bytes, still_accelerated,
)  # fmt: skip
from rings import LARGE, SMALL, becomes, stalling_case, with_unread
from shortages import shared_memory

CONNECTIONS = 100
MESSAGES = 10
# Room for a link group and some spare rings. The busy rings come to several times as much.
ALLOWANCE = 16 * MB


@stalling_case
def rings_are_given_back():
    """After large messages on many connections, both processes' shared memory falls again."""
    ends, peer = connect_many(CONNECTIONS)
    before = loopback_bytes()
    with peer.doing(ask_others, MESSAGES, LARGE):
        for end in ends:
            end.answer(MESSAGES, LARGE)
    seen, payload = loopback_bytes() - before, 2 * CONNECTIONS * MESSAGES * LARGE
    assert not CHECKING or seen < payload * 3 // 4, f"{seen} bytes on lo for {payload}"

    def held():
        return max(shared_memory(None), peer.call(shared_memory))

    assert becomes(lambda: held() < ALLOWANCE, True, PATIENCE), f"{held() // MB} MiB are held"
    with peer.doing(ask_others, 1, LARGE):
        for end in ends:
            end.answer(1, LARGE)


@stalling_case
def busy_again():
    """A connection that has idled is accelerated again, and keeps what was unread meanwhile."""
    end, peer = with_unread(SMALL)
    time.sleep(PATIENCE)
    end.expect(SMALL)
    still_accelerated(end, peer)
