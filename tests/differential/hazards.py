"""Commands that Redis would accept and a comparison cannot use.

They would block for long, make a huge value or reply, or have a result that depends on timing.
"""

from __future__ import annotations

import re
from itertools import pairwise

from tests.differential.grammar import Command

_RELATIVE_TOKENS = {"EX": 1000, "PX": 1, "IDMP-DURATION": 1000}
_RELATIVE_COMMANDS = {
    "expire": 1000,
    "setex": 1000,
    "hexpire": 1000,
    "pexpire": 1,
    "psetex": 1,
    "hpexpire": 1,
}
TIMEOUT_POSITIONS = {"blmpop": 1, "bzmpop": 1} | dict.fromkeys(
    ("blpop", "brpop", "blmove", "brpoplpush", "bzpopmin", "bzpopmax"), -1
)
_LONGEST_STRING = 2100
_LONGEST_REPLY = 5000

LIFETIME_REMAINDER = 777
"""Generated lifetimes end in this many seconds, and are drawn from a million values.

Any other lifetime may run out during the sequence, or come twice and tie only within one millisecond.
"""
IDLE_STEP = 1_000_000
"""Idle times are multiples of this many milliseconds, so the time that a sequence takes never crosses one."""


def is_safe(command: Command) -> bool:
    name = command[0].lower()
    if len(command) == 1:
        return True
    return not (
        _races_with_expiry(name, command)
        or blocks(name, command)
        or _races_with_idle_time(name, command)
        or _is_huge(name, command)
        or _has_no_right_answer(name, command)
    )


def _integers(words: Command) -> list[int]:
    return [int(word) for word in words if word.removeprefix("-").isdecimal()]


def _integers_after(token: str, command: Command, distance: int = 1) -> list[int]:
    pairs = zip(command[1:], command[1 + distance :], strict=False)
    return _integers(tuple(word.removeprefix("#") for before, word in pairs if before.upper() == token))


def _races_with_expiry(name: str, command: Command) -> bool:
    # A producer's message is forgotten, in the background, once its entry's ID is old.
    if name == "xidmprecord":
        return re.fullmatch(r"[ +]*\d{1,12}(-\d+)?", command[-1]) is not None
    if name == "xadd" and any(word.upper().startswith("IDMP") for word in command):
        return any(re.fullmatch(r"\d{1,12}-\*", word) for word in command)
    lifetimes = [
        count * unit for token, unit in _RELATIVE_TOKENS.items() for count in _integers_after(token, command)
    ]
    if name in _RELATIVE_COMMANDS:
        lifetimes += [count * _RELATIVE_COMMANDS[name] for count in _integers(command[2:3])]
    refused_from = 2**48 if name.startswith("h") else 2**63 - 2**40
    return any(0 < life < refused_from and life // 1000 % 1000 != LIFETIME_REMAINDER for life in lifetimes)


def blocks(name: str, command: Command) -> bool:
    """Whether the command may wait for more than a millisecond."""
    if name in ("xread", "xreadgroup"):
        return any(wait == 0 or 1 < wait < 2**63 - 2**40 for wait in _integers_after("BLOCK", command))
    if name not in TIMEOUT_POSITIONS or len(command) == 1:
        return False
    timeout = command[TIMEOUT_POSITIONS[name]]
    try:
        return timeout != "0.001" and -0.001 < float(timeout) < 1e16
    except ValueError:
        return "0x" in timeout.lower()


def _races_with_idle_time(name: str, command: Command) -> bool:
    if not name.startswith("x"):
        return False
    times = _integers_after("IDLE", command) + _integers_after("CLAIM", command)
    if name in ("xclaim", "xautoclaim"):
        times += _integers(command[4:5])
    return any(0 < time < 2**53 and time % IDLE_STEP for time in times)


def _is_huge(name: str, command: Command) -> bool:
    match name:
        case "setrange":
            return any(_LONGEST_STRING < offset <= 2**29 for offset in _integers(command[2:3]))
        case "setbit":
            return any(_LONGEST_STRING * 8 < offset < 2**32 for offset in _integers(command[2:3]))
        case "bitfield":
            offsets = _integers_after("SET", command, 2) + _integers_after("INCRBY", command, 2)
            return any(_LONGEST_STRING < offset < 2**32 for offset in offsets)
        case "srandmember" | "hrandfield" | "zrandmember":
            return any(-(2**63) < count < -_LONGEST_REPLY for count in _integers(command[2:3]))
        case "argetrange":
            ends = _integers(command[2:4])
            return len(ends) == 2 and _LONGEST_REPLY < abs(ends[0] - ends[1]) < 1_000_000
    return False


def _has_no_right_answer(name: str, command: Command) -> bool:
    if name == "function" and command[1].upper() == "LIST":
        # Redis quotes an unknown argument with its line breaks, which breaks the protocol.
        return any("\n" in word for word in command)
    if name == "xautoclaim":
        # Redis allocates room for the whole count, which works or not as the machine's memory allows.
        return any(2**24 < count < 2**59 for count in _integers_after("COUNT", command))
    if name == "lset":
        # Redis cuts the index to 32 bits, and overwrites whatever element that names.
        return any(2**31 < abs(index) <= 2**63 for index in _integers(command[2:3]))
    if name not in ("set", "sort"):
        return False
    words = [word.upper() for word in command]
    if name == "sort":
        # Elements whose text weights tie would be stored in any order.
        return {"BY", "ALPHA", "STORE"} <= set(words)
    # Redis replies twice to this: with the old value, and then with an error.
    digests = [word for before, word in pairwise(words) if before in ("IFDEQ", "IFDNE")]
    return "GET" in words and any(len(digest) != 16 for digest in digests)
