"""The share of a command's instructions that goes to features it does not use.

callgrind counts each instruction, and the program's line tables say which source lines it came from, through
every inlined call. An instruction is a feature's if one of those lines names the feature, and so is all that
it calls. One test of flags serves all of them, and is charged to both groups.
"""

from __future__ import annotations

import argparse
import linecache
import re
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benches.instructions import PROGRAM, profiles, total

CORE = "/core/src/"
WORKS = {"RESP|GET key:#": "GET", "RESP|SET key:# 0123456789abcdef": "SET"}
GUARD = r"is_guarded|intersects\(un|Modes::DELIVERY|Modes::LISTENING|needs_locks &&|if needs_locks"
FEATURES = {
    "statistics, ACL checks and tracking": re.compile(
        rf"{GUARD}|Counter::|count_reads|from\(is_hit|\.lap\(|Stopwatch::|is\(shareable|self\.publish\(|Tracking::"
    ),
    "transactions, scripts, messages and eviction": re.compile(
        rf"{GUARD}|LIMITED|NOTIFY|has_news|is\(GATE|may_observe|\.touch\(|\.touches\(|\.notify\("
    ),
}


def source_lines(program: Path, addresses: Iterable[str]) -> dict[str, list[str]]:
    """The text of the engine's lines behind each address, innermost first."""
    command = ["addr2line", "--addresses", "--inlines", "--exe", str(program)]
    lines: dict[str, list[str]] = {}
    for line in subprocess.check_output(command, input="\n".join(addresses), text=True).splitlines():
        if line.startswith("0x"):
            texts = lines[hex(int(line, 16))] = []
        elif found := re.match(rf"(.*{CORE}.*):(\d+)", line):
            texts.append(linecache.getline(found[1], int(found[2])).strip())
    if not any(map(any, lines.values())):
        raise RuntimeError(f"{program} has no line tables: build it as scripts/bench does")
    return lines


class Profile:
    """The program's own functions, each with the cost of its instructions and of the calls that they make."""

    def __init__(self, program: Path, text: str) -> None:
        self.costs: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.call_sites: defaultdict[str, set[str]] = defaultdict(set)
        names, callee = {"ob": "", "fn": ""}, ""
        for line in text.splitlines():
            kind, _, name = line.partition("=")
            if kind in names:
                names[kind] = name
            elif kind == "cfn":
                callee = name
            elif line.startswith("0x") and names["ob"] == str(program.resolve()):
                address, _, cost = line.split()
                self.costs[names["fn"]][address] += int(cost)
                self.call_sites[callee].add(address)
                callee = ""
        self.lines = source_lines(program, {address for costs in self.costs.values() for address in costs})

    def charged_to(self, feature: re.Pattern[str]) -> Counter[str]:
        """Instructions, by the outermost line that names the feature."""
        named = {address: list(filter(feature.search, texts)) for address, texts in self.lines.items()}
        charges: Counter[str] = Counter()
        for function, costs in self.costs.items():
            # A function that only the feature calls has been charged at its calls.
            if (
                not all(named[site] for site in self.call_sites.get(function, ()))
                or function not in self.call_sites
            ):
                for address in filter(named.get, costs):
                    charges[named[address][-1]] += costs[address]
        return charges


def charges(program: Path) -> Iterator[tuple[str, str, dict[str, float]]]:
    """For each work and group of features, the percent of the work's instructions that each line takes."""
    options = ["--dump-instr=yes", "--compress-strings=no", "--compress-pos=no"]
    for work, _, text in profiles(program, [], *options):
        if work in WORKS:
            profile, whole = Profile(program, text), total(text)
            for features, pattern in FEATURES.items():
                lines = profile.charged_to(pattern).most_common()
                yield WORKS[work], features, {line: cost * 100 / whole for line, cost in lines}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=PROGRAM)
    for work, features, lines in charges(parser.parse_args().program):
        print(f"{sum(lines.values()):6.2f}% of {work}: {features}")
        print(*(f"  {percent:6.2f}%  {line}" for line, percent in lines.items()), sep="\n")


if __name__ == "__main__":
    main()
