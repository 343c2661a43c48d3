"""Builds and runs the benchmarks, and writes their tables and the chart into docs/performance.md.

Run it as `scripts/bench [SUITE...]`, on an idle machine with at least two cores.
"""

from __future__ import annotations

import argparse
import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

ROOT = Path(__file__).resolve().parents[1]
PAGE, CHART, RESULTS = ROOT / "docs/performance.md", ROOT / "docs/performance.svg", ROOT / "target/benches"

Row = dict[str, Any]

BRIEF = ["--rounds", "3", "--milliseconds", "70"]
SUITES = {
    "python": ["python.py"],
    "processes": ["processes.py"],
    "rust": [],
    "c": ["c.py"],
    "php": ["php.py"],
    "doors": ["doors.py"],
    "threads": ["threads.py"],
    "strings": ["server.py", "strings", "--rounds", "15", "--milliseconds", "80"],
    "features": ["server.py", "features"],
    "usual": ["server.py", "usual"],
    "families": ["server.py", "families", "--rounds", "5", "--milliseconds", "40"],
    "tutorials": ["server.py", "tutorials", *BRIEF],
    "values": ["server.py", "values", "--rounds", "9", "--milliseconds", "70"],
    "spreads": ["server.py", "spreads", *BRIEF],
    "shapes": ["server.py", "shapes", *BRIEF],
    "confirmation": ["server.py", "confirmation", *BRIEF],
    "limits": ["limits.py"],
    "memory": ["server.py", "memory"],
    "eviction": ["server.py", "eviction"],
    "persistence": ["persistence.py"],
    "replication": ["replication.py"],
    "operations": ["operations.py"],
    "cluster": ["cluster.py"],
}


def measure(suite: str) -> None:
    output = RESULTS / f"{suite}.json"
    if suite == "rust":
        output.write_bytes(subprocess.check_output([ROOT / "target/release/reads"]))
    else:
        script, *arguments = SUITES[suite]
        subprocess.run([sys.executable, ROOT / "benches" / script, *arguments, "--json", output], check=True)


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def ratio(row: Row) -> str:
    """In bold where it misses its target."""
    times = row["peer"] / row["kermes"]
    return f"**{figure(times)}x**" if times < (row["target"] or 0) else f"{figure(times)}x"


def markdown(heading: list[str], lines: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [heading, ["---"] * len(heading), *lines])


def table(rows: list[Row]) -> str:
    def cells(row: Row) -> list[str]:
        ours, theirs = (f"{figure(row[side])} {row['unit']}" for side in ("kermes", "peer"))
        work = f"`{row['work']}`" if row["door"] == "Python" else row["work"]
        return [
            work,
            ours,
            row["peer_name"],
            theirs,
            ratio(row),
            f"{row['target']:g}x" if row["target"] else "",
        ]

    return markdown(["Work", "Kermes", "Peer", "Peer's", "Ratio", "Target"], [cells(row) for row in rows])


def grid(rows: list[Row]) -> str:
    """For works named `line|column`, whose times are shown in microseconds."""
    lines: dict[str, dict[str, str]] = {}
    for row in rows:
        command, size = row["work"].split("|")
        times = " / ".join(figure(row[side] / 1000) for side in ("kermes", "peer"))
        lines.setdefault(command, {})[size] = f"{times}, {ratio(row)}"
    sizes = list(next(iter(lines.values())))
    return markdown(["Work", *sizes], [[command, *cells.values()] for command, cells in lines.items()])


def draw(results: dict[str, list[Row]]) -> None:
    headline = {
        "Python, against credish": [
            row for row in results["python"] if row["peer_name"] == "credish" and row["target"] >= 2
        ][:10],
        "Rust, against DashMap": [row for row in results["rust"] if row["peer_name"] == "DashMap"],
        "Server, against the best of Redis, Valkey and kevy": results["strings"] + results["features"],
    }
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "kermes", "font.size": 9})
    heights = [len(rows) + 1 for rows in headline.values()]
    chart, panels = plt.subplots(len(headline), figsize=(8, 7), height_ratios=heights, layout="constrained")
    for panel, (title, rows) in zip(panels, headline.items(), strict=True):
        bars = panel.barh(
            [row["work"] for row in rows], [row["peer"] / row["kermes"] for row in rows], color="#b3223a"
        )
        panel.bar_label(bars, fmt="%.1fx", padding=3)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set_title(title, loc="left")
        panel.invert_yaxis()
        panel.spines[["top", "right"]].set_visible(False)
    panels[-1].set_xlabel("times as fast as the peer")
    chart.savefig(CHART, metadata={"Date": None})


def publish() -> None:
    """Puts the latest results of each suite between its marks in the page."""
    results = {path.stem: json.loads(path.read_text()) for path in RESULTS.glob("*.json")}
    page = PAGE.read_text()
    for suite, rows in results.items():
        text = grid(rows) if "|" in rows[0]["work"] else table(rows)
        print(text)
        before, _, after = re.split(f"<!-- /?{suite} -->\n", page)
        page = f"{before}<!-- {suite} -->\n{text}<!-- /{suite} -->\n{after}"
    PAGE.write_text(page)
    if {"python", "rust", "strings", "features"} <= results.keys():
        draw(results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}; all by default"
    )
    RESULTS.mkdir(exist_ok=True)
    for suite in parser.parse_args().suites or SUITES:
        measure(suite)
    publish()


if __name__ == "__main__":
    main()
