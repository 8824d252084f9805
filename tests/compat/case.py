"""What a row of the compatibility table is made from."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tests.programs.stage import MB, Stage, Workload, check_equal, digest
from tests.support.processes import Command

SOURCES = Path(__file__).with_name("src")
ROUNDS = 100


@dataclass(frozen=True)
class Case:
    name: str
    program: str
    work: str
    workload: Workload
    # Otherwise it only has to work, and the table shows what happened.
    must_accelerate: bool = False
    # What keeps it on TCP. A process that is killed, sandboxed or unseen prints no reason.
    cause: str = ""
    # Whether its work is timed, with the library and without. Set-up must not count.
    rated: bool = False
    # Runs first, since the workload's namespace has no network.
    download: Callable[[], object] | None = None


def repeat_transfer(stage: Stage, client: Command, file: Path | None = None) -> int:
    """Runs `client FILE ROUNDS`, which prints the SHA-256 of each copy of FILE it receives."""
    file = file or stage.random_file("file", MB)
    digests = stage.run([*client, file, ROUNDS]).split()
    check_equal(digests, [digest(file)] * ROUNDS, "digests")
    return ROUNDS * file.stat().st_size
