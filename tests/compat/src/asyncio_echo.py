"""Usage: asyncio_echo.py server PORT | client PORT FILE ROUNDS"""

import asyncio
import hashlib
import os
import pwd
import subprocess
import sys


async def echo(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while data := await reader.read(65536):
        writer.write(data)
        await writer.drain()
    writer.close()


async def serve(port: int) -> None:
    server = await asyncio.start_server(echo, "127.0.0.1", port)
    if os.geteuid() == 0:
        os.setuid(pwd.getpwnam("nobody").pw_uid)
    await server.serve_forever()


async def fetch(port: int, path: str, rounds: int) -> None:
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    with open(path, "rb") as file:
        data = file.read()
        for turn in range(rounds):
            if turn % 2:
                # The transport reads nothing meanwhile, so the echo backs up.
                file.seek(0)
                await asyncio.get_running_loop().sendfile(writer.transport, file)
            else:
                writer.write(data)
            print(hashlib.sha256(await reader.readexactly(len(data))).hexdigest())
            if turn == rounds // 2:
                subprocess.run(["true"], check=True)  # vfork and close_range.
    writer.write_eof()
    if await reader.read():
        sys.exit("bytes after the last echo")


if __name__ == "__main__":
    if sys.argv[1] == "server":
        asyncio.run(serve(int(sys.argv[2])))
    else:
        asyncio.run(fetch(int(sys.argv[2]), sys.argv[3], int(sys.argv[4])))
