"""Lua code: wrappers around a generated command, and programs that compute on their arguments."""

from __future__ import annotations

import hashlib

from tests.differential.grammar import Command
from tests.differential.values import EDGES, Values

_CALL = "redis.call(unpack(ARGV))"
_WRAPPERS = [
    f"return {_CALL}",
    "return redis.pcall(unpack(ARGV))",
    f"redis.setresp(3) return {_CALL}",
    f"local reply = {_CALL} return {{type(reply), reply}}",
    f"return cjson.encode({_CALL})",
    f"return {{pcall(function() return {_CALL} end)}}",
    f"redis.call('INCR', 'string3') {_CALL} return redis.call('TYPE', KEYS[1])",
    f"#!lua\nreturn {_CALL}",
    f"#!lua flags=no-writes\nreturn {_CALL}",
]
# `a` and `b` are the arguments, and `x` and `y` the same as numbers.
_EXPRESSIONS = """
    x; -x; x + y; x * y; x > y; a .. b; #a; tostring(x); nil; true; false; {a, {x, false}, nil, b}; {}
    {ok = a}; {err = a}; {double = x}; {map = {[a] = x}}; {set = {[a] = true}}; {big_number = a}
    {verbatim_string = {format = 'txt', string = a}}
    redis.status_reply(a); redis.error_reply(a); redis.sha1hex(a); error(a); error({err = a}); undefined_name
    redis.call('SET', 'string1', x); redis.call('RPUSH', 'list1', x, a); redis.call('ECHO', {}); redis.call()
    redis.call('nothing'); redis.pcall('GET'); redis.call('MULTI'); redis.REDIS_VERSION_NUM; redis.setresp(x)
    cjson.encode({x, a}); cjson.encode({[a] = {}}); cjson.decode(a); cjson.decode(cjson.encode({a, true}))
    cmsgpack.pack(x, a); cmsgpack.pack({[a] = y}); {cmsgpack.unpack(cmsgpack.pack({x, a}))}
    {cmsgpack.unpack(a)}
    struct.pack('>d', x); struct.pack('<i2s', #a, b); {struct.unpack('B', a)}; struct.size('!4bi')
    bit.tohex(#a); bit.band(x % 65536, 255); bit.lshift(#a, #b); bit.bxor(#a, -1)
    string.format('%5.2f %q', x, a); string.upper(a); {string.find(a, b, 1, true)}; table.concat({a, x}, b)
"""
_PROGRAMS = [
    "local a, b = ARGV[1], ARGV[2] local x, y = tonumber(a) or 2.5, tonumber(b) or 7 return "
    + expression.strip()
    for line in _EXPRESSIONS.strip().splitlines()
    for expression in line.split(";")
]
# Redis breaks the protocol when a script raises an error that holds a line break.
_EDGES = [edge for edge in EDGES if "\n" not in edge]
_BROKEN = ["return (", "x = 1", "#!lua flags=unknown\nreturn 1", "#!python\nreturn 1", ""]
_LIBRARY = f"""#!lua name=tested
local function run(KEYS, ARGV) return {_CALL} end
redis.register_function{{function_name = 'run', callback = run, flags = {{%s}}}}"""
_LIBRARIES = [_LIBRARY % "", _LIBRARY % "'no-writes'"]

LOAD_LIBRARY = ("FUNCTION", "LOAD", "REPLACE", _LIBRARIES[0])


def scripting_value(values: Values, name: str) -> str | None:
    """A value for an argument of `SCRIPT` or `FUNCTION`, if it is one that holds or names code."""
    match name:
        case "script":
            return values.one_of(_WRAPPERS + _BROKEN)
        case "sha1":
            return _digest(values.one_of(_WRAPPERS))
        case "function-code":
            return values.one_of([*_LIBRARIES, *_LIBRARIES, "#!lua name=other\nreturn 1", "return 1"])
    return None


def script_call(values: Values, name: str, inner: Command) -> Command:
    """A call of the `EVAL` or `FCALL` family, which usually runs `inner`."""
    keys = ("1", values.key("generic"))
    if name.startswith("fcall"):
        return (name.upper(), "run", *keys, *inner)
    if name.startswith("evalsha"):
        return (name.upper(), _digest(values.one_of(_WRAPPERS)), *keys, *inner)
    roll = values.random.random()
    if roll < 0.05:
        return (name.upper(), values.one_of(_BROKEN), values.one_of(["0", "0", "1", "-1", "x"]))
    if roll < 0.35:
        arguments = [values.one_of([values.value(), values.score(), values.one_of(_EDGES)]) for _ in range(2)]
        return (name.upper(), values.one_of(_PROGRAMS), "0", *arguments)
    return (name.upper(), values.one_of(_WRAPPERS), *keys, *inner)


def _digest(script: str) -> str:
    return hashlib.sha1(script.encode()).hexdigest()
