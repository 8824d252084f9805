"""Usage: flight_echo.py server PORT, or flight_echo.py client PORT FILE ROUNDS."""

import hashlib
import sys
from pathlib import Path

import pyarrow
from pyarrow import flight

SCHEMA = pyarrow.schema([("bytes", pyarrow.binary())])


class Echo(flight.FlightServerBase):
    def do_exchange(self, context, descriptor, reader, writer):
        writer.begin(SCHEMA)
        for chunk in reader:
            writer.write_batch(chunk.data)


role, address = sys.argv[1], f"grpc://127.0.0.1:{sys.argv[2]}"
if role == "server":
    Echo(address).serve()
else:
    batch = pyarrow.record_batch([[Path(sys.argv[3]).read_bytes()]], schema=SCHEMA)
    replies = set()
    with flight.connect(address, generic_options=[("grpc.enable_http_proxy", 0)]) as client:
        writer, reader = client.do_exchange(flight.FlightDescriptor.for_command("echo"))
        with writer:
            writer.begin(SCHEMA)
            for _ in range(int(sys.argv[4])):
                writer.write_batch(batch)
                replies.add(reader.read_chunk().data[0][0].as_py())
    print(*(hashlib.sha256(reply).hexdigest() for reply in replies))
