"""Trials over the network: Kermes beside Redis, and a durable Kermes beside itself after a restart."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import zip_longest
from random import Random

from tests.differential.campaign import Difference, Outcome
from tests.differential.contents import inspection
from tests.differential.delivery import deliver
from tests.differential.generator import Generator, Sequence
from tests.differential.grammar import Command, load_grammar, name_of
from tests.differential.hazards import is_safe
from tests.differential.judge import DivergedError, Judge
from tests.differential.probes import plan
from tests.support.resp import Connection, Reply, plain
from tests.support.servers import Server

_RESET = [
    ("CONFIG", "SET", "notify-keyspace-events", ""),
    ("FLUSHALL",),
    ("SCRIPT", "FLUSH"),
    ("FUNCTION", "FLUSH"),
]
# No two patterns match one channel, because Redis tries them in hash-table order.
_SUBSCRIPTIONS = [("PSUBSCRIBE", "__*"), ("PSUBSCRIBE", "c[0-9]"), ("SUBSCRIBE", "c1"), ("SSUBSCRIBE", "c2")]
_LAST_MESSAGE = ("PUBLISH", "c1", "the sequence is over")


def show_reply(reply: Reply) -> str:
    kind, value = reply
    if isinstance(value, list):
        return f"{kind}[{' '.join(map(show_reply, value))}]"
    if kind == "$" and value is not None:
        return kind + _quoted(value.decode(errors="surrogateescape"))
    return kind + ("nil" if value is None else str(plain((":", value))))


def _quoted(word: str) -> str:
    """As redis-cli reads it."""
    if word.isascii() and word.isprintable() and word and not set(word) & set(" \"'\\"):
        return word
    return '"' + repr(b"'\"" + word.encode(errors="surrogateescape"))[5:-1].replace('"', '\\"') + '"'


class _CommandTrial:
    def __init__(self, redis: Server, subject: Server, groups: list[str]) -> None:
        self._redis, self._subject, self._groups = redis, subject, groups
        with redis.connect(3) as reference, subject.connect() as tested:
            self.grammar = load_grammar(reference, plain(tested.call("COMMAND", "LIST")))

    def generate(self, seed: str) -> Sequence[Command]:
        return Generator(self.grammar, self._groups, seed).sequence()

    def simpler(self, step: Command) -> Iterable[Command]:
        # Only the generator knows whether the command inside a script is safe.
        if step[0].lower().startswith(("eval", "fcall", "config")):
            return
        widths = [len(step) // 12 * 6, len(step) // 48 * 6, 6, 3, 2, 1]
        for width in filter(None, widths):
            for end in range(len(step), 1 + width, -width if width > 3 else -1):
                if is_safe(shorter := step[: end - width] + step[end:]):
                    yield shorter

    def show(self, step: Command) -> str:
        text = " ".join(map(_quoted, step))
        return text if len(text) < 300 else f"{text[:260]}... ({len(step)} words)"

    def _empty(self, server: Server, protocol: int) -> Connection:
        if not server.is_running():
            server.start()
        connection = server.connect(protocol)
        connection.pipeline(_RESET)
        return connection

    def _lost_connection(self, sequence: Sequence[Command], reply: Reply) -> Difference[Command]:
        """Ends a server that crashed or hangs. Replies come in batches, so any step may be the cause."""
        self._subject.stop(kill=True)
        last_words = f"{show_reply(reply)}: {self._subject.output()[-400:]}"
        return Difference(sequence, "the connection", "+a reply", last_words)


class ServerTrial(_CommandTrial):
    """Compares replies, then messages, then the final contents."""

    def run(self, sequence: Sequence[Command]) -> Outcome[Command]:
        try:
            return self._run(sequence)
        except OSError as error:
            return Outcome(differences=[self._lost_connection(sequence, ("?", str(error).encode()))])

    def _run(self, sequence: Sequence[Command]) -> Outcome[Command]:
        outcome: Outcome[Command] = Outcome()
        servers = (self._redis, self._subject)
        with ExitStack() as stack:
            pair = [stack.enter_context(self._empty(server, sequence.protocol)) for server in servers]
            listeners = [
                stack.enter_context(server.connect(sequence.protocol))
                for server in servers
                if sequence.listening
            ]
            for listener in listeners:
                listener.pipeline(_SUBSCRIPTIONS)
            judge = Judge()
            if not self._compare(pair, judge, sequence, 0, outcome):
                return outcome
            if listeners:
                self._compare_messages(pair, listeners, sequence, outcome)
            whole = replace(sequence, steps=sequence.steps + list(inspection(pair[0])))
            self._compare(pair, judge, whole, len(sequence.steps), outcome)
        return outcome

    def _compare(
        self,
        pair: list[Connection],
        judge: Judge,
        sequence: Sequence[Command],
        start: int,
        outcome: Outcome[Command],
    ) -> bool:
        """Runs the steps from `start`, and tells whether the two servers should still hold the same data."""
        planned = list(plan(sequence.steps[start:]))
        survey: Reply | None = None
        for one, expected, actual in zip(planned, *deliver(pair, planned), strict=True):
            name, place = name_of(one.command), start + one.step
            if start == 0 and one.command is sequence.steps[place]:
                outcome.compared[name] += 1
                outcome.refused[name] += expected[0] == "-"
            if "?" in (expected[0], actual[0]):
                outcome.differences.append(self._lost_connection(sequence, actual))
                return False
            try:
                agreed = judge.agree(one.command, expected, actual, survey if one.surveyed else None)
            except DivergedError:
                return False
            if not agreed:
                # What a waiting client gets depends on the steps after its own.
                shown = sequence if one.waits else replace(sequence, steps=sequence.steps[: place + 1])
                outcome.differences.append(Difference(shown, name, show_reply(expected), show_reply(actual)))
                both_refused = expected[0] == actual[0] == "-"
                is_read = name in self.grammar and self.grammar[name].read_only
                if start or not (both_refused or is_read):
                    return False
            survey = expected
        return True

    def _compare_messages(
        self,
        pair: list[Connection],
        listeners: list[Connection],
        sequence: Sequence[Command],
        outcome: Outcome[Command],
    ) -> None:
        for expected, actual in zip_longest(*map(_messages, pair, listeners), fillvalue="nothing"):
            if expected != actual:
                events = (next(iter(side.split()[3:4]), "").rpartition(":")[2] for side in (expected, actual))
                name = "messages " + "/".join(event if event.isalpha() else "" for event in events)
                outcome.differences.append(Difference(sequence, name, expected, actual))
                return


def _messages(publisher: Connection, listener: Connection) -> Iterator[str]:
    publisher.call(*_LAST_MESSAGE)
    while plain(message := listener.read())[-1] != _LAST_MESSAGE[-1]:
        yield show_reply(message)


class RestartTrial(_CommandTrial):
    """Compares a durable server's contents before and after it is killed or shut down."""

    def generate(self, seed: str) -> Sequence[Command]:
        sequence = super().generate(seed)
        random = Random(seed)
        if random.random() < 0.5:
            snapshot = (random.choice(["SAVE", "BGSAVE", "BGREWRITEAOF"]),)
            sequence.steps.insert(random.randint(0, len(sequence.steps)), snapshot)
        return sequence

    def run(self, sequence: Sequence[Command]) -> Outcome[Command]:
        outcome: Outcome[Command] = Outcome()
        judge = Judge()
        with self._empty(self._subject, sequence.protocol) as live:
            # What SPOP leaves has to survive too, so the probes that remove it are left out.
            planned = [
                one
                for one in plan(sequence.steps)
                if one.command[0] != "DEL" or one.command in sequence.steps
            ]
            for one, reply in zip(planned, deliver([live], planned)[0], strict=True):
                if reply[0] == "?":
                    outcome.differences.append(self._lost_connection(sequence, reply))
                    return outcome
                judge.note(one.command, reply)
            outcome.compared.update(map(name_of, sequence.steps))
            reads = [*inspection(live), ("FUNCTION", "LIST", "WITHCODE")]
            before = live.pipeline(reads)
        self._subject.stop(kill=Random(sequence.seed).random() < 0.7)
        self._subject.start()
        with self._subject.connect(sequence.protocol) as reopened:
            after = reopened.pipeline(reads)
        for read, expected, actual in zip(reads, before, after, strict=True):
            # There is one clock here, so a deadline must come back exactly.
            if expected != actual and (
                read[0].endswith("EXPIRETIME") or not judge.agree(read, expected, actual)
            ):
                name = f"{name_of(read)} after a restart"
                outcome.differences.append(
                    Difference(sequence, name, show_reply(expected), show_reply(actual))
                )
                break
        return outcome
