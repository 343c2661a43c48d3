"""The server's longest pauses, and the memory that it keeps after mass deletion, against fixed bounds.

The server's threads share one core, as in `server.py`. A pause is the longest wait for a batch's replies.
"""

from __future__ import annotations

import argparse
import random
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import redis

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benches.parts import run_parts
from benches.server import KERMES, Load, Row, fill, pause_rows, resident, row, start
from benches.server_work import MILLION, SHRINKING, STRINGS, VALUE
from tests.support.servers import Server

PROBE = f"SET probe:# {VALUE}"


def tenfold(text: str, separator: str) -> str:
    """`@` stands for each digit in turn."""
    return separator.join(text.replace("@", str(digit)) for digit in range(10))


def waits(
    server: Server, commands: str, numbers: Iterable[int], depth: int, milliseconds: int
) -> list[float]:
    with ExitStack() as stack:
        return Load(stack, commands, numbers).longest_waits(server, 1, depth, milliseconds, 0)


def pause(work: str, *rounds: list[float]) -> Iterator[Row]:
    return pause_rows(f"longest pause {work}", list(rounds), 5)


def expiring(server: Server, commands: str, probe: str, counter: str) -> Iterator[list[float]]:
    deadline = time.time() + 8
    fill([server], commands.replace("@", str(int(deadline * 1000))), MILLION)
    with redis.Redis("127.0.0.1", server.port) as client:
        client.hset("k", "lasting", VALUE)
        time.sleep(max(0, deadline - 0.2 - time.time()))
        if client.info("stats")[counter] != 0:
            raise AssertionError("the deadline passed while the server was being filled")
        while client.info("stats")[counter] < MILLION:
            yield waits(server, probe, range(1000), 1, 2000)


def pauses(_: argparse.Namespace) -> Iterator[Row]:
    with start(KERMES) as server:
        yield from pause("with nothing else to do", waits(server, PROBE, range(1000), 1, 2000))
        growing = tenfold(f"SET ke@:# {VALUE}", ";")
        yield from pause("while growing to 10M keys", waits(server, growing, range(MILLION), 6, 0))
    for items, *work in [
        ("keys", f"{STRINGS} PXAT @", PROBE, "expired_keys"),
        ("fields of one hash", f"HSETEX k PXAT @ FIELDS 1 key:# {VALUE}", "HGET k key:#", "expired_subkeys"),
    ]:
        with start(KERMES) as server:
            yield from pause(f"while 1M {items} expire at once", *expiring(server, *work))
    for value, commands in [
        ("set", f"SADD k {tenfold('@#', ' ')}"),
        ("list", f"RPUSH k {tenfold('@#', ' ')}"),
    ]:
        with start(KERMES) as server:
            fill([server], commands, MILLION)
            deletion = waits(server, f"DEL k;{PROBE}", range(1000), 1, 1000)
            yield from pause(f"on deleting a {value} of 10M elements", deletion)


def shrinking(_: argparse.Namespace) -> Iterator[Row]:
    with ExitStack() as stack:
        measured = []
        for name, commands, removal, share in SHRINKING:
            server = stack.enter_context(start(KERMES))
            fill([server], "PING", 1)
            empty = resident(server)
            fill([server], commands, MILLION)
            measured.append(
                (f"memory kept after deleting {share:.0%} of 1M {name}", server, empty, resident(server))
            )
            Load(stack, removal, random.Random(1).sample(range(MILLION), int(share * MILLION))).run(
                server, 1, 1000, 0, 0
            )
        # An allocator waits a while before it gives pages back.
        time.sleep(3)
        for work, server, empty, full in measured:
            yield row(work, max(resident(server) - empty, 1) * 100 / (full - empty), 20, "the bound", "%", 1)


if __name__ == "__main__":
    run_parts(argparse.ArgumentParser(description=__doc__), pauses, shrinking)
