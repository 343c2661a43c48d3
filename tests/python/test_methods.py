"""Native methods give exactly what redis-py's own methods give on the same data."""

import enum
import inspect
import itertools
import random
import re
from datetime import datetime, timedelta

import pytest
import redis

import kermes
from kermes import _native

MODES = [{}, {"decode_responses": True}, {"protocol": 2}, {"protocol": 3}]
if "legacy_responses" in inspect.signature(redis.Redis.__init__).parameters:
    MODES += [{"legacy_responses": False}, {"legacy_responses": False, "protocol": 2}]


class Colour(enum.StrEnum):
    RED = "red"


KEYS = ["string", "number", "list", "hash", "set", "sorted", "stream", "missing"]
ODD = [
    None,
    True,
    1.5,
    "10",
    2**70,
    b"\xff",
    "é",
    "\ud800",
    Colour.RED,
    memoryview(b"a"),
    timedelta(hours=1),
    [],
]
HOUR = {"ex": 3600, "px": 3_600_000, "time": 3_600_000, "time_ms": 3_600_000}
FUTURE = {"when": 4_000_000_000_000, "exat": 4_000_000_000, "pxat": 4_000_000_000_000}
CHOICES = {
    **{name: [value] for name, value in (HOUR | FUTURE).items()},
    **dict.fromkeys(["name", "dst", "dest", "first_list", "second_list"], KEYS),
    **dict.fromkeys(["start", "end", "index", "count", "number", "num", "offset"], (0, 1, 2, -1, 15)),
    **dict.fromkeys(["min", "max"], (0, 2.5, "-inf", "+inf", "-", "+")),
    **dict.fromkeys(["mapping", "fields"], ({"a": 1, b"z": 2.5}, {"a": "x"}, {}, {"a": None})),
    **dict.fromkeys(["keys", "values"], (["set", "missing"], ("a", "list"), "list", "a")),
    "amount": [1, -30, 0.25],
    "id": ["9-1"],
    "key": [*KEYS, "a", "a", "a"],
    "numkeys": [0, 1],
    "pattern": ["string"],
    "script": ["return {KEYS[1], ARGV[1], {err='inner'}}", "return redis.call('INCR', 'list')"],
    "src": [*KEYS, "LEFT"],
    "timeout": [0.001],
    "where": ["BEFORE"],
}
FLAGS = {
    "nx",
    "xx",
    "gt",
    "lt",
    "ch",
    "incr",
    "get",
    "keepttl",
    "persist",
    "desc",
    "withscores",
    "asynchronous",
}
BY_CHANCE_OR_CLOCK = {"spop", "srandmember", "pttl", "ttl", "keys"}


def fill(client):
    client.flushall()
    client.mset({"string": "text", "number": 7})
    client.rpush("list", "a", "b", "é")
    client.hset("hash", mapping={"a": 1, "b": "two"})
    client.sadd("set", "a", "b")
    client.zadd("sorted", {"a": 1, "b": 2.5, "c": float("inf")})
    client.xadd("stream", {"a": 1}, "1-1")


def contents(client):
    return {key: (client.dump(key), client.ttl(key) > 0) for key in client.keys("*")}


def make_call(method, generator):
    arguments, options, by_name = [], {}, False
    for name in _native.parameters(method):
        optional = name != "*" and name not in ("timeout", "id") and _has_default(method, name)
        if name == "*":
            arguments += [] if by_name else generator.choices([*KEYS, "a", 3], k=generator.randint(0, 2))
        elif optional and generator.random() < 0.6:
            by_name = True
        else:
            usual = [True, True, False] if name in FLAGS else CHOICES.get(name, ["a", b"b", 12, -0.5, 1e22])
            timed = name in ("timeout", *HOUR, *FUTURE)
            value = generator.choice(ODD if generator.random() < 0.07 and not timed else usual)
            by_name = by_name or generator.random() < 0.15
            options.update({name: value}) if by_name else arguments.append(value)
    return arguments, options


def _has_default(method, name):
    return (
        inspect.signature(getattr(redis.Redis, method)).parameters[name].default
        is not inspect.Parameter.empty
    )


def described(result):
    """Unlike equality, this tells 1 from True and 1.0."""
    if isinstance(result, Exception):
        # A pipeline quotes the failed command, whose options may come in any order.
        return type(result), re.sub(r" \((\w+).*\) of pipeline", r" \1", str(result))
    if isinstance(result, list | tuple):
        return type(result), [described(item) for item in result]
    return type(result), result


async def outcome(action):
    try:
        result = action()
        return described(await result if inspect.isawaitable(result) else result)
    except Exception as error:
        return described(error)


def plain_client(module, store, options):
    """redis-py's own client, which speaks RESP to the store."""
    ours = kermes if module is redis else kermes.asyncio
    return module.Redis(
        connection_pool=module.ConnectionPool(connection_class=ours.Connection, store=store, **options)
    )


