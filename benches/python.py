"""Measures the Python package against its peers, and prints a Markdown table.

All contestants stay alive and take turns in short rounds, because the machine drifts; a figure is the median
round. Each call's replies are compared between the contestants before it is timed. Times include the loop
around the call. It needs the `benchmarks` extra, a release build, and Redis 8.8's `redis-server` on PATH.
One row needs a second release build in a free-threaded Python, which scripts/bench installs.
"""

from __future__ import annotations

import argparse
import asyncio
import ctypes
import gc
import json
import os
import random
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import redis

import kermes

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benches.python_work import AWAITED, BURNER, CALLS, CREDISH, DJANGO, FAKEREDIS, REDIS, Work
from tests.support.servers import ROOT, start_redis

KERMES = "Kermes"
SLOW_PEERS = (REDIS, FAKEREDIS)
SLOW_CALLS, FAST_CALLS = 100, 4000

Row = dict[str, Any]


def row(work: str, ours: float, theirs: float | None, peer: str, target: float, **more: str) -> Row:
    figures = {"kermes": ours, "peer": theirs, "peer_name": peer, "unit": "ns", "target": target}
    return {"door": "Python", "work": work, **figures, **more}


def settle(result: Any) -> Any:
    return LOOP.run_until_complete(wait_for(result)) if hasattr(result, "__await__") else result


async def wait_for(result: Any) -> Any:
    return await result if hasattr(result, "__await__") else result


def compile_loop(call: str, collect: bool) -> Callable[..., Any]:
    """Each contestant gets its own code, so that the interpreter specializes it for that contestant."""
    head = "async def" if "await" in call else "def"
    body = f"return [{call} for k, v in pairs]" if collect else f"for k, v in pairs: {call}"
    if collect and ":=" in call:
        body = f"for k, v in pairs: result = {call}\n    return result"
    scope: dict[str, Any] = {}
    exec(f"{head} loop(c, pairs):\n    {body}", scope)
    return scope["loop"]


def comparable(reply: Any) -> Any:
    """credish gives some strings decoded, its hashes in another order, and `PONG` for `True`."""
    if isinstance(reply, dict):
        return sorted(map(comparable, reply.items()))
    if isinstance(reply, list | tuple | set):
        return sorted(map(comparable, reply), key=repr)
    return reply.decode() if isinstance(reply, bytes) else True if reply == "PONG" else reply


class Contestant:
    def __init__(self, name: str, client: Any, work: Work, pairs: list[tuple[str, str]]) -> None:
        self.client, self.work = client, work
        self.pairs = pairs[:SLOW_CALLS] if name in SLOW_PEERS else pairs
        repeats = 1 if work.refill or name in SLOW_PEERS or work.keys < 100 else FAST_CALLS // len(pairs)
        self.round = self.pairs * repeats
        self.loop = compile_loop(work.call, collect=False)
        self.times: list[float] = []

    def fill(self) -> None:
        async def fill_all() -> None:
            # credish 0.1.0 crashes in the first write after a flushdb.
            for key, value in self.pairs:
                await wait_for(self.client.delete(key))
                await wait_for(self.work.fill(self.client, key, value))

        settle(fill_all())

    def replies(self) -> Any:
        self.fill()
        return comparable(settle(compile_loop(self.work.call, collect=True)(self.client, self.pairs[:10])))

    def run(self) -> None:
        if self.work.refill:
            self.fill()
        started = time.perf_counter_ns()
        settle(self.loop(self.client, self.round))
        self.times.append((time.perf_counter_ns() - started) / len(self.round))


def compare(work: Work, clients: dict[str, Any], options: argparse.Namespace) -> Iterator[Row]:
    name = work.name or work.call.replace("c.", "", 1)
    peers = [peer for peer in work.targets if peer in clients]
    if not peers or not any(word in name for word in options.only or [""]):
        return
    generator = random.Random(options.seed)
    pairs = [(generator.randbytes(8).hex(), generator.randbytes(8).hex()) for _ in range(work.keys)]
    contestants = {each: Contestant(each, clients[each], work, pairs) for each in (KERMES, *peers)}
    replies = {each: contestant.replies() for each, contestant in contestants.items()}
    if any(reply != replies[KERMES] for reply in replies.values()):
        sys.exit(f"{name}: the replies differ: {str(replies)[:2000]}")
    for _ in range(options.rounds):
        for contestant in contestants.values():
            contestant.run()
    medians = {each: statistics.median(contestant.times) for each, contestant in contestants.items()}
    door = "asyncio" if "await" in work.call else "Python"
    yield from (
        row(name, medians[KERMES], medians[peer], peer, work.targets[peer], door=door) for peer in peers
    )


def django_caches(port: int) -> dict[str, Any]:
    from django.core.cache.backends.redis import RedisCache  # noqa: PLC0415

    # This is what `install` does to Django's choice of class, without doing it to the peer as well.
    ours, theirs = (RedisCache(f"redis://127.0.0.1:{port}", {}) for _ in range(2))
    ours._cache._client = kermes.Redis
    return {KERMES: ours, REDIS: theirs}


