"""The shared C library's direct calls, against the Rust API and against hiredis with Redis 8.8."""

import sys
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benches.turns import BUILD, FAST_PASSES, SLOW_PASSES, Arena, Row, main
from tests.c.support import compile_against, install


def build(arena: Arena) -> Path:
    source, prefix = Path(__file__).with_name("calls.c"), install(arena.scratch, BUILD)
    return compile_against(prefix, source, arena.scratch / "calls", "-O2", "-lhiredis")


def measure(arena: Arena) -> Iterator[Row]:
    program = build(arena)
    contestants = [
        arena.program(program, FAST_PASSES),
        arena.program(BUILD / "calls", FAST_PASSES),
        arena.program(program, SLOW_PASSES, arena.redis().port),
    ]
    for work in ("set", "get"):
        ours, rust, hiredis = arena.medians(work, *contestants)
        yield arena.row(f"`kermes_{work}`", ours, rust, "the Rust API", 0.77)
        yield arena.row(f"`kermes_{work}`", ours, hiredis, "hiredis to Redis", 200)


if __name__ == "__main__":
    main("C", measure)
