"""Data moves between Kermes and real servers unchanged: in their files, in `DUMP` payloads and by `MIGRATE`.

Besides Redis 8.8, these tests need `valkey-server` and `redis-server-6.2`, `-7.0` and `-7.4` on PATH.
"""

from __future__ import annotations

import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.persistence.sample import AWKWARD, LIBRARY, contents, fill
from tests.support.resp import Connection, plain
from tests.support.servers import MEMORY_ONLY, Server, find_program, start_kermes, start_redis

pytestmark = pytest.mark.outside

# Valkey 9 has what Redis 7.4 has.
PEERS = {
    "redis-server-6.2": (6, 2),
    "redis-server-7.0": (7, 0),
    "redis-server-7.4": (7, 4),
    "redis-server": (8, 8),
    "valkey-server": (7, 4),
}
ONLY_IN_REDIS_8 = ("idmp-duration", "idmp-maxsize", "pids-tracked", "iids-tracked", "iids-added")
ONLY_IN_REDIS_8 += ("iids-duplicates", "nacked-count")
# Replaying a command sets a consumer's times to the time of the replay.
REPLAYED_TIMES = ("seen-time", "active-time")


def held_by(server: Server, *hidden: str) -> object:
    with server.connect(3) as connection:
        return contents(connection, *hidden)


def call(server: Server, *command: str) -> object:
    with server.connect() as connection:
        return plain(connection.call(*command))


def restart_with(server: Server, files: Path) -> Server:
    server.stop(kill=True)
    shutil.rmtree(server.directory)
    shutil.copytree(files, server.directory, ignore=shutil.ignore_patterns("kermes.shared"))
    server.start()
    return server


def filled(program: str, *flags: str) -> Server:
    server = Server(find_program(program), *MEMORY_ONLY, *flags)
    with server.connect() as connection:
        fill(connection, PEERS[program])
    return server


def assert_imports_equal(program: str, peer: Server, *flags: str, hidden: tuple[str, ...] = ()) -> None:
    """An old Redis cannot answer every question, so Redis 8.8 loads the same files and answers for it."""
    with start_kermes(*flags, durable=True) as kermes, start_redis(*flags) as redis:
        is_valkey = program == "valkey-server"
        hidden += ONLY_IN_REDIS_8 if is_valkey else ()
        # Redis 8.8 makes one up for an empty stream of that age.
        hidden += ("recorded-first-entry-id",) if program.endswith("6.2") else ()
        peer.stop()
        if is_valkey:
            peer.start()
        expected = held_by(peer if is_valkey else restart_with(redis, peer.directory), *hidden)
        assert held_by(restart_with(kermes, peer.directory), *hidden) == expected
        kermes.stop(kill=True)
        kermes.start()
        assert held_by(kermes, *hidden) == expected


@pytest.mark.parametrize("program", PEERS)
def test_a_snapshot_imports_equal(program: str) -> None:
    with filled(program) as peer:
        assert call(peer, "SAVE") == "OK"
        assert_imports_equal(program, peer)


@pytest.mark.parametrize("program", PEERS)
@pytest.mark.parametrize("base", ["none", "snapshot", "commands"])
def test_append_only_files_import_equal(program: str, base: str) -> None:
    preamble = "no" if base == "commands" else "yes"
    with filled(program, "--appendonly", "yes", "--aof-use-rdb-preamble", preamble) as peer:
        with peer.connect() as connection:
            if base != "none":
                connection.call("BGREWRITEAOF")
                while "aof_rewrite_in_progress:1" in plain(connection.call("INFO", "persistence")):
                    time.sleep(0.01)
            connection.pipeline([("MULTI",), ("INCR", "n"), ("SELECT", 2), ("RPUSH", "l", "a"), ("EXEC",)])
            connection.pipeline([("SET", "k", "v", "EX", 10_000), ("SELECT", 0), ("SPOP", "small set")])
        assert_imports_equal(program, peer, "--appendonly", "yes", hidden=REPLAYED_TIMES)


def test_every_type_goes_from_redis_to_kermes_and_back() -> None:
    with filled("redis-server") as redis, start_kermes(durable=True) as kermes:
        expected = held_by(redis)
        call(redis, "SAVE")
        original = (redis.directory / "dump.rdb").read_bytes()
        assert call(restart_with(kermes, redis.directory), "SAVE") == "OK"
        assert (kermes.directory / "dump.rdb.imported").read_bytes() == original
        assert (kermes.directory / "dump.rdb").read_bytes() != original
        assert held_by(restart_with(redis, kermes.directory)) == expected


