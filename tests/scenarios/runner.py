"""Runs each case of a folder in a network namespace of its own, and reports on it."""

from __future__ import annotations

import argparse
import importlib
import os
import re
import select
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from pathlib import Path

import harness

from tests.support import artifacts, netns

ROOT = Path(__file__).absolute().parent
TIMEOUT = 20
# How much longer a case may wait for what must happen, when a sanitizer slows it down.
SANITIZER_SLOWDOWN = 5
# To disable core dumps or catch crashes, a runtime would call our setrlimit and sigaction before
# checked code can run.
SANITIZER_OPTIONS = {
    # Python leaks on purpose.
    "ASAN_OPTIONS": "disable_coredump=0 detect_leaks=0",
    # A forked child starts a progress thread of its own.
    "TSAN_OPTIONS": "disable_coredump=0 halt_on_error=1 die_after_fork=0 atexit_sleep_ms=0 "
    "report_thread_leaks=0 handle_segv=0 handle_sigbus=0 handle_sigfpe=0",
}
CFLAGS = ["-std=gnu11", "-O1", "-g", "-Wall", "-Wextra", "-pthread", "-rdynamic", "-D_GNU_SOURCE"]


def existing(text: str) -> Path:
    if not Path(text).exists():
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return Path(text).resolve()


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is less than 1")
    return int(text)


def make_parser(description: str | None, cases: Path) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("--preload", type=existing, metavar="LIB.so", help="the library under test")
    add("--cases", type=existing, metavar="DIR", default=cases, help="where the cases are")
    add("--no-acceleration-check", action="store_true", help="let the preload stay on TCP")
    add("-j", type=positive, default=1, metavar="N", dest="jobs", help="cases to run at once")
    add("--one-core", action="store_true", help="confine everything to one core")
    add("--exclude", action="append", default=[], metavar="NAME", help="leave these cases out")
    add("-v", action="store_true", dest="verbose", help="print all output of a failed case")
    add("--list", action="store_true", help="print each case and its promise")
    add("names", nargs="*", metavar="NAME", help="a group, a case, group.case or a glob")
    return parser


def select_cases(folder: Path, globs: list[str], excluded: list[str]) -> list[str]:
    """Imports every group in the folder and returns the cases that the globs name."""

    def named_by(glob: str) -> set[str]:
        names = {
            name
            for name in harness.CASES
            if any(fnmatchcase(part, glob) for part in (name, *name.split(".")))
        }
        if not names:
            sys.exit(f"no case matches {glob}")
        return names

    sys.path.insert(0, str(folder))
    for source in sorted(folder.glob("*.py")):
        importlib.import_module(source.stem)
    wanted = set().union(*map(named_by, globs or ["*"])).difference(*map(named_by, excluded))
    return [name for name in harness.CASES if name in wanted]


def compile_helper(source: Path, output: Path) -> None:
    command = [os.environ.get("CC", "cc"), *CFLAGS, f"-I{ROOT / 'cases'}", str(source)]
    if source.stem.startswith("static_"):
        command.append("-static")
    if source.stem.startswith("library_"):
        command += ["-shared", "-fPIC"]
    if subprocess.run([*command, "-o", output / source.stem]).returncode:
        sys.exit(f"cannot compile {source}")


def namespace_command() -> list[str]:
    command = netns.unshare_command()
    if subprocess.run([*command, "true"]).returncode:
        sys.exit("cannot make a network namespace: run as root, or allow user namespaces")
    return command


def case_environment(options: argparse.Namespace, helpers: Path) -> dict[str, str]:
    chain = artifacts.preload_env(options.preload)["LD_PRELOAD"] if options.preload else ""
    checking = options.preload and not options.no_acceleration_check
    sanitized = chain != str(options.preload or "")
    return {
        **{name: f"{text} {os.environ.get(name, '')}" for name, text in SANITIZER_OPTIONS.items()},
        "PYTHONOPTIMIZE": "",
        "PYTHONPATH": f"{ROOT}:{options.cases}",
        "LD_PRELOAD": chain,
        "SCENARIO_HELPERS": str(helpers),
        "SCENARIO_CHECK_ACCELERATION": "1" if checking else "",
        "SCENARIO_SLOWDOWN": str(SANITIZER_SLOWDOWN if sanitized else 1),
    }


def exits_within(process: subprocess.Popen[bytes], seconds: float) -> bool:
    """Waits without reaping, so that the pid still names the process group afterwards."""
    pidfd = os.pidfd_open(process.pid)
    try:
        return bool(select.select([pidfd], [], [], seconds)[0])
    finally:
        os.close(pidfd)


def run_case(command: list[str], name: str, timeout: float) -> tuple[str, str, str]:
    """Returns the verdict (ok, skip or FAIL), what there is to say of it, and all the output."""
    with tempfile.TemporaryFile("a+", errors="replace") as log:
        process = subprocess.Popen(
            [*command, name], stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0
        )
        finished = exits_within(process, timeout)
        if not finished:
            os.kill(process.pid, signal.SIGQUIT)  # Makes the case print its stack.
            exits_within(process, 0.5)
        os.killpg(process.pid, signal.SIGKILL)
        status = process.wait()
        log.seek(0)
        output = log.read()
    if not finished:
        group = name.partition(".")[0]
        lines = re.findall(rf'/{group}\.py", line (\d+)', output)
        where = "".join(f" ({group}.py:{n})" for n in lines)
        return "FAIL", f"timed out after {timeout:g} s{where}", output
    # A report may come from a process whose exit status the case does not see.
    if reports := re.findall(r"SUMMARY: \w+Sanitizer.*|.*: runtime error: .*", output):
        return "FAIL", reports[0], output
    if status in (0, harness.SKIPPED):
        notes = re.findall(rf"^{harness.NOTE}(.*)", output, re.MULTILINE)
        return "skip" if status else "ok", "; ".join(notes), output
    reasons = output.splitlines()[-3:]
    if status < 0 or not reasons:
        reasons.append(harness.describe_status(status))
    return "FAIL", "; ".join(reasons), output


def run(options: argparse.Namespace, timeout: float = TIMEOUT, **parameters: object) -> int:
    """Runs the chosen cases, which read `parameters` with harness.parameter()."""
    names = select_cases(options.cases, options.names, options.exclude)
    if options.list:
        for name in names:
            print(f"{name:48} {harness.CASES[name].__doc__}")
        return 0
    if options.one_core:
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    verdicts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(options.jobs) as pool:
        helpers = Path(folder)
        list(pool.map(lambda source: compile_helper(source, helpers), options.cases.glob("*.c")))
        environment = case_environment(options, helpers)
        environment |= {f"SCENARIO_{key.upper()}": str(value) for key, value in parameters.items()}
        timeout *= int(environment["SCENARIO_SLOWDOWN"])
        command = [
            *namespace_command(),
            "env",
            *(f"{name}={value}" for name, value in environment.items()),
            *harness.PYTHON,
            "import harness; harness.run_case()",
        ]
        results = pool.map(lambda name: run_case(command, name, timeout), names)
        for name, (verdict, remark, output) in zip(names, results):
            print(f"{verdict:4} {name}{': ' if remark else ''}{remark}", flush=True)
            if options.verbose and verdict == "FAIL":
                print(output, flush=True)
            verdicts[verdict] += 1
    if verdicts["skip"]:
        print(f"{verdicts['skip']} skipped")
    print(f"{verdicts['ok']} passed, {verdicts['FAIL']} failed")
    return 1 if verdicts["FAIL"] else 0
