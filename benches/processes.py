"""Measures processes that share a store, against the same processes on Redis, and prints a Markdown table.

Every process is a child of this one, so the contestants stay alive and take turns in short rounds; a
figure is the median round. It needs hiredis, a release build, and Redis 8.8's `redis-server` on PATH.
"""

from __future__ import annotations

import argparse
import json
import multiprocessing
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import redis

import kermes

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.support.servers import start_redis

KEYS = [f"key:{number:012}" for number in range(1000)]
VALUE = b"v" * 16
REDIS = "redis-py with hiredis to Redis"
Row = dict[str, Any]


def write(client: Any) -> None:
    for key in KEYS:
        assert client.set(key, VALUE)


def write_together(client: Any) -> None:
    pipeline = client.pipeline(transaction=False)
    for key in KEYS:
        pipeline.set(key, VALUE)
    assert all(pipeline.execute())


def read(client: Any) -> None:
    for key in KEYS:
        assert client.get(key) == VALUE


def fill(client: Any) -> None:
    for number in range(100_000):
        client.set(f"filler:{number:09}", VALUE)


def obey(orders: Connection, target: Path | int) -> None:
    """Repeats each piece of work for as long as it is told to, and answers with its calls and their times."""
    client = kermes.Redis(path=target) if isinstance(target, Path) else redis.Redis("127.0.0.1", target)
    orders.send(client.ping())
    while True:
        work, seconds = orders.recv()
        started, calls = time.perf_counter(), 0
        while not calls or time.perf_counter() - started < seconds:
            work(client)
            calls += len(KEYS)
        orders.send((calls, started, time.perf_counter()))


class Child:
    def __init__(self, stack: ExitStack, target: Path | int) -> None:
        context = multiprocessing.get_context("spawn")
        self.orders, theirs = context.Pipe()
        self.process = context.Process(target=obey, args=(theirs, target))
        self.process.start()
        stack.callback(self.kill)
        theirs.close()
        self.orders.recv()

    def kill(self) -> None:
        self.process.kill()
        self.process.join()


def nanoseconds(children: list[Child], work: Callable[[Any], None], seconds: float) -> float:
    """The time that passes for each call that any of them makes."""
    for child in children:
        child.orders.send((work, seconds))
    calls, starts, ends = zip(*(child.orders.recv() for child in children), strict=True)
    return (max(ends) - min(starts)) * 1e9 / sum(calls)


def row(work: str, ours: float, theirs: float, peer: str, target: float) -> Row:
    figures = {"kermes": ours, "peer": theirs, "peer_name": peer, "unit": "ns", "target": target}
    return {"door": "Python, many processes", "work": work, **figures}


def takeover(directory: Path, stack: ExitStack) -> float:
    owner = Child(stack, directory)
    nanoseconds([owner], fill, 0)
    with kermes.Store(directory) as store:
        client = kermes.Redis(store=store)
        client.ping()
        started = time.perf_counter_ns()
        owner.kill()
        assert client.dbsize() == 100_000
        return time.perf_counter_ns() - started


def measure(rounds: int, stack: ExitStack) -> Iterator[Row]:
    def compare(ours: list[Child], theirs: list[Child], work: Callable[[Any], None]) -> list[float]:
        seconds = 0.05 * len(ours)
        times = [[nanoseconds(side, work, seconds) for side in (ours, theirs)] for _ in range(rounds)]
        return [statistics.median(side) for side in zip(*times, strict=True)]

    scratch, server = (
        Path(stack.enter_context(tempfile.TemporaryDirectory())),
        stack.enter_context(start_redis("--hz", "10")),
    )
    owner, *attached = (Child(stack, scratch / "shared") for _ in range(9))
    alone, peers = Child(stack, scratch / "alone"), [Child(stack, server.port) for _ in range(8)]
    yield row("set, attached", *compare(attached[:1], peers[:1], write), REDIS, 10)
    yield row("set in a pipeline, attached", *compare(attached[:1], peers[:1], write_together), REDIS, 10)
    yield row("repeated get, attached", *compare(attached[:1], peers[:1], read), REDIS, 100)
    yield row("set, eight attached processes", *compare(attached, peers, write), REDIS, 2)
    yield row("set, in the owner", *compare([owner], [alone], write), "a store that nobody shares", 0.9)
    took = statistics.median(takeover(scratch / f"takeover-{number}", stack) for number in range(3))
    yield row("takeover of 100,000 keys", took, 1e9, "one second", 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, help="write the rows to this file too")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    if not redis.utils.HIREDIS_AVAILABLE:
        sys.exit("install hiredis: the comparison is with redis-py at its fastest")
    print("| Work | Kermes, ns | Peer | Peer, ns | Ratio | Target |\n|---|--:|---|--:|--:|--:|")
    rows = []
    with ExitStack() as stack:
        for result in measure(options.rounds, stack):
            rows.append(result)
            ratio = result["peer"] / result["kermes"]
            target = f"{result['target']:g}x" + ("" if ratio >= result["target"] else ", missed")
            cells = f"{result['kermes']:,.0f} | {result['peer_name']} | {result['peer']:,.0f} | {ratio:,.2f}x"
            print(f"| {result['work']} | {cells} | {target} |", flush=True)
    if options.json:
        options.json.write_text(json.dumps(rows, indent=1) + "\n")


if __name__ == "__main__":
    main()
