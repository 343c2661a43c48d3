"""What a client sees of a cluster, beyond single replies."""

import json
import random
from collections import defaultdict

import pytest
from redis.crc import key_slot

from tests.cluster.support import Cluster, Etcd
from tests.server.support import ask, eventually, wait_for_blocked
from tests.support.resp import plain

pytestmark = pytest.mark.outside


def test_a_pipeline_is_routed_command_by_command(cluster: Cluster) -> None:
    node, other = cluster.form(2)
    keys = [f"key:{number}" for number in range(500)]
    with node.connect() as connection:
        for command, answer in [(("SET", "x"), "OK"), (("GET",), "x")]:
            replies = connection.pipeline((command[0], key, *command[1:]) for key in keys)
            slots = [key_slot(key.encode()) for key in keys]
            expected = [answer if slot < 8192 else f"MOVED {slot} {other.address}" for slot in slots]
            assert list(map(plain, replies)) == expected


def test_each_slot_lists_its_keys_through_any_changes_and_a_restart(cluster: Cluster) -> None:
    [node], rng = cluster.form(1, durable=True), random.Random(1)

    def check() -> None:
        by_slot = defaultdict(list)
        for key in sorted(node.ask("KEYS", "*")):
            by_slot[key_slot(key.encode())].append(key)
        slots = [key_slot(b"%d" % tag) for tag in range(40)]
        with node.connect() as connection:
            for slot in slots:
                assert ask(connection, "CLUSTER", "COUNTKEYSINSLOT", slot) == len(by_slot[slot])
                assert sorted(ask(connection, "CLUSTER", "GETKEYSINSLOT", slot, 10**6)) == by_slot[slot]
                assert len(set(ask(connection, "CLUSTER", "GETKEYSINSLOT", slot, 3))) == min(
                    3, len(by_slot[slot])
                )

    def command() -> list[str]:
        tag = int(40 * rng.random() ** 3)
        one, two = (f"{{{tag}}}{rng.randrange(1000)}" for _ in range(2))
        templates = "SET 1 v,DEL 1,RENAME 1 2,COPY 1 2,EXPIRE 1 999,PEXPIRE 1 0,RPUSH 1 v,LPOP 1,APPEND 1 v"
        words = {"1": one, "2": two, "v": "x" * rng.randrange(200)}
        return [words.get(word, word) for word in rng.choice(templates.split(",")).split()]

    for number in range(4):
        with node.connect() as connection:
            connection.pipeline([*[["FLUSHALL"]] * (number == 1), *(command() for _ in range(8000))])
        check()
    node.stop(kill=True)
    node.start()
    assert node.ask("DBSIZE") > 1000
    check()


def test_a_script_keeps_its_declared_keys_while_their_slot_moves(cluster: Cluster) -> None:
    source, target = cluster.form(2)
    source.ask("SET", "b", "old")
    source.ask("CLUSTER", "SETSLOT", 3300, "MIGRATING", target.id)
    script = "redis.call('DEL', KEYS[1]) redis.call('SET', KEYS[1], 'new') return redis.call('GET', KEYS[1])"
    assert source.ask("EVAL", script, 1, "b") == "new"


def test_blocked_clients_follow_their_slot(cluster: Cluster) -> None:
    source, target = cluster.form(2)
    source.ask("SET", "{b}moved", 1)
    with source.connect() as popper, source.connect() as mover, source.connect() as watcher:
        popper.send("BLPOP", "{b}empty", 0)
        source.ask("XADD", "{b}stream", "1-1", "field", "value")
        mover.send("XREAD", "BLOCK", 0, "STREAMS", "{b}stream", "$")
        wait_for_blocked(watcher, 2)
        target.ask("CLUSTER", "SETSLOT", 3300, "IMPORTING", source.id)
        source.ask("CLUSTER", "SETSLOT", 3300, "MIGRATING", target.id)
        assert target.ask("CLUSTER", "SETSLOT", 3300, "NODE", target.id).endswith("keys for this hash slot.")
        source.ask("MIGRATE", target.host, target.port, "", 0, 20_000, "KEYS", "{b}moved", "{b}stream")
        assert target.ask("CLUSTER", "SETSLOT", 3300, "NODE", target.id) == "OK"
        assert [plain(client.read()) for client in (popper, mover)] == [f"MOVED 3300 {target.address}"] * 2


