"""Calls of redis-py's methods, generated from their signatures, with Python's many ways to give one value."""

# ruff: noqa: SIM905 (a pool reads best as one string of words)

from __future__ import annotations

import datetime
import enum
import inspect
import re
import warnings
from dataclasses import dataclass, field
from typing import Any

import redis
import redis.commands.core

from tests.differential.grammar import Command, Syntax
from tests.differential.values import Values


@dataclass(frozen=True)
class Call:
    method: str
    arguments: tuple[Any, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)

    def __call__(self, client: Any) -> Any:
        with warnings.catch_warnings():
            # redis-py warns of its deprecated and experimental methods.
            warnings.simplefilter("ignore")
            return getattr(client, self.method)(*self.arguments, **self.options)

    def __str__(self) -> str:
        parts = [
            *map(_show, self.arguments),
            *(f"{name}={_show(value)}" for name, value in self.options.items()),
        ]
        return f"{self.method}({', '.join(parts)})"

    def command(self) -> Command:
        """What redis-py sends for this call. It is a harmless command if redis-py sends nothing."""
        try:
            sent = self(_RECORDER)
            name, *words = (bytes(_RECORDER.get_encoder().encode(word)) for word in sent.words)
        except Exception:  # Whatever the call raises is compared when it runs.
            return ("PING",)
        return (*name.decode().split(), *(word.decode(errors="surrogateescape") for word in words))


def _show(value: Any) -> str:
    return f"memoryview({bytes(value)!r})" if isinstance(value, memoryview) else repr(value)


@dataclass
class _Sent:
    words: tuple[Any, ...]


class _Recorder(redis.Redis):
    def execute_command(self, *words: Any, **_: Any) -> _Sent:
        return _Sent(words)


_RECORDER = _Recorder()


def raw_call(command: Command) -> Call:
    name, *words = command
    return Call("execute_command", (name, *(word.encode(errors="surrogateescape") for word in words)))


def method_of(syntax: Syntax) -> str | None:
    method = {"del": "delete"}.get(syntax.name, syntax.name.replace("|", "_"))
    # BITFIELD's method only starts a builder.
    return method if hasattr(redis.Redis, method) and method != "bitfield" else None


# redis-py's parameters, under the names that `values` knows. "method.parameter" wins over "parameter".
_MEANINGS = {
    "key": "name key key1 key2 src dst dest source destination first_list second_list store store_dist",
    "key list": "keys names sources args",
    "member": "member place1 place2 refvalue sismember.value smove.value zscore.value zrank.value "
    "zrevrank.value zincrby.value lrem.value lpos.value",
    "member list": "values members fields",
    "seconds": "ex time seconds",
    "milliseconds": "px time_ms milliseconds pexpire.time block",
    "unix-time-seconds": "exat when unix_time_seconds",
    "unix-time-milliseconds": "pxat unix_time_milliseconds pexpireat.when xclaim.time",
    "increment": "amount byint",
    "float": "byfloat",
    "count": "count num number limit maxlen size minmatchlen retrycount entries_read idmp_maxsize",
    "index list": "indices",
    "id": "id minid start_id",
    "id list": "ids message_ids",
    "start": "xrange.min xrevrange.min zremrangebyrank.min",
    "end": "xrange.max xrevrange.max zremrangebyrank.max",
    "offset": "zrangebyscore.start zrevrangebyscore.start zrangebylex.start zrevrangebylex.start sort.start",
    "stop": "zrange.end zrangestore.end",
    "group": "groupname",
    "consumer": "consumername",
    "min-idle-time": "min_idle_time idle claim_min_idle_time",
    "ifdeq-digest": "ifdeq ifdne",
    "pattern": "match",
    "type": "_type",
    "by-pattern": "by",
    "get-pattern list": "sort.get sort_ro.get",
    "destination-db": "destination_db first second",
    "lowerbound": "lbound",
    "upperbound": "ubound",
}
_MEANING = {
    parameter: meaning for meaning, parameters in _MEANINGS.items() for parameter in parameters.split()
}
_WORDS = {
    "lmove.src lmove.dest blmove.src blmove.dest direction": "LEFT RIGHT left",
    "where": "BEFORE AFTER after",
    "unit": "m km mi",
    "sort": "ASC DESC",
    "aggregate": "SUM MIN max",
    "mode": "BYTE BIT",
    "xnack.mode": "SILENT FAIL FATAL",
    "bitop.operation": "AND OR XOR NOT",
    "ref_policy": "KEEPREF DELREF ACKED",
}
_WORD_CHOICES = {name: words.split() for names, words in _WORDS.items() for name in names.split()}
_NEVER_GIVEN = ("kwargs", "max_count", "max_size", "idmp")
_USUALLY_GIVEN = """
    hset.key hset.value hsetex.mapping zmpop.min bzmpop.max xtrim.maxlen xcfgset.idmp_maxsize
    geosearch.member geosearch.radius geosearchstore.member geosearchstore.radius
""".split()


