"""What the server benchmark measures, and the works that it shares with the doors in the process.

A work is one or more commands with `;` between them. `#` stands for a number of twelve digits, the same all
through one unit of work, below the work's `span`. While filling, the numbers run from zero to the span.
`%` and `^` are the same digits in two other orders.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

MILLION = 1_000_000
VALUE = "0123456789abcdef"
TEN = " ".join(f"m{number}" for number in range(10))
PAIRS = " ".join(f"{number} m{number}" for number in range(10))


def varies(commands: str) -> bool:
    return any(mark in commands for mark in "#%^")


def spell(commands: str, number: int) -> str:
    digits = f"{number:012}"
    return commands.replace("#", digits).replace("%", digits[::-1]).replace("^", digits[6:] + digits[:6])


@dataclass(frozen=True)
class Work:
    name: str
    commands: str
    fill: str
    span: int
    target: float
    depth: int = 64
    connections: int = 50
    subscribers: int = 0
    random: bool = False
    """Its replies differ between servers, so they are not compared."""
    spread: str = "uniform"

    def numbers(self, rng: Random) -> list[int]:
        """What `#` stands for in one unit after another."""
        count = min(self.span, MILLION)
        if not varies(self.commands) or self.spread == "one hot key":
            return [0]
        if self.spread == "Zipf":
            return [int(self.span ** rng.random()) - 1 for _ in range(count)]
        return rng.sample(range(self.span), count)


STRINGS = f"SET key:# {VALUE}"


def strings() -> Iterator[Work]:
    for name, commands in [("GET", "GET key:#"), ("SET", STRINGS)]:
        for depth, target in [(1, 1.0), (16, 1.6), (64, 2.5)]:
            yield Work(f"{name}, depth {depth}", commands, STRINGS, MILLION, target, depth)


RELEASE = "if redis.call('get', KEYS[1]) == ARGV[1] then return redis.call('del', KEYS[1]) end return 0"
LIMIT = (
    "local count = redis.call('incr', KEYS[1]) if count == 1 then redis.call('expire', KEYS[1], ARGV[2]) end "
    "return count <= tonumber(ARGV[1]) and 1 or 0"
)
SCRIPTS = [RELEASE, LIMIT]


def features() -> Iterator[Work]:
    release, limit = (hashlib.sha1(script.encode()).hexdigest() for script in SCRIPTS)
    five = f"SET key:# {VALUE};INCR count:#;GET key:#;HSET hash:# field {VALUE};EXPIRE hash:# 1000"
    keys = 100_000
    yield Work("a transaction of five commands", f"MULTI;{five};EXEC", STRINGS, keys, 1.5, 16)
    lock = f"SET lock:# token NX;EVALSHA {release} 1 lock:# token"
    yield Work("take a lock, and release it by script", lock, STRINGS, keys, 1.5, 32)
    yield Work("a rate-limit script", f"EVALSHA {limit} 1 rate:# 100 60", STRINGS, keys, 1.5)
    yield Work("PUBLISH to 100 subscribers", f"PUBLISH channel {VALUE}", "PING", 64, 1.5, 64, 1, 100)


def usual() -> Iterator[Work]:
    """The commands that most programs are made of, over many small values."""
    for fill, *commands in [
        (STRINGS, "INCR count:#", f"{STRINGS} EX 1000", "MGET key:# key:# count:#"),
        (f"HSET key:# {PAIRS}", "HGET key:# 5", f"HSET key:# 5 {VALUE}", "HINCRBY key:# n 1"),
        (f"RPUSH key:# {TEN}", f"LPUSH key:# {VALUE};RPOP key:#", "LRANGE key:# 0 4"),
        (f"SADD key:# {TEN}", "SISMEMBER key:# m5", "SADD key:# new;SREM key:# new"),
        (f"ZADD key:# {PAIRS}", "ZSCORE key:# m5", "ZINCRBY key:# 1 m5", "ZRANGE key:# 0 4"),
        ("XADD key:# 1-1 field value", "XRANGE key:# - +", "XADD key:# MAXLEN 10 1-* field value"),
        (f"PFADD key:# {TEN}", "PFADD key:# #", "PFCOUNT key:#"),
    ]:
        for command in commands:
            yield Work(f"`{command}`", command, fill, 100_000, 2)


SAMPLES = [
    # A family, its filling, and a write or two followed by a read. Values keep their sizes.
    ("strings", STRINGS, f"{STRINGS};GET key:#"),
    ("keys", STRINGS, "EXPIRE key:# 9999;TTL key:#"),
    ("bitmaps", "SETBIT key:# 999 1", "SETBIT key:# 77 1;BITCOUNT key:#"),
    ("lists", f"RPUSH key:# {TEN}", f"LPUSH key:# {VALUE};RPOP key:#;LRANGE key:# 0 4"),
    ("hashes", f"HSET key:# {PAIRS}", f"HSET key:# 5 {VALUE};HGET key:# 5"),
    ("sets", f"SADD key:# {TEN}", "SADD key:# new;SREM key:# new;SISMEMBER key:# m5"),
    ("sorted sets", f"ZADD key:# {PAIRS}", "ZINCRBY key:# 1 m5;ZRANK key:# m5"),
    ("streams", "XADD key:# 1-1 field value", "XADD key:# MAXLEN 10 1-* field value;XLEN key:#"),
    ("HyperLogLog", f"PFADD key:# {TEN}", "PFADD key:# #;PFCOUNT key:#"),
    ("places", "GEOADD key:# 13 52 a 14 53 b", "GEOADD key:# 13.% 52.^ c;GEODIST key:# a b"),
    ("arrays", f"ARINSERT key:# {TEN}", f"ARSET key:# 5 {VALUE};ARGET key:# 5"),
]

FAN_OUT = ";".join(f"LPUSH home:{reader}:# #;LTRIM home:{reader}:# 0 99" for reader in range(10))
PLAYERS = " ".join(f"{number * 37 % 200} player:{number}" for number in range(200))
TUTORIALS = [
    # A program, its filling, and one whole use of it.
    ("lock", STRINGS, f"SET lock:# token NX PX 30000;GET key:#;{STRINGS};DEL lock:#"),
    ("rate limiter", "SET left:# 1000000", "DECR left:#;EXPIRE left:# 60 NX;GET left:#"),
    (
        "reliable queue",
        f"RPUSH jobs:# {VALUE}",
        f"LPUSH jobs:# {VALUE};RPOPLPUSH jobs:# busy:#;LREM busy:# 1 {VALUE}",
    ),
    (
        "timeline fan-out",
        f"SADD followers:# {' '.join('0123456789')}",
        f"INCR posts;HSET post:# author # text {VALUE * 5};SMEMBERS followers:#;{FAN_OUT};"
        "LRANGE home:0:# 0 9",
    ),
    (
        "common friends",
        ";".join(f"SADD follow:{step}:# {' '.join(map(str, range(0, 100 * step, step)))}" for step in (2, 3)),
        "SINTER follow:2:# follow:3:#",
    ),
    (
        "leaderboard",
        f"ZADD board:# {PLAYERS}",
        "ZINCRBY board:# 3 player:77;ZREVRANK board:# player:77;ZREVRANGE board:# 0 9 WITHSCORES",
    ),
]


def tutorials(column: str) -> Iterator[Work]:
    for name, fill, commands in TUTORIALS:
        depth = 64 // (commands.count(";") + 1)
        yield Work(f"{name}|{column}", commands, fill, 2000, 2, depth)


def values() -> Iterator[Work]:
    for name, size in [("16 bytes", 16), ("1 KB", 1 << 10), ("32 KB", 32 << 10), ("1 MB", 1 << 20)]:
        write = f"SET key:# {'v' * size}"
        span, depth = min(100_000, (32 << 20) // size), max(1, min(64, (256 << 10) // size))
        for command in ("GET key:#", write):
            yield Work(f"`{command[:3]}`|{name}", command, write, span, 1, depth, 8)


def spreads() -> Iterator[Work]:
    for span in (10_000, MILLION, 10 * MILLION):
        for command in ("GET key:#", STRINGS):
            for spread in ("uniform", "Zipf", "one hot key"):
                yield Work(
                    f"`{command[:3]}`, {span:,} keys|{spread}", command, STRINGS, span, 1, spread=spread
                )


def shapes(seed: int) -> Iterator[Work]:
    """Keys and values of drawn lengths, with the digits that differ at a drawn place."""
    rng = Random(seed)
    for longest in (8, 32, 64, 200):
        letters = "".join(rng.choices("abcdefghijklmnopqrstuvwxyz:", k=rng.randint(longest // 2, longest)))
        cut, value = rng.randint(0, len(letters)), "v" * rng.randint(1, 300)
        key = letters[:cut] + rng.choice("#%^") + letters[cut:]
        name = f"keys of {len(letters) + 12} bytes, values of {len(value)}"
        strings = f"SET {key} {value}"
        for command in (f"GET {key}", strings):
            yield Work(f"{name}|`{command[:3]}`", command, strings, 100_000, 1)


FAMILIES = [
    # The filling, the quick commands, and those whose time grows with the size.
    ("APPEND k #", ["SETRANGE k 5 #;GETRANGE k 5 50"], ["GET k"]),
    (
        "SETRANGE k 0 x;APPEND k #",
        ["SETBIT k 77 1;GETBIT k 77", "BITFIELD k INCRBY u8 16 1"],
        ["BITCOUNT k", "BITOP XOR d k k"],
    ),
    ("RPUSH k m:#", ["LPUSH k m:#;RPOP k", "LINDEX k 7"], ["LRANGE k 0 -1", "LPOS k none", "SORT k ALPHA"]),
    (
        f"HSET k f:# {VALUE}",
        ["HGET k f:#", f"HSET k f:# {VALUE}", "HEXPIRE k 9999 FIELDS 1 f:#"],
        ["HVALS k"],
    ),
    (
        "SADD k m:#;SADD other m:#",
        ["SISMEMBER k m:#", "SREM k m:#;SADD k m:#", "SRANDMEMBER k"],
        ["SINTER k other", "SUNIONSTORE d k other"],
    ),
    (
        "ZADD k 1# m:#;ZADD other 1 m:#",
        ["ZRANK k m:#", "ZINCRBY k 1 m:#", "ZRANGEBYSCORE k 1# +inf LIMIT 0 10"],
        ["ZRANGE k 0 -1 WITHSCORES", "ZUNIONSTORE d 2 k other"],
    ),
    (
        "XADD k 1#-1 f v",
        ["XRANGE k 1# + COUNT 10", "XADD k MAXLEN ~ 1000000 * f v"],
        ["XRANGE k - + COUNT @"],
    ),
    ("PFADD k #;PFADD other x#", ["PFADD k #"], ["PFCOUNT k other", "PFMERGE d k other"]),
    ("GEOADD k 13.% 52.^ m:#", ["GEOPOS k m:#"], ["GEOSEARCH k FROMLONLAT 13.5 52 BYRADIUS 20 km ASC"]),
    ("ARINSERT k m:#", ["ARSET k 5 m:#;ARGET k 5"], ["ARSCAN k 0 @"]),
    (STRINGS, ["EXPIRE key:# 9999;TTL key:#", "SCAN 0", "RANDOMKEY"], ["KEYS none*"]),
]
UNORDERED = ("HVALS", "SINTER", "SRANDMEMBER", "SCAN", "RANDOMKEY", "XADD")


def families() -> Iterator[Work]:
    """`@` stands for the size."""
    for fill, quick, slow in FAMILIES:
        for size in (10, 10_000, MILLION):
            for command in slow + quick:
                depth, connections = (1, 2) if command in slow and size > 10 else (64, 8)
                text, random = command.replace("@", str(size)), command.startswith(UNORDERED)
                yield Work(f"`{command}`|{size:,}", text, fill, size, 1, depth, connections, random=random)


MEMORY = [
    ("16-byte key and value", STRINGS, 0.8),
    ("the same with a deadline", f"{STRINGS} EX 9999", 0.8),
    ("hash of three fields", "HSET key:# name someone age 42 city somewhere", 0.9),
    ("field of a large hash", f"HSET k key:# {VALUE}", 0.8),
    ("member of a large set", "SADD k key:#", 0.8),
    ("member of a large sorted set", "ZADD k 1% key:#", 0.7),
    ("list element", "RPUSH k key:#", 1.0),
]

SHRINKING = [
    # The items, their filling, their removal, and the share that goes, in random order.
    ("keys", STRINGS, "DEL key:#", 1),
    ("fields", f"HSET k key:# {VALUE}", "HDEL k key:#", 0.99),
    ("members of a set", "SADD k key:#", "SREM k key:#", 0.99),
    ("members of a sorted set", "ZADD k 1% key:#", "ZREM k key:#", 0.99),
    ("elements of a list", "RPUSH k key:#", "LPOP k", 0.99),
    ("entries of a stream", f"XADD k 1#-1 field {VALUE}", "XDEL k 1#-1", 0.99),
]
