"""Passwords, users and client-side caches, over the network."""

from pathlib import Path

import pytest
import redis
from redis.cache import CacheConfig

from tests.differential.generator import Generator
from tests.differential.grammar import GROUPS, load_grammar
from tests.server.support import ask, clients, eventually, info, is_closed, refusal, wait_for_blocked
from tests.support.resp import plain
from tests.support.servers import Server, start_kermes
from tests.test_command_table import table_of


def test_users_outlast_a_rewrite_and_a_restart(tmp_path: Path) -> None:
    file = tmp_path / "redis.conf"
    file.write_text("user ann on >first ~a +get\nuser bob on nopass\n")
    with start_kermes(file=file) as server:
        with server.connect() as operator:
            ask(operator, "ACL", "SETUSER", "ann", ">second", "(+set ~it's)")
            ask(operator, "ACL", "DELUSER", "bob")
            users = ask(operator, "ACL", "LIST")
            assert ask(operator, "CONFIG", "REWRITE") == "OK"
        server.stop()
        server.start()
        with server.connect() as operator:
            assert ask(operator, "ACL", "LIST") == users
    assert "first" not in file.read_text()
    assert "user default" not in file.read_text()


def test_a_bad_acl_file_stops_the_start(tmp_path: Path) -> None:
    (tmp_path / "users.acl").write_text("user ann on\nuser bob hunter2\n")
    said = refusal(
        "--port",
        "0",
        "--unixsocket",
        str(tmp_path / "socket"),
        "--dir",
        str(tmp_path),
        "--aclfile",
        "users.acl",
    )
    assert "users.acl:2: Syntax error" in said
    assert "hunter2" not in said


def test_no_password_is_shown_to_an_operator() -> None:
    with (
        start_kermes("--slowlog-log-slower-than", "0") as server,
        server.connect() as client,
        server.connect() as monitor,
    ):
        ask(monitor, "MONITOR")
        lines = ["CONFIG SET requirepass hunter2", "ACL SETUSER ann on >hunter2 +@all", "AUTH hunter2"]
        lines += ["AUTH ann hunter2x", "HELLO 2 AUTH ann hunter2", "ECHO end"]
        client.pipeline(line.split() for line in lines)
        shown = [plain(monitor.read())]
        while "end" not in shown[-1]:
            shown.append(plain(monitor.read()))
        shown += [ask(client, "SLOWLOG", "GET", -1), ask(client, "ACL", "LOG"), ask(client, "ACL", "LIST")]
    assert "(redacted)" in str(shown)
    assert "hunter2" not in str(shown)


def test_refusals_are_logged_and_counted(kermes_server: Server) -> None:
    with kermes_server.connect(3) as operator, kermes_server.connect() as ann:
        ask(operator, "ACL", "SETUSER", "ann", "on", "nopass", "+get")
        ann.pipeline([("AUTH", "ann", "any"), ("GET", "k"), ("GET", "k")])
        [entry] = ask(operator, "ACL", "LOG")
        assert {"count": 2, "reason": "key", "object": "k", "username": "ann"}.items() <= entry.items()
        assert info(operator)["acl_access_denied_key"] == "2"
        assert {line["user"] for line in clients(operator)} == {"default", "ann"}
        assert ask(operator, "CLIENT", "KILL", "USER", "ann") == 1
        assert is_closed(ann)


def test_redis_py_keeps_a_cache_that_follows_writes(kermes_server: Server) -> None:
    address = {"host": "127.0.0.1", "port": kermes_server.port}
    with (
        redis.Redis(**address, protocol=3, cache_config=CacheConfig()) as cached,
        kermes_server.connect() as writer,
    ):
        ask(writer, "SET", "k", "old")
        assert [cached.get("k") for _ in range(5)] == [b"old"] * 5
        assert info(writer, "commandstats")["cmdstat_get"].startswith("calls=1,")
        ask(writer, "SET", "k", "new")
        eventually(lambda: cached.get("k") == b"new")
        ask(writer, "FLUSHALL")
        eventually(lambda: cached.get("k") is None)


def test_invalidations_are_redirected_until_the_receiver_leaves(kermes_server: Server) -> None:
    with kermes_server.connect(3) as reader, kermes_server.connect() as writer:
        with kermes_server.connect() as receiver:
            number = ask(receiver, "CLIENT", "ID")
            ask(receiver, "SUBSCRIBE", "__redis__:invalidate")
            reader.pipeline([("CLIENT", "TRACKING", "ON", "REDIRECT", number), ("MGET", "a", "b")])
            ask(writer, "SET", "a", 1)
            assert plain(receiver.read()) == ["message", "__redis__:invalidate", ["a"]]
        eventually(lambda: info(writer)["connected_clients"] == "2" and not clients(writer, "ID", number))
        ask(writer, "SET", "b", 1)
        assert plain(reader.read()) == ["tracking-redir-broken", number]
        assert "broken_redirect" in ask(reader, "CLIENT", "TRACKINGINFO")["flags"]


def test_a_blocked_move_is_answered_before_its_invalidation(kermes_server: Server) -> None:
    with kermes_server.connect(3) as mover, kermes_server.connect() as writer:
        mover.pipeline([("CLIENT", "TRACKING", "ON"), ("LLEN", "done")])
        mover.send("BLMOVE", "jobs", "done", "LEFT", "LEFT", 0)
        wait_for_blocked(writer, 1)
        ask(writer, "RPUSH", "jobs", "one")
        assert [plain(mover.read()), plain(mover.read())] == ["one", ["invalidate", ["done"]]]


@pytest.mark.outside
def test_every_command_needs_the_rights_that_it_needs_in_redis(
    redis_server: Server, kermes_server: Server
) -> None:
    with redis_server.connect(3) as reference, kermes_server.connect(3) as subject:
        grammar = load_grammar(reference, table_of(kermes_server))
        generator = Generator(grammar, list(GROUPS), "rights")
        commands = [
            generator.write(syntax, mutation_chance=0) for syntax in grammar.values() for _ in range(10)
        ]
        # Redis finds no keys in a malformed command, and its `*` misses the empty key.
        found = map(plain, reference.pipeline(("COMMAND", "GETKEYS", *command) for command in commands))
        commands = [
            c for c, keys in zip(commands, found, strict=True) if isinstance(keys, list) and "" not in keys
        ]
        assert len(commands) > 1500
        users = {"reader": "%R~*", "writer": "%W~*", "nobody": "resetkeys"}
        requests = [("ACL", "SETUSER", name, "+@all", keys) for name, keys in users.items()]
        requests += [("ACL", "DRYRUN", name, *command) for name in users for command in commands]
        replies = zip(requests, reference.pipeline(requests), subject.pipeline(requests), strict=True)
        wrong = {
            str(request[3]).lower(): f"{request}: {plain(actual)}, and in Redis {plain(expected)}"
            for request, expected, actual in replies
            if expected != actual
        }
    assert not wrong, "\n".join(wrong.values())
