"""Two threads against one through the Rust API, for every type: on their own keys, and reading one key."""

import sys
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benches.server_work import SAMPLES
from benches.turns import BUILD, Arena, Row, main

KEYS, PASSES = 1000, 30


def measure(arena: Arena) -> Iterator[Row]:
    rust = arena.program(BUILD / "calls", 0)

    def compare(name: str, target: float, first: Path, second: Path) -> Row:
        turns = [lambda _: rust(f"{PASSES} {first} {second}"), lambda _: rust(f"{PASSES} {first}")]
        return arena.row(name, *arena.medians("", *turns), "one thread", target)

    for name, fill, commands in SAMPLES:
        arena.fill([rust], fill, 2 * KEYS)
        halves = (arena.commands(commands, range(first, first + KEYS)) for first in (0, KEYS))
        yield compare(f"{name}|own keys", 1.8, *halves)
        reads = arena.commands(commands.rpartition(";")[2], [0] * KEYS)
        yield compare(f"{name}|reading one key", 1, reads, reads)


if __name__ == "__main__":
    main("Two threads", measure, rounds=9)