@pytest.mark.parametrize(
    ("program", "version", "header"),
    [
        ("redis-server-7.4", (6, 2), b"REDIS0011"),
        ("valkey-server", (7, 0), b"REDIS0011"),
        ("redis-server-7.4", (7, 4), b"REDIS0012"),
    ],
)
def test_save_writes_the_oldest_version_that_fits(
    program: str, version: tuple[int, int], header: bytes
) -> None:
    with start_kermes(durable=True) as kermes, Server(find_program(program), *MEMORY_ONLY) as peer:
        with kermes.connect() as connection:
            fill(connection, version)
            connection.call("SAVE")
        assert (kermes.directory / "dump.rdb").read_bytes().startswith(header)
        hidden = ONLY_IN_REDIS_8
        assert held_by(restart_with(peer, kermes.directory), *hidden) == held_by(kermes, *hidden)


def test_redis_6_loads_a_snapshot_of_the_types_that_it_has() -> None:
    with start_kermes(durable=True) as kermes, Server(find_program("redis-server-6.2"), *MEMORY_ONLY) as peer:
        call(kermes, "XADD", "stream", "1-1", "f", "v")
        call(kermes, "ZADD", "scores", "1.5", "member")
        call(kermes, "SAVE")
        restart_with(peer, kermes.directory)
        assert call(peer, "XRANGE", "stream", "-", "+") == [["1-1", ["f", "v"]]]
        assert call(peer, "ZSCORE", "scores", "member") == "1.5"


@pytest.fixture(params=["to Kermes", "to Redis"])
def route(
    request: pytest.FixtureRequest, kermes_server: Server, redis_server: Server
) -> Iterator[list[Server]]:
    """A source that holds the sample, apart from other databases and functions, and an empty target."""
    servers = [redis_server, kermes_server][:: 1 if request.param == "to Kermes" else -1]
    call(redis_server, "CONFIG", "SET", "sanitize-dump-payload", "yes")
    with servers[0].connect() as connection:
        fill(connection)
        connection.pipeline([("FUNCTION", "FLUSH"), ("SELECT", 15), ("FLUSHDB",)])
    return servers


def _keys(connection: Connection) -> list[str]:
    return list(plain(connection.call("KEYS", "*")))


def test_dump_payloads_restore_equal(route: list[Server]) -> None:
    with route[0].connect() as source, route[1].connect() as target:
        for key in _keys(source):
            deadline, payload = max(source.call("PEXPIRETIME", key)[1], 0), source.call("DUMP", key)[1]
            assert target.call("RESTORE", key, deadline, payload, "ABSTTL") == ("+", b"OK"), key
    assert held_by(route[1]) == held_by(route[0])


def test_migrate_moves_every_key(route: list[Server]) -> None:
    with route[0].connect() as source:
        keys = _keys(source)
        # A deadline travels as a time to live, so it arrives a little off.
        source.pipeline(("PERSIST", key) for key in keys[1:] + keys[:1])
        expected = held_by(route[0])
        assert source.call("MIGRATE", "127.0.0.1", route[1].port, "", 0, 5000, "KEYS", *keys) == ("+", b"OK")
        assert _keys(source) == []
    assert held_by(route[1]) == expected


def test_migrate_keeps_a_key_that_the_target_refuses(route: list[Server]) -> None:
    call(route[1], "SET", "bits", "taken")
    move = ("MIGRATE", "127.0.0.1", str(route[1].port), "", "0", "5000")
    reply = call(route[0], *move, "KEYS", "bits", "small list", "absent")
    assert reply == "ERR Target instance replied with error: BUSYKEY Target key name already exists."
    assert [call(route[0], "EXISTS", key) for key in ("bits", "small list")] == [1, 0]
    assert call(route[1], "TTL", "small list") != -1
    assert call(route[0], *move, "COPY", "REPLACE", "KEYS", "bits") == "OK"
    assert call(route[0], "GET", "bits") == call(route[1], "GET", "bits")
    assert call(route[0], *move, "KEYS", "absent") == "NOKEY"


def test_function_payloads_restore_equal(route: list[Server]) -> None:
    with route[0].connect() as source, route[1].connect() as target:
        source.call("FUNCTION", "LOAD", LIBRARY)
        assert target.call("FUNCTION", "RESTORE", source.call("FUNCTION", "DUMP")[1]) == ("+", b"OK")
        assert target.call("FCALL", "one", 0) == (":", 1)


@pytest.mark.parametrize("program", ["redis-server-6.2", "redis-server-7.4", "valkey-server"])
def test_payloads_of_other_servers_restore(program: str, kermes_server: Server) -> None:
    with filled(program) as peer, peer.connect() as source, kermes_server.connect() as target:
        source.call("XADD", "stream", "*", "f", AWKWARD, "g", "v")
        for key in _keys(source):
            assert target.call("RESTORE", key, 0, source.call("DUMP", key)[1]) == ("+", b"OK"), key
        for read in [
            ("LRANGE", "large list", 0, -1),
            ("HGET", "small hash", "007"),
            ("XRANGE", "stream", "-", "+"),
        ]:
            assert target.call(*read) == source.call(*read)
