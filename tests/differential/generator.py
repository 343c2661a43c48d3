"""Seeded command sequences. Each keeps to one or two types and a few keys, so that its commands interact."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from random import Random
from typing import Generic, TypeVar

from tests.differential.grammar import TYPE_GROUPS, Command, Syntax
from tests.differential.hazards import TIMEOUT_POSITIONS, is_safe
from tests.differential.judge import has_one_right_reply
from tests.differential.probes import LAPSE, needs_probes
from tests.differential.scripts import LOAD_LIBRARY, script_call, scripting_value
from tests.differential.values import EDGES, Values

Step = TypeVar("Step")

LENGTH = 150
_FILLERS = {
    "string": "set",
    "bitmap": "set",
    "list": "rpush",
    "hash": "hset",
    "set": "sadd",
    "sorted-set": "zadd",
}
_FILLERS |= {"lex": "zadd", "geo": "geoadd", "hyperloglog": "pfadd", "array": "arinsert", "stream": "xadd"}
# Types whose commands also read the keys of another.
_RELATIVES = {"sorted-set": "set", "geo": "sorted-set", "bitmap": "string", "hyperloglog": "string"}
# Less often what empties the store or waits, and more often what has many options.
_WEIGHTS = dict.fromkeys(("flushall", "flushdb", "swapdb", "select", "function|flush", "script|flush"), 0.1)
_WEIGHTS |= dict.fromkeys(("blpop", "brpop", "blmove", "blmpop", "brpoplpush", "bzpopmin", "bzpopmax"), 0.3)
_WEIGHTS |= dict.fromkeys(("set", "zadd", "zrange", "xadd", "xreadgroup", "bitfield", "sort", "geosearch"), 3)
_WEIGHTS |= {"bzmpop": 0.3, "eval": 12, "fcall": 3, "publish": 3}
_EVENT_FLAGS = ["KEA", "EA", "EA", "EA", "EAn", "EAnoc", "EAm", "Kg$lshzta", "ASTIV"]


@dataclass(frozen=True)
class Sequence(Generic[Step]):
    """Steps for a new connection to an empty server."""

    seed: str
    protocol: int
    steps: list[Step]
    listening: bool = False
    """Whether a second connection collects messages and keyspace notifications."""


class Generator:
    """Makes the sequence of one seed."""

    def __init__(self, grammar: dict[str, Syntax], groups: list[str], seed: str) -> None:
        self._grammar = grammar
        self._seed = seed
        self._has_waiters = False
        self._random = random = Random(seed)
        present = {syntax.group for syntax in grammar.values()}
        types = [group for group in TYPE_GROUPS if group in present]
        wanted = [group for group in types if group in groups] or types
        sizes = [10 + sum(syntax.group == group for syntax in grammar.values()) for group in wanted]
        focus = random.choices(wanted, sizes, k=random.choice([1, 1, 2]))
        relatives = [_RELATIVES[group] for group in focus if group in _RELATIVES and random.random() < 0.4]
        self.values = Values(random, focus + relatives)

        # A feature that was asked for without any type is in every sequence.
        share = 0.25 if set(groups) & set(types) else 1
        features = [group for group in groups if group in present and group not in types]
        self._features = [group for group in features if random.random() < share]
        shares = dict.fromkeys(focus, 1.0) | dict.fromkeys(self._features, 0.3)
        if "generic" in features:
            shares.setdefault("generic", 0.06)
        shares.pop("transactions", None)
        self._events = random.choice(_EVENT_FLAGS) if "pubsub" in self._features else None
        # SORT looks for weights in hash-table order, and each miss is an event.
        unordered = ("sort", "sort_ro") if "m" in (self._events or "") else ()
        self._choices = [one for one in grammar.values() if one.group in shares and one.name not in unordered]
        self._weights = list(accumulate(shares[syntax.group] * _weight(syntax) for syntax in self._choices))

    def sequence(self) -> Sequence[Command]:
        steps: list[Command] = []
        listening = self._events is not None
        if self._events:
            steps.append(("CONFIG", "SET", "notify-keyspace-events", self._events))
        if "scripting" in self._features and "function|load" in self._grammar:
            steps.append(LOAD_LIBRARY)
        steps += self.first_data()
        end = len(steps) + LENGTH
        while len(steps) < end:
            roll = self._random.random()
            if roll < 0.05:
                steps += self.more_data()
            elif roll < 0.15 and "transactions" in self._features:
                steps += self._transaction()
            elif roll > 0.9 and "transactions" in self._features:
                steps += self._waiter()
            # Who notices a deadline first, a command or the background, changes the order of notifications.
            elif 0.895 < roll < 0.9 and "generic" in self._features and not listening:
                steps.append((LAPSE[0], self.values.key("generic"), LAPSE[1]))
            else:
                steps.append(self._command())
        return Sequence(self._seed, self._random.choice([2, 3]), steps, listening)

    def first_data(self) -> list[Command]:
        steps = []
        for group, filler in _FILLERS.items():
            focused = self._is_focused(group)
            for number, share in enumerate([0.95, 0.8] if focused else [0.25], 1):
                if filler in self._grammar and self._random.random() < share:
                    large = focused and (number == 1 or self._random.random() < 0.4)
                    steps += self.values.fill(group, f"{group}{number}", large)
        return steps

    def more_data(self) -> list[Command]:
        group = self._random.choice([group for group in _FILLERS if self._is_focused(group)])
        return self.values.fill(group, self.values.key(group), large=self._random.random() < 0.05)

    def syntax(self) -> Syntax:
        return self._random.choices(self._choices, cum_weights=self._weights)[0]

    def _is_focused(self, group: str) -> bool:
        return ("sorted-set" if group == "lex" else group) in self.values.groups

    def _transaction(self) -> Iterator[Command]:
        random = self._random
        if random.random() < 0.5:
            yield ("WATCH", *(self.values.key("generic") for _ in range(random.randint(1, 3))))
            yield from (self._command() for _ in range(random.randint(0, 2)))
        if random.random() < 0.1:
            yield random.choice([("UNWATCH",), ("EXEC",), ("DISCARD",), ("WATCH",)])
        yield ("MULTI",)
        for _ in range(random.randint(0, 5)):
            if random.random() < 0.04:
                yield random.choice([("MULTI",), ("WATCH", "string1"), ("UNWATCH",), ("NOTHING", "a")])
            elif not needs_probes(command := self._command()):
                yield command
        yield random.choices([("EXEC",), ("DISCARD",), ("EXEC", "now")], [30, 3, 1])[0]

    def _waiter(self) -> Iterator[Command]:
        """A blocking command with no timeout, usually on keys that were just emptied."""
        # Kermes wakes a stream's readers more often than Redis does, which shows in `keymiss` events.
        readers = () if "m" in (self._events or "") else ("xread", "xreadgroup")
        choices = [one for one in self._choices if one.name in (*TIMEOUT_POSITIONS, *readers)]
        command = self.write(self._random.choice(choices)) if choices else ("PING",)
        if (
            not choices
            or not is_safe(command)
            or len(command) < 3
            or {"CLAIM", "BLOCK"} & {*map(str.upper, command)}
        ):
            return
        self._has_waiters = True
        if command[0].lower() in TIMEOUT_POSITIONS:
            if self._random.random() < 0.7:
                yield ("DEL", *(word for word in command[1:] if word != "0.001"))
            yield tuple("0" if word == "0.001" else word for word in command)
        else:
            yield (command[0], "BLOCK", "0", *command[1:])

    def _command(self) -> Command:
        while True:
            syntax = self.syntax()
            if syntax.name.startswith(("eval", "fcall")):
                return script_call(self.values, syntax.name, self._command_for_script())
            command = self.write(syntax)
            if self._allows(command):
                return command

    def _allows(self, command: Command) -> bool:
        # MSETEX stores keys whose deadline has passed, and `expired` then comes at any time.
        if self._events and command[0].upper() == "MSETEX" and {"EXAT", "PXAT"} & {*map(str.upper, command)}:
            return False
        # Redis leaves a client blocked when a STORE replaces a key of another type with the one it waits for.
        return is_safe(command) and not (
            self._has_waiters and any("STORE" in word.upper() for word in command)
        )

    def _command_for_script(self) -> Command:
        while True:
            syntax = self.syntax()
            if syntax.group != "scripting":
                command = self.write(syntax)
                # Redis can break the protocol when a script passes on an error that quotes a line break.
                if any("\n" in word for word in command):
                    continue
                if self._allows(command) and has_one_right_reply(command) and not needs_probes(command):
                    return command

    def write(self, syntax: Syntax, mutation_chance: float = 0.13) -> Command:
        random = self._random
        # All parts repeat equally often, which keeps counts, weights and IDs in step with keys.
        repeats = random.choice([1, 1, 2, 2, 3, 4])
        optional_share = random.choice([0.15, 0.4, 0.4, 0.7])
        outlines = [list(argument.outline(random, repeats, optional_share)) for argument in syntax.arguments]
        tokens = {part for outline in outlines for part in outline if isinstance(part, str)}

        def word(name: str, kind: str) -> str:
            if name in ("numkeys", "numfields", "numids") and random.random() < 0.97:
                return str(repeats)
            code = scripting_value(self.values, name)
            return self.values.pick(syntax.name, syntax.group, name, kind, tokens) if code is None else code

        clauses = [
            [part if isinstance(part, str) else word(part.name, part.kind) for part in outline]
            for outline in outlines
        ]
        while random.random() < mutation_chance:
            self._mutate(syntax, clauses, tokens)
        words = [*syntax.name.upper().split("|"), *(word for clause in clauses for word in clause)]
        if random.random() < 0.1:
            return tuple(word.lower() if word in tokens or word is words[0] else word for word in words)
        return tuple(words)

    def _mutate(self, syntax: Syntax, clauses: list[list[str]], tokens: set[str]) -> None:
        """Makes one mistake, or writes the options in an unusual way."""
        random = self._random
        filled = [clause for clause in clauses if clause]
        own_tokens = [token for argument in syntax.arguments for token in argument.tokens()]
        stray = random.choice(own_tokens if own_tokens and random.random() < 0.6 else EDGES)
        options = [place for place, argument in enumerate(syntax.arguments) if "optional" in argument.flags]
        roll = random.random()
        if options and roll < 0.35:
            place = random.choice(options)
            clauses[place] += [
                part
                if isinstance(part, str)
                else self.values.pick(syntax.name, syntax.group, part.name, part.kind, tokens)
                for part in syntax.arguments[place].outline(random, 1, 1)
            ]
        elif len(clauses) > 2 and roll < 0.5:
            clauses.append(clauses[place := random.randrange(1, len(clauses) - 1)])
            clauses[place] = []
        elif not filled or roll < 0.65:
            clauses.append([stray])
        elif roll < 0.8:
            (filled[-1] if random.random() < 0.6 else random.choice(filled)).pop()
        else:
            clause = random.choice(filled)
            clause[random.randrange(len(clause))] = stray


def _weight(syntax: Syntax) -> float:
    return 0.03 if syntax.name.endswith("|help") else _WEIGHTS.get(syntax.name, 1)
