"""After generated commands from several connections, over a link that keeps being cut, both sides are equal.

`KERMES_REPLICATION_ROUNDS` makes the run longer, and `KERMES_SEED` another one.
"""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

from tests.differential.delivery import deliver
from tests.differential.generator import Generator
from tests.differential.grammar import GROUPS, Command, Syntax, load_grammar
from tests.differential.probes import plan
from tests.replication.support import Relay, call, catch_up, contents, of, resyncs, start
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
    with primary.connect() as connection:
        # A probe would remove what a random pop has left.
        replies = deliver([connection], [one for one in plan(steps) if one.command in steps])[0]
    assert all(kind != "?" for kind, _ in replies)


def assert_equal(primary: Server, replica: Server) -> None:
    """A key may expire between the two readings, so a difference has to last."""
    for _ in range(5):
        time.sleep(0.02)
        expected = contents(primary)
        catch_up(primary, replica)
        actual = contents(replica)
        if expected == actual:
            return
    differences = {
        read: (value, actual.get(read)) for read, value in expected.items() if value != actual.get(read)
    }
    pytest.fail(str(differences)[:3000])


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
                assert_equal(primary, replica)
                if number % 2:
                    call(primary, "FLUSHALL")
            assert min(resyncs(primary)) > 1
