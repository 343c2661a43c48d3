"""Connections that are ready together share their system calls. Stopping the server makes them so."""

import contextlib
import socket
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.server.support import ask, eventually, is_closed
from tests.support.resp import Connection, encode, plain
from tests.support.servers import Server, start_kermes, stopped


@pytest.fixture
def server() -> Iterator[Server]:
    with start_kermes("--threads", "1") as started:
        yield started


@pytest.fixture
def crowd(server: Server) -> Iterator[list[Connection]]:
    with contextlib.ExitStack() as stack:
        connections = [stack.enter_context(server.connect()) for _ in range(70)]
        assert all(ask(connection, "PING") == "PONG" for connection in connections)
        yield connections


def test_each_connection_gets_its_own_replies(server: Server, crowd: list[Connection]) -> None:
    words = [str(number) * (number * 150) for number in range(len(crowd))]
    with stopped(server.process):
        for connection, word in zip(crowd, words, strict=True):
            connection.send_bytes(encode(["ECHO", word]) + b"PING\r\n")
    for connection, word in zip(crowd, words, strict=True):
        assert [plain(connection.read()) for _ in range(2)] == [word, "PONG"]


def test_connections_that_end_get_their_last_replies(server: Server, crowd: list[Connection]) -> None:
    with stopped(server.process):
        for number, connection in enumerate(crowd):
            connection.send_bytes(b"INCR n\r\n" + b"QUIT\r\n" * (number % 2))
    assert sorted(plain(connection.read()) for connection in crowd) == list(range(1, len(crowd) + 1))
    assert all(plain(connection.read()) == "OK" and is_closed(connection) for connection in crowd[1::2])


def test_replies_that_a_full_socket_refuses_follow_in_order(server: Server) -> None:
    rounds, value = 900, b"v" * 7000
    with contextlib.ExitStack() as stack:
        observer = stack.enter_context(server.connect())
        ask(observer, "SET", "k", value)
        readers = [
            stack.enter_context(socket.create_connection(("127.0.0.1", server.port), 30)) for _ in "ab"
        ]
        for number in range(rounds):
            with stopped(server.process):
                for reader in readers:
                    reader.sendall(encode(["GET", "k"]) + encode(["ECHO", f"{number:04}"]))
            ask(observer, "PING")
        expected = b"".join(b"$7000\r\n%b\r\n$4\r\n%04d\r\n" % (value, number) for number in range(rounds))
        for reader in readers:
            with reader.makefile("rb") as replies:
                assert replies.read(len(expected)) == expected


def test_a_busy_script_holds_up_no_reply_of_its_group(server: Server, crowd: list[Connection]) -> None:
    ask(crowd[0], "CONFIG", "SET", "busy-reply-threshold", "20")
    runner = crowd.pop(10)
    with stopped(server.process):
        for number, connection in enumerate(crowd):
            connection.send("ECHO", number)
            if number == 9:
                runner.send("EVAL", "while true do end", 0)
    for number, connection in enumerate(crowd):
        assert plain(connection.read()).split()[0] in (str(number), "BUSY")
    eventually(lambda: ask(crowd[0], "SCRIPT", "KILL") == "OK")
    assert "killed" in plain(runner.read())
    assert all(ask(connection, "PING") == "PONG" for connection in crowd)


def test_a_connection_that_leaves_after_a_sync_leaves_no_turn_behind(tmp_path: Path) -> None:
    flags = ("--threads", "1", "--dir", str(tmp_path), "--appendonly", "yes", "--appendfsync", "always")
    with start_kermes(*flags) as server, socket.create_connection(("127.0.0.1", server.port), 30) as leaver:
        leaver.sendall(b"PING\r\n")
        assert leaver.recv(7) == b"+PONG\r\n"
        with stopped(server.process):
            leaver.sendall(b"SET k v\r\nQUIT\r\n")
            leaver.shutdown(socket.SHUT_WR)
        assert leaver.recv(10, socket.MSG_WAITALL) == b"+OK\r\n" * 2
        with server.connect() as newcomer:
            assert newcomer.pipeline([("GET", "k")] * 2000) == [("$", b"v")] * 2000
