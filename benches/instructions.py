"""Counts the instructions of the hot paths with callgrind. The counts repeat to 1% on a busy machine.

Keep them with `--json` before a change, and give that file to `--against` after it: a row that has grown by
3% fails the run.
"""

from __future__ import annotations

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

PROGRAM = Path(__file__).resolve().parents[1] / "target/release/instructions"
TOLERANCE = 1.03


def profiles(program: Path, settings: list[str], *options: str) -> Iterator[tuple[str, int, str]]:
    """Each work's name, its number of calls, and callgrind's profile of it."""
    with tempfile.TemporaryDirectory() as scratch:
        profile, function = Path(scratch, "profile"), "instructions::measured"
        flags = [
            f"--callgrind-out-file={profile}",
            f"--toggle-collect={function}",
            f"--dump-after={function}",
        ]
        command = ["valgrind", "--quiet", "--tool=callgrind", *flags, *options, str(program), *settings]
        for part, line in enumerate(subprocess.check_output(command, text=True).splitlines(), 1):
            calls, work = line.split("\t")
            yield work, int(calls), Path(f"{profile}.{part}").read_text()


def total(profile: str) -> int:
    (instructions,) = re.findall(r"^totals: (\d+)", profile, re.MULTILINE)
    return int(instructions)


def count(program: Path, settings: list[str]) -> dict[str, float]:
    """The instructions for one call of each work."""
    return {work: total(profile) / calls for work, calls, profile in profiles(program, settings)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", nargs="*", help="names and values, such as maxmemory 1gb, or dir PATH")
    parser.add_argument("--program", type=Path, default=PROGRAM)
    parser.add_argument("--json", type=Path, help="write the rows to this file too")
    parser.add_argument("--against", type=Path, help="the rows of an earlier run")
    options = parser.parse_args()
    earlier: list[dict[str, Any]] = json.loads(options.against.read_text()) if options.against else []
    before, counts = {row["work"]: row["kermes"] for row in earlier}, count(options.program, options.settings)
    for work, instructions in counts.items():
        change = f"{instructions / before[work] - 1:+7.1%}" if work in before else ""
        print(f"{instructions:8.0f}{change}  {work}")
    if options.json:
        options.json.write_text(json.dumps([{"work": work, "kermes": each} for work, each in counts.items()]))
    if any(counts.get(work, 0) > instructions * TOLERANCE for work, instructions in before.items()):
        sys.exit("a hot path has grown by 3% or more")


if __name__ == "__main__":
    main()
