"""Usage: go_clients.py nats|etcd PORT FILE ROUNDS

Gives FILE to the server, and prints the SHA-256 of each copy that comes back.
"""

import base64
import hashlib
import http.client
import json
import socket
import sys
from collections.abc import Iterator
from pathlib import Path

HOST = "127.0.0.1"


def nats(port: int, message: bytes) -> Iterator[bytes]:
    publisher, subscriber = (socket.create_connection((HOST, port)) for _ in range(2))
    for each in (publisher, subscriber):
        each.sendall(b'CONNECT {"verbose":false}\r\n')
    replies = subscriber.makefile("rb")

    def read_until(word: bytes) -> bytes:
        return next(line for line in replies if line.startswith(word))

    subscriber.sendall(b"SUB topic 1\r\nPING\r\n")
    read_until(b"PONG")
    while True:
        publisher.sendall(b"PUB topic %d\r\n%b\r\n" % (len(message), message))
        yield replies.read(int(read_until(b"MSG").split()[-1]))


def etcd(port: int, value: bytes) -> Iterator[bytes]:
    server = http.client.HTTPConnection(HOST, port)

    def call(name: str, **fields: bytes) -> bytes:
        body = {field: base64.b64encode(content).decode() for field, content in fields.items()}
        server.request("POST", f"/v3/kv/{name}", json.dumps(body).encode())
        return server.getresponse().read()

    call("put", key=b"key", value=value)
    while True:
        yield base64.b64decode(json.loads(call("range", key=b"key"))["kvs"][0]["value"])


protocol, port, file, rounds = sys.argv[1:]
copies = {"nats": nats, "etcd": etcd}[protocol](int(port), Path(file).read_bytes())
for _ in range(int(rounds)):
    print(hashlib.sha256(next(copies)).hexdigest())
