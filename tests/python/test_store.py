"""`Store`, and the fixtures of the pytest plugin."""

from datetime import timedelta

import pytest
import redis

import kermes


def test_stores_are_apart(r):
    r.set("key", "value")
    assert kermes.Redis(store=kermes.Store()).get("key") is None


def test_settings_have_redis_names():
    store = kermes.Store(proto_max_bulk_len="64mb", hz=20, lazyfree_lazy_expire=True)
    assert kermes.Redis(store=store).config_get("proto-max-bulk-len", "hz", "lazyfree-lazy-expire") == {
        "proto-max-bulk-len": "67108864",
        "hz": "20",
        "lazyfree-lazy-expire": "yes",
    }


@pytest.mark.parametrize("settings", [{"max_memory": 1}, {"maxmemory": "plenty"}])
def test_a_bad_setting_is_refused_by_name(settings):
    with pytest.raises(ValueError, match=next(iter(settings)).replace("_", "-")):
        kermes.Store(**settings)


def test_the_clock_moves_only_forward(kermes_store, r):
    r.set("key", "value", ex=3600)
    kermes_store.advance_clock(timedelta(minutes=30))
    assert r.get("key") == b"value"
    kermes_store.advance_clock(1800.5)
    assert r.get("key") is None
    for seconds in (-1, float("nan"), 1e300):
        with pytest.raises(ValueError, match="clock"):
            kermes_store.advance_clock(seconds)


async def test_an_outage_stops_every_client_and_keeps_the_data(kermes_store, r, kermes_async_client):
    r.set("key", "value")
    await kermes_async_client.ping()
    kermes_store.connected = False
    with pytest.raises(redis.ConnectionError):
        r.get("key")
    with pytest.raises(redis.ConnectionError):
        r.pipeline().get("key").execute()
    with pytest.raises(redis.ConnectionError):
        await kermes_async_client.get("key")
    kermes_store.connected = True
    assert (r.get("key"), await kermes_async_client.get("key")) == (b"value", b"value")


def test_a_closed_store_refuses_its_clients(kermes_store, r):
    r.ping()
    kermes_store.close()
    with pytest.raises(redis.ConnectionError, match="closed"):
        r.ping()


def test_a_directory_is_one_store_and_outlasts_it(tmp_path):
    with kermes.Store(tmp_path, appendfsync="always") as store:
        kermes.Redis(store=store).set("key", "value")
        assert kermes.Redis(path=tmp_path).get("key") == b"value"
        with pytest.raises(ValueError, match="appendfsync"):
            kermes.Store(tmp_path, appendfsync="no")
    with kermes.Store(tmp_path) as store:
        assert kermes.Redis(store=store).get("key") == b"value"


def test_a_store_is_never_silently_ignored(kermes_store, tmp_path):
    for options in ({"path": tmp_path}, {"ssl": True}, {"connection_pool": redis.ConnectionPool()}):
        with pytest.raises(ValueError, match="store"):
            kermes.Redis(store=kermes_store, **options)


OUTLIVES_TESTS = redis.Redis(port=1)


@pytest.mark.parametrize("turn", range(2))
def test_an_applications_client_gets_a_fresh_store_in_each_test(kermes_installed, r, turn):
    assert OUTLIVES_TESTS.incr("n") == 1
    assert r.get("n") == b"1"
