"""Lists the names that an installed smcsock shows its users, one to a line.

To record a release, from the checkout's root:

    python3 -m tests.release.names PREFIX > tests/release/VERSION/names.txt
"""

from __future__ import annotations

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.smcctl.ctl import CLIENT, ECHO_SERVER, PORT
from tests.support import artifacts, netns, processes

# The keys of these objects are reasons, and depend on what has happened.
_BY_REASON = ("on_tcp", "hand_backs", "fallbacks")
_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", type(None): "null"}


def smcctl(prefix: Path, *arguments: str | int, **settings: str) -> str:
    """Its output, whatever its exit status: `doctor` may find fault with this machine."""
    return subprocess.run(
        [prefix / "bin/smcctl", *map(str, arguments)],
        env=artifacts.plain_env() | settings,
        capture_output=True,
        text=True,
        timeout=processes.PATIENCE,
    ).stdout


def functions(prefix: Path) -> Iterator[str]:
    for library in "libsmcsock.so.0", "smcsock/libsmcsock-preload.so":
        symbols = processes.run(["nm", "-D", "--defined-only", prefix / "lib" / library])
        for symbol in re.findall(r" T (smcsock_\S+)", symbols):
            if not symbol.startswith("smcsock_fault"):  # It is for tests.
                yield f"function {Path(library).name} {symbol.replace('@@', '@')}"


def settings(prefix: Path) -> Iterator[str]:
    for setting in json.loads(smcctl(prefix, "settings", "--json")):
        yield f"setting {setting['name']}"


def commands(prefix: Path) -> Iterator[str]:
    for command in ["", *re.findall(r"^  ([a-z]+)  ", smcctl(prefix, "--help"), re.MULTILINE)]:
        words = f"smcctl {command}".strip()
        yield f"command {words}"
        usage = smcctl(prefix, *command.split(), "--help")
        for spellings in re.findall(r"^  (-\S+)", usage, re.MULTILINE):
            yield from (f"flag {words} {flag}" for flag in spellings.split(","))


def reasons(prefix: Path) -> Iterator[str]:
    """tests/smcctl/manuals_test.py holds this table to the library's own."""
    page = (prefix / "share/doc/smcsock/docs/troubleshooting.md").read_text()
    for code in re.findall(r"^\| `(\w+)` \|", page.partition("## Reasons")[2], re.MULTILINE):
        yield f"reason {code}"


def fields(value: object, path: str = "") -> Iterator[str]:
    if isinstance(value, list):
        yield f"{path}[] array"
        for element in value:
            yield from fields(element, f"{path}[]")
    elif isinstance(value, dict) and path.endswith(_BY_REASON):
        yield f"{path} object"
    elif isinstance(value, dict):
        for name, member in value.items():
            yield from fields(member, f"{path}.{name}")
    else:
        yield f"{path} {_TYPES[type(value)]}"


@contextmanager
def busy_server(prefix: Path) -> Iterator[int]:
    """The pid of a server that has something to show in every field and metric."""
    run = [prefix / "bin/smcctl", "run"]
    env = artifacts.plain_env()
    with ExitStack() as stack:
        command = [*run, sys.executable, "-c", ECHO_SERVER, "127.0.0.1"]
        server = stack.enter_context(processes.serve(command, PORT, env=env))

        def start_client(launcher: list) -> processes.Process:
            command = [*launcher, sys.executable, "-c", CLIENT, "127.0.0.1", 10**9]
            return stack.enter_context(processes.Process(command, env=env))

        def wait_for(tcp: int, shm: int) -> None:
            def reached() -> bool:
                stats = json.loads(smcctl(prefix, "stats", "--json", "--pid", server.pid))
                return (stats["connections"]["tcp"], stats["connections"]["shm"]) == (tcp, shm)

            server.wait_for(reached, f"{tcp} connections on TCP and {shm} on rings")

        # The first two leave a fallback and a hand-back behind.
        clients = start_client([]), start_client(run)
        wait_for(tcp=1, shm=1)
        for client in clients:
            client.stop()
        wait_for(tcp=0, shm=0)
        start_client([]), start_client(run)
        wait_for(tcp=1, shm=1)
        yield server.pid


def outputs(prefix: Path) -> Iterator[str]:
    def json_of(command: str, *arguments: str | int, **settings: str) -> Iterator[str]:
        document = json.loads(smcctl(prefix, command, "--json", *arguments, **settings))
        return (f"json {command} {field}" for field in fields(document))

    with busy_server(prefix) as pid:
        for command in "connections", "linkgroups", "stats":
            yield from json_of(command, "--pid", pid)
        yield from json_of("top", "--pid", pid, "--count", 1, "--interval", "0.1")
        metrics = smcctl(prefix, "stats", "--prometheus", "--pid", pid)
    for name, kind in re.findall(r"^# TYPE (\w+) (\w+)", metrics, re.MULTILINE):
        yield f"metric {name} {kind}"
    for name, labels in re.findall(r"^(\w+)\{(.*)\}", metrics, re.MULTILINE):
        yield from (f"label {name} {label}" for label in re.findall(r'(\w+)="', labels))
    yield from json_of("settings")
    yield from json_of("devices")
    yield from json_of("doctor", SMCSOCK_KEY_FILE="/nonexistent")  # So that there is a remedy.
    yield from json_of("bench", "--only", "epoll", "--rounds", 1, "--seconds", "0.01")


def of(prefix: Path) -> set[str]:
    """The caller has a network namespace to itself."""
    kinds = functions, settings, commands, reasons, outputs
    return {name for kind in kinds for name in kind(prefix)}


if __name__ == "__main__":
    netns.enter()
    print(*sorted(of(Path(sys.argv[1]))), sep="\n")
