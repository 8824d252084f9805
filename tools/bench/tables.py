"""Markdown and a plot, from the JSON of a benchmark run."""

from __future__ import annotations

import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

Json = dict[str, Any]
_SUITES = {"faster": "Faster", "programs": "Real programs", "never-worse": "Never worse"}
_SUITES |= {"scale": "Scale"}


def _figure(value: float | None, *units: str) -> str:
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
                *(_figure(median.get(m), " ns", " µs", " ms") for m in ("p50_ns", "p99_ns")),
                _figure(median.get("per_second"), *(f" {p}{unit}" for p in ("", "k", "M", "G"))),
                _figure(median.get("bytes_per_second"), " B/s", " kB/s", " MB/s", " GB/s"),
                _figure(median.get("cpu_ns"), " ns", " µs", " ms"),
                _figure(row.get("rate_ratio"), "×"),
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
                _figure(target["value"], unit),
                "yes" if target["met"] else "**no**",
            ]
        )
    return rows


def markdown(results: Json) -> str:
    text = f"{results['machine']}\n\n"
    for suite, heading in _SUITES.items():
        workloads = [each for each in results["workloads"] if each["suite"] == suite]
        if not workloads:
            continue
        text += f"## {heading}\n\n"
        text += _table(
            ["Work", "Measure", "Target", "Measured", "Met"],
            *(row for each in workloads for row in _verdicts(each)),
        )
        text += _table(
            "Work,Contender,Median,p99,Rate,Bytes,CPU each,Rate ratio,Off TCP".split(","),
            *(row for each in workloads for row in _measurements(each)),
        )
    return text


def plot(results: Json, path: Path) -> None:
    """Draws each contender's rate over TCP's."""
    colours = {
        "tcp-busy": "#b0b0b0",
        "unix": "#e69f00",
        "smcsock": "#0072b2",
        "zero-copy": "#56b4e9",
        "bare-ring": "#404040",
    }
    bars: dict[str, list[str]] = {name: [] for name in colours}
    labels = []
    y = 0.0
    for workload in results["workloads"]:
        ratios = {row["contender"]: row.get("rate_ratio") for row in workload["rows"]}
        shown = [name for name in colours if ratios.get(name)]
        if workload["suite"] not in ("faster", "programs") or "tcp" not in ratios or not shown:
            continue
        labels.append(f'"{workload["title"]}" {y + (len(shown) - 1) / 2}')
        for name in shown:
            bars[name].append(f"{ratios[name]} {y} {_figure(ratios[name], '×')}\n")
            y += 1
        y += 0.7
    if not labels:
        raise ValueError("nothing to plot: it takes the suite 'faster' or 'programs'")
    drawn = [name for name in colours if bars[name]]
    blocks = "".join(f"$d{i} << END\n{''.join(bars[name])}END\n" for i, name in enumerate(drawn))
    plots = ", ".join(
        f"$d{i} using 1:2:(1):1:($2-0.42):($2+0.42) with boxxyerror"
        f" linecolor '{colours[name]}' title '{name}',"
        f" $d{i} using ($1 > 1 ? $1 : 1):2:3 with labels left offset 0.5,0 notitle"
        for i, name in enumerate(drawn)
    )
    script = f"""{blocks}
        set encoding utf8
        set terminal svg size 860,{120 + 17 * int(y)} font 'sans-serif,12' background 'white'
        set logscale x; set xrange [*<1:*]; set yrange [{y - 0.7}:-1]; set format x '%g×'
        set xlabel 'Rate over loopback TCP (logarithmic)'
        set ytics nomirror scale 0 ({", ".join(labels)}); set xtics nomirror
        set border 1; set rmargin 8; set grid xtics; set key above; set style fill solid noborder
        plot {plots}
    """
    path.write_bytes(subprocess.check_output(["gnuplot"], input=script.encode()))
