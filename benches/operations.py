"""Measures what operators notice: TLS, idle connections, the slowest replies, and features not in use.

As in `server.py`, contestants take turns on the first core, and the load comes from the second.
"""

from __future__ import annotations

import argparse
import itertools
import os
import random
import resource
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benches import overheads
from benches.parts import run_parts
from benches.server import KERMES, REDIS, RELEASE, Load, Row, fill, resident, row, start
from benches.server_work import STRINGS
from tests.server.support import make_certificates, tls_flags
from tests.support.servers import Server, free_port

KEYS = 1_000_000
WORKS = {"GET": "GET key:#", "SET": STRINGS}
CONNECTIONS = 50


def loads(stack: ExitStack) -> Iterator[tuple[str, Load]]:
    numbers = random.Random(1).sample(range(KEYS), KEYS)
    return ((name, Load(stack, commands, numbers)) for name, commands in WORKS.items())


def tls(options: argparse.Namespace) -> Iterator[Row]:
    with ExitStack() as stack:
        keys = make_certificates(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        servers: list[Server] = []
        for name in (KERMES, REDIS):
            port = free_port()
            servers.append(
                stack.enter_context(start(name, *tls_flags(keys, port), "--tls-auth-clients", "no"))
            )
            fill(servers[-1:], STRINGS, KEYS)
            servers[-1].port = port
        stack.enter_context(mock.patch.dict(os.environ, LOAD_AUTHORITY=str(keys / "ca.crt")))
        for name, load in loads(stack):
            rounds = [
                [load.run(each, CONNECTIONS, 64, 200, 0)[0] for each in servers]
                for _ in range(options.rounds)
            ]
            ours, theirs = map(statistics.median, zip(*rounds, strict=True))
            yield row(f"{name} over TLS, depth 64", ours, theirs, REDIS, "ns", 2)


def idle_connections(_: argparse.Namespace) -> Iterator[Row]:
    count, (_, most_files) = 10_000, resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    def growth(name: str) -> float:
        with start(name, "--maxclients", str(count + 10)) as server, ExitStack() as stack:
            before = resident(server)
            for _ in range(count):
                connection = stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
                connection.sendall(b"*1\r\n$4\r\nPING\r\n")
                if connection.recv(7, socket.MSG_WAITALL) != b"+PONG\r\n":
                    raise AssertionError(f"{name} refused a connection")
            # Redis shrinks the buffers of a client that has been idle for some seconds.
            sizes = []
            for _ in range(8):
                time.sleep(1)
                sizes.append(resident(server))
            return (min(sizes) - before) / count

    yield row(f"each of {count:,} idle connections", growth(KERMES), growth(REDIS), REDIS, "bytes", 1)


def slowest_replies(options: argparse.Namespace) -> Iterator[Row]:
    """The peak is what Redis serves to clients that each wait for a reply before they ask again."""

    def percentiles(server: Server) -> tuple[float, float]:
        command = [RELEASE / "arrivals", load.path, load.shape[0], server.port, CONNECTIONS, rate, 400]
        waits = sorted(map(int, subprocess.check_output(list(map(str, command))).split()))
        return waits[len(waits) * 99 // 100] / 1000, waits[len(waits) * 999 // 1000] / 1000

    with ExitStack() as stack:
        servers = [stack.enter_context(start(name)) for name in (KERMES, REDIS)]
        fill(servers, STRINGS, KEYS)
        for name, load in loads(stack):
            rate = round(
                1e9 / 2 / statistics.median(load.run(servers[1], CONNECTIONS, 1, 150, 0)[0] for _ in range(5))
            )
            rounds = [list(itertools.chain(*map(percentiles, servers))) for _ in range(options.rounds * 3)]
            medians = list(map(statistics.median, zip(*rounds, strict=True)))
            for percentile, ours, theirs in zip(("p99", "p99.9"), medians[:2], medians[2:], strict=True):
                yield row(f"{percentile} of {name} at half of Redis's peak", ours, theirs, REDIS, "µs", 1)


def unused_features(_: argparse.Namespace) -> Iterator[Row]:
    for work, features, lines in overheads.charges(RELEASE / "instructions"):
        yield row(f"{features}, in the instructions of {work}", sum(lines.values()), 3, "the limit", "%", 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=11)
    run_parts(parser, tls, idle_connections, slowest_replies, unused_features)


if __name__ == "__main__":
    main()
