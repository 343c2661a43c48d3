"""The commands that read back everything that a server holds."""

from __future__ import annotations

from collections.abc import Iterator

from tests.differential.grammar import Command
from tests.support.resp import Connection, plain

_DATABASES = [str(number) for number in range(16)]
_READERS: dict[str, list[Command]] = {
    "string": [("GET",)],
    "list": [("LRANGE", "0", "-1")],
    "set": [("SMEMBERS",)],
    "hash": [("HGETALL",)],
    "zset": [("ZRANGE", "0", "-1", "WITHSCORES")],
    "array": [("ARSCAN", "0", str(2**64 - 2)), ("ARNEXT",), ("ARLASTITEMS", "20")],
}


def inspection(connection: Connection) -> Iterator[Command]:
    """Made from what `connection` finds. Another server holds the same if it answers these the same."""
    listings = connection.pipeline(
        step for number in _DATABASES for step in [("SELECT", number), ("KEYS", "*")]
    )
    for number, listing in zip(_DATABASES, listings[1::2], strict=True):
        yield ("SELECT", number)
        yield ("KEYS", "*")
        if keys := sorted(plain(listing)):
            types = connection.pipeline([("SELECT", number), *(("TYPE", key) for key in keys)])[1:]
            for key, kind in zip(keys, map(plain, types), strict=True):
                yield from _read_key(connection, key, kind)


def _read_key(connection: Connection, key: str, kind: str) -> Iterator[Command]:
    yield ("PEXPIRETIME", key)
    if kind == "stream":
        yield ("XINFO", "STREAM", key, "FULL", "COUNT", "0")
        return
    yield from ((name, key, *arguments) for name, *arguments in _READERS[kind])
    if kind == "hash":
        fields = sorted(plain(connection.call("HKEYS", key)))
        yield ("HPEXPIRETIME", key, "FIELDS", str(len(fields)), *fields)
