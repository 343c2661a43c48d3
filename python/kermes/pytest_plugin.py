"""pytest fixtures. Each test gets a store of its own."""

from __future__ import annotations

from collections.abc import Iterator

import pytest
import redis.asyncio.retry
import redis.retry
from redis.backoff import NoBackoff

import kermes
from kermes import _addresses, _install


@pytest.fixture
def kermes_store() -> Iterator[kermes.Store]:
    """An empty store. `advance_clock(seconds)` moves its time, and `connected = False` cuts it off."""
    with kermes.Store() as store:
        yield store


@pytest.fixture
def kermes_client(kermes_store: kermes.Store) -> kermes.Redis:
    """A client of `kermes_store`. It does not retry, so an outage shows at once."""
    return kermes.Redis(store=kermes_store, retry=redis.retry.Retry(NoBackoff(), 0))


@pytest.fixture
def kermes_async_client(kermes_store: kermes.Store) -> kermes.asyncio.Redis:
    """The same for asyncio. It works on any loop, and needs no closing."""
    return kermes.asyncio.Redis(store=kermes_store, retry=redis.asyncio.retry.Retry(NoBackoff(), 0))


@pytest.fixture
def kermes_installed(kermes_store: kermes.Store) -> Iterator[kermes.Store]:
    """`kermes_store`, answering every redis-py client that connects to a local address during the test."""
    before = _addresses.routes if _install.is_installed() else None
    kermes.install(store=kermes_store)
    yield kermes_store
    if before is None:
        kermes.uninstall()
    else:
        kermes.install(store=before.store, network_ports=before.network_ports)
