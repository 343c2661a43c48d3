"""Measures `kermes-server` against Redis 8.8, Valkey 9.1 and kevy, which come from PATH.

All servers stay up on the first core and take turns in short rounds of load from the second, because the
machine drifts. A figure is the median round, and the peer shown is the best one.
Replies are compared before timing.
"""

from __future__ import annotations

import argparse
import bisect
import itertools
import json
import math
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import redis

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benches import server_work
from benches.server_work import MILLION, Work, spell
from tests.support.servers import MEMORY_ONLY, ROOT, Server, find_program

KERMES, REDIS, VALKEY, KEVY = "Kermes", "Redis 8.8", "Valkey 9.1", "kevy 7"
RELEASE = ROOT / "target/release"

Row = dict[str, Any]


def start(name: str, *flags: str) -> Server:
    os.sched_setaffinity(0, {0})
    try:
        if name == KEVY:
            return Server(find_program("kevy"), "--threads", "1", "--no-aof")
        if name == KERMES:
            return Server(RELEASE / "kermes-server", *MEMORY_ONLY, "--threads", "1", *flags)
        return Server(
            find_program("redis-server" if name == REDIS else "valkey-server"), *MEMORY_ONLY, *flags
        )
    finally:
        os.sched_setaffinity(0, {1})


def encode(commands: str, numbers: Iterable[int]) -> bytes:
    """One unit of work for each number. All are equally long."""
    unit = ""
    for command in commands.split(";"):
        words = command.split(" ")
        unit += f"*{len(words)}\r\n" + "".join(f"${len(spell(word, 0))}\r\n{word}\r\n" for word in words)
    return "".join(spell(unit, number) for number in numbers).encode()


def processor_seconds(server: Server) -> float:
    threads = Path(f"/proc/{server.process.pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


class Load:
    """A file of commands for the load generator."""

    def __init__(self, stack: ExitStack, commands: str, numbers: Iterable[int]) -> None:
        self.path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "commands")
        self.path.write_bytes(encode(commands, numbers))
        self.shape = [len(encode(commands, [0])), commands.count(";") + 1]

    def run(self, server: Server, *options: int) -> tuple[float, float]:
        """Nanoseconds for each unit, and the share of the time in which the server was working."""
        before = processor_seconds(server)
        units, seconds, *_ = self._figures(server, *options)
        return seconds * 1e9 / units, (processor_seconds(server) - before) / seconds

    def longest_waits(self, server: Server, *options: int) -> list[float]:
        """In milliseconds, for one batch's replies: while the machine itself ran, and at all."""
        return [seconds * 1000 for seconds in self._figures(server, *options, LOAD_SLEEPS="1")[2:]]

    def _figures(self, server: Server, *options: int, **environment: str) -> list[float]:
        command = [RELEASE / "load", self.path, *self.shape, server.port, *options]
        return list(
            map(float, subprocess.check_output(list(map(str, command)), env=os.environ | environment).split())
        )


def fill(servers: Iterable[Server], commands: str, count: int) -> None:
    with ExitStack() as stack:
        load = Load(stack, commands, range(count))
        for server in servers:
            with server.connect() as connection:
                connection.call("FLUSHALL")
                for script in server_work.SCRIPTS:
                    connection.call("SCRIPT", "LOAD", script)
            load.run(server, 1, 1000, 0, 0)


