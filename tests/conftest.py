"""Fixtures for every test here. Tests that need outside programs or files carry the marker `outside`."""

from collections.abc import Iterator

import pytest

from tests.support.servers import Server, start_kermes, start_redis


@pytest.fixture
def kermes_server() -> Iterator[Server]:
    """An empty Kermes server, in memory only."""
    with start_kermes() as server:
        yield server


@pytest.fixture
def redis_server() -> Iterator[Server]:
    """An empty Redis 8.8, in memory only."""
    with start_redis() as server:
        yield server
