"""The table in docs/compatibility.md."""

from __future__ import annotations

import math

from tests.compat.case import Case
from tests.programs.stage import MB, Outcome
from tests.support import artifacts, summary

PAGE = artifacts.ROOT / "docs" / "compatibility.md"
_BEGIN = "<!-- Written by tests/compat/run --write-docs. -->\n"
_END = "<!-- End of the table. -->\n"
# Above this, what is left is the start of each connection, and needs no explanation.
_NEARLY_ALL = 0.9


def share(outcome: Outcome) -> str:
    return f"{math.floor(100 * outcome.share_off_tcp)}%"


def why(case: Case, outcome: Outcome) -> str:
    """The known cause, and the reasons that the processes gave for using TCP."""
    if outcome.share_off_tcp >= _NEARLY_ALL:
        return ""
    reasons = ", ".join(f"`{reason}`" for reason in summary.parse(outcome.stderr).reasons)
    return f"{case.cause} ({reasons})" if case.cause and reasons else case.cause or reasons


def rate(outcome: Outcome, plain: Outcome) -> str:
    ours, tcp = (each.payload / each.seconds / MB for each in (outcome, plain))
    return f"{ours:.0f} MB/s beside {tcp:.0f}"


def write(rows: list[tuple[Case, Outcome, Outcome | None]]) -> None:
    """The last of each row is the same work on plain TCP, if that was timed."""
    cells = [["Program", "Work", "Accelerated", "Off TCP", "Why the rest used TCP", "Rate"]]
    cells.append(["---", "---", "---", "--:", "---", "--:"])
    for case, outcome, plain in rows:
        left = outcome.share_off_tcp
        verdict = "yes" if left >= 0.5 else "partly" if left > 0.05 else "no"
        cells.append([case.program, case.work, verdict, share(outcome), why(case, outcome)])
        cells[-1].append(rate(outcome, plain) if plain else "")
    if not any(plain for _, _, plain in rows):
        cells = [row[:-1] for row in cells]
    before, rest = PAGE.read_text().split(_BEGIN)
    lines = "".join(f"| {' | '.join(row)} |\n" for row in cells)
    PAGE.write_text(before + _BEGIN + lines + rest[rest.index(_END) :])
