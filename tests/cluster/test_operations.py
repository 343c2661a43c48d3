"""Stock `redis-cli --cluster`, and stock clients while it works."""

import itertools
import random
import subprocess
import sys
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import pytest
import redis
from redis.backoff import NoBackoff
from redis.crc import key_slot
from redis.retry import Retry

from tests.cluster.history import Threads
from tests.cluster.support import QUICK, Cluster, Node, cli, reshard
from tests.server.support import eventually
from tests.support.servers import ROOT, find_program

pytestmark = pytest.mark.outside

MOVED_SLOTS = 20
TAGS = list(itertools.islice((tag for tag in itertools.count() if key_slot(b"%d" % tag) < MOVED_SLOTS), 30))
"""Hash tags in the slots that a reshard takes first from the first node."""


class Appenders(Threads):
    """Appends distinct numbers to old and new lists in the slots that move, alone and in pairs by script."""

    PAIR = "redis.call('RPUSH', KEYS[1], ARGV[1]) return redis.call('RPUSH', KEYS[2], ARGV[1])"

    def __init__(self, node: Node) -> None:
        super().__init__()
        self.acknowledged: dict[str, list[int]] = defaultdict(list)
        self.unknown: set[int] = set()
        self._numbers = itertools.count()
        # A retry after a lost connection could append twice.
        self.client = self.enter_context(
            redis.RedisCluster(node.host, node.port, retry=Retry(NoBackoff(), 0))
        )
        for writer in range(3):
            self.repeat(lambda writer=writer, rng=random.Random(writer): self._append(writer, rng))  # noqa: B008

    def _append(self, writer: int, rng: random.Random) -> None:
        number, tag = next(self._numbers), rng.choice(TAGS)
        keys = [
            f"{{{tag}}}{writer}:{each}"
            for each in rng.sample(range(2 + number // 200), rng.choice([1, 1, 2]))
        ]
        try:
            if len(keys) == 1:
                self.client.rpush(keys[0], number)
            else:
                self.client.eval(self.PAIR, 2, *keys, number)
        except (redis.RedisError, redis.exceptions.RedisClusterException):
            self.unknown.add(number)
        else:
            for key in keys:
                self.acknowledged[key].append(number)

    def await_more(self, count: int) -> None:
        goal = count + sum(map(len, list(self.acknowledged.values())))
        eventually(lambda: sum(map(len, list(self.acknowledged.values()))) > goal)

    def check(self, primaries: list[Node]) -> None:
        """Each key is on one node, which serves it, and has each acknowledged number once and in order."""
        found = {}
        for node in primaries:
            with node.connect() as connection:
                keys = node.ask("KEYS", "*")
                for key, (kind, items) in zip(
                    keys, connection.pipeline(("LRANGE", key, 0, -1) for key in keys), strict=True
                ):
                    assert (kind, key in found) == ("*", False), key
                    found[key] = [int(number) for _, number in items]
        assert all(len(set(numbers)) == len(numbers) for numbers in found.values())
        known = {
            key: [number for number in numbers if number not in self.unknown]
            for key, numbers in found.items()
        }
        assert {key: numbers for key, numbers in known.items() if numbers} == self.acknowledged


def test_create_add_rebalance_and_delete(cluster: Cluster) -> None:
    nodes = [cluster.start(durable=True) for _ in range(6)]
    assert [len(node.view()) for node in nodes] == [1] * 6
    cli("create", *(node.address for node in nodes), "--cluster-replicas", 1)
    cluster.settle()
    first = nodes[0]
    assert cli("check", first.address).count("1 additional replica(s)") == 3
    with redis.RedisCluster(first.host, first.port) as client:
        client.mset_nonatomic({f"key:{number}": number for number in range(3000)})
        client.function_load("#!lua name=library\nredis.register_function('one', function() return 1 end)")

    new, its_replica = cluster.start(), cluster.start()
    cli("add-node", new.address, first.address)
    cli("add-node", its_replica.address, first.address, "--cluster-slave", "--cluster-master-id", new.id)
    assert new.ask("FCALL", "one", 0) == 1
    cluster.settle()
    weights = [f"{node.id}=100" for node in nodes[:3]]
    cli(
        "rebalance", first.address, "--cluster-use-empty-masters", "--cluster-weight", *weights, f"{new.id}=1"
    )
    assert new.ask("DBSIZE") > 0
    eventually(lambda: its_replica.ask("DBSIZE") == new.ask("DBSIZE"))
    cluster.settle()
    cli("rebalance", first.address, "--cluster-threshold", "0.01", "--cluster-weight", f"{new.id}=0")
    cluster.settle()
    for node in (new, its_replica):
        cli("del-node", first.address, node.id)
        assert (len(node.view()), node.is_primary(), node.ask("DBSIZE")) == (1, True, 0)
        cluster.nodes.remove(node)
        cluster.settle()
    assert "[OK] 3000 keys in 3 masters" in cli("check", first.address)
    assert len(first.view()) == 6


def test_a_reshard_under_load_loses_and_duplicates_nothing(cluster: Cluster) -> None:
    first, second, _ = nodes = cluster.form(3)
    with Appenders(first) as appenders:
        for source, target in [(first, second), (second, first), (first, second)]:
            appenders.await_more(600)
            reshard(source, target, MOVED_SLOTS)
            cluster.settle()
    appenders.check(nodes)
    assert first.ask("DBSIZE") == 0


@pytest.mark.parametrize("victim", [0, 1], ids=["source", "target"])
def test_a_node_that_is_killed_while_a_slot_moves_loses_nothing(cluster: Cluster, victim: int) -> None:
    source, target = nodes = cluster.form(2, durable=True)
    slot = key_slot(b"%d" % TAGS[0])
    with Appenders(source) as appenders:
        eventually(lambda: source.ask("CLUSTER", "COUNTKEYSINSLOT", slot) >= 8)
        target.ask("CLUSTER", "SETSLOT", slot, "IMPORTING", source.id)
        source.ask("CLUSTER", "SETSLOT", slot, "MIGRATING", target.id)
        some = source.ask("CLUSTER", "GETKEYSINSLOT", slot, 4)
        assert source.ask("MIGRATE", target.host, target.port, "", 0, 20_000, "KEYS", *some) == "OK"
        nodes[victim].stop(kill=True)
        nodes[victim].start()
        assert source.ask("LLEN", some[0]) == f"ASK {slot} {target.address}"
        appenders.await_more(300)
        cluster.settle()
        rest = source.ask("CLUSTER", "GETKEYSINSLOT", slot, 10**6)
        assert (
            source.ask("MIGRATE", target.host, target.port, "", 0, 20_000, "REPLACE", "KEYS", *rest) == "OK"
        )
        assert target.ask("CLUSTER", "SETSLOT", slot, "NODE", target.id) == "OK"
        appenders.await_more(100)
    appenders.check(nodes)
    assert source.ask("CLUSTER", "COUNTKEYSINSLOT", slot) == 0


@pytest.mark.parametrize("moved", [0, 1, 3, 4])
def test_fix_closes_a_slot_whose_move_was_abandoned(cluster: Cluster, moved: int) -> None:
    source, target = nodes = cluster.form(2)
    keys = [f"{{b}}{number}" for number in range(4)]
    source.ask("MSET", *(word for key in keys for word in (key, key)))
    target.ask("CLUSTER", "SETSLOT", 3300, "IMPORTING", source.id)
    source.ask("CLUSTER", "SETSLOT", 3300, "MIGRATING", target.id)
    for key in keys[:moved]:
        source.ask("MIGRATE", target.host, target.port, key, 0, 20_000)
    cli("fix", source.address)
    cluster.settle()
    cli("check", source.address)
    assert keys in [node.ask("MGET", *keys) for node in nodes]


def test_fix_covers_the_slots_of_a_node_that_is_gone_for_good(cluster: Cluster) -> None:
    survivor, lost = cluster.start(*QUICK), cluster.start(*QUICK)
    survivor.ask("CLUSTER", "ADDSLOTSRANGE", 0, 16380)
    lost.ask("CLUSTER", "ADDSLOTSRANGE", 16381, 16383)
    survivor.ask("CLUSTER", "MEET", lost.host, lost.port)
    assert survivor.ask("CLUSTER", "FORGET", lost.id).endswith("is alive, so only it can give up its slots")
    assert (survivor.ask("CLUSTER", "DELSLOTS", 16383), survivor.report("slots_ok")) == ("OK", "16384")
    lost.stop(kill=True)
    eventually(lambda: survivor.ask("GET", "b") == "CLUSTERDOWN The cluster is down")
    survivor.ask("CONFIG", "SET", "cluster-require-full-coverage", "no")
    assert survivor.ask("GET", "b") is None
    assert survivor.ask("CLUSTER", "FORGET", lost.id) == "OK"
    cli("fix", survivor.address)
    eventually(lambda: survivor.report("slots_ok") == "16384")


def test_stock_clients_work_through_a_reshard_and_both_kinds_of_failover(cluster: Cluster) -> None:
    """Each program counts errors and wrong replies. Given a line, it tells them after a clean round."""
    primary, second, _, replica = cluster.form(3, *QUICK, replicas=1)
    keys = [*(f"{{{tag}}}" for tag in TAGS), "{a}", "{b}", "{c}"]
    programs, modules = Path(__file__).parent / "programs", ROOT / "tests/clients/programs/node_modules"

    def start(interpreter: str, name: str) -> subprocess.Popen[bytes]:
        command = [
            "env",
            f"NODE_PATH={modules}",
            find_program(interpreter),
            programs / name,
            str(second.port),
        ]
        client = cluster.enter_context(
            subprocess.Popen([*command, *keys], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        )
        cluster.callback(client.kill)
        return client

    clients = [
        start(sys.executable, "redis_py.py"),
        start("node", "ioredis.cjs"),
        start("php", "phpredis.php"),
    ]

    def surprises() -> list[int]:
        for client in clients:
            with suppress(BrokenPipeError):
                client.stdin.write(b"\n")
        lines = [client.stdout.readline() for client in clients]
        assert all(lines), f"the clients' exit statuses are {[client.poll() for client in clients]}"
        return list(map(int, lines))

    assert surprises() == [0, 0, 0]
    reshard(primary, second, MOVED_SLOTS)
    assert surprises() == [0, 0, 0]
    assert replica.ask("CLUSTER", "FAILOVER") == "OK"
    assert surprises() == [0, 0, 0]
    eventually(lambda: primary.follows(replica))
    replica.stop(kill=True)
    eventually(primary.is_primary)
    cluster.settle()
    # phpredis 5.3.7 may have crashed at the kill, as it does with Redis. A new worker takes over.
    clients[-1].kill()
    clients[-1] = start("php", "phpredis.php")
    surprises()
    assert surprises() == surprises()
