"""A child changes its parent's epoll set while the socket's lease cannot end yet."""

import os
import time
from select import EPOLLIN, EPOLLOUT

from harness import SOON, Child, equal, expect_event, watch
from rings import SMALL, promptly, stalling_case, with_unread


@stalling_case
def deleted():
    """The parent hears no more of the socket, neither at once nor when the lease has ended."""
    end, peer = with_unread(SMALL)
    epoll = watch(end, EPOLLIN)
    with peer.stopped(), promptly():
        Child(epoll.unregister, end).join()
        equal(epoll.poll(0), [])
    end.expect(SMALL)
    peer.send(1)
    equal(epoll.poll(10 * SOON), [])
    epoll.register(end, EPOLLIN)
    expect_event(epoll, end, EPOLLIN)


@stalling_case
def deleted_and_added_by_the_parent():
    """The parent can add it again at once, and then hears of the ring's bytes and of later ones."""
    end, peer = with_unread(SMALL)
    epoll = watch(end, EPOLLIN)
    with peer.stopped():
        Child(epoll.unregister, end).join()
        epoll.register(end, EPOLLIN)
        expect_event(epoll, end, EPOLLIN)
    end.expect(SMALL)
    equal(epoll.poll(10 * SOON), [])
    peer.send(1)
    expect_event(epoll, end, EPOLLIN)


@stalling_case
def modified():
    """The change holds, although the parent is the first to be done with the ring."""
    end, peer = with_unread(SMALL)
    epoll = watch(end, EPOLLIN)
    changed, may_end = os.pipe(), os.pipe()

    def change():
        epoll.modify(end, EPOLLOUT)
        os.write(changed[1], b"x")
        os.read(may_end[0], 1)

    with peer.stopped():
        child = Child(change)
        os.read(changed[0], 1)
    end.expect(SMALL)
    peer.send(1)
    end.expect(1)
    time.sleep(10 * SOON)
    os.write(may_end[1], b"x")
    child.join()
    expect_event(epoll, end, EPOLLOUT)
