"""HOTKEYS."""

import pytest

from tests.python.conftest import wait_until
from tests.server.support import ask
from tests.support.servers import Server

BAD_STARTS = """
    ; METRICS; METRICS 1; COUNT 1 METRICS 1 CPU; METRICS 0 CPU; METRICS x CPU; METRICS 3 CPU NET CPU;
    METRICS 2 CPU; METRICS 2 cpu CPU; METRICS 2 NET NET; METRICS 1 OTHER;
    METRICS 1 CPU COUNT; METRICS 1 CPU COUNT 0;
    METRICS 1 CPU COUNT 65; METRICS 1 CPU DURATION 0; METRICS 1 CPU DURATION 1000001; METRICS 1 CPU SAMPLE 0;
    METRICS 1 CPU SAMPLE 2147483648; METRICS 1 CPU SLOTS; METRICS 1 CPU SLOTS 1 1; METRICS 1 CPU OTHER 1
"""


def test_keys_are_ranked_by_bytes_and_by_time_until_the_stop(kermes_server: Server) -> None:
    with kermes_server.connect(3) as connection:
        ask(connection, "HOTKEYS", "START", "METRICS", 2, "CPU", "NET", "COUNT", 2)
        connection.pipeline([("MULTI",), ("SET", "large", "x" * 1000), ("EXEC",), *[("GET", "often")] * 10])
        ask(connection, "EVAL", "for _ = 1, 2e7 do end", 1, "slow")
        ask(connection, "HOTKEYS", "STOP")
        ask(connection, "GET", "large")
        [report] = ask(connection, "HOTKEYS", "GET")
    assert report["by-net-bytes"] == ["large", 1042, "often", 270]
    assert report["by-cpu-time-us"][0] == "slow"


def test_a_ranking_ends_after_its_duration(kermes_server: Server) -> None:
    with kermes_server.connect(3) as connection:
        ask(connection, "HOTKEYS", "START", "METRICS", 1, "NET", "DURATION", 1)
        wait_until(lambda: ask(connection, "HOTKEYS", "GET")[0]["tracking-active"] == 0)
        ask(connection, "GET", "late")
        assert ask(connection, "HOTKEYS", "GET")[0]["by-net-bytes"] == []


@pytest.mark.outside
@pytest.mark.parametrize("metrics", ["1 CPU", "1 NET", "2 NET CPU"])
def test_it_answers_as_redis_does(redis_server: Server, kermes_server: Server, metrics: str) -> None:
    def answers(server: Server) -> list[object]:
        starts = [f"START {options}" for options in BAD_STARTS.split(";")]
        steps = ["GET", "STOP", "RESET", *starts, f"START METRICS {metrics}", "START", "RESET"]
        with server.connect(3) as connection:
            replies = [ask(connection, "HOTKEYS", *step.split()) for step in steps]
            connection.pipeline([("SET", "a", 12345), ("GET", "a"), ("PING",), ("GET", "none")])
            replies += [ask(connection, "HOTKEYS", "STOP") for _ in range(2)]
            [report] = ask(connection, "HOTKEYS", "GET")
        return [
            *replies,
            *(name if name.endswith(("-us", "-ms")) else (name, value) for name, value in report.items()),
        ]

    assert answers(kermes_server) == answers(redis_server)
