"""Sums up a `bazel test` run from its build events: what was skipped, and how many cases passed.

Bazel knows only whole targets, so the cases are read from each target's log.
"""

from __future__ import annotations

import json
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlparse


@dataclass
class Tally:
    passed: int = 0
    failed: int = 0
    skipped: list[str] = field(default_factory=list)


def _find(pattern: str, log: str) -> list[re.Match[str]]:
    return list(re.finditer(pattern, log, re.MULTILINE))


def _googletest(log: str) -> Tally | None:
    if not _find(r"^\[=+\] Running \d+ tests?", log):
        return None
    skips = _find(r"(?:: Skipped\n((?:[^[\n].*\n|\n)*))?^\[  SKIPPED \] (\S+) \(\d+ ms\)", log)
    return Tally(
        passed=len(_find(r"^\[ +OK \] ", log)),
        failed=len(_find(r"^\[  FAILED  \] .* \(\d+ ms\)", log)),
        skipped=[f"{skip[2]}: {' '.join((skip[1] or '').split())}" for skip in skips],
    )


def _unittest(log: str) -> Tally | None:
    endings = _find(r"^Ran (\d+) tests? in .*\n\n(?:OK|FAILED)(.*)", log)
    if not endings:
        return None
    counts = {name: int(n) for name, n in re.findall(r"[(,] ?(\w+)=(\d+)", endings[-1][2])}
    failed = counts.get("failures", 0) + counts.get("errors", 0)
    # A docstring puts the verdict on a second line.
    skips = _find(r"^ *(\w+) \(\S+\)(?:.*|\n.*) \.\.\. skipped ['\"](.*)['\"]$", log)
    skipped = [f"{skip[1]}: {skip[2]}" for skip in skips]
    skipped += ["a case that gave no name"] * (counts.get("skipped", 0) - len(skipped))
    # Subtests can fail more often than there are tests.
    return Tally(max(int(endings[-1][1]) - failed - len(skipped), 0), failed, skipped)


def _scenarios(log: str) -> Tally | None:
    endings = _find(r"^(\d+) passed, (\d+) failed$", log)
    if not endings:
        return None
    skipped = [" ".join(m[1].split()) for m in _find(r"^skip +(.*)", log)]
    return Tally(int(endings[-1][1]), int(endings[-1][2]), skipped)


def count(log: str, succeeded: bool) -> Tally:
    """The cases in one log. A target that lists none counts as one."""
    tally = _googletest(log) or _unittest(log) or _scenarios(log) or Tally(passed=int(succeeded))
    # Bazel has the last word: a crash or a timeout leaves no verdict in the log.
    tally.failed = 0 if succeeded else max(tally.failed, 1)
    return tally


def summarise(events: list[dict]) -> Tally:
    total = Tally()
    unrun = {e["id"]["targetConfigured"]["label"] for e in events if _is_test(e)}
    for event in events:
        if "testResult" not in event:
            continue
        label = event["id"]["testResult"]["label"]
        unrun.discard(label)
        result = event["testResult"]
        logs = [o["uri"] for o in result.get("testActionOutput", []) if o["name"] == "test.log"]
        paths = [Path(unquote(urlparse(uri).path)) for uri in logs]
        log = "".join(path.read_text(errors="replace") for path in paths if path.is_file())
        tally = count(log, result["status"] == "PASSED")
        total.passed += tally.passed
        total.failed += tally.failed
        total.skipped += [f"{label} {skip}" for skip in tally.skipped]
    total.failed += len(unrun)  # They did not build.
    finished = [event["finished"] for event in events if "finished" in event]
    if not (finished and finished[0].get("overallSuccess")):
        total.failed = max(total.failed, 1)
    return total


def _is_test(event: dict) -> bool:
    return "testSize" in event.get("configured", {})


def main() -> int:
    total = summarise([json.loads(line) for line in Path(sys.argv[1]).read_text().splitlines()])
    print(f"\n{len(total.skipped)} skipped" if total.skipped else "\nNothing was skipped.")
    for skip in sorted(total.skipped):
        print(f"  {skip}")
    print(f"{total.passed} passed, {total.failed} failed")
    return 1 if total.failed else 0


if __name__ == "__main__":
    sys.exit(main())
