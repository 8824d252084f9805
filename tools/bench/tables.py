"""Markdown, from the JSON of a benchmark run."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

Json = dict[str, Any]
_SUITES = {
    "stacks": "Whole stacks",
    "programs": "Real programs",
    "shapes": "Shapes of traffic",
    "sweep": "The sweep",
    "faster": "Faster",
    "never-worse": "Never worse",
    "scale": "Scale",
}


def figure(value: float | None, *units: str) -> str:
    """Three digits. Each unit is a thousand of the one before."""
    if value is None:
        return ""
    step = 0
    while value >= 1000 and step + 1 < len(units):
        value, step = value / 1000, step + 1
    decimals = 0 if value == 0 or abs(value) >= 100 else 1 if abs(value) >= 10 else 2
    return f"{value:.{decimals}f}{units[step]}"


def _table(*rows: Sequence[str]) -> str:
    """The first row is the header. Columns with nothing under it are left out."""
    if len(rows) == 1:
        return ""
    columns = [(c[0], "---", *c[1:]) for c in zip(*rows) if any(c[1:])]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in zip(*columns)) + "\n"


def _measurements(workload: Json) -> list[list[str]]:
    rows: list[list[str]] = []
    for row in workload["rows"]:
        median = row.get("median", {})
        unit = workload.get("unit", "/s")
        share = median.get("off_tcp")
        rows.append(
            [
                "" if rows else workload["title"],
                row["contender"] + (" (FAILED)" if "error" in row else ""),
                *(figure(median.get(m), " ns", " µs", " ms") for m in ("p50_ns", "p99_ns")),
                figure(median.get("per_second"), *(f" {p}{unit}" for p in ("", "k", "M", "G"))),
                figure(median.get("bytes_per_second"), " B/s", " kB/s", " MB/s", " GB/s"),
                figure(median.get("cpu_ns"), " ns", " µs", " ms"),
                figure(row.get("rate_ratio"), "×"),
                "" if share is None else f"{share:.0%}",
            ]
        )
    return rows


def _verdicts(workload: Json) -> list[list[str]]:
    rows: list[list[str]] = []
    for target in workload["targets"]:
        unit = target["unit"].replace("x", "×")
        rows.append(
            [
                "" if rows else workload["title"],
                target["what"],
                f"{target['bound']} {target['limit']:g}{unit}",
                figure(target["value"], unit),
                figure(target.get("control"), unit),
                "yes" if target["met"] else "**no**",
            ]
        )
    return rows


def _shape(workload: Json) -> list[str]:
    """One line for a workload that has a control."""
    medians = {row["contender"]: row.get("median") for row in workload["rows"]}
    tcp, ours, control = (medians.get(name) for name in ("tcp", "smcsock", "control"))
    title = f"`{workload['title']}`"
    if not (tcp and ours and control):
        return [title, "incomplete", *[""] * 8]
    cells = [title, figure(tcp["per_second"], " /s", " k/s", " M/s")]
    cells += [figure(tcp[metric], " ns", " µs", " ms") for metric in ("p99_ns", "cpu_ns")]
    for metric in ("per_second", "p99_ns", "cpu_ns"):
        ratio, noise = (figure(each[metric] / tcp[metric], "") for each in (ours, control))
        cells.append(f"{ratio}× ({noise})")
    names = [target["what"].split()[0] for target in workload["targets"]]
    aims = [
        f"{name} {'≤' if target['bound'] == 'at most' else '≥'} {target['limit']:g}×"
        for name, target in zip(names, workload["targets"])
    ]
    missed = [name for name, target in zip(names, workload["targets"]) if not target["met"]]
    share = f"{ours['off_tcp']:.0%}" if "off_tcp" in ours else ""
    return [*cells, share, ", ".join(aims), f"**no**: {', '.join(missed)}" if missed else "yes"]


def _suite(results: Json, suite: str) -> str:
    workloads = [each for each in results["workloads"] if each["suite"] == suite]
    if not workloads:
        return ""
    counts = {len(row["rounds"]) for each in workloads for row in each["rows"] if "rounds" in row}
    span = " to ".join(map(str, sorted({min(counts), max(counts)}))) if counts else "0"
    note = f"Rounds: {span}.\n\n"
    if suite in ("shapes", "sweep"):
        header = "Shape,TCP's rate,TCP's p99,TCP's CPU,Rate,p99,CPU,Off TCP,Target,Met"
        return _table(header.split(","), *map(_shape, workloads)) + note
    verdicts = _table(
        ["Work", "Measure", "Target", "Measured", "Control", "Met"],
        *(row for each in workloads for row in _verdicts(each)),
    )
    measurements = _table(
        "Work,Contender,Median,p99,Rate,Bytes,CPU each,Rate ratio,Off TCP".split(","),
        *(row for each in workloads for row in _measurements(each)),
    )
    return verdicts + measurements + note


def markdown(results: Json) -> str:
    sections = ((heading, _suite(results, suite)) for suite, heading in _SUITES.items())
    return f"{results['machine']}\n\n" + "".join(f"## {h}\n\n{t}" for h, t in sections if t)


def fill(page: str, results: Json) -> str:
    """Replaces what lies between `<!-- SUITE -->` and `<!-- end -->`, for each measured suite."""
    parts = {suite: _suite(results, suite) for suite in _SUITES}
    parts["machine"] = results["machine"] + "\n\n"

    def replace(found: re.Match[str]) -> str:
        text = parts.get(found[1])
        return f"<!-- {found[1]} -->\n\n{text}<!-- end -->" if text else found[0]

    return re.sub(r"<!-- ([\w-]+) -->\n.*?<!-- end -->", replace, page, flags=re.DOTALL)
