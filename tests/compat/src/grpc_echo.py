"""Usage: grpc_echo.py server PORT, or grpc_echo.py client PORT FILE ROUNDS."""

import hashlib
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

role, address = sys.argv[1], f"127.0.0.1:{sys.argv[2]}"
if role == "server":
    methods = {"Echo": grpc.unary_unary_rpc_method_handler(lambda request, _: request)}
    handler = grpc.method_handlers_generic_handler("E", methods)
    server = grpc.server(ThreadPoolExecutor(2), [handler])
    server.add_insecure_port(address)
    server.start()
    server.wait_for_termination()
else:
    request = Path(sys.argv[3]).read_bytes()
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        echo = channel.unary_unary("/E/Echo")
        replies = {echo(request) for _ in range(int(sys.argv[4]))}
    print(*(hashlib.sha256(reply).hexdigest() for reply in replies))
