"""Measures a node of a cluster against a lone server and a Redis Cluster node, a failover, and etcd's load.

The rates are taken as in server.py, on a node that has every slot. The hundred nodes are real servers, each
with an address of its own on the loopback network.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import re
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benches import server
from benches.server import KERMES, REDIS, RELEASE, Load, Row, row
from benches.server_work import MILLION, STRINGS, Work
from tests.cluster.support import Cluster, Etcd, Node
from tests.server.support import ask, eventually
from tests.support.resp import Word
from tests.support.servers import free_port

BINARY, ALONE = RELEASE / "kermes-server", "Kermes alone"
BOUND = "the bound"


def rates(etcd: Etcd, options: argparse.Namespace) -> Iterator[Row]:
    with ExitStack() as stack:
        flags = ("--cluster-enabled", "yes", "--cluster-etcd", etcd.url, "--cluster-name", "rates")
        node, partner = (stack.enter_context(server.start(KERMES, *flags)) for _ in range(2))
        redis = stack.enter_context(
            server.start(REDIS, "--cluster-enabled", "yes", "--cluster-port", str(free_port()))
        )
        peers = {ALONE: stack.enter_context(server.start(KERMES)), f"{REDIS} Cluster": redis}
        for each in (node, redis):
            with each.connect() as connection:
                connection.call("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
                eventually(lambda: "cluster_state:ok" in ask(connection, "CLUSTER", "INFO"))
        with partner.connect() as connection:
            assert ask(connection, "CLUSTER", "MEET", node.host, node.port) == "OK"
        server.fill([node, *peers.values()], STRINGS, MILLION)
        numbers = random.Random(1).sample(range(MILLION), MILLION)
        for name, commands in [("GET", "GET key:#"), ("SET", STRINGS)]:
            server.check_replies(Work(name, commands, STRINGS, MILLION, 0), {KERMES: node, REDIS: redis})
            load = Load(stack, commands, numbers)
            for depth, peer, target in [(1, ALONE, 0.9), (64, ALONE, 0.9), (64, f"{REDIS} Cluster", 2)]:
                work = Work(f"{name}, depth {depth}", commands, STRINGS, MILLION, target, depth)
                yield server.time_work(work, load, {KERMES: node, peer: peers[peer]}, options)


def failover(etcd: Etcd) -> Iterator[Row]:
    """The kills come at different points between two renewals of the lease."""
    timeout, pauses = 2, []
    for delay in (0.05, 0.2, 0.35):
        with Cluster(etcd.url, "--cluster-node-timeout", str(timeout * 1000), binary=BINARY) as cluster:
            primary, replica = cluster.form(1, replicas=1)
            time.sleep(delay)
            primary.stop(kill=True)
            pauses.append(replica.await_write("key"))
    work = f"writes resume after a kill, node timeout {timeout} s, the worst of {len(pauses)}"
    yield row(work, max(pauses), timeout + 2, BOUND, "s", 1)


def etcd_totals(etcd: Etcd) -> tuple[float, float, float]:
    """The clock, etcd's seconds of processor time, and the requests that it has had."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"{etcd.url}/metrics") as response:
        counts = re.findall(
            r"^grpc_server_msg_received_total\S* (\S+)$", response.read().decode(), re.MULTILINE
        )
    return time.monotonic(), server.processor_seconds(etcd), sum(map(float, counts))


def order(node: Node, *words: Word) -> None:
    """With this many servers on one machine, etcd may be too slow for a moment."""
    for _ in range(5):
        if (answer := node.ask("CLUSTER", *words)) == "OK":
            return
        print(f"CLUSTER {words[0]}: {answer}", file=sys.stderr, flush=True)
    raise AssertionError(answer)


def many_nodes(etcd: Etcd, count: int) -> Iterator[Row]:
    """Primaries with a replica each, at the default node timeout."""
    half = count // 2
    with Cluster(etcd.url, "--threads", "1", binary=BINARY) as cluster:
        nodes = [cluster.start(place=(f"127.0.1.{number}", ())) for number in range(1, count + 1)]
        for index, (primary, replica) in enumerate(zip(nodes[:half], nodes[half:], strict=True)):
            primary.ask("CLUSTER", "ADDSLOTSRANGE", 16384 * index // half, 16384 * (index + 1) // half - 1)
            order(replica, "MEET", primary.host, primary.port)
            order(replica, "REPLICATE", primary.id)
        cluster.settle()

        before = etcd_totals(etcd)
        time.sleep(10)
        seconds, busy, requests = (new - old for old, new in zip(before, etcd_totals(etcd), strict=True))
        yield row(
            f"{count} nodes at rest: etcd's processor time", 100 * busy / seconds, 100, "one core", "%", 0
        )
        yield row(
            f"{count} nodes at rest: requests to etcd",
            requests / seconds,
            count,
            "one for each node",
            "a second",
            0,
        )

        (source, target), slots, before = nodes[:2], 30, etcd_totals(etcd)
        for slot in range(slots):
            order(target, "SETSLOT", slot, "IMPORTING", source.id)
            order(source, "SETSLOT", slot, "MIGRATING", target.id)
            for node in (target, source, *nodes[2:half]):
                order(node, "SETSLOT", slot, "NODE", target.id)
        seconds, busy, _ = (new - old for old, new in zip(before, etcd_totals(etcd), strict=True))
        work = f"{count} nodes: etcd's processor time to move a slot"
        yield row(work, 1000 * busy / slots, 1000 * seconds / slots, "the whole move", "ms", 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, help="write the rows to this file too")
    parser.add_argument("--nodes", type=int, default=100, help="an even number, from 4 to 254")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--milliseconds", type=int, default=150, help="the length of a round")
    options, cores = parser.parse_args(), os.sched_getaffinity(0)
    with Etcd() as etcd:
        rows = list(rates(etcd, options))
        os.sched_setaffinity(0, cores)
        rows += [*failover(etcd), *many_nodes(etcd, options.nodes)]
    for result in rows:
        figures = (
            f"{result['kermes']:,.2f} against {result['peer']:,.2f} {result['unit']} ({result['peer_name']})"
        )
        print(f"{result['peer'] / result['kermes']:6.2f}x {result['work']}: {figures}")
    if options.json:
        options.json.write_text(json.dumps(rows))


if __name__ == "__main__":
    main()
