"""Usage: amqp_echo.py PORT FILE ROUNDS. Publishes the file to a queue and consumes it."""

import hashlib
import sys
from pathlib import Path

import pika

message, replies = Path(sys.argv[2]).read_bytes(), set()
with pika.BlockingConnection(pika.ConnectionParameters("127.0.0.1", int(sys.argv[1]))) as broker:
    channel = broker.channel()
    queue = channel.queue_declare("", exclusive=True).method.queue
    deliveries = channel.consume(queue, auto_ack=True)
    for _ in range(int(sys.argv[3])):
        channel.basic_publish("", queue, message)
        replies.add(next(deliveries)[2])
print(*(hashlib.sha256(reply).hexdigest() for reply in replies))
