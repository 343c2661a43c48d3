"""After generated commands from several connections, over a link that keeps being cut, both sides are equal.

`KERMES_REPLICATION_ROUNDS` makes the run longer, and `KERMES_SEED` another one.
"""

import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from random import Random
from typing import Any

import pytest

from tests.differential.delivery import deliver
from tests.differential.generator import Generator
from tests.differential.grammar import GROUPS, Command, Syntax, load_grammar
from tests.differential.probes import plan
from tests.replication.support import Relay, call, catch_up, contents, of, resyncs, start, status
from tests.support.resp import plain
from tests.support.servers import Server

pytestmark = pytest.mark.outside

ROUNDS, SEED = int(os.environ.get("KERMES_REPLICATION_ROUNDS", "12")), os.environ.get("KERMES_SEED", "1")
CONNECTIONS = 3
_SCRIPT = (
    "redis.call('SADD', KEYS[1], math.random(1000)) redis.call('RPUSH', KEYS[2], redis.call('SPOP', KEYS[1]))"
)


def racing(random: Random) -> list[Command]:
    """What depends on chance or on the clock, with keys that all connections share."""
    life, number = str(random.randint(1, 15)), str(random.randrange(50))
    return [
        ("SET", "brief", number, "PX", life),
        ("INCR", "brief"),
        ("SADD", "drawn", number, f"x{number}", f"y{number}"),
        ("SPOP", "drawn", "2"),
        ("PEXPIRE", "drawn", life),
        ("EVAL", _SCRIPT, "2", "drawn", "draws"),
        ("HSET", "fields", number, "1", "kept", "1"),
        ("HPEXPIRE", "fields", life, "FIELDS", "1", number),
        ("HINCRBY", "fields", number, "1"),
        ("XADD", "events", "MAXLEN", "~", "120", "*", "n", number),
        ("XGROUP", "CREATE", "events", "readers", "0"),
        ("XREADGROUP", "GROUP", "readers", f"c{life}", "COUNT", "2", "STREAMS", "events", ">"),
    ]


def work(primary: Server, grammar: dict[str, Syntax], seed: str) -> None:
    random, steps = Random(seed), Generator(grammar, list(GROUPS), seed).sequence().steps
    for _ in range(40):
        steps.insert(random.randint(0, len(steps)), random.choice(racing(random)))
    own = set(steps)
    with primary.connect() as connection:
        # A probe would remove what a random pop has left.
        deliver([connection], [one for one in plan(steps) if one.command in own])


def differences(expected: Any, actual: Any, is_from_kermes: bool, *path: object) -> Iterator[str]:
    """Fields that only a newer server shows are passed over.

    Redis does not tell its own replicas of every delivery to a consumer, nor of one that got nothing.
    """
    if not is_from_kermes and path[-1:] == ("consumers",):
        expected, actual = ([each for each in side if each["pending"]] for side in (expected, actual))
    if isinstance(expected, dict) and isinstance(actual, dict):
        names = expected.keys() if "XINFO" in str(path[:1]) else expected.keys() | actual.keys()
        for name in names - (set() if is_from_kermes else {"entries-read", "lag"}):
            yield from differences(expected.get(name), actual.get(name), is_from_kermes, *path, name)
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        for index in range(len(expected) - 2 * (not is_from_kermes and path[-2:-1] == ("pending",))):
            yield from differences(expected[index], actual[index], is_from_kermes, *path, index)
    elif expected != actual and not str(expected).startswith("ERR unknown command 'HPEXPIRETIME'"):
        yield f"{path}: {expected!r:.300}, and on the replica {actual!r:.300}"


def assert_equal(primary: Server, replica: Server, is_from_kermes: bool) -> None:
    """A key may expire between the two readings, so a difference has to last."""
    for _ in range(5):
        time.sleep(0.02)
        expected = contents(primary)
        catch_up(primary, replica)
        if not (found := list(differences(expected, contents(replica), is_from_kermes))):
            return
    pytest.fail("\n".join(found))


@pytest.mark.parametrize(
    ("leader", "follower"),
    [
        ("kermes", "kermes"),
        ("redis-server", "kermes"),
        ("kermes", "redis-server"),
        ("redis-server-7.0", "kermes"),
        ("redis-server-7.4", "kermes"),
        ("valkey-server", "kermes"),
    ],
)
def test_a_replica_ends_with_the_data_of_its_primary(
    leader: str, follower: str, redis_server: Server
) -> None:
    random = Random(SEED)
    with start(leader, "--repl-backlog-size", "8mb") as primary, Relay(primary) as relay:
        with redis_server.connect(3) as reference:
            grammar = load_grammar(reference, plain(reference.call("COMMAND", "LIST")))
        # Redis waits up to a second before it connects again, so its link gets more between two cuts.
        most = 40_000 if follower == "kermes" else 400_000
        relay.allowance = lambda: random.randrange(most) if random.random() < 0.8 else 50 * most
        with start(follower, *of(relay)) as replica, ThreadPoolExecutor(CONNECTIONS) as pool:
            catch_up(primary, replica)
            for number in range(ROUNDS):
                seeds = [f"{SEED}.{number}.{connection}" for connection in range(CONNECTIONS)]
                done = pool.map(lambda seed: work(primary, grammar, seed), seeds)
                if number % 4 == 3:
                    # Its next snapshot is taken while the writers are at work.
                    time.sleep(random.random() / 20)
                    call(replica, "REPLICAOF", "NO", "ONE")
                    call(replica, "REPLICAOF", "127.0.0.1", relay.port)
                list(done)
                if number % 4 == 0:
                    relay.cut()
                assert_equal(primary, replica, leader == "kermes")
                if number % 2:
                    call(primary, "FLUSHALL")
            assert min(resyncs(primary)) > 1
            assert status(replica).get("unexpected_error_replies", "0") == "0"
