"""Values for arguments, chosen by their names so that most commands succeed and meet each other's data."""

# ruff: noqa: SIM905 (a pool reads best as one string of words)

from __future__ import annotations

from collections.abc import Callable, Collection
from random import Random

from tests.differential.grammar import TYPE_GROUPS, Command
from tests.differential.hazards import IDLE_STEP, LIFETIME_REMAINDER

FAR_FUTURE = 7_258_118_400
"""The year 2200. No generated lifetime reaches it, so later deadlines were absolute and must be exact."""

INTEGER_EDGES = [
    *map(str, (0, 1, -1, 2, 3, -2, 16, 255, 65536, 2**48 - 1, 2**48, 2**53, 2**62, 2**63 // 1000, 2**29)),
    *(str(sign * 2**bits + step) for sign in (1, -1) for bits in (31, 32, 63) for step in (-1, 0, 1)),
    *map(str, (2**64 - 2, 2**64 - 1, 2**64)),
    *("", " 1", "1 ", "+1", "01", "-0", "1.0", "1e3", "x", "-"),
]
FLOAT_EDGES = [
    *"inf -inf +inf Infinity nan -0 0.0 .5 5. +1.5 1e 0x10 1e17 1e19 1e-7 1e308 -1e308".split(),
    *"1e400 1e-400 5e-324".split(),
    *("9007199254740993", "0.30000000000000004", "12345.678912345", "", " 1", "1 ", "(", "(1", "x"),
]
TEXT_EDGES = [*"* - + $ > ( [ 0-0 0 a A é".split(), "", " ", "a b", "a\r\nb", "\udcff\udcfe"]
EDGES = INTEGER_EDGES + FLOAT_EDGES + TEXT_EDGES

_WORDS = [*"aabbccdeA", "ab", "1", "2", "10", "-3", "1.5", "", "n\0l", "\udcff"]
_NUMBERS = [*"11223450", "-1", "10", "40000", "5000000000", str(2**63 - 1), str(-(2**63))]
_TEXTS = [
    "hello",
    "hello world",
    "yellow",
    "7",
    "42",
    "-5",
    "3.25",
    "007",
    "\0\0",
    "\udcff\udcf0\0",
    "x" * 44,
]
_PATTERNS = r"* * a* *1 ? [a-c] [^a]* *l* m1? \a [ ** *[12] c? A*".split()
_EXPRESSIONS = r"a ^a b$ l+ [a-c] ^[0-9]+$ (a|b) . he.*o a{2} \d \w+ [[:alpha:]] ( [ a** ^$".split()
_SCORES = "0 1 1 2 2 3 5 -1 10 1.5 -2.5 0.1 0.2 100 1e10 inf -inf".split()
_INDEXES = "0 0 1 2 3 5 -1 -1 -2 -3 -5 10 -10 100 -100".split()
_ARRAY_INDEXES = [*"0011223456789", "15", "100", "4095", "4096", "4097", "9000", str(2**32), str(2**40)]
# The XXH3 digests of "a" and "v".
_DIGESTS = [
    "e6c632b61e964e1f",
    "E6C632B61E964E1F",
    "f7042be43fb80714",
    "0000000000000000",
    "e6c632b6",
    "z" * 16,
]
_PLACES = [(13.36, 38.11), (13.36, 38.11), (179.9, 0.0), (0.0, 84.0), (-0.01, -0.01)]
# Each side of the limits of Redis's packed forms, and sizes that take several chunks.
_LARGE_SIZES = [5, 64, 99, 101, 127, 128, 129, 130, 300, 511, 512, 513, 1100, 2500]
_SORTABLE = ("list", "set", "sorted-set")

Tokens = Collection[str]


class Values:
    """The values of one sequence, which has a few keys of `groups` and one style of element."""

    def __init__(self, random: Random, groups: list[str]) -> None:
        self.random = random
        self.groups = groups
        self.size = random.choice(_LARGE_SIZES) if random.random() < 0.25 else 0
        self._numeric = random.random() < 0.4
        self._place = random.choice(_PLACES)
        # A stream whose last ID is in the future makes IDs without looking at the clock.
        self._first_id = random.choice([0, FAR_FUTURE * 1000])
        self._ids_made = 0

    def pick(self, command: str, group: str, name: str, kind: str, tokens: Tokens) -> str:
        """A value for the argument `name`, in a command that is written with these option tokens."""
        if kind == "key" and command.startswith("sort"):
            return self.key(next((one for one in self.groups if one in _SORTABLE), group))
        if kind == "key":
            return self.key("lex" if "lex" in command or "BYLEX" in tokens else group)
        if self.random.random() < 0.04:
            return self.one_of({"integer": INTEGER_EDGES, "double": FLOAT_EDGES}.get(kind, EDGES))
        if command in ("zrange", "zrangestore") and name in ("start", "stop", "min", "max"):
            low = (name in ("start", "min")) != ("REV" in tokens)
            if "BYSCORE" in tokens:
                return self.score_bound(low)
            return self.lex_bound(low) if "BYLEX" in tokens else self.index()
        if name == "threshold":
            return self.stream_id() if "MINID" in tokens else self.count()
        if name in ("min", "max"):
            return self.lex_bound(name == "min") if "lex" in command else self.score_bound(name == "min")
        for label in (f"{command} {name}", f"{group} {name}", name, kind):
            if label in _SOURCES:
                source = _SOURCES[label]
                return source(self) if callable(source) else self.one_of(source)
        return self.element()

    def one_of(self, choices: list[str]) -> str:
        return choices[int(self.random.random() * len(choices))]

    def key(self, group: str) -> str:
        roll = self.random.random()
        if roll < 0.04:
            group = self.one_of([*TYPE_GROUPS, "missing"])
        elif roll < 0.12 or group not in (*TYPE_GROUPS, "lex"):
            group = self.one_of(self.groups)
        return group + self.random.choice("1111112223")

    def element(self) -> str:
        if self.size and self.random.random() < 0.5:
            if self.random.random() < 0.06:
                return "L" * self.random.choice([64, 65, 300, 9000])
            return self._numbered(self.random.randrange(self.size + 3))
        return self.one_of(_NUMBERS if self._numeric and self.random.random() < 0.95 else _WORDS)

    def _numbered(self, number: int) -> str:
        return str(number) if self._numeric else f"m{number}"

    def value(self) -> str:
        return (
            self.one_of(_TEXTS) if self.random.random() < (0.1 if self._numeric else 0.5) else self.element()
        )

    def index(self) -> str:
        if self.size and self.random.random() < 0.5:
            return str(self.random.randint(-self.size - 2, self.size + 2))
        return self.one_of(_INDEXES)

    def count(self) -> str:
        if self.size and self.random.random() < 0.3:
            return str(self.random.randint(1, self.size + 2))
        return self.one_of(["0", "1", "1", "1", "2", "2", "3", "3", "5", "10", "100", "-1"])

    def score(self) -> str:
        roll = self.random.random()
        if roll < 0.15:
            return repr(round(self.random.uniform(-10, 1000), self.random.randint(1, 16)))
        return self.index() if roll < 0.4 else self.one_of(_SCORES)

    def score_bound(self, low: bool) -> str:
        if self.random.random() < 0.35:
            return "-inf" if low else "+inf"
        return self.one_of(["", "", "("]) + self.score()

    def lex_bound(self, low: bool) -> str:
        if self.random.random() < 0.4:
            return "-" if low == (self.random.random() < 0.9) else "+"
        return self.one_of(["[", "("]) + self.element()

    def lifetime(self) -> int:
        """In seconds."""
        if self.random.random() < 0.08:
            return self.random.choice([0, -1])
        return self.random.randrange(10**6) * 1000 + LIFETIME_REMAINDER

    def deadline(self) -> int:
        """In milliseconds."""
        if self.random.random() < 0.08:
            return self.random.choice([0, 1000, 10**12])
        return FAR_FUTURE * 1000 + self.random.choice([0, 0, 1, 499, 500, 999, 1000, 1000, 2000])

    def coordinate(self, axis: int) -> str:
        if self.random.random() < 0.03:
            return self.one_of(["180", "-180", "85.05112878", "-85.05112878", "85.06", "181", "0"])
        offset = self.random.uniform(-1, 1) * self.random.choice([0.001, 0.09, 1])
        return f"{self._place[axis] + offset:.6f}"

    def array_index(self) -> str:
        return self.index().lstrip("-") if self.random.random() < 0.4 else self.one_of(_ARRAY_INDEXES)

    def _stream_id(self, number: int) -> str:
        return f"{self._first_id + number // 2}-{number % 2}"

    def new_stream_id(self) -> str:
        self._ids_made += 1
        made = self._stream_id(self._ids_made)
        return made[:-1] + "*" if self.random.random() < 0.1 else made

    def stream_id(self, *specials: str) -> str:
        """Usually an ID that this sequence has used, and half of the time one of `specials`."""
        if specials and self.random.random() < 0.5:
            return self.random.choice(specials)
        roll = self.random.random()
        if roll < 0.04:
            return self.one_of(["0", "0-0", "0-1", f"{2**64 - 1}-{2**64 - 1}", f"5-{2**64 - 1}", "1-", "1-*"])
        among = min(self._ids_made, 8) if roll < 0.5 else self._ids_made
        made = self._stream_id(self.random.randint(0, among + 1))
        return made[:-2] if roll > 0.9 else made

    def stream_bound(self, end: str) -> str:
        return "(" + self.stream_id() if self.random.random() < 0.15 else self.stream_id(end)

    def fill(self, group: str, key: str, large: bool) -> list[Command]:
        """Commands that put some elements, or with `large` this sequence's size of them, into a key."""
        if large and self.size:
            elements = [self._numbered(number) for number in range(self.size)]
            self.random.shuffle(elements)
        else:
            elements = [self.element() for _ in range(self.random.randint(1, 7))]

        def each(*before: Callable[[], str]) -> list[str]:
            return [word for element in elements for word in (*(make() for make in before), element)]

        match group:
            case "string" | "bitmap":
                return [("SET", key, "".join(elements)[:1500] if large else self.value())]
            case "list" | "set" | "hyperloglog":
                return [({"list": "RPUSH", "set": "SADD", "hyperloglog": "PFADD"}[group], key, *elements)]
            case "hash":
                return [("HSET", key, *(word for field in elements for word in (field, self.value())))]
            case "sorted-set" | "lex":
                return [("ZADD", key, *each(self.score if group == "sorted-set" else lambda: "0"))]
            case "geo":
                return [("GEOADD", key, *each(lambda: self.coordinate(0), lambda: self.coordinate(1)))]
            case "array" if self.random.random() < 0.5:
                return [("ARMSET", key, *each(self.array_index))]
            case "array":
                return [("ARINSERT", key, *elements)]
        entries = [("XADD", key, self.new_stream_id(), "f", element) for element in elements[:310]]
        read = ("XREADGROUP", "GROUP", "g1", "c1", "COUNT", self.count(), "STREAMS", key, ">")
        return [*entries, ("XGROUP", "CREATE", key, "g1", "0"), read]


_Source = list[str] | Callable[[Values], str]

# A label is "COMMAND ARGUMENT", "GROUP ARGUMENT", an argument's name or its type; the first that exists wins.
_LABELS: dict[str, _Source] = {
    "integer, count, limit": Values.count,
    "double, score, weight, zincrby increment": Values.score,
    "value, ifeq-value, ifne-value": Values.value,
    "start, stop, end, index, rank, lrem count": Values.index,
    "srandmember count, hrandfield count, zrandmember count": Values.index,
    "pattern": _PATTERNS,
    "increment, decrement, increx integer": [*"11257", "-1", "-4", "100", "0", str(2**62), str(-(2**62))],
    "incrbyfloat increment, hincrbyfloat increment, float": "1 0.1 0.2 -1.5 2.5e3 128 1e-5 3.14 -7".split(),
    "lowerbound": ["0", "-5", "1", "-100", "2.5"],
    "upperbound": ["0", "5", "10", "100", "7.5"],
    "ifdeq-digest, ifdne-digest": _DIGESTS,
    "seconds": lambda values: str(values.lifetime()),
    "milliseconds": lambda values: str(values.lifetime() * 1000),
    "unix-time-seconds": lambda values: str(values.deadline() // 1000),
    "unix-time-milliseconds": lambda values: str(values.deadline()),
    "timeout": ["0.001"],
    "stream milliseconds": ["1"],
    "cursor": ["0"],
    "type": "string list hash set zset stream array STRING nothing".split(),
    "destination-db, select index, index1, index2": [*"0000111", "15", "16"],
    "move db": [*"011111", "15", "16"],
    "by-pattern": "nosort string* hash*->a hash1->* string1 *".split(),
    "get-pattern": "# # string* hash*->a hash*-> list* *".split(),
    "offset": [*"0001235", "-1", "20"],
    "setrange offset": [*"0012357", "20", "44", "2000"],
    "bitmap offset": [*"013789", "15", "16", "63", "100", "1000"],
    "bitfield offset, bitfield_ro offset": [*"013789", "15", "63", "100", "#0", "#1", "#3"],
    "encoding": "u1 u4 u8 u8 i8 i8 i5 u16 i16 u32 i32 u63 i63 i64 i64 i1 U8 u64".split(),
    "bitfield value, bitfield increment": [*_NUMBERS, "127", "128", "255", "-128", "-129"],
    "bit, setbit value": ["0", "1"],
    "longitude": lambda values: values.coordinate(0),
    "latitude": lambda values: values.coordinate(1),
    "radius, width, height": "0 1 10 50 100 200 500 5000 20000 100000 1e7".split(),
    "array index, array start, array end": Values.array_index,
    "argrep start": lambda values: values.one_of(["-", "-", "+", values.array_index()]),
    "argrep end": lambda values: values.one_of(["+", "+", "-", values.array_index()]),
    "argrep pattern": _PATTERNS + _EXPRESSIONS,
    "group": ["g1"] * 7 + ["g2"],
    "consumer": ["c1", "c1", "c2", "c3"],
    "pid, iid": ["p", "q", "r"],
    "idmp-duration": ["777", "1777"],
    "min-idle-time, ms": [str(IDLE_STEP * steps) for steps in (0, 0, 0, 0, 1, 2)],
    "xclaim unix-time-milliseconds": [str(10**12), str(10**12 + 1), "0", str(FAR_FUTURE * 1000)],
    "id, lastid, stream-id, max-deleted-id": Values.stream_id,
    "xadd id, last-id": Values.new_stream_id,
    "xread id": lambda values: values.stream_id("0", "0", "$", "+"),
    "xreadgroup id": lambda values: values.stream_id("0", ">") if values.random.random() < 0.5 else ">",
    "stream start": lambda values: values.stream_bound("-"),
    "stream end": lambda values: values.stream_bound("+"),
    "channel, shardchannel": ["c1", "c2", "ca", "d"],
    "library-name, library-name-pattern": ["tested", "other", "t*"],
}
_SOURCES = {label: source for labels, source in _LABELS.items() for label in labels.split(", ")}
