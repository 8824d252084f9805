"""Chooses, lists, limits and reports the cases of every suite that has a `run` script.

A suite brings the names of its cases, and a way to turn one into a Result.
"""

from __future__ import annotations

import argparse
import os
import select
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from tests.support import processes


class Result(NamedTuple):
    verdict: Literal["ok", "skip", "FAIL"]
    name: str
    remark: str = ""  # Shown beside the verdict.
    details: str = ""  # Shown below it.


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is less than 1")
    return int(text)


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="a group, a case, group.case or a glob")
    add("--exclude", action="append", default=[], metavar="NAME", help="leave these cases out")
    add("--list", action="store_true", help="print each case and what it checks")
    return parser


def choose(options: argparse.Namespace, descriptions: Mapping[str, str | None]) -> list[str]:
    """Returns the cases that the command line names. With --list, prints them and exits."""

    def named_by(glob: str) -> set[str]:
        names = {
            name
            for name in descriptions
            if any(fnmatchcase(part, glob) for part in (name, *name.split(".")))
        }
        if not names:
            sys.exit(f"no case matches {glob}; --list names them")
        return names

    wanted = set().union(*map(named_by, options.names or ["*"]))
    wanted = wanted.difference(*map(named_by, options.exclude))
    names = [name for name in descriptions if name in wanted]
    if not names:
        sys.exit("--exclude leaves no case to run")
    if options.list:
        width = max(map(len, names))
        for name in names:
            print(f"{name:{width}}  {descriptions[name]}")
        sys.exit(0)
    return names


def _exits_within(process: subprocess.Popen[bytes], seconds: float) -> bool:
    """Waits without reaping, so that the pid still names the process group afterwards."""
    pidfd = os.pidfd_open(process.pid)
    try:
        return bool(select.select([pidfd], [], [], seconds)[0])
    finally:
        os.close(pidfd)


def run_limited(command: list[str], seconds: float) -> tuple[int | None, str]:
    """Returns the exit status, or None if the time ran out, and all the output.

    A late program first gets SIGQUIT, on which it may print its stack.
    """
    with tempfile.TemporaryFile("a+", errors="replace") as log:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0
        )
        finished = False
        try:
            finished = _exits_within(process, seconds)
        finally:
            if not finished:
                family = processes.descendants(process.pid)  # Some have groups of their own.
                os.kill(process.pid, signal.SIGQUIT)
                _exits_within(process, 0.5)
                for pid in family:
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
            os.killpg(process.pid, signal.SIGKILL)
            status = process.wait()
        log.seek(0)
        return status if finished else None, log.read()


def report(results: Iterable[Result]) -> int:
    """Prints each result as it comes, then the totals. Returns the exit status.

    tools/scripts/test_summary.py reads these lines.
    """
    verdicts: Counter[str] = Counter()
    for verdict, name, remark, details in results:
        print(f"{verdict:4} {name}{': ' if remark else ''}{remark}", flush=True)
        if details:
            print(details, flush=True)
        verdicts[verdict] += 1
    if verdicts["skip"]:
        print(f"{verdicts['skip']} skipped")
    print(f"{verdicts['ok']} passed, {verdicts['FAIL']} failed")
    return 1 if verdicts["FAIL"] else 0
