"""Kermes's command table says what Redis's says, because clients, ACLs and cluster routing go by it."""

from typing import Any

import pytest

from tests.differential.generator import Generator
from tests.differential.grammar import GROUPS, TYPE_GROUPS, load_grammar
from tests.support.resp import plain
from tests.support.servers import Server

pytestmark = pytest.mark.outside


def table_of(server: Server) -> dict[str, dict[str, Any]]:
    with server.connect(3) as connection:
        rows = plain(connection.call("COMMAND"))
    rows += [subcommand for row in rows for subcommand in row[9]]
    return {
        name: {
            "arity": arity,
            "flags": set(flags),
            "keys": (first, last, step),
            "categories": set(categories),
            "tips": set(tips),
        }
        for name, arity, flags, first, last, step, categories, tips, *_ in rows
    }


def test_every_row_is_declared_as_in_redis(redis_server: Server, kermes_server: Server) -> None:
    expected, actual = table_of(redis_server), table_of(kermes_server)
    wrong = [
        f"{name} {part}: {value}, and in Redis {expected[name][part]}"
        for name, row in actual.items()
        for part, value in row.items()
        if value != expected[name][part]
    ]
    assert not wrong, "\n".join(wrong)


def syntax_of(argument: dict[str, Any]) -> tuple[object, ...]:
    parts = list(map(syntax_of, argument.get("arguments", ())))
    is_value = not parts and argument["type"] != "pure-token"
    shown = argument.get("display_text", argument["name"]).lower() if is_value else None
    return argument["type"], shown, argument.get("token"), set(argument.get("flags", ())), parts


def manual_of(server: Server) -> dict[str, tuple[object, ...]]:
    with server.connect(3) as connection:
        pages = plain(connection.call("COMMAND", "DOCS"))
    for page in list(pages.values()):
        pages.update(page.get("subcommands", {}))
    return {
        name: (
            bool(page.get("summary")),
            page.get("since"),
            page["group"],
            list(map(syntax_of, page.get("arguments", ()))),
        )
        for name, page in pages.items()
    }


def test_every_command_has_a_summary_and_the_syntax_that_it_has_in_redis(
    redis_server: Server, kermes_server: Server
) -> None:
    expected, actual = manual_of(redis_server), manual_of(kermes_server)
    assert actual == {name: expected[name] for name in actual}


def test_no_data_command_is_missing(redis_server: Server, kermes_server: Server) -> None:
    with redis_server.connect(3) as reference:
        grammar = load_grammar(reference, table_of(redis_server))
    assert sum(syntax.group in TYPE_GROUPS for syntax in grammar.values()) > 180
    assert sorted(grammar.keys() - table_of(kermes_server).keys()) == []


def test_the_keys_of_a_command_are_those_that_redis_finds(
    redis_server: Server, kermes_server: Server
) -> None:
    with redis_server.connect(3) as reference, kermes_server.connect(3) as subject:
        grammar = load_grammar(reference, table_of(kermes_server))
        generator = Generator(grammar, list(GROUPS), "keys")
        commands = [
            generator.write(syntax, mutation_chance=0) for syntax in grammar.values() for _ in range(20)
        ]
        requests = [("COMMAND", "GETKEYS", *command) for command in commands]
        replies = zip(commands, reference.pipeline(requests), subject.pipeline(requests), strict=True)
        wrong = {
            command[0].lower(): f"{command}: {plain(actual)}, and in Redis {plain(expected)}"
            for command, expected, actual in replies
            if expected != actual
        }
    assert not wrong, "\n".join(wrong.values())
