"""Two nodes answer as two nodes of a Redis Cluster do."""

import re
from collections.abc import Iterator
from contextlib import ExitStack

import pytest

from tests.cluster.support import Cluster, Node
from tests.server.support import eventually
from tests.support.resp import Reply
from tests.support.servers import MEMORY_ONLY, find_program, free_port

pytestmark = pytest.mark.outside

# A line is a node, a client's number if it has several, and a command.
# `b` is in slot 3300 and `c` in 7365, on A. `a` is in 15495, on B.
ALONE = """
A GET b
A CLUSTER NODES
A CLUSTER SLOTS
A CLUSTER SHARDS
A CLUSTER SET-CONFIG-EPOCH -1
A CLUSTER SET-CONFIG-EPOCH 1
A CLUSTER SET-CONFIG-EPOCH 2
B CLUSTER SET-CONFIG-EPOCH 2
A CLUSTER ADDSLOTS 5 7
A CLUSTER ADDSLOTS 6 5
A CLUSTER ADDSLOTS 9 9
A CLUSTER ADDSLOTS 16384
A CLUSTER ADDSLOTSRANGE 9 8
A CLUSTER ADDSLOTSRANGE 1 2 3
A CLUSTER DELSLOTS 6
A CLUSTER NODES
A CLUSTER DELSLOTSRANGE 5 5
A CLUSTER FLUSHSLOTS
A CLUSTER ADDSLOTSRANGE 0 8191
A GET b
B CLUSTER ADDSLOTSRANGE 8192 16383
A CLUSTER MEET nowhere 1
A CLUSTER MEET 127.0.0.1 x
"""
TOGETHER = """
A CLUSTER SLOTS
A CLUSTER KEYSLOT {user}.x
A INFO cluster
A SET b 1
A SET a 1
A MSET b 1 c 2
A MSET a 1 b 2
A MSET {b}1 1 {b}2 2
A MGET {b}1 {b}2
A CLUSTER COUNTKEYSINSLOT 3300
A CLUSTER COUNTKEYSINSLOT 16384
A CLUSTER GETKEYSINSLOT 3300 0
A CLUSTER GETKEYSINSLOT 3300 -1
A SELECT 0
A SELECT 1
A MOVE b 1
A SWAPDB 0 0
A COPY b {b}3 DB 1
A SORT {b}list BY x*
A SORT {b}list GET {c}*
A SORT {b}list BY {b}* GET #
A SORT {b}list STORE c
A REPLICAOF NO ONE
A WATCH a
A MULTI
A GET a
A EXEC
A MULTI
A GET b
A GET c
A EXEC
A EXEC
A SPUBLISH a hello
A SSUBSCRIBE a
A SSUBSCRIBE b c
A EVAL return(1) 1 a
A EVAL return(1) 2 b c
A EVAL return(redis.call('get','a')) 0
A EVAL return(redis.call('mget','b','c')) 0
A EVAL return{redis.call('get','b'),redis.call('get','c')} 0
A EVAL #!lua|return(redis.call('get','c')) 1 b
A EVAL #!lua_flags=allow-cross-slot-keys|return(redis.call('get','c')) 1 b
A EVAL #!lua_flags=no-cluster|return(1) 0
A CLUSTER SET-CONFIG-EPOCH 9
A CLUSTER FAILOVER
A CLUSTER FAILOVER SOON
A CLUSTER FORGET x
A CLUSTER FORGET idA
A CLUSTER REPLICATE idA
A CLUSTER REPLICATE idB
A CLUSTER REPLICAS idB
A CLUSTER REPLICAS x
A CLUSTER COUNT-FAILURE-REPORTS idB
A CLUSTER RESET
A CLUSTER RESET NOW
A CLUSTER FLUSHSLOTS
A CLUSTER ADDSLOTS 9000
A CLUSTER SETSLOT 3300 ELSEWHERE
A CLUSTER SETSLOT 3300 MIGRATING x
A CLUSTER SETSLOT 9000 MIGRATING idB
A CLUSTER SETSLOT 3300 IMPORTING idB
A CLUSTER SETSLOT 3300 NODE x
A CLUSTER SETSLOT 3300 NODE idB
B CLUSTER SETSLOT 3300 IMPORTING idA
A CLUSTER SETSLOT 3300 MIGRATING idB
A CLUSTER NODES
B CLUSTER NODES
A1 SSUBSCRIBE {b}news
A MIGRATE 127.0.0.1 portB {b}1 0 20000
A MIGRATE 127.0.0.1 portB {b}none 0 20000
A GET b
A GET {b}1
A SET {b}new 1
A MGET b {b}2
A MGET b {b}1
A MGET {b}1 {b}new
A EVAL return(1) 1 {b}1
A EVAL return(redis.call('get','{b}1')) 1 b
A SPUBLISH {b}other hello
A MULTI
A GET b
A GET {b}1
A EXEC
A2 MULTI
A2 GET {b}2
A MIGRATE 127.0.0.1 portB {b}2 0 20000
A2 EXEC
B GET {b}1
B ASKING
B GET {b}1
B GET {b}1
B ASKING
B MGET {b}1 b
B ASKING
B MGET {b}1 {b}2
B ASKING
B MULTI
B INCR {b}1
B INCR {b}2
B EXEC
B GET {b}1
A CLUSTER GETKEYSINSLOT 3300 10
A MIGRATE 127.0.0.1 portB b 0 20000
B CLUSTER SETSLOT 3300 NODE idB
A CLUSTER SETSLOT 3300 NODE idB
A1
A1 GET b
B MGET b {b}1 {b}2
A CLUSTER SLOTS
A CLUSTER COUNTKEYSINSLOT 3300
B CLUSTER COUNTKEYSINSLOT 3300
A CONFIG SET cluster-preferred-endpoint-type unknown-endpoint
A GET b
A CLUSTER SLOTS
A CONFIG SET cluster-preferred-endpoint-type hostname
A GET b
A READONLY
A GET b
A READWRITE
"""


