"""Builds smcsock, boots two guests with Soft-RoCE, runs the cases in them, and stops them."""

from __future__ import annotations

import argparse
import importlib
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from fnmatch import fnmatchcase
from pathlib import Path

from tests.lab import guests
from tests.lab.guests import Guest
from tests.lab.hosts import CASES, INSTALLED, KEY, SMCCTL, USER, Failure, Host
from tests.support import artifacts

PROGRAMS = [
    ("preload", "libsmcsock-preload.so"),
    ("smc/rendezvous/remote", "remote_test"),
    ("tests/lab", "stream"),
    ("tools", "smcctl"),
    ("wr", "conformance_test"),
    ("wr/verbs", "device_test"),
]
SCRIPTS = ["tests/lab/two_hosts.py", "tests/scenarios/harness.py", "tests/scenarios/cases/*.py"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--quick", action="store_true", help="only the cases that CI runs")
    add("--list", action="store_true", help="print each case and what it proves")
    add("--keep", action="store_true", help="keep the output of every command, even on success")
    add("names", nargs="*", metavar="NAME", help="a group, a case, group.case or a glob")
    return parser.parse_args()


def select_cases(globs: list[str], quick: bool) -> list[str]:
    for source in sorted(Path(__file__).with_name("cases").glob("*.py")):
        importlib.import_module(f"tests.lab.cases.{source.stem}")
    offered = [name for name, case in CASES.items() if case.quick or not quick]

    def matches(name: str, glob: str) -> bool:
        return any(fnmatchcase(part, glob) for part in (name, *name.split(".")))

    for glob in globs:
        if not any(matches(name, glob) for name in offered):
            sys.exit(f"no case matches {glob}; --list names them")
    return [name for name in offered if any(matches(name, glob) for glob in globs or ["*"])]


def build() -> None:
    targets = [f"//{package}:{name}" for package, name in PROGRAMS]
    if subprocess.call(["bazel", "build", "--show_result=0", *targets], cwd=artifacts.ROOT):
        sys.exit("the build failed")


def install(a: Guest, b: Guest) -> None:
    """Copies everything in, since the guests' user may not be able to reach the checkout."""
    files = {Path(package, name): artifacts.built(package, name) for package, name in PROGRAMS}
    for pattern in SCRIPTS:
        files |= {path.relative_to(artifacts.ROOT): path for path in artifacts.ROOT.glob(pattern)}
    for place, source in files.items():
        copy = a.share / "smcsock" / place
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, copy)
    unpack = f"cp -r /run/lab/smcsock {INSTALLED}; chmod -R a+rX {INSTALLED}"
    take_key = f"install -m 600 -o {USER} /run/lab/key {KEY}"
    a.shell(f"{unpack}; SMCSOCK_KEY_FILE=/run/lab/key {SMCCTL} keygen; {take_key}")
    b.shell(f"{unpack}; {take_key}")


def run_case(name: str, pair: tuple[Guest, Guest]) -> bool:
    started = time.monotonic()
    cleanup = ExitStack()
    a, b = (Host(guest, cleanup) for guest in pair)
    try:
        with cleanup:
            CASES[name].function(a, b)
    except (Failure, OSError) as error:
        print(f"FAIL {name}: {error}", *(job.describe() for job in a.jobs + b.jobs), sep="\n")
        return False
    print(f"ok   {name} ({time.monotonic() - started:.0f} s)")
    return True


def main() -> int:
    options = parse_arguments()
    names = select_cases(options.names, options.quick)
    if options.list:
        for name in names:
            print(f"{name:36} {CASES[name].function.__doc__}")
        return 0
    build()
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, lambda received, _: sys.exit(128 + received))

    state = Path(tempfile.mkdtemp(prefix="smcsock-lab-"))
    passed = 0
    try:
        with guests.booted(state) as pair:
            install(*pair)
            for name in names:
                passed += run_case(name, pair)
                sys.stdout.flush()
    except OSError as error:
        print(f"FAIL the lab itself: {error}")
    if passed == len(names) and not options.keep:
        shutil.rmtree(state)
    else:
        print(f"The consoles and the output of every command are in {state}")
    print(f"{passed} passed, {len(names) - passed} failed")
    return int(passed != len(names))
