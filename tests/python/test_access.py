"""A store in this process asks for passwords and keeps caches fresh as a server does."""

import pytest
import redis
from redis.cache import CacheConfig

import kermes


def test_a_client_needs_the_password_and_keeps_to_its_user() -> None:
    store = kermes.Store(requirepass="secret")
    with pytest.raises(redis.AuthenticationError):
        kermes.Redis(store=store).get("k")
    operator = kermes.Redis(store=store, password="secret")
    operator.execute_command("ACL SETUSER ann on >hers ~* &* +@all")
    ann = kermes.Redis(store=store, username="ann", password="hers")
    assert [ann.set("k", "v"), ann.get("k")] == [True, b"v"]
    operator.execute_command("ACL SETUSER ann resetkeys")
    with pytest.raises(redis.exceptions.NoPermissionError):
        ann.get("k")
    operator.acl_deluser("ann")
    with pytest.raises(redis.AuthenticationError):
        ann.get("k")


def test_a_client_side_cache_follows_writes() -> None:
    store = kermes.Store()
    cached, writer = (
        kermes.Redis(store=store, protocol=3, cache_config=CacheConfig()),
        kermes.Redis(store=store),
    )
    for value in (b"old", b"new"):
        writer.set("k", value)
        assert [cached.get("k"), cached.get("k")] == [value, value]
