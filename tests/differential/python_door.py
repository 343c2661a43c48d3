"""The trial of an embedded client's methods against redis-py's on Redis.

The server trial judges what commands do. This one judges conversion: arguments, results with their exact
types, and exceptions. Where chance or the clock decides a result, it compares the result's shape.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import takewhile
from random import Random
from typing import Any

import redis

from tests.differential.calls import Call, CallWriter, method_of, raw_call
from tests.differential.campaign import Difference, Outcome
from tests.differential.contents import inspection
from tests.differential.generator import LENGTH, Generator, Sequence
from tests.differential.grammar import TYPE_GROUPS, Command, load_grammar, name_of
from tests.differential.hazards import is_safe
from tests.differential.judge import (
    CLOCK_COMMANDS,
    CLOCK_TOLERANCE,
    UNORDERED,
    has_one_right_reply,
    hide_new_ids,
)
from tests.differential.probes import SCANS, is_lexical, needs_probes
from tests.support.servers import Server

Connect = Callable[..., Any]
"""Takes redis-py's constructor options and gives a client."""


def embedded() -> Connect:
    import kermes  # noqa: PLC0415 (the other trials run without the module)

    store = kermes.Store()
    return lambda **options: kermes.Redis(store=store, **options)


class PythonTrial:
    def __init__(self, server: Server, connect: Connect, groups: list[str]) -> None:
        self._server, self._connect = server, connect
        self._groups = [group for group in groups if group in (*TYPE_GROUPS, "generic")]
        present = connect(decode_responses=True).command_list()
        with server.connect(3) as reference:
            self.grammar = load_grammar(reference, present)
        # A pooled client does not stay on one connection.
        self.grammar.pop("select", None)

    def generate(self, seed: str) -> Sequence[Call]:
        generator = Generator(self.grammar, self._groups, seed)
        random = generator.values.random
        steps = list(map(raw_call, generator.first_data()))
        for _ in range(LENGTH):
            roll = random.random()
            if roll < 0.05:
                steps += map(raw_call, generator.more_data())
            elif roll < 0.1:
                calls = [_call(generator) for _ in range(random.randint(0, 4))]
                plain_calls = tuple(call for call in calls if _is_exact(call.command()))
                steps.append(Call("pipeline", plain_calls, {"transaction": random.random() < 0.5}))
            else:
                steps.append(_call(generator))
        return Sequence(seed, random.choice([2, 3]), steps)

    def run(self, sequence: Sequence[Call]) -> Outcome[Call]:
        outcome: Outcome[Call] = Outcome()
        options = _client_options(sequence)
        with (
            redis.Redis("127.0.0.1", self._server.port, **options) as reference,
            self._connect(**options) as subject,
        ):
            clients = (reference, subject)
            for client in clients:
                client.flushall()
            steps = list(sequence.steps)
            for place, call in enumerate(steps):
                command = ("PIPELINE",) if call.method == "pipeline" else call.command()
                expected, actual = (_result(call, client) for client in clients)
                name = name_of(command) if call.method == "execute_command" else call.method
                if place < len(sequence.steps):
                    outcome.compared[name] += 1
                    outcome.refused[name] += isinstance(expected, Exception)
                if not _agree(command, expected, actual):
                    shown = replace(sequence, steps=steps[: place + 1])
                    sides = (f"{_describe(side)} with {options}" for side in (expected, actual))
                    outcome.differences.append(Difference(shown, name, *sides))
                    break
                if name_of(command) == "spop" or (
                    is_lexical(command) and name.startswith(("zrem", "zrangestore"))
                ):
                    for client in clients:
                        raw_call(("DEL", "", *command[1:2]))(client)
                if place == len(sequence.steps) - 1:
                    with self._server.connect() as connection:
                        reads = takewhile(lambda read: read != ("SELECT", "1"), inspection(connection))
                        steps += map(raw_call, list(reads)[1:])
        return outcome

    def simpler(self, step: Call) -> Iterable[Call]:
        if step.method == "pipeline":
            calls = step.arguments
            return (replace(step, arguments=calls[:gone] + calls[gone + 1 :]) for gone in range(len(calls)))
        fewer = (
            {name: value for name, value in step.options.items() if name != gone} for gone in step.options
        )
        calls = tuple(replace(step, options=options) for options in fewer)
        return (call for call in calls if is_safe(call.command()))

    def show(self, step: Call) -> str:
        return str(step)[:300]