def invoke(client, way, method, arguments, options):
    if way == "call":
        return getattr(client, method)(*arguments, **options)
    return getattr(client.pipeline(way == "transaction").ping(), method)(*arguments, **options).execute()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("options", MODES, ids=str)
@pytest.mark.parametrize("module", [redis, redis.asyncio], ids=["sync", "asyncio"])
async def test_a_native_method_does_what_redis_pys_does(module, options):
    stores = kermes.Store(), kermes.Store()
    ours = kermes if module is redis else kermes.asyncio
    clients = plain_client(module, stores[0], options), ours.Redis(store=stores[1], **options)
    fillers = [kermes.Redis(store=store) for store in stores]
    generator = random.Random(f"{module.__name__}{options}")
    ways = ["call"] * 4 + ["pipeline", "transaction"]
    for method, way in itertools.product(sorted(_native.METHODS), ways):
        call = (way, method, *make_call(method, generator))
        for filler in fillers:
            fill(filler)
        expected, actual = [await outcome(lambda: invoke(client, *call)) for client in clients]  # noqa: B023
        if method in BY_CHANCE_OR_CLOCK:
            assert actual[0] == expected[0], call
        else:
            assert actual == expected, call
            assert contents(fillers[1]) == contents(fillers[0]), call


@pytest.mark.parametrize("method", sorted(_native.METHODS))
def test_a_row_has_redis_pys_parameters(method):
    theirs = list(inspect.signature(getattr(redis.Redis, method)).parameters.values())[1:]
    names = ["*" if parameter.kind is parameter.VAR_POSITIONAL else parameter.name for parameter in theirs]
    ours = _native.parameters(method)
    assert names[: len(ours)] == ours


def test_common_calls_never_reach_redis_py(r, monkeypatch):
    r.ping()
    monkeypatch.setattr(r.connection_pool, "get_connection", None)
    assert r.set("a", 1.5, ex=100, nx=True) is True
    assert r.get("a") == b"1.5"
    assert r.zadd("z", {"m": 2}) == 1
    assert r.zrange("z", 0, -1, withscores=True) == [(b"m", 2.0)]
    assert r.zmscore("z", ["m"]) == [2.0]
    assert r.pipeline().incr("n").strlen("a").hscan("h").execute() == [1, 3, (0, {})]


def test_floats_are_written_as_python_writes_them(r):
    generator = random.Random(1)
    floats = [generator.uniform(-1, 1) * 10 ** generator.randint(-8, 20) for _ in range(5000)]
    floats += [0.0, -0.0, 1e-4, 1e15, 1e16, 5e-324, float("inf"), float("nan"), 0.1 + 0.2, 100.0]
    r.rpush("floats", *floats)
    assert r.lrange("floats", 0, -1) == [repr(value).encode() for value in floats]


@pytest.mark.parametrize("value", [True, None, datetime(2020, 1, 1), [1], {}])
def test_a_bad_value_raises_data_error(r, value):
    with pytest.raises(redis.DataError, match=f"Invalid input of type: '{type(value).__name__}'"):
        r.set("key", value)
    assert r.dbsize() == 0


def test_a_fractional_expiry_is_refused_and_a_string_of_digits_is_not(r):
    with pytest.raises(redis.DataError):
        r.set("key", "value", ex=1.5)
    assert r.set("key", memoryview(b"value"), ex="10")
    assert 0 < r.ttl("key") <= 10


@pytest.mark.parametrize("options", [{"encoding": "cp1252"}, {"encoding": "latin-1"}, {}], ids=str)
def test_text_round_trips_in_any_encoding(kermes_store, options):
    client = kermes.Redis(store=kermes_store, decode_responses=True, protocol=2, **options)
    raw = kermes.Redis(store=kermes_store)
    raw.set("key", "é".encode(options.get("encoding", "utf-8")))
    assert client.get(b"key") == "é"


def test_undecodable_replies_follow_the_error_handler(kermes_store, r):
    r.set("key", b"a\xff")
    r.rpush("list", b"a\xff")
    lenient = kermes.Redis(store=kermes_store, decode_responses=True, encoding_errors="replace")
    assert (lenient.get("key"), lenient.lrange("list", 0, -1)) == ("a\ufffd", ["a\ufffd"])
    strict = kermes.Redis(store=kermes_store, decode_responses=True)
    with pytest.raises(UnicodeDecodeError):
        strict.get("key")
    with pytest.raises(UnicodeDecodeError):
        strict.lrange("list", 0, -1)
    assert strict.ping()


def test_field_names_come_back_in_each_client_s_own_type():
    store, rng = kermes.Store(), random.Random(1)
    raw, decoding = kermes.Redis(store=store), kermes.Redis(store=store, decode_responses=True)
    for _ in range(2000):
        fields = {"".join(rng.choices("abé", k=rng.randrange(9))): "v" for _ in range(rng.randint(1, 4))}
        raw.delete("record")
        raw.hset("record", mapping=fields)
        assert raw.hgetall("record") == {name.encode(): b"v" for name in fields}
        assert decoding.hgetall("record") == fields
