"""Measures a primary with one replica, and a full resynchronisation, against a pair of Redis 8.8.

The primary has the first core. The load and the replica share the second, which holds the load back, so
writes are measured by the processor time that each server takes. The two sides' data is compared afterwards.
"""

from __future__ import annotations

import argparse
import itertools
import json
import os
import random
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benches.server import KERMES, REDIS, Load, Row, processor_seconds, row, start
from benches.server_work import MILLION
from tests.replication.support import AT_ONCE, call, catch_up, resyncs
from tests.support.servers import Server

SET = "SET key:# value:0123456789"
POPULATE = "for n = ARGV[1], ARGV[2] do redis.call('SET', ('key:%012d'):format(n), 'earlier:01234567') end"


def start_pair(stack: ExitStack, name: str) -> tuple[Server, Server]:
    """Two servers that are not linked yet."""
    primary = stack.enter_context(start(name, *AT_ONCE))
    replica = stack.enter_context(start(name, "--repl-diskless-load", "swapdb"))
    for thread in Path(f"/proc/{replica.process.pid}/task").iterdir():
        os.sched_setaffinity(int(thread.name), {1})
    return primary, replica


def populate(server: Server, keys: int) -> None:
    for first in range(0, keys, 100_000):
        call(server, "EVAL", POPULATE, 0, first, min(first + 100_000, keys) - 1)


def link(primary: Server, replica: Server, keys: int) -> float:
    """The seconds until the replica has the primary's data."""
    call(replica, "REPLICAOF", "NO", "ONE")
    call(replica, "FLUSHALL")
    # Redis frees the last round's keys before it answers, and Kermes afterwards. Neither is timed.
    time.sleep(1)
    started = time.monotonic()
    call(replica, "REPLICAOF", "127.0.0.1", primary.port)
    while call(replica, "ROLE")[3] != "connected":
        time.sleep(0.01)
    seconds = time.monotonic() - started
    assert call(replica, "DBSIZE") == keys
    return seconds


def writes(options: argparse.Namespace) -> Iterator[Row]:
    with ExitStack() as stack:
        pairs = {name: start_pair(stack, name) for name in (KERMES, REDIS)}
        for pair in pairs.values():
            populate(pair[0], MILLION)
            link(*pair, MILLION)
        load = Load(stack, SET, random.Random(1).sample(range(MILLION), MILLION))
        for depth in (16, 64):
            rounds: dict[str, list[tuple[float, ...]]] = {name: [] for name in pairs}
            for _, (name, pair) in itertools.product(range(options.rounds), pairs.items()):
                before = [processor_seconds(server) for server in pair]
                started = time.monotonic()
                each, _ = load.run(pair[0], 50, depth, options.milliseconds, 0)
                catch_up(*pair)
                # The replica's time to catch up counts too.
                count = options.milliseconds * 1e6 / each
                spent = [processor_seconds(server) - was for server, was in zip(pair, before, strict=True)]
                rounds[name].append(
                    tuple(part * 1e9 / count for part in (*spent, time.monotonic() - started))
                )
            ours, theirs = (
                [statistics.median(part) for part in zip(*rounds[name], strict=True)] for name in pairs
            )
            parts = [("the primary's time", 2), ("the replica's time", 0), ("until the replica has it", 0)]
            for (part, target), kermes, peer in zip(parts, ours, theirs, strict=True):
                yield row(f"SET with one replica, depth {depth}: {part}", kermes, peer, REDIS, "ns", target)
        sample = [f"key:{number:012}" for number in range(0, MILLION, 997)]
        for primary, replica in pairs.values():
            assert resyncs(primary) == (1, 0), "the replica fell behind and was dropped"
            assert call(replica, "MGET", *sample) == call(primary, "MGET", *sample)


def full_resynchronisation(options: argparse.Namespace) -> Iterator[Row]:
    with ExitStack() as stack:
        pairs = [start_pair(stack, name) for name in (KERMES, REDIS)]
        for primary, _ in pairs:
            populate(primary, options.keys)
        rounds = [[link(*pair, options.keys) for pair in pairs] for _ in range(3)]
    ours, theirs = (statistics.median(times) for times in zip(*rounds, strict=True))
    yield row(f"full resynchronisation of {options.keys:,} keys", ours, theirs, REDIS, "s", 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, help="write the rows to this file too")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--milliseconds", type=int, default=500, help="the length of a round")
    parser.add_argument("--keys", type=int, default=5 * MILLION, help="for the full resynchronisation")
    options = parser.parse_args()
    rows = []
    for result in itertools.chain(writes(options), full_resynchronisation(options)):
        rows.append(result)
        figures = f"{result['kermes']:,.2f} against {result['peer']:,.2f} {result['unit']}"
        print(f"{result['peer'] / result['kermes']:6.2f}x {result['work']}: {figures}", flush=True)
    if options.json:
        options.json.write_text(json.dumps(rows))


if __name__ == "__main__":
    main()
