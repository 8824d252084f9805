"""Usage: mpirun -n 2 python3 mpi_echo.py FILE ROUNDS."""

import hashlib
import sys
from pathlib import Path

from mpi4py import MPI

world, message, replies = MPI.COMM_WORLD, Path(sys.argv[1]).read_bytes(), set()
for _ in range(int(sys.argv[2])):
    buffer = bytearray(len(message))
    if world.rank == 0:
        world.Send(message, 1)
        world.Recv(buffer, 1)
        replies.add(bytes(buffer))
    else:
        world.Recv(buffer, 0)
        world.Send(buffer, 0)
print(*(hashlib.sha256(reply).hexdigest() for reply in replies))
