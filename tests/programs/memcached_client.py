"""Stores and fetches values from several threads, then has the crawler list the keys.

Usage: memcached_client.py PORT. Prints the bytes of the values that it moved.
"""

import random
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

THREADS = 8
KEYS = 50
ROUNDS = 1000


def expect(actual: object, wanted: object) -> None:
    if actual != wanted:
        raise AssertionError(f"got {actual!r:.200}, wanted {wanted!r:.200}")


def work(thread: int) -> int:
    moved = 0
    with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as connection:
        replies = connection.makefile("rb")
        keys = [b"t%d-%d" % (thread, n) for n in range(KEYS)]
        for turn in range(ROUNDS):
            key, value = keys[turn % KEYS], random.randbytes(random.randrange(1, 8000))
            connection.sendall(b"set %s 0 0 %d\r\n%s\r\n" % (key, len(value), value))
            expect(replies.readline(), b"STORED\r\n")
            connection.sendall(b"get %s\r\n" % key)
            reply = b"VALUE %s 0 %d\r\n%s\r\nEND\r\n" % (key, len(value), value)
            expect(replies.read(len(reply)), reply)
            moved += 2 * len(value)
        if thread == 0:
            # Another of memcached's threads answers this one.
            connection.sendall(b"lru_crawler metadump hash\r\n")
            listed = set()
            while (line := replies.readline()).startswith(b"key="):
                listed.add(line.split()[0].removeprefix(b"key="))
            expect(line, b"END\r\n")
            expect(set(keys) - listed, set())
    return moved


if __name__ == "__main__":
    with ThreadPoolExecutor(THREADS) as pool:
        print(sum(pool.map(work, range(THREADS))))
