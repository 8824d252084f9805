"""Runs real programs with the library preloaded, each in its own network namespace."""

from __future__ import annotations

import argparse
import dataclasses
import fnmatch
import json
import subprocess
import sys
import time

from tests.compat import table
from tests.compat.case import Case
from tests.compat.cases import benchmarks, haproxy, neighbours, nginx, runtimes, stores, unix_tools
from tests.cpython import runner as cpython
from tests.programs.stage import Outcome, Stage, perform, perform_accelerated
from tests.support import artifacts, netns

GROUPS = (stores, nginx, haproxy, runtimes, unix_tools, benchmarks, neighbours)
CASES: dict[str, Case] = {case.name: case for group in GROUPS for case in group.CASES}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tests/compat/run", description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", help="names or globs; by default all, and then CPython's suites")
    add("--list", action="store_true", help="show the cases")
    add("--plain", action="store_true", help="leave the library out, to check the cases")
    add("--set", action="append", default=[], metavar="SMCSOCK_X=VALUE", help="a library setting")
    add("--no-cpython", action="store_true", help="leave CPython's suites out")
    add("--write-docs", action="store_true", help="rewrite the table in docs/compatibility.md")
    add("--inside", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    for pattern in arguments.cases:
        if not fnmatch.filter(CASES, pattern):
            parser.error(f"no case matches {pattern!r}; --list shows them")
    if not all("=" in setting for setting in arguments.set):
        parser.error("--set takes NAME=VALUE")
    if arguments.write_docs and (arguments.cases or arguments.plain or arguments.set):
        parser.error("--write-docs needs a run of every case with the default settings")
    if arguments.write_docs and not netns.has_second_uid():
        parser.error("--write-docs needs root, so that the servers can drop it")
    if not (arguments.plain or arguments.list):
        try:
            artifacts.preload()
        except FileNotFoundError as error:
            parser.error(str(error))
    return arguments


def run_inside(case: Case, arguments: argparse.Namespace) -> None:
    netns.enter()
    preload = not arguments.plain
    settings = {"SMCSOCK_SUMMARY": "on"} | dict(each.split("=", 1) for each in arguments.set)

    def new_stage() -> Stage:
        return Stage(preload, preload, **settings)

    if preload and case.must_accelerate:
        outcome = perform_accelerated(case.workload, new_stage)
    else:
        outcome = perform(case.workload, new_stage())
    json.dump(dataclasses.asdict(outcome), sys.stdout)


def run(case: Case) -> Outcome | None:
    """Prints how the case went. Returns None if it failed."""
    start = time.monotonic()
    command = [sys.executable, *sys.orig_argv[1:], "--inside", case.name]
    child = subprocess.run(command, capture_output=True, text=True, check=False)
    label = f"{case.name:20} {time.monotonic() - start:5.1f} s"
    if child.returncode != 0:
        print(f"FAIL {label}\n{child.stderr}", flush=True)
        return None
    outcome = Outcome(**json.loads(child.stdout))
    why = table.why(case, outcome)
    print(f"ok   {label} {table.share(outcome):>4} off TCP  {why}", flush=True)
    return outcome


def main() -> int:
    arguments = parse_arguments()
    if arguments.inside:
        run_inside(CASES[arguments.inside], arguments)
        return 0
    patterns = arguments.cases or ["*"]
    cases = [c for c in CASES.values() if any(fnmatch.fnmatch(c.name, p) for p in patterns)]
    if arguments.list:
        for case in cases:
            print(f"{case.name:20} {case.program}: {case.work}")
        return 0

    if not netns.has_second_uid():
        print("Without root, no server changes its user.")
    rows = [(case, outcome) for case in cases if (outcome := run(case))]
    passed, failed = len(rows), len(cases) - len(rows)
    if arguments.write_docs and failed:
        print("The table is left as it was, because a case failed.")
    elif arguments.write_docs:
        table.write(rows)
    if not (arguments.cases or arguments.plain or arguments.no_cpython):
        verdicts = cpython.compare(list(cpython.SUITES))
        passed, failed = passed + verdicts.count(True), failed + verdicts.count(False)
    print(f"{passed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