def check_replies(work: Work, servers: dict[str, Server]) -> None:
    commands = [command.split(" ") for command in spell(work.commands, work.span // 2).split(";")]
    replies = []
    for server in (servers[KERMES], servers[REDIS]):
        with redis.Redis("127.0.0.1", server.port, protocol=2) as client:
            connection = client.connection_pool.get_connection()
            connection.send_packed_command(connection.pack_commands(commands))
            replies.append([connection.read_response() for _ in commands])
    if replies[0] != replies[1] and not work.random:
        raise AssertionError(
            f"{work.name}: {str(replies[0])[:200]} from Kermes, {str(replies[1])[:200]} from Redis"
        )


def compare(
    works: Iterable[Work], peers: list[str], options: argparse.Namespace, *flags: str
) -> Iterator[Row]:
    chosen = (work for work in works if not options.only or any(text in work.name for text in options.only))
    with ExitStack() as running:
        servers = {name: running.enter_context(start(name, *flags)) for name in [KERMES, *peers]}
        for (filling, span), group in itertools.groupby(chosen, lambda work: (work.fill, work.span)):
            alike = list(group)
            fill(servers.values(), filling, span)
            # Timing leaves each server with different data, so all comparing comes first.
            for work in alike:
                check_replies(work, servers)
            for (commands, _), same in itertools.groupby(alike, lambda work: (work.commands, work.spread)):
                first, *others = same
                numbers = first.numbers(random.Random(options.seed))
                with ExitStack() as stack:
                    load = Load(stack, commands, numbers * math.ceil(10 * first.depth / len(numbers)))
                    yield from (time_work(work, load, servers, options) for work in (first, *others))


def time_work(work: Work, load: Load, servers: dict[str, Server], options: argparse.Namespace) -> Row:
    rounds: dict[str, list[tuple[float, float]]] = {name: [] for name in servers}
    for _, name in itertools.product(range(options.rounds), servers):
        shape = (work.connections, work.depth, options.milliseconds, work.subscribers)
        rounds[name].append(load.run(servers[name], *shape))
    times = {name: statistics.median(taken for taken, _ in results) for name, results in rounds.items()}
    ours, best = times.pop(KERMES), min(times, key=lambda name: times[name])
    busy = statistics.median(busy for _, busy in rounds[KERMES])
    return row(work.name, ours, times[best], best, "ns", work.target) | {"busy": busy}


def row(work: str, ours: float, theirs: float, peer: str, unit: str, target: float) -> Row:
    figures = {"kermes": ours, "peer": theirs, "peer_name": peer, "unit": unit, "target": target}
    return {"door": "Server", "work": work, **figures}


def pause_rows(work: str, rounds: list[list[float]], bound: float) -> Iterator[Row]:
    """The worst of some results of `Load.longest_waits`."""
    undisturbed, longest = map(max, zip(*rounds, strict=True))
    yield row(work, undisturbed, bound, "the bound", "ms", 1)
    yield row("the same, with the hypervisor's stops", longest, bound, "the bound", "ms", 0)


def tutorials(options: argparse.Namespace) -> Iterator[Row]:
    yield from compare(server_work.tutorials("in memory"), [REDIS, VALKEY], options)
    yield from compare(server_work.tutorials("durable"), [REDIS, VALKEY], options, "--appendonly", "yes")


def confirmation(options: argparse.Namespace) -> Iterator[Row]:
    """`redis-benchmark` cannot keep a server busy from one core, so this counts processor time."""
    requests = 200_000

    def cost(server: Server, test: str) -> float:
        before = processor_seconds(server)
        flags = f"-h 127.0.0.1 -p {server.port} -t {test} -n {requests} -r 100000 -d 16 -P 64 -q"
        subprocess.run([find_program("redis-benchmark"), *flags.split()], check=True, capture_output=True)
        return (processor_seconds(server) - before) * 1e9 / requests

    with ExitStack() as stack:
        servers = {name: stack.enter_context(start(name)) for name in (KERMES, REDIS, VALKEY)}
        for test in ("SET", "GET", "INCR", "LPUSH", "RPOP", "SADD", "HSET", "ZADD"):
            rounds = [
                {name: cost(server, test) for name, server in servers.items()} for _ in range(options.rounds)
            ]
            times = {name: statistics.median(costs[name] for costs in rounds) for name in servers}
            ours, best = times.pop(KERMES), min(times, key=lambda name: times[name])
            yield row(f"`{test}`", ours, times[best], best, "ns", 2)


def resident(server: Server) -> int:
    return int(Path(f"/proc/{server.process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def memory(options: argparse.Namespace) -> Iterator[Row]:
    for name, commands, target in server_work.MEMORY:
        with ExitStack() as stack:
            servers = {name: stack.enter_context(start(name)) for name in (KERMES, REDIS, VALKEY)}
            fill(servers.values(), "PING", 1)
            before = {name: resident(server) for name, server in servers.items()}
            fill(servers.values(), commands, MILLION)
            # Allocators hold on to what has just been freed, such as a table that was outgrown.
            time.sleep(2)
            sizes = {name: (resident(server) - before[name]) / MILLION for name, server in servers.items()}
        ours, best = sizes.pop(KERMES), min(sizes, key=lambda name: sizes[name])
        yield row(name, ours, sizes[best], best, "bytes", round(1 / target, 2))


def eviction(options: argparse.Namespace) -> Iterator[Row]:
    """Resident growth is in multiples of the limit."""
    limit, rng = 32 << 20, random.Random(options.seed)
    weights = list(itertools.accumulate(rank**-0.9 for rank in range(1, 2 * MILLION + 1)))
    requests = [bisect.bisect(weights, rng.random() * weights[-1]) for _ in range(2 * MILLION)]
    with ExitStack() as stack:
        # `SET NX GET` is a read, and a write after a miss.
        request = f"SET key:# {'v' * 100} NX GET"
        warming, measured = (Load(stack, request, half) for half in (requests[:MILLION], requests[MILLION:]))
        flood = Load(stack, f"SET new:# {'v' * 300}", range(10 * limit // 300))

        def serve(name: str, policy: str, size: float, *loads: Load) -> tuple[float, float]:
            """The misses under the last load, in percent, and the resident growth."""
            flags = ("--maxmemory", str(int(size * limit)), "--maxmemory-policy", policy)
            with start(name, *flags) as server, redis.Redis("127.0.0.1", server.port) as client:
                before = resident(server)
                for load in loads:
                    client.config_resetstat()
                    load.run(server, 1, 64, 0, 0)
                return client.info()["keyspace_misses"] * 100 / MILLION, (resident(server) - before) / limit

        for policy in ("allkeys-lru", "allkeys-lfu"):
            ours, growth = serve(KERMES, policy, 1, warming, measured)
            _, their_growth = serve(REDIS, policy, 1, warming)
            theirs, _ = serve(REDIS, policy, growth / their_growth, warming, measured)
            yield row(f"misses with the same resident memory, {policy}", ours, theirs, REDIS, "%", 1)
            _, growth = serve(KERMES, policy, 1, flood)
            yield row(f"growth after writing 10x the limit, {policy}", growth, 1.25, "the bound", "x", 1)
            _, growth = serve(KERMES, policy, 1, warming, flood)
            yield row(f"the same after smaller values, {policy}", growth, 1.25, "the bound", "x", 1)


SUITES = {
    "strings": lambda options: compare(server_work.strings(), [REDIS, VALKEY, KEVY], options),
    "features": lambda options: compare(server_work.features(), [REDIS, VALKEY], options),
    "usual": lambda options: compare(server_work.usual(), [REDIS, VALKEY], options),
    "families": lambda options: compare(server_work.families(), [REDIS], options),
    "tutorials": tutorials,
    "values": lambda options: compare(server_work.values(), [REDIS, VALKEY], options),
    "spreads": lambda options: compare(server_work.spreads(), [REDIS, VALKEY], options),
    "shapes": lambda options: compare(server_work.shapes(options.seed), [REDIS, VALKEY], options),
    "confirmation": confirmation,
    "memory": memory,
    "eviction": eviction,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("--json", type=Path, help="write the rows to this file too")
    parser.add_argument(
        "--only", nargs="+", metavar="TEXT", help="only works whose names contain one of these"
    )
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--milliseconds", type=int, default=150, help="the length of a round")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    rows = []
    for result in SUITES[options.suite](options):
        rows.append(result)
        figures = (
            f"{result['kermes']:,.2f} against {result['peer']:,.2f} {result['unit']} ({result['peer_name']})"
        )
        busy = f", Kermes busy {result['busy']:.0%}" if "busy" in result else ""
        print(f"{result['peer'] / result['kermes']:6.2f}x {result['work']}: {figures}{busy}", flush=True)
    if options.json:
        options.json.write_text(json.dumps(rows))


if __name__ == "__main__":
    main()
