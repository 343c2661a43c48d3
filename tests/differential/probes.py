"""Extra commands and pauses around the steps whose results chance or the clock decides."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tests.differential.grammar import Command
from tests.differential.hazards import blocks

LAPSE = ("PEXPIRE", "1")
"""With a key between its words, the one step whose deadline passes during the sequence."""

SCANS = ("scan", "sscan", "hscan", "zscan")
_ALL_SCORES = ("0", "-1", "WITHSCORES")


class Planned(NamedTuple):
    step: int
    command: Command
    surveyed: bool = False
    """Whether the command before it listed what this one can choose from."""
    pause: bool = False
    """Whether the clock must move on before the next command."""
    waits: bool = False
    """Whether it goes to a connection of its own, and may stay blocked there while the sequence goes on."""


def is_lexical(command: Command) -> bool:
    name = command[0].lower()
    return name.startswith("z") and ("lex" in name or "BYLEX" in map(str.upper, command))


def _survey(command: Command) -> Command | None:
    name = command[0].lower()
    if name == "randomkey":
        return ("KEYS", "*")
    if len(command) < 2:
        return None
    if name in ("spop", "srandmember"):
        return ("SMEMBERS", command[1])
    if name == "hrandfield":
        return ("HGETALL", command[1])
    if name == "zrangestore" and is_lexical(command):
        return ("ZRANGE", command[2], *_ALL_SCORES)
    if name == "zrandmember" or is_lexical(command):
        return ("ZRANGE", command[1], *_ALL_SCORES)
    if name in SCANS:
        cursor = 1 if name == "scan" else 2
        return (*command[:cursor], "0", *command[cursor + 1 :], "COUNT", "1000000")
    return None


def needs_probes(command: Command) -> bool:
    return _survey(command) is not None


def plan(steps: list[Command]) -> Iterator[Planned]:
    # XREADGROUP CLAIM goes by the time of delivery, so no two deliveries may share a millisecond by luck.
    claims = any(word.upper() == "CLAIM" for step in steps if len(step) < 30 for word in step)
    queueing = group_waits = False
    for index, step in enumerate(steps):
        name = step[0].lower()
        queueing = name == "multi" or (queueing and name not in ("exec", "discard"))
        survey = None if queueing else _survey(step)
        if survey:
            yield Planned(index, survey)
        delivers = name.startswith(("xreadgroup", "xclaim", "xautoclaim", "exec", "eval", "fcall"))
        pause = step[::2] == LAPSE or (claims and (delivers or (group_waits and name == "xadd")))
        waits = blocks(name, step) and not queueing
        group_waits |= waits and name == "xreadgroup"
        yield Planned(index, step, survey is not None, pause, waits)
        if survey and name == "spop":
            # The two sets now hold different members.
            yield from (Planned(index, (after, step[1])) for after in ("SCARD", "PEXPIRETIME", "DEL"))
    if queueing:
        yield Planned(len(steps) - 1, ("DISCARD",))
