"""Which commands to generate, and their syntax.

The names come from the server under test and the syntax from Redis's `COMMAND DOCS`, so a new row in Kermes's
table is covered without a change here.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from random import Random
from typing import Any

from tests.support.resp import Connection, plain

Command = tuple[str, ...]

TYPE_GROUPS = (
    "string",
    "list",
    "hash",
    "set",
    "sorted-set",
    "stream",
    "bitmap",
    "hyperloglog",
    "geo",
    "array",
)
GROUPS = (*TYPE_GROUPS, "generic", "transactions", "scripting", "pubsub")

# Commands outside `GROUPS` manage the server or reach other machines, and are never sent, apart from these.
_ALSO_GENERIC = {"dbsize", "echo", "flushall", "flushdb", "ping", "select", "swapdb"}
_LEFT_OUT = {
    # They talk to other servers.
    *("migrate", "wait", "waitaof"),
    # A payload's bytes are each server's own.
    *("dump", "restore", "function|dump", "function|restore"),
    # They are about the server's insides.
    *("pfdebug", "pfselftest", "script|debug", "function|stats"),
    # They do not have one reply each. A second connection listens instead.
    *("subscribe", "psubscribe", "ssubscribe", "unsubscribe", "punsubscribe", "sunsubscribe"),
}
_CONTAINERS = {"object", "xgroup", "xinfo", "pubsub", "script", "function", "config"}


def name_of(command: Command) -> str:
    """The command's name in the table, as in `get` and `xinfo|stream`."""
    name = command[0].lower()
    return f"{name}|{command[1].lower()}" if name in _CONTAINERS and len(command) > 1 else name


@dataclass(frozen=True)
class Argument:
    name: str
    kind: str
    token: str | None
    flags: frozenset[str]
    children: tuple[Argument, ...]

    @staticmethod
    def from_docs(docs: dict[str, Any]) -> Argument:
        children = tuple(map(Argument.from_docs, docs.get("arguments", ())))
        return Argument(
            docs["name"], docs["type"], docs.get("token"), frozenset(docs.get("flags", ())), children
        )

    def outline(self, random: Random, repeats: int, optional_share: float) -> Iterator[str | Argument]:
        """One way to write the argument: its tokens, and the arguments that still need a value."""
        if "optional" in self.flags and random.random() > optional_share:
            return
        for turn in range(repeats if "multiple" in self.flags else 1):
            if self.token is not None and (turn == 0 or "multiple_token" in self.flags):
                yield self.token
            if self.children:
                for child in [random.choice(self.children)] if self.kind == "oneof" else self.children:
                    yield from child.outline(random, repeats, optional_share)
            elif self.kind != "pure-token":
                yield self

    def tokens(self) -> list[str]:
        own = [self.token] if self.token else []
        return own + [token for child in self.children for token in child.tokens()]


@dataclass(frozen=True)
class Syntax:
    name: str
    group: str
    arguments: tuple[Argument, ...]
    read_only: bool


def load_grammar(redis: Connection, present: Collection[str]) -> dict[str, Syntax]:
    """The syntax of each command that is `present`. `redis` must speak RESP3."""
    grammar = {}
    for family, family_docs in plain(redis.call("COMMAND", "DOCS")).items():
        for name, docs in family_docs.get("subcommands", {family: family_docs}).items():
            group = "generic" if name in _ALSO_GENERIC else docs["group"]
            if family in present and group in GROUPS and name not in _LEFT_OUT:
                flags = plain(redis.call("COMMAND", "INFO", name))[0][2]
                arguments = tuple(map(Argument.from_docs, docs.get("arguments", ())))
                grammar[name] = Syntax(name, group, arguments, "readonly" in flags)
    return dict(sorted(grammar.items()))
