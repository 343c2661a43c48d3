"""Contestants that are programs, taking turns in short rounds.

A program reads the name of a work from its input, does a round of it on 1,000 keys and values of 16 bytes,
checks the replies, and prints the nanoseconds for each call. In place of a name it may get a number of
passes and a file with a command on each line. It then checks only that no reply is an error.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from benches.server_work import spell
from tests.support.servers import ROOT, Server, start_redis

BUILD = Path(os.environ.get("KERMES_BUILD", ROOT / "target/release")).absolute()
FAST_PASSES, SLOW_PASSES = 50, 1

Row = dict[str, Any]
Contestant = Callable[[str], float]


class Arena(ExitStack):
    def __init__(self, door: str, rounds: int) -> None:
        super().__init__()
        self.door, self.rounds = door, rounds
        self.scratch = Path(self.enter_context(tempfile.TemporaryDirectory()))

    def redis(self) -> Server:
        return self.enter_context(start_redis("--hz", "10"))

    def program(self, *command: object, **environment: object) -> Contestant:
        variables = os.environ | {name: str(value) for name, value in environment.items()}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        process = self.enter_context(subprocess.Popen(list(map(str, command)), env=variables, **pipes))

        def turn(work: str) -> float:
            print(work, file=process.stdin, flush=True)
            return float(process.stdout.readline())

        return turn

    def commands(self, commands: str, numbers: Iterable[int]) -> Path:
        """A new file with one unit of work for each number."""
        with tempfile.NamedTemporaryFile("w", dir=self.scratch, delete=False) as file:
            file.writelines(spell(commands, number).replace(";", "\n") + "\n" for number in numbers)
        return Path(file.name)

    def fill(self, contestants: Iterable[Contestant], commands: str, count: int) -> None:
        for contestant in contestants:
            contestant(f"1 {self.commands('FLUSHALL', [0])}")
            contestant(f"1 {self.commands(commands, range(count))}")

    def medians(self, work: str, *contestants: Contestant) -> list[float]:
        """The first round is a warm-up."""
        rounds = [[contestant(work) for contestant in contestants] for _ in range(self.rounds + 1)]
        return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]

    def row(self, work: str, ours: float, theirs: float, peer: str, target: float) -> Row:
        figures = {"kermes": ours, "peer": theirs, "peer_name": peer, "unit": "ns", "target": target}
        return {"door": self.door, "work": work, **figures}


def main(door: str, measure: Callable[[Arena], Iterator[Row]], rounds: int = 21) -> None:
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("--json", type=Path, help="write the rows to this file too")
    parser.add_argument("--rounds", type=int, default=rounds)
    options = parser.parse_args()
    with Arena(door, options.rounds) as arena:
        rows = list(measure(arena))
    for row in rows:
        times = f"{row['kermes']:,.0f} ns, {row['peer_name']} {row['peer']:,.0f} ns"
        print(f"{row['work']}: {times}, {row['peer'] / row['kermes']:.2f}x (target {row['target']:g}x)")
    if options.json:
        options.json.write_text(json.dumps(rows, indent=1) + "\n")