def test_messages_reach_every_node_in_order_and_shard_messages_their_shard(cluster: Cluster) -> None:
    primary, other, replica = nodes = cluster.form(2, replicas=1)
    listeners = [cluster.enter_context(node.connect(3)) for node in nodes]
    for node, listener in zip(nodes, listeners, strict=True):
        listener.call("SUBSCRIBE", "news")
        assert (listener.call("SSUBSCRIBE", "b")[0] == "-") == (node is other)
        node.ask("CONFIG", "SET", "requirepass", "secret")
    for sender in (primary, replica):
        with sender.connect() as connection:
            connection.call("AUTH", "secret")
            assert (
                connection.pipeline(("PUBLISH", "news", number) for number in range(300)) == [(":", 1)] * 300
            )
            connection.pipeline(
                [["MULTI"], ["SPUBLISH", "b", "shard"], ["PUBLISH", "news", "last"], ["EXEC"]]
            )
            assert len(ask(connection, "CLUSTER", "LINKS")) == 2
            assert ask(connection, "AUTH", "internal connection", "guess").startswith("WRONGPASS")
        for node, listener in zip(nodes, listeners, strict=True):
            expected = [*map(str, range(300)), *["shard"] * (node is not other), "last"]
            assert [plain(listener.read())[2] for _ in expected] == expected


def test_the_secret_in_etcd_opens_no_data_behind_a_password(cluster: Cluster, etcd: Etcd) -> None:
    (node,) = cluster.form(1)
    node.ask("SET", "key", "value")
    node.ask("CONFIG", "SET", "requirepass", "secret")
    identity = json.loads(etcd.control("get", "--print-value-only", f"/kermes/{cluster.name}/identity"))
    with node.connect() as connection:
        assert ask(connection, "AUTH", "internal connection", identity["secret"]) == "OK"
        assert ask(connection, "PUBLISH", "news", "relayed") == 0
        for command in (
            "GET key",
            "SET key other",
            "KEYS *",
            "CONFIG GET requirepass",
            "EVAL return 0",
            "SUBSCRIBE news",
            "MULTI",
            "PSYNC ? -1",
            "CLUSTER GETKEYSINSLOT 12539 1",
            "CLUSTER RESET",
        ):
            assert ask(connection, *command.split()).startswith("NOPERM"), command


def test_a_replica_serves_reads_only_after_readonly(cluster: Cluster) -> None:
    primary, other, replica = cluster.form(2, replicas=1)
    primary.ask("SET", "b", 1)
    eventually(lambda: replica.ask("DBSIZE") == 1)
    moved = f"MOVED 3300 {primary.address}"
    with replica.connect() as connection:
        commands = "GET b,READONLY,GET b,SET b 2,GET a,READWRITE,GET b,CLUSTER COUNTKEYSINSLOT 3300"
        replies = list(map(plain, connection.pipeline(map(str.split, commands.split(",")))))
        assert replies == [moved, "OK", "1", moved, f"MOVED 15495 {other.address}", "OK", moved, 1]
    assert [node[1] for node in other.ask("CLUSTER", "SLOTS")[0][2:]] == [primary.port, replica.port]


def test_the_announced_address_is_the_one_that_clients_are_sent_to(cluster: Cluster) -> None:
    node, other = cluster.form(2)
    node.ask("CONFIG", "SET", "cluster-preferred-endpoint-type", "hostname")
    other.ask("CONFIG", "SET", "cluster-announce-hostname", "other.example")
    eventually(lambda: node.ask("GET", "a") == f"MOVED 15495 other.example:{other.port}")
