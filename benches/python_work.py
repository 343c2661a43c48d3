"""What the Python benchmark measures: each call, the data that it needs, its peers and their targets."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

CREDISH, REDIS, FAKEREDIS, BURNER = "credish", "redis-py + hiredis + Redis", "fakeredis", "burner-redis"

FIELDS = [f"field:{number}" for number in range(3)]
LONG = [f"member:{number:09}" for number in range(1000)]

Fill = Callable[[Any, str, str], object]
"""Takes a client, a key and a value."""


def nothing(client: Any, key: str, value: str) -> None:
    """Leaves the key missing."""


def string(client: Any, key: str, value: str) -> object:
    return client.set(key, value)


def expiring(client: Any, key: str, value: str) -> object:
    return client.set(key, value, ex=1000)


def number(client: Any, key: str, value: str) -> object:
    return client.incrby(key, 1000)


def list_of(members: list[str]) -> Fill:
    return lambda client, key, _: client.rpush(key, *members)


def hash_of(members: list[str]) -> Fill:
    return lambda client, key, value: client.hset(key, mapping=dict.fromkeys(members, value))


def set_of(members: list[str]) -> Fill:
    return lambda client, key, _: client.sadd(key, *members)


def sorted_set_of(members: list[str]) -> Fill:
    return lambda client, key, _: client.zadd(
        key, {member: place + 0.5 for place, member in enumerate(members)}
    )


def stream(client: Any, key: str, value: str) -> object:
    return client.xadd(key, {"field": value}, "1-1")


def places(client: Any, key: str, value: str) -> object:
    return client.geoadd(key, [13.36, 38.11, "field:0", 15.08, 37.50, "field:1"])


@dataclass
class Work:
    call: str
    """An expression in the client `c`, the key `k` and the value `v`."""
    fill: Fill
    targets: dict[str, float]
    """How many times faster than each peer Kermes should be."""
    keys: int = 1000
    refill: bool = field(default=False, kw_only=True)
    """The call uses its data up, so each key gets one call and is then filled again."""
    name: str = field(default="", kw_only=True)


LIST, HASH, SET, SORTED_SET = list_of(FIELDS), hash_of(FIELDS), set_of(FIELDS), sorted_set_of(FIELDS)
EMBEDDED = {CREDISH: 2.0}
BOTH = {CREDISH: 2.0, REDIS: 100.0}
HEADLINE = {CREDISH: 2.0, REDIS: 200.0, FAKEREDIS: 200.0}
NATIVE, GENERIC, LONG_REPLY = {REDIS: 100.0}, {REDIS: 15.0}, {CREDISH: 1.0, REDIS: 1.0}

HUNDRED = "[p := c.pipeline({}), [p.set(k, v).get(k) for _ in range(50)], p.execute()][2]"

# credish 0.1.0 declares more methods than it implements: it has no sets, pops or string edits.
CALLS = [
    Work("c.get(k)", string, HEADLINE),
    Work("c.set(k, v)", string, HEADLINE),
    Work("c.incr(k)", number, {REDIS: 200.0, FAKEREDIS: 200.0}),
    Work("c.incrby(k, 5)", number, BOTH),
    Work("c.set(k, v, ex=1000)", string, BOTH),
    Work("c.ping()", nothing, EMBEDDED),
    Work("c.dbsize()", string, EMBEDDED),
    Work("c.exists(k)", string, BOTH),
    Work("c.delete(k)", string, BOTH, refill=True),
    Work("c.expire(k, 1000)", expiring, BOTH),
    Work("c.pexpire(k, 1000000)", expiring, EMBEDDED),
    Work("c.persist(k)", expiring, EMBEDDED, refill=True),
    Work("c.ttl(k) > 0", expiring, BOTH, name="ttl(k)"),
    Work("c.pttl(k) > 0", expiring, EMBEDDED, name="pttl(k)"),
    Work("c.type(k)", string, EMBEDDED),
    Work("c.lpush(k, v)", LIST, BOTH, refill=True),
    Work("c.rpush(k, v)", LIST, EMBEDDED, refill=True),
    Work("c.llen(k)", LIST, EMBEDDED),
    Work("c.lrange(k, 0, -1)", LIST, BOTH),
    Work("c.lpop(k)", LIST, NATIVE, refill=True),
    Work("c.hset(k, 'field:1', v)", HASH, BOTH),
    Work("c.hmset(k, {'field:0': v, 'field:1': v})", HASH, EMBEDDED),
    Work("c.hget(k, 'field:1')", HASH, BOTH),
    Work("c.hmget(k, ['field:0', 'field:1'])", HASH, EMBEDDED),
    Work("c.hexists(k, 'field:1')", HASH, EMBEDDED),
    Work("c.hdel(k, 'field:1')", HASH, EMBEDDED, refill=True),
    Work("c.hincrby(k, 'count', 1)", HASH, BOTH),
    Work("c.hlen(k)", HASH, EMBEDDED),
    Work("c.hkeys(k)", HASH, EMBEDDED),
    Work("c.hvals(k)", HASH, EMBEDDED),
    Work("c.hgetall(k)", HASH, BOTH),
    Work("c.sadd(k, v)", SET, NATIVE, refill=True),
    Work("c.sismember(k, 'field:1')", SET, NATIVE),
    Work("c.smembers(k)", SET, NATIVE),
    Work("c.zadd(k, {v: 1.75})", SORTED_SET, BOTH, refill=True),
    Work("c.zincrby(k, 1.5, 'field:1')", SORTED_SET, BOTH),
    Work("c.zscore(k, 'field:1')", SORTED_SET, BOTH),
    Work("c.zcard(k)", SORTED_SET, EMBEDDED),
    Work("c.zrank(k, 'field:1')", SORTED_SET, EMBEDDED),
    Work("c.zrevrank(k, 'field:1')", SORTED_SET, EMBEDDED),
    Work("c.zrem(k, 'field:1')", SORTED_SET, EMBEDDED, refill=True),
    Work("c.zrange(k, 0, -1)", SORTED_SET, BOTH),
    Work("c.zrevrange(k, 0, -1, withscores=True)", SORTED_SET, BOTH),
    Work("c.zrangebyscore(k, 1, 5)", SORTED_SET, EMBEDDED),
    Work("c.xadd(k, {'field': v}, '2-1')", stream, NATIVE, refill=True),
    Work("c.pfadd(k, v)", nothing, NATIVE),
    Work("c.lrange(k, 0, -1)", list_of(LONG), LONG_REPLY, 10, name="lrange of 1,000"),
    Work("c.hgetall(k)", hash_of(LONG), LONG_REPLY, 10, name="hgetall of 1,000"),
    Work("c.zrange(k, 0, -1)", sorted_set_of(LONG), LONG_REPLY, 10, name="zrange of 1,000"),
    Work("c.eval('return redis.call(\"GET\", KEYS[1])', 1, k)", string, GENERIC, name="eval of one GET"),
    Work("c.lpos(k, 'field:1')", LIST, GENERIC),
    Work("c.hscan(k)", HASH, GENERIC),
    Work("c.xrange(k)", stream, GENERIC),
    Work("c.geodist(k, 'field:0', 'field:1')", places, GENERIC),
    Work("c.zmscore(k, ['field:0', 'field:1'])", SORTED_SET, GENERIC),
    Work("c.execute_command('GET', k)", string, GENERIC),
    Work(HUNDRED.format("False"), string, {REDIS: 10.0}, 20, name="pipeline of 100"),
    Work(HUNDRED.format("True"), string, {REDIS: 10.0}, 20, name="transaction of 100"),
]

AWAITED = [
    Work("await c.get(k)", string, {BURNER: 2.0}),
    Work("await c.set(k, v)", string, {BURNER: 2.0}),
]

DJANGO = [Work("c.get(k)", string, {REDIS: 10.0}, 200, name="Django's cache.get")]