class CallWriter:
    """Writes one call of the method for a command."""

    def __init__(self, values: Values, syntax: Syntax, method: str) -> None:
        self._values, self._syntax, self._method = values, syntax, method
        self._random = values.random
        self._repeats = self._random.randint(1, 3)
        parameters = list(inspect.signature(getattr(redis.Redis, method)).parameters.values())[1:]
        share = self._random.choice([0, 0.15, 0.4])

        def is_given(parameter: inspect.Parameter) -> bool:
            chance = 0.9 if f"{method}.{parameter.name}" in _USUALLY_GIVEN else share
            return parameter.default is parameter.empty or self._random.random() < chance

        self._given = [one for one in parameters if one.name not in _NEVER_GIVEN and is_given(one)]
        self._positions = [one.name for one in parameters]
        self._tokens = {one.name.upper() for one in self._given}

    def write(self) -> Call:
        arguments: list[Any] = []
        options: dict[str, Any] = {}
        variadic = any(one.kind == one.VAR_POSITIONAL for one in self._given)
        for parameter in self._given:
            value = self._value(parameter)
            in_turn = not options and self._positions[len(arguments) : len(arguments) + 1] == [parameter.name]
            if parameter.kind == parameter.VAR_POSITIONAL:
                follows_list = parameter.name == "args" and arguments and isinstance(arguments[-1], list)
                arguments += [] if follows_list and self._random.random() < 0.8 else value
            elif (
                in_turn
                and parameter.kind != parameter.KEYWORD_ONLY
                and (variadic or self._random.random() < 0.9)
            ):
                arguments.append(value)
            else:
                options[parameter.name] = value
        return Call(self._method, tuple(arguments), options)

    def _value(self, parameter: inspect.Parameter) -> Any:
        random, name, repeats = self._random, parameter.name, range(self._repeats)
        annotation = str(parameter.annotation)
        labels = (f"{self._method}.{name}", name)
        if isinstance(parameter.default, bool):
            return random.choice([True, True, True, False, 1, None])
        if words := next((_WORD_CHOICES[label] for label in labels if label in _WORD_CHOICES), None):
            return random.choice(words)
        options = getattr(redis.commands.core, annotation.split(" ", maxsplit=1)[0], None)
        if isinstance(options, enum.EnumMeta):
            return random.choice(list(options))
        match self._method, name:
            case _, "numkeys" | "num_keys":
                return self._repeats
            case _, "score_cast_func":
                return random.choice([float, str])
            case "xadd", "fields":
                return {self._scalar("field"): self._scalar("value") for _ in repeats}
            case "geoadd", "values":
                return [self._scalar(part) for _ in repeats for part in ("longitude", "latitude", "member")]
            case _, "mapping" | "streams":
                left, right = {"zadd": ("member", "score"), "armset": ("index", "value")}.get(
                    self._method, ("field" if self._syntax.group == "hash" else "key", "value")
                )
                return {
                    self._scalar(left): self._scalar("id" if name == "streams" else right) for _ in repeats
                }
            case _, "items":
                return [self._scalar("value") for _ in range(self._repeats * 2)]
            case _, "predicates":
                kinds = list(redis.commands.core.ArrayPredicateType)
                return [(random.choice(kinds), self._scalar("pattern")) for _ in repeats]
            case _, "ranges":
                return [(self._scalar("start"), self._scalar("end")) for _ in repeats]
        meaning = next((_MEANING[label] for label in labels if label in _MEANING), name)
        if self._syntax.group == "hash" and "name" in self._positions and name in ("key", "keys", "args"):
            meaning = meaning.replace("key", "field")
        if meaning.endswith(" list") or parameter.kind == parameter.VAR_POSITIONAL:
            many = [self._scalar(meaning.removesuffix(" list")) for _ in repeats]
            alone = parameter.kind != parameter.VAR_POSITIONAL and random.random() < 0.15
            return many[0] if alone else many
        return self._scalar(meaning)

    def _scalar(self, meaning: str) -> Any:
        random = self._random
        kind = "key" if meaning == "key" else "string"
        text = self._values.pick(self._syntax.name, self._syntax.group, meaning, kind, self._tokens)
        data = text.encode(errors="surrogateescape")
        roll = random.random()
        if roll < 0.01:
            return random.choice([None, True, 1.5, 2**70, (), datetime.date(2200, 1, 1), "\udcff"])
        if re.fullmatch(r"-?[1-9]\d*|0", text) and roll < 0.85:
            if roll < 0.25 and meaning in ("seconds", "milliseconds") and abs(int(text)) < 10**13:
                return datetime.timedelta(**{meaning: int(text)})
            if roll < 0.25 and meaning.startswith("unix-time") and 0 <= int(text) < 10**11:
                return datetime.datetime.fromtimestamp(int(text), datetime.UTC)
            return int(text)
        if re.fullmatch(r"-?\d+\.\d+|[+-]?inf", text) and roll < 0.85:
            return float(text)
        if roll < 0.04:
            return memoryview(data)
        return data if roll < 0.25 or not text.isprintable() else text
