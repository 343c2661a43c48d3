"""Measures what durability costs: writing, loading, and taking a snapshot under load.

As in `server.py`, contestants take turns and a server's threads share one core. Only loading may use them
all. `TMPDIR` has to be on a real disk.
"""

from __future__ import annotations

import argparse
import os
import random
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import kermes

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benches.parts import run_parts
from benches.server import KERMES, REDIS, Load, Row, pause_rows, resident, row, start
from benches.server_work import MILLION, VALUE
from tests.support.resp import plain
from tests.support.servers import Server

SET = f"SET key:# {VALUE}"
DURABLE = ("--appendonly", "yes")
CORES = os.sched_getaffinity(0)


def medians(rounds: int, *contestants: Callable[[], float]) -> list[float]:
    times = [[contestant() for contestant in contestants] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def call(server: Server, *command: str) -> Any:
    with server.connect() as connection:
        return plain(connection.call(*command))


def is_writing_a_snapshot(server: Server) -> bool:
    return "_in_progress:1" in call(server, "INFO", "persistence")


def settle(server: Server) -> None:
    while is_writing_a_snapshot(server):
        time.sleep(0.005)


def fill(keys: int, *servers: Server) -> None:
    for first in range(0, keys, MILLION):
        with ExitStack() as stack:
            load = Load(stack, SET, range(first, min(first + MILLION, keys)))
            for server in servers:
                load.run(server, 1, 1000, 0, 0)
                settle(server)


def python_writes(options: argparse.Namespace) -> Iterator[Row]:
    pairs = [(f"key:{number:012}", VALUE) for number in range(10_000)] * 300

    def write(client: kermes.Redis) -> float:
        started = time.perf_counter_ns()
        for key, value in pairs:
            client.set(key, value)
        return (time.perf_counter_ns() - started) / len(pairs)

    with tempfile.TemporaryDirectory() as directory, kermes.Store(path=directory) as store:
        clients = kermes.Redis(store=store), kermes.Redis(store=kermes.Store())
        durable, memory = medians(options.rounds, *(partial(write, client) for client in clients))
    yield row("durable `set` in Python", durable, memory, "Kermes in memory", "ns", 0.7)


def server_writes(options: argparse.Namespace) -> Iterator[Row]:
    def write(server: Server) -> float:
        """A round lasts until its compaction ends, or the next contestant would pay for that."""
        started = time.perf_counter()
        nanoseconds, _ = load.run(server, 50, 64, 2000, 0)
        loaded = time.perf_counter() - started
        settle(server)
        return nanoseconds * (time.perf_counter() - started) / loaded

    with ExitStack() as stack:
        contestants = [(KERMES, *DURABLE), (KERMES,), (REDIS, *DURABLE)]
        servers = [stack.enter_context(start(*contestant)) for contestant in contestants]
        fill(MILLION, *servers)
        load = Load(stack, SET, random.Random(1).sample(range(MILLION), MILLION))
        durable, memory, redis = medians(options.rounds, *(partial(write, server) for server in servers))
    yield row("durable SET, depth 64", durable, memory, "Kermes in memory", "ns", 0.7)
    yield row("durable SET, depth 64", durable, redis, f"{REDIS}, appendonly yes", "ns", 2.5)


def loading(options: argparse.Namespace) -> Iterator[Row]:
    def load(server: Server) -> float:
        started = time.perf_counter()
        server.start()
        seconds = time.perf_counter() - started
        if call(server, "DBSIZE") != options.keys:
            raise AssertionError("keys were lost")
        server.stop(kill=True)
        return seconds

    with start(KERMES, *DURABLE) as ours, start(REDIS) as theirs:
        fill(options.keys, ours, theirs)
        for server, snapshot in [(ours, "BGREWRITEAOF"), (theirs, "BGSAVE")]:
            call(server, snapshot)
            settle(server)
            server.stop(kill=True)
        os.sched_setaffinity(0, CORES)
        times = medians(3, partial(load, ours), partial(load, theirs))
    yield row(f"loading {options.keys:,} keys", times[0], times[1], f"{REDIS}, from its RDB", "s", 2)


def snapshot_under_load(options: argparse.Namespace) -> Iterator[Row]:
    """One connection overwrites random keys in batches of 256. A round is one snapshot, which it outlasts."""

    def longest_waits() -> list[float]:
        beginning = threading.Timer(0.3, call, [server, "BGREWRITEAOF"])
        beginning.start()
        waits = load.longest_waits(server, 1, 256, options.keys // 1500 + 1000, 0)
        if beginning.is_alive() or is_writing_a_snapshot(server):
            raise AssertionError("the snapshot outlasted the load")
        return waits

    with start(KERMES, *DURABLE, "--auto-aof-rewrite-percentage", "0") as server, ExitStack() as stack:
        fill(options.keys, server)
        load = Load(stack, SET, random.Random(1).choices(range(options.keys), k=2 * MILLION))
        process, before = Path(f"/proc/{server.process.pid}"), resident(server)
        # This resets the peak of resident memory.
        (process / "clear_refs").write_text("5")
        rounds = [longest_waits() for _ in range(3)]
        peak = int((process / "status").read_text().partition("VmHWM:")[2].split()[0]) * 1024
    during = f"during three snapshots of {options.keys:,} keys"
    yield from pause_rows(f"longest wait for 256 SETs {during}", rounds, 10)
    yield row(f"peak memory {during}", peak * 100 / before, 125, "the limit", "%", 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", type=int, default=10 * MILLION, help="for loading and snapshots")
    parser.add_argument("--rounds", type=int, default=11)
    run_parts(parser, python_writes, server_writes, loading, snapshot_under_load)


if __name__ == "__main__":
    main()