def _client_options(sequence: Sequence[Call]) -> dict[str, Any]:
    random = Random(sequence.seed)
    options: dict[str, Any] = {"decode_responses": random.random() < 0.4}
    if random.random() < 0.6:
        options["protocol"] = sequence.protocol
    if redis.VERSION >= (8,) and random.random() < 0.25:
        options["legacy_responses"] = False
    return options


def _call(generator: Generator) -> Call:
    while True:
        syntax = generator.syntax()
        method = method_of(syntax)
        if method is None or generator.values.random.random() < 0.1:
            call = raw_call(generator.write(syntax))
        else:
            call = CallWriter(generator.values, syntax, method).write()
        command = call.command()
        if is_safe(command) and not _is_unsteady_stream_read(command):
            return call


def _is_unsteady_stream_read(command: Command) -> bool:
    """CLAIM needs pauses, and hiredis garbles a RESP3 map in which a stream comes twice."""
    words = [word.upper() for word in command]
    streams = words[words.index("STREAMS") + 1 :] if "STREAMS" in words else []
    return "CLAIM" in words or len(set(streams[: len(streams) // 2])) < len(streams) // 2


def _result(call: Call, client: Any) -> Any:
    try:
        if call.method != "pipeline":
            return call(client)
        with client.pipeline(**call.options) as pipeline:
            for queued in call.arguments:
                queued(pipeline)
            return pipeline.execute(raise_on_error=False)
    except Exception as error:
        return error


def _describe(value: Any, *, ordered: bool = True) -> str:
    """Like `repr`, and the same for results that differ only in hash-table order or clock-made IDs."""
    if isinstance(value, Exception):
        message = str(value) if isinstance(value, redis.RedisError) else ""
        return f"-{type(value).__name__}: {message}"
    if isinstance(value, dict):
        return f"dict({', '.join(sorted(map(_describe, value.items())))})"
    if isinstance(value, list | tuple | set):
        items = list(map(_describe, value))
        if isinstance(value, set) or not ordered:
            items.sort()
        return f"{type(value).__name__}({', '.join(items)})"
    return hide_new_ids(repr(value).encode()).decode()


def _shape(value: Any) -> Any:
    if isinstance(value, dict):
        return dict, frozenset(map(_shape, value.items()))
    if isinstance(value, list | tuple | set):
        return type(value), frozenset(map(_shape, value))
    return type(value)


def _is_exact(command: Command) -> bool:
    return has_one_right_reply(command) and not needs_probes(command)


def _agree(command: Command, expected: Any, actual: Any) -> bool:
    name = name_of(command)
    ordered = name not in UNORDERED
    if _describe(expected, ordered=ordered) == _describe(actual, ordered=ordered):
        return True
    if isinstance(expected, UnicodeDecodeError) != isinstance(actual, UnicodeDecodeError):
        # One of them chose an element that is not text.
        return needs_probes(command)
    if (
        type(expected) is not type(actual)
        or isinstance(expected, Exception)
        or not ordered
        or _is_exact(command)
    ):
        return False
    if name in CLOCK_COMMANDS:
        pairs = zip(expected, actual, strict=True) if isinstance(expected, list) else [(expected, actual)]
        tolerance = CLOCK_TOLERANCE * (1000 if name.startswith(("p", "hp")) else 1)
        return all(
            a == b or (min(int(a), int(b)) >= 0 and abs(int(a) - int(b)) <= tolerance) for a, b in pairs
        )
    return (
        name in SCANS or name.startswith("sort") or is_lexical(command) or _shape(expected) == _shape(actual)
    )
