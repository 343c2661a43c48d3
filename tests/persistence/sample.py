"""Data of every type and encoding, and a way to see whether two servers hold the same."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tests.differential.contents import inspection
from tests.support.resp import Connection, Word, plain

LATER = 4_000_000_000_000
LIBRARY = "#!lua name=library\nredis.register_function('one', function() return 1 end)"
_INTEGERS = [
    sign * 2**bits + step for bits in (3, 7, 12, 15, 23, 31, 61, 62) for sign in (1, -1) for step in (-1, 0)
]
_STRINGS: list[Word] = [*_INTEGERS, "", "007", "-0", b"\x00\xff\r\n", "é"]
_LONG = ["x" * length for length in (63, 64, 253, 254, 4095, 4096, 70_000)]
# Releases disagree on how a listpack stores an element of this length.
AWKWARD = "x" * 16_378
_FLOATS = ["1.5", "1.0", "-0.0", "0.1", "100.0", "1e3", "123456789.125", "0.000030517578125", "1e+100"]

Commands = Iterator[tuple[Word, ...]]


def _pairs(names: list[Word], values: list[Word]) -> list[Word]:
    return [word for index, name in enumerate(names) for word in (name, values[index % len(values)])]


def _classic_types() -> Commands:
    many: list[Word] = [f"member {number}" for number in range(700)]
    for number, value in enumerate([*_STRINGS, *_LONG]):
        yield ("SET", f"string {number}", value)
    yield ("SET", b"\x00\xff", "expires", "PXAT", LATER)
    yield ("SETBIT", "bits", 100_000, 1)
    yield ("PFADD", "counted", *many)
    yield ("GEOADD", "places", 13.361389, 38.115556, "Palermo")
    scores: list[Word] = ["inf", "-inf", 0, -7, 0.1, 1e300, 2**53, 3.5]
    for size, members in [("small", _STRINGS), ("large", [*_STRINGS, *_LONG, *many])]:
        yield ("RPUSH", f"{size} list", *members)
        yield ("SADD", f"{size} set", *members)
        yield ("HSET", f"{size} hash", *_pairs(members, members[::-1]))
        yield ("ZADD", f"{size} sorted set", *_pairs(members, scores)[::-1])
    yield ("PEXPIREAT", "small list", LATER + 1)
    for bits in (7, 23, 62):
        yield ("SADD", f"integers of {bits} bits", -(2**bits), 0, 2**bits)


def _streams() -> Commands:
    for number in range(1, 251):
        fields = ("a", number, "b", _STRINGS[number % len(_STRINGS)]) if number % 7 else ("other", "")
        yield ("XADD", "stream", f"{number * 1000}-{number % 5}", *fields)
    yield ("XADD", "wide stream", "1-1", *_pairs([*_LONG], _STRINGS))
    yield ("XADD", "wide stream", f"{2**64 - 1}-0", "f", "v")
    yield ("XGROUP", "CREATE", "empty stream", "group", "$", "MKSTREAM")
    yield ("XGROUP", "CREATE", "stream", "readers", 0)
    yield ("XREADGROUP", "GROUP", "readers", "first", "COUNT", 5, "STREAMS", "stream", ">")
    yield ("XREADGROUP", "GROUP", "readers", "second", "COUNT", 5, "STREAMS", "stream", ">")
    yield ("XGROUP", "CREATECONSUMER", "stream", "readers", "idle")
    yield ("XACK", "stream", "readers", "2000-2")
    yield ("XDEL", "stream", "3000-3", "101000-1")


def _field_deadlines() -> Commands:
    for key, value in [("small timed hash", "v"), ("large timed hash", "v" * 100)]:
        yield ("HSET", key, "a", value, "b", 2, "c", 3)
        yield ("HPEXPIREAT", key, LATER + 5, "FIELDS", 1, "a")
        yield ("HPEXPIREAT", key, LATER, "FIELDS", 1, "c")


def _newest_types() -> Commands:
    yield ("XADD", "awkward stream", "1-1", "f", AWKWARD, "g", "v")
    yield ("ARSET", "array", 3, *_STRINGS, *_FLOATS, *_LONG)
    yield ("ARSET", "array", 2**64 - 2, "last")
    yield ("ARRING", "ring", 3, "a", "b", "c", "d")
    yield ("XNACK", "stream", "readers", "FAIL", "IDS", 2, "7000-2", "1000-1")
    yield ("XADD", "idempotent stream", "1-1", "f", "v")
    yield ("XCFGSET", "idempotent stream", "IDMP-DURATION", 86_400, "IDMP-MAXSIZE", 7)
    for producer, token in ["p1", "p2", "p1", "q1"]:
        yield ("XADD", "idempotent stream", "IDMP", producer, token, "*", "f", "v")


def fill(connection: Connection, version: tuple[int, int] = (8, 8)) -> None:
    """Writes everything that this version of Redis has."""
    commands = [*_classic_types(), *_streams()]
    commands += [("FUNCTION", "LOAD", LIBRARY)] if version >= (7, 0) else []
    commands += _field_deadlines() if version >= (7, 4) else []
    commands += _newest_types() if version >= (8, 8) else []
    commands += [("SELECT", 15), ("SET", "elsewhere", "v"), ("SELECT", 0)]
    for command, reply in zip(commands, connection.pipeline(commands), strict=True):
        assert reply[0] != "-", (command[:2], reply)


def _comparable(name: str, reply: Any, hidden: tuple[str, ...]) -> Any:
    if name in ("KEYS", "SMEMBERS"):
        return sorted(reply)
    if isinstance(reply, dict) and name == "XINFO":
        return {key: _comparable(name, value, hidden) for key, value in reply.items() if key not in hidden}
    return [_comparable(name, item, hidden) for item in reply] if isinstance(reply, list) else reply


def contents(connection: Connection, *hidden: str) -> list[tuple[Any, Any]]:
    """Everything that a RESP3 connection can see, apart from the `hidden` fields of `XINFO`."""
    reads = [*inspection(connection), ("FUNCTION", "LIST", "WITHCODE"), ("SELECT", "0")]
    replies = map(plain, connection.pipeline(reads))
    hidden += ("radix-tree-keys", "radix-tree-nodes")
    return [
        (read[:2], _comparable(read[0], reply, hidden)) for read, reply in zip(reads, replies, strict=True)
    ]
