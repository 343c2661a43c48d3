"""Short seeded runs of the differential tester, and proof that it can tell right from wrong."""

from itertools import islice
from typing import Any

import pytest
import redis

from tests.differential.campaign import Campaign, Trial, seeds_from
from tests.differential.grammar import GROUPS
from tests.differential.python_door import PythonTrial, embedded
from tests.differential.trials import RestartTrial, ServerTrial
from tests.support.servers import Server, start_kermes, start_redis

pytestmark = pytest.mark.outside


def assert_no_difference(trial: Trial[Any], commands: int) -> None:
    reports = list(islice(Campaign(trial).run(seeds_from(1), commands), 5))
    assert not reports, "\n\n".join(reports)


def test_the_server_answers_like_redis(redis_server: Server, kermes_server: Server) -> None:
    assert_no_difference(ServerTrial(redis_server, kermes_server, list(GROUPS)), 50_000)


def test_the_python_client_answers_like_redis_py(redis_server: Server) -> None:
    assert_no_difference(PythonTrial(redis_server, embedded(), list(GROUPS)), 15_000)


def test_a_reopened_store_equals_the_live_one(redis_server: Server) -> None:
    with start_kermes(durable=True) as durable:
        assert_no_difference(RestartTrial(redis_server, durable, list(GROUPS)), 8_000)


def test_the_tester_finds_no_difference_between_two_copies_of_redis(redis_server: Server) -> None:
    with start_redis() as twin:
        assert_no_difference(ServerTrial(redis_server, twin, list(GROUPS)), 10_000)
        assert_no_difference(
            PythonTrial(
                redis_server, lambda **options: redis.Redis("127.0.0.1", twin.port, **options), list(GROUPS)
            ),
            3_000,
        )


def test_the_tester_finds_and_shrinks_a_planted_difference(redis_server: Server) -> None:
    with start_redis("--set-max-listpack-entries", "0") as unpacked:
        report = next(Campaign(ServerTrial(redis_server, unpacked, ["set"])).run(seeds_from(1), 5_000))
    assert len(report.splitlines()) <= 8, report


def test_the_tester_finds_data_that_a_restart_loses(redis_server: Server) -> None:
    with start_redis() as forgetful:
        report = next(Campaign(RestartTrial(redis_server, forgetful, ["list"])).run(seeds_from(1), 1_000))
    assert "after a restart" in report
