"""Plots, from the JSON of a benchmark run."""

from __future__ import annotations

import subprocess
from pathlib import Path

from tools.bench.tables import Json, figure

DRAWN = ("faster", "programs", "stacks")


def _draw(script: str, path: Path) -> None:
    path.write_bytes(subprocess.check_output(["gnuplot"], input=script.encode()))


def rates(results: Json, path: Path) -> None:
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
        if workload["suite"] not in DRAWN or "tcp" not in ratios or not shown:
            continue
        labels.append(f'"{workload["title"]}" {y + (len(shown) - 1) / 2}')
        for name in shown:
            bars[name].append(f"{ratios[name]} {y} {figure(ratios[name], '×')}\n")
            y += 1
        y += 0.7
    if not labels:
        raise ValueError("nothing to plot: it takes the suite 'faster', 'programs' or 'stacks'")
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
    _draw(script, path)


def lifetimes(results: Json, path: Path) -> None:
    """Draws the gain against the number of requests that a connection lasts."""
    points = []
    for workload in results["workloads"]:
        life = workload["title"].removeprefix("life=")
        ratios = {row["contender"]: row.get("rate_ratio") for row in workload["rows"]}
        ours, control = ratios.get("smcsock"), ratios.get("control")
        if workload["suite"] == "shapes" and life.isdigit() and int(life) and ours and control:
            points.append((int(life), ours, control, figure(ours, "×")))
    if not points:
        raise ValueError("no lifetimes to plot: it takes the suite 'shapes'")
    data = "".join(" ".join(map(str, point)) + "\n" for point in sorted(points))
    script = f"""$d << END\n{data}END
        set encoding utf8
        set terminal svg size 860,420 font 'sans-serif,12' background 'white'
        set logscale xy; set xrange [0.8:*]; set yrange [*<0.7:2<*]; set format y '%g×'
        set xlabel 'Requests on each connection'; set ylabel 'Rate over loopback TCP'
        set xtics nomirror; set ytics nomirror (0.5, 1, 2, 5, 10, 20, 50, 100)
        set border 3; set rmargin 6; set grid; set key top left
        plot $d using 1:3 with linespoints pointtype 7 linecolor '#b0b0b0' title 'TCP again', \\
             $d using 1:2 with linespoints pointtype 7 linewidth 2 linecolor '#0072b2' \\
                title 'smcsock', $d using 1:2:4 with labels offset 0,1 notitle
    """
    _draw(script, path)
