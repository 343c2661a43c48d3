"""Requests, pipelines, waiting and pushes over real sockets."""

import random
import socket
from collections.abc import Iterator

import pytest

from tests.server.support import ask, eventually, info, is_closed, wait_for_blocked
from tests.support.resp import encode, plain
from tests.support.servers import Server, start_kermes


@pytest.fixture(params=["1", "3"])
def server(request: pytest.FixtureRequest) -> Iterator[Server]:
    with start_kermes("--threads", request.param) as started:
        yield started


def test_a_pipeline_is_answered_in_order_however_it_is_cut(server: Server) -> None:
    dice = random.Random(1)
    forms = [encode(["INCR", "n"]), b"INCR n\r\n", b"*0\r\n\r\nincr 'n'\n"]
    data = b"".join(dice.choice(forms) for _ in range(3000))
    with server.connect() as connection:
        while data:
            cut = dice.choice([1, 7, 900])
            connection.send_bytes(data[:cut])
            data = data[cut:]
        assert [plain(connection.read()) for _ in range(3000)] == list(range(1, 3001))


def test_a_large_value_makes_the_round_trip(server: Server) -> None:
    value = random.Random(2).randbytes(40 << 20)
    with server.connect() as connection:
        replies = connection.pipeline([("SET", "k", value), ("GET", "k"), ("GET", "k"), ("PING",)])
    assert replies == [("+", b"OK"), ("$", value), ("$", value), ("+", b"PONG")]


def test_long_values_among_short_ones_keep_their_order(server: Server) -> None:
    rng = random.Random(3)
    values = [rng.randbytes(rng.choice([5, 16_383, 16_384, 70_000, 1_100_000])) for _ in range(60)]
    with server.connect() as connection:
        stored = connection.pipeline(
            [("SET", str(key), value, "EX", "99") for key, value in enumerate(values)]
        )
        replies = connection.pipeline([("GET", str(key)) for key in range(60)] + [("FLUSHALL",)])
    assert stored == [("+", b"OK")] * 60
    assert replies == [("$", value) for value in values] + [("+", b"OK")]


def test_a_malformed_frame_closes_only_its_connection(server: Server) -> None:
    with server.connect() as bystander, server.connect() as connection:
        connection.send_bytes(b"PING\r\n*1\r\n$x\r\n")
        assert plain(connection.read()) == "PONG"
        assert plain(connection.read()) == "ERR Protocol error: invalid bulk length"
        assert is_closed(connection)
        assert ask(bystander, "PING") == "PONG"


def test_an_http_request_is_dropped_before_its_body_runs(server: Server) -> None:
    with server.connect() as bystander, server.connect() as browser:
        browser.send_bytes(b"POST / HTTP/1.1\r\nHost: x\r\n\r\nSET k v\r\n")
        assert is_closed(browser)
        assert ask(bystander, "EXISTS", "k") == 0


def test_nothing_runs_after_quit(server: Server) -> None:
    with server.connect() as bystander, server.connect() as connection:
        connection.send_bytes(b"QUIT\r\nSET k v\r\n")
        assert plain(connection.read()) == "OK"
        assert is_closed(connection)
        assert ask(bystander, "EXISTS", "k") == 0


def test_a_client_that_stops_sending_still_gets_its_replies(server: Server) -> None:
    with socket.create_connection(("127.0.0.1", server.port), 20) as connection:
        connection.sendall(b"PING\r\n" * 30_000)
        connection.shutdown(socket.SHUT_WR)
        with connection.makefile("rb") as replies:
            assert replies.read() == b"+PONG\r\n" * 30_000


def test_a_pipeline_goes_on_after_a_blocking_command(server: Server) -> None:
    with server.connect() as waiter, server.connect() as feeder:
        waiter.send_bytes(b"PING\r\nBLPOP q 0\r\nBLPOP q 0.01\r\nECHO end\r\n")
        assert plain(waiter.read()) == "PONG"
        wait_for_blocked(feeder, 1)
        ask(feeder, "RPUSH", "q", "job")
        assert [plain(waiter.read()) for _ in range(3)] == [["q", "job"], None, "end"]


def test_a_blocked_client_that_leaves_takes_nothing(server: Server) -> None:
    with server.connect() as feeder:
        with server.connect() as waiter:
            waiter.send("BLPOP", "q", 0)
            wait_for_blocked(feeder, 1)
        wait_for_blocked(feeder, 0)
        assert feeder.pipeline([("RPUSH", "q", "job"), ("LLEN", "q")]) == [(":", 1), (":", 1)]


def test_messages_reach_an_idle_subscriber_in_order(server: Server) -> None:
    with server.connect(3) as subscriber, server.connect() as publisher:
        subscriber.call("SUBSCRIBE", "news")
        publisher.pipeline([("PUBLISH", "news", number) for number in range(2000)])
        assert [plain(subscriber.read())[2] for _ in range(2000)] == [str(number) for number in range(2000)]


def test_others_are_told_of_a_busy_script_and_can_kill_it(server: Server) -> None:
    with server.connect() as runner, server.connect() as other:
        ask(runner, "CONFIG", "SET", "busy-reply-threshold", "20")
        runner.send("EVAL", "while true do end", 0)
        eventually(lambda: ask(other, "PING").startswith("BUSY"))
        with server.connect() as newcomer:
            assert ask(newcomer, "SCRIPT", "KILL") == "OK"
        assert "killed" in plain(runner.read())
        assert ask(other, "PING") == "PONG"


def test_damaged_traffic_leaves_the_server_serving(server: Server) -> None:
    dice = random.Random(3)
    clean = encode(["SET", "k", "v" * 30]) + b'ECHO "a\\x41"\r\n' + encode(["MGET", "k", "j"])
    for _ in range(200):
        data = bytearray(clean)
        for _ in range(dice.randint(1, 4)):
            data[dice.randrange(len(data))] = dice.choice(b'09-*$\r\n"\0\xff')
        with server.connect() as connection:
            connection.send_bytes(bytes(data))
    with server.connect() as connection:
        eventually(lambda: info(connection)["connected_clients"] == "1")
