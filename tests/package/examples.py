"""Runs the two examples against each other, however they were built."""

from tests.support import artifacts, netns, processes

PORT = 7000


def check(test, server, client, **settings):
    env = {**artifacts.plain_env(), **settings}
    with processes.serve([server, "127.0.0.1", PORT], PORT, env=env):
        before = netns.lo_bytes()
        words = processes.run([client, "127.0.0.1", PORT], env=env).split()
        # "sent N bytes by ring and M by TCP". All were echoed, so plain TCP would carry twice N+M.
        by_ring, by_tcp = (int(word) for word in words if word.isdigit())
        test.assertGreater(by_ring, by_tcp)
        test.assertLess(netns.lo_bytes() - before, by_ring + by_tcp)
