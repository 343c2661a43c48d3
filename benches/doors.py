"""Every command family and the tutorials' programs, through each door's call for any command.

Rust and C are compared with hiredis, PHP with phpredis, and asyncio with redis.asyncio, all on Redis 8.8.
"""

import asyncio
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import redis.asyncio

import kermes.asyncio

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benches import c, php
from benches.server_work import SAMPLES, TUTORIALS
from benches.turns import BUILD, Arena, Contestant, Row, main

KEYS, REMOTE_KEYS, PASSES = 1000, 50, 3


def awaiting(arena: Arena, client: redis.asyncio.Redis) -> Contestant:
    runner = arena.enter_context(asyncio.Runner())
    arena.callback(lambda: runner.run(client.aclose()))

    async def replay(passes: str, path: str) -> float:
        commands = [line.split(" ") for line in Path(path).read_text().splitlines()] * int(passes)
        started = time.perf_counter_ns()
        for command in commands:
            await client.execute_command(*command)
        return (time.perf_counter_ns() - started) / len(commands)

    return lambda work: runner.run(replay(*work.split(" ")))


def measure(arena: Arena) -> Iterator[Row]:
    port, program = arena.redis().port, c.build(arena)
    peers = {
        "hiredis": arena.program(program, 0, port),
        "phpredis": arena.program(*php.CALLS, 0, port),
        "redis.asyncio": awaiting(arena, redis.asyncio.Redis(host="127.0.0.1", port=port)),
    }
    doors = {
        "Rust": (arena.program(BUILD / "calls", 0), "hiredis"),
        "C": (arena.program(program, 0), "hiredis"),
        "PHP": (arena.program(*php.CALLS, 0, KERMES_LIB=php.LIBRARY, KERMES_PATH=""), "phpredis"),
        "asyncio": (awaiting(arena, kermes.asyncio.Redis(store=kermes.Store())), "redis.asyncio"),
    }
    embedded = [contestant for contestant, _ in doors.values()]
    for name, fill, commands in SAMPLES + TUTORIALS:
        for contestants, keys in [(embedded, KEYS), ([peers["hiredis"]], REMOTE_KEYS)]:
            arena.fill(contestants, fill, keys)
        local = arena.medians(f"{PASSES} {arena.commands(commands, range(KEYS))}", *embedded)
        remote = arena.medians(f"1 {arena.commands(commands, range(REMOTE_KEYS))}", *peers.values())
        theirs = dict(zip(peers, remote, strict=True))
        for (door, (_, peer)), ours in zip(doors.items(), local, strict=True):
            yield arena.row(f"{name}|{door}", ours, theirs[peer], peer, 1)


if __name__ == "__main__":
    main("Every door", measure, rounds=5)