def new_store(rounds: int) -> Row:
    times = []
    for _ in range(rounds * 20):
        started = time.perf_counter_ns()
        client = kermes.Redis(store=kermes.Store())
        times.append(time.perf_counter_ns() - started)
        del client
    return row("a new store and client", statistics.median(times), 100_000, "a limit of 100 µs", 1.0)


def two_threads(rounds: int) -> Row:
    """The threads share one client. Each has its own key objects, as each request of a server would."""
    keys, passes = 1000, 200
    client = kermes.Redis(store=kermes.Store())
    client.mset({f"key:{number:012}": "sixteen letters." for number in range(keys)})

    def read(start: threading.Barrier) -> tuple[int, int]:
        own_keys = [f"key:{number:012}" for number in range(keys)]
        assert {client.get(key) for key in own_keys} == {b"sixteen letters."}
        start.wait()
        started = time.perf_counter_ns()
        for _ in range(passes):
            for key in own_keys:
                client.get(key)
        return started, time.perf_counter_ns()

    def time_per_read(threads: ThreadPoolExecutor, count: int) -> float:
        starts, ends = zip(*threads.map(read, [threading.Barrier(count)] * count), strict=True)
        return (max(ends) - min(starts)) / (count * passes * keys)

    with ThreadPoolExecutor(2) as threads:
        times = [(time_per_read(threads, 2), time_per_read(threads, 1)) for _ in range(rounds * 3)]
    two, one = map(statistics.median, zip(*times, strict=True))
    return row("get on two threads, free-threaded", two, one, "one thread", 1.7)


def in_free_threaded_python(rounds: int) -> Iterator[Row]:
    python = Path(os.environ.get("KERMES_FREE_THREADED", ROOT / ".tools/free-threaded/bin/python"))
    if not python.is_file():
        sys.exit(f"{python} is missing: scripts/bench installs it, or set KERMES_FREE_THREADED")
    with tempfile.NamedTemporaryFile() as output:
        command = [python, __file__, f"--rounds={rounds}", f"--json={output.name}"]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        yield from json.load(output)


def measure(options: argparse.Namespace, stack: ExitStack) -> Iterator[Row]:
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        # The peers would turn the interpreter's lock back on.
        yield two_threads(options.rounds)
        return
    if not options.only:
        # It needs two cores, so it comes before this process is pinned.
        yield from in_free_threaded_python(options.rounds)
    import burner_redis  # noqa: PLC0415
    import credish  # noqa: PLC0415
    import fakeredis  # noqa: PLC0415

    if not redis.utils.HIREDIS_AVAILABLE:
        sys.exit("install hiredis: the comparison is with redis-py at its fastest")
    # credish 0.1.0 returns True and False without owning them, which would soon free them before Python 3.12.
    for truth in (True, False) if sys.version_info < (3, 12) else ():
        ctypes.c_ssize_t.from_address(id(truth)).value += 1 << 40
    directory = stack.enter_context(tempfile.TemporaryDirectory())
    clients = {
        KERMES: kermes.Redis(store=kermes.Store()),
        CREDISH: stack.enter_context(credish.CredishClient(directory, persistence="none")),
    }
    if not options.embedded:
        server = stack.enter_context(start_redis("--hz", "10"))
        *others, last = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(server.process.pid, {last})
        os.sched_setaffinity(0, others or {last})
        clients |= {REDIS: redis.Redis("127.0.0.1", server.port), FAKEREDIS: fakeredis.FakeRedis()}
    for work in CALLS:
        yield from compare(work, clients, options)
    awaited = {KERMES: kermes.asyncio.Redis(store=kermes.Store()), BURNER: burner_redis.BurnerRedis()}
    for work in AWAITED:
        yield from compare(work, awaited, options)
    yield new_store(options.rounds)
    if not options.embedded:
        for work in DJANGO:
            yield from compare(work, django_caches(server.port), options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, help="write the rows to this file too")
    parser.add_argument(
        "--only", nargs="+", metavar="TEXT", help="only calls whose names contain one of these"
    )
    parser.add_argument("--embedded", action="store_true", help="leave out Redis and fakeredis")
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    print("| Call | Kermes, ns | Peer | Peer, ns | Ratio | Target |\n|---|--:|---|--:|--:|--:|")
    rows = []
    with ExitStack() as stack:
        for result in measure(options, stack):
            # Otherwise a collection would charge one contestant for the others' objects.
            gc.freeze()
            rows.append(result)
            ratio = result["peer"] / result["kermes"]
            target = f"{result['target']:g}x" + ("" if ratio >= result["target"] else ", missed")
            cells = f"{result['kermes']:,.0f} | {result['peer_name']} | {result['peer']:,.0f} | {ratio:,.2f}x"
            print(f"| `{result['work']}` | {cells} | {target} |", flush=True)
    if options.json:
        options.json.write_text(json.dumps(rows, indent=1) + "\n")


LOOP = asyncio.new_event_loop()

if __name__ == "__main__":
    main()
