"""A server that has dropped root is accelerated for a client that is still root."""

import unittest

from tests.programs import memcached, nginx
from tests.programs.stage import perform_accelerated
from tests.support import netns


@unittest.skipUnless(netns.has_second_uid(), "needs a second uid: run it as root")
class DroppedRootTest(unittest.TestCase):
    def test_forked_workers(self):
        perform_accelerated(nginx.under_wrk)

    def test_before_listening(self):
        perform_accelerated(memcached.set_and_get)


if __name__ == "__main__":
    netns.enter()
    unittest.main(verbosity=2)