def transcript(first: Node, second: Node, protocol: int) -> Iterator[tuple[str, Reply | str]]:
    nodes = {"A": first, "B": second}
    names = {
        f"{part}{name}": str(getattr(node, part)) for name, node in nodes.items() for part in ("id", "port")
    }

    def general(reply: Reply) -> str:
        text = str(reply)
        if "myself," in text:
            # Only this node's line, without the bus and the times.
            text = re.sub(
                r"@\d+| \d+ \d+(?= \d+ connected)", "", re.search(r"[0-9a-f]{40} \S+ myself[^\\]*", text)[0]
            )
        for name, value in names.items():
            text = re.sub(rf"\b{value}\b", name, text)
        return text

    with ExitStack() as stack:
        clients = {
            name: stack.enter_context(nodes[name[0]].connect(protocol)) for name in ("A", "A1", "A2", "B")
        }
        for script in (ALONE, TOGETHER):
            for line in script.strip().splitlines():
                name, *words = (
                    names.get(word, word.replace("|", "\n").replace("_", " ")) for word in line.split()
                )
                yield line, general(clients[name].call(*words) if words else clients[name].read())
            bus = second.ask("CLUSTER", "NODES").split("@")[1].split()[0]
            first.ask("CLUSTER", "MEET", "127.0.0.1", second.port, bus)
            eventually(lambda: all(node.report("state") == "ok" for node in nodes.values()))


@pytest.mark.parametrize("protocol", [2, 3])
def test_routing_and_the_cluster_commands_answer_as_in_redis(cluster: Cluster, protocol: int) -> None:
    def start_redis() -> Node:
        flags = (*MEMORY_ONLY, "--cluster-port", str(free_port()))
        return cluster.enter_context(Node(*flags, binary=find_program("redis-server")))

    expected = list(transcript(start_redis(), start_redis(), protocol))
    actual = list(transcript(cluster.start(), cluster.start(), protocol))
    wrong = [
        f"{line}: {ours}, and in Redis {theirs}"
        for (line, ours), (_, theirs) in zip(actual, expected, strict=True)
        if ours != theirs
    ]
    assert not wrong, "\n".join(wrong)
