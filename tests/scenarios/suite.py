"""Runs each case of a folder in a network namespace of its own."""

from __future__ import annotations

import argparse
import importlib
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import harness

from tests.support import artifacts, netns, runner
from tests.support.runner import Result

ROOT = Path(__file__).absolute().parent
NO_STALL_TIMER = ROOT / "library_no_stall_timer.c"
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


def make_parser(description: str | None, cases: Path) -> argparse.ArgumentParser:
    parser = runner.make_parser(description)
    add = parser.add_argument
    add("--preload", type=existing, metavar="LIB.so", help="the library under test")
    add("--cases", type=existing, metavar="DIR", default=cases, help="where the cases are")
    add("--no-acceleration-check", action="store_true", help="let the preload stay on TCP")
    add("-j", type=runner.positive, default=1, metavar="N", dest="jobs", help="cases to run at once")
    add("--one-core", action="store_true", help="confine everything to one core")
    add("--two-namespaces", action="store_true", help="put each peer in another network namespace")
    add("--spares", action="store_true", help="begin with a spare lease where a case can")
    add("--slowdown", type=runner.positive, metavar="N", help="make time limits N times as long")
    add("-v", action="store_true", dest="verbose", help="print all output of a failed case")
    return parser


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
        "SMCSOCK_LOG": "debug" if os.environ.get("SMCSOCK_LOG") == "debug" else "info",
        "SCENARIO_HELPERS": str(helpers),
        "SCENARIO_CHECK_ACCELERATION": "1" if checking else "",
        "SCENARIO_SPARES": "1" if checking and options.spares else "",
        "SCENARIO_SLOWDOWN": str(options.slowdown or (SANITIZER_SLOWDOWN if sanitized else 1)),
    }


def without_stall_timer(chain: str, library: Path | None, helpers: Path) -> str:
    """The timer would turn a lost wake-up into a hand-back, and the case would pass."""
    # Just before the library, so that its constructor runs just after the library's.
    both = f"{helpers / NO_STALL_TIMER.stem} {library}"
    return chain.replace(str(library), both) if library else chain


def judge(name: str, status: int | None, output: str, may_stall: bool) -> Result:
    if status is None:
        group = name.partition(".")[0]
        lines = re.findall(rf'/{group}\.py", line (\d+)', output)
        return Result("FAIL", name, "timed out" + "".join(f" ({group}.py:{n})" for n in lines))
    # A report may come from a process whose exit status the case does not see.
    if reports := re.findall(r"SUMMARY: \w+Sanitizer.*|.*: runtime error: .*", output):
        return Result("FAIL", name, reports[0])
    if status in (0, harness.SKIPPED):
        if harness.STALLED in output and not may_stall:
            return Result("FAIL", name, "a connection was handed back as `stalled`")
        notes = re.findall(rf"^{harness.NOTE}(.*)", output, re.MULTILINE)
        return Result("skip" if status else "ok", name, "; ".join(notes))
    reasons = [line for line in output.splitlines() if not line.startswith("smcsock[")][-3:]
    if status < 0 or not reasons:
        reasons.append(harness.describe_status(status))
    return Result("FAIL", name, "; ".join(reasons))


def run(options: argparse.Namespace, timeout: float = TIMEOUT, **parameters: object) -> int:
    """Runs the chosen cases, which read `parameters` with harness.parameter()."""
    sys.path.insert(0, str(options.cases))
    for source in sorted(options.cases.glob("*.py")):
        importlib.import_module(source.stem)
    names = runner.choose(options, {name: case.__doc__ for name, case in harness.CASES.items()})
    if options.one_core:
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(options.jobs) as pool:
        helpers = Path(folder)
        helpers.chmod(0o755)  # A case may drop root, and then start a program.
        sources = [NO_STALL_TIMER, *options.cases.glob("*.c")]
        list(pool.map(lambda source: compile_helper(source, helpers), sources))
        environment = case_environment(options, helpers)
        environment |= {f"SCENARIO_{key.upper()}": str(value) for key, value in parameters.items()}
        slowdown = int(environment["SCENARIO_SLOWDOWN"])
        no_timer = without_stall_timer(environment["LD_PRELOAD"], options.preload, helpers)
        in_namespace = namespace_command()
        if options.two_namespaces:
            in_namespace += [sys.executable, "-BS", str(ROOT / "two_namespaces.py"), folder]

        def run_case(name: str) -> Result:
            may_stall = harness.CASES[name] in harness.STALLING
            variables = environment if may_stall else environment | {"LD_PRELOAD": no_timer}
            command = [*in_namespace, "env", *map("=".join, variables.items()), *harness.PYTHON]
            command += ["import harness; harness.run_case()", name]
            seconds = harness.TIME_LIMITS.get(harness.CASES[name], timeout) * slowdown
            status, output = runner.run_limited(command, seconds)
            result = judge(name, status, output, may_stall)
            shown = options.verbose and result.verdict == "FAIL"
            return result._replace(details=output) if shown else result

        return runner.report(pool.map(run_case, names))
