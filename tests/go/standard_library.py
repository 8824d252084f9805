"""Go's own tests of its network packages, plain and under smcctl."""

from __future__ import annotations

import re
import subprocess
from pathlib import Path

from tests.go.cases import Subject
from tests.programs.stage import check
from tests.support import artifacts, summary
from tests.support.processes import Command

TIMEOUT = 1800
# It looks for the system call in strace's output, and a ring has none.
TRACES_THE_KERNEL = "TestLinuxSendfile"


def results(command: Command, root: Path, package: str) -> tuple[dict[str, str], str]:
    """Each test's verdict, and all the output."""
    words = [str(word) for word in command]
    done = subprocess.run(
        words,
        cwd=root / "src" / package,
        env=artifacts.plain_env() | {"GOROOT": str(root)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        timeout=TIMEOUT,
    )
    output = done.stdout.decode(errors="replace")
    verdicts = {name: verdict for verdict, name in re.findall(r"--- (\w+): (\S+) \(", output)}
    verdicts.pop(TRACES_THE_KERNEL, None)
    # A panic would leave the later tests out.
    check(re.search(r"^(PASS|FAIL)$", output, re.M), f"they did not finish:\n{output[-2000:]}")
    return verdicts, output


def compare(subject: Subject, package: str) -> None:
    program = subject.folder / f"{Path(package).name}.test"
    root = Path(subject.build.go("env", "GOROOT").strip())
    # Our own module would give them the defaults of an older release.
    subject.build.go("test", "-c", "-vet=off", "-o", program, package, folder=root / "src")
    # Without -short, some would look up names and dial other hosts.
    command: Command = [program, "-test.short", "-test.v"]
    wanted, _ = results(command, root, package)
    check(len(wanted) > 100, f"only {len(wanted)} tests ran")
    # Few of their connections last long enough for the default policy.
    eager: Command = ["env", "SMCSOCK_UPGRADE=eager", artifacts.smcctl(), "run", "--summary", "--"]
    got, output = results([*eager, *command], root, package)
    for name in sorted(wanted | got):
        if got.get(name) != wanted.get(name):
            print(f"{name}: {wanted.get(name)} without the library, {got.get(name)} with it")
            print(output.rpartition(f" {name}\n")[2][:1000])
    check(got == wanted, "the results differ")
    totals = summary.parse(output)
    check(totals.accelerated > 0 and totals.ring_bytes > 0, "no ring was in use")
    print(
        f"{len(got)} results of {package} are the same; {totals.accelerated} of"
        f" {totals.connections} sockets had rings, which carried {totals.ring_bytes} bytes"
    )


def net(subject: Subject) -> None:
    """The tests of net have the same results, with rings in use."""
    compare(subject, "net")


def http(subject: Subject) -> None:
    """The tests of net/http have the same results, with rings in use."""
    compare(subject, "net/http")
