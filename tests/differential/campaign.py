"""Running many sequences, shrinking each failure, and keeping one example of each distinct difference."""

from __future__ import annotations

import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Generic, Protocol

from tests.differential.generator import Sequence, Step

_SHRINK_SECONDS = 10
_EXAMPLES_OF_A_KIND = 3


@dataclass(frozen=True)
class Difference(Generic[Step]):
    sequence: Sequence[Step]
    """Ends with the step that showed the difference, if one step did."""
    name: str
    expected: str
    actual: str

    def kind(self) -> tuple[str, ...]:
        """What stays while a failure shrinks: the command, and each side's error or type of reply."""
        return (self.name, *(_gist(side) for side in (self.expected, self.actual)))


def _gist(text: str) -> str:
    return re.sub(r"'.*'|\d+|script: .*", "", text)[:60] if text.startswith(("-", "?")) else text[:1]


@dataclass
class Outcome(Generic[Step]):
    compared: Counter[str] = field(default_factory=Counter)
    """How many replies to each command were compared."""
    refused: Counter[str] = field(default_factory=Counter)
    """How many of those were errors."""
    differences: list[Difference[Step]] = field(default_factory=list)


class Trial(Protocol[Step]):
    """One way to put Kermes beside a reference."""

    def generate(self, seed: str) -> Sequence[Step]: ...

    def run(self, sequence: Sequence[Step]) -> Outcome[Step]: ...

    def simpler(self, step: Step) -> Iterable[Step]: ...

    def show(self, step: Step) -> str: ...


class Campaign(Generic[Step]):
    def __init__(self, trial: Trial[Step]) -> None:
        self._trial = trial
        self._examples: dict[object, Difference[Step]] = {}
        self.sightings: Counter[tuple[str, ...]] = Counter()
        self.compared: Counter[str] = Counter()
        self.refused: Counter[str] = Counter()

    def run(self, seeds: Iterable[str], commands: int) -> Iterator[str]:
        """Yields a report of each new difference, until this many commands have been compared."""
        for seed in seeds:
            outcome = self._trial.run(self._trial.generate(seed))
            self.compared += outcome.compared
            self.refused += outcome.refused
            for difference in outcome.differences:
                self.sightings[difference.kind()] += 1
                if self.sightings[difference.kind()] <= _EXAMPLES_OF_A_KIND:
                    yield from self._report_if_new(self._shrink(difference))
            if self.compared.total() >= commands:
                return

    def _report_if_new(self, difference: Difference[Step]) -> Iterator[str]:
        sequence = difference.sequence
        lines = [self._trial.show(step) for step in sequence.steps]
        # A read that differs has its cause in the step before it; an error speaks for itself.
        refused = difference.expected.startswith("-") or difference.actual.startswith("-")
        cause = [] if refused else re.findall(r"\w+", "".join(lines[-2:-1]))[:1]
        identity = (*difference.kind(), *map(str.lower, cause))
        if self._examples.setdefault(identity, difference) is difference:
            expected, actual = _around_first_difference(difference.expected, difference.actual)
            shown = lines if len(lines) <= 25 else [f"({len(lines) - 25} earlier steps)", *lines[-25:]]
            heading = f"{difference.name} differs (--replay {sequence.seed}, RESP{sequence.protocol})"
            yield "\n    ".join([heading, *shown]) + f"\n  expected {expected}\n  actual   {actual}"

    def _shrink(self, best: Difference[Step]) -> Difference[Step]:
        deadline = time.monotonic() + _SHRINK_SECONDS

        def attempt(steps: list[Step]) -> bool:
            nonlocal best
            if time.monotonic() > deadline:
                return False
            for found in self._trial.run(replace(best.sequence, steps=steps)).differences:
                # The reading of the final contents can add back the steps that were just removed.
                if found.kind() == best.kind() and len(found.sequence.steps) <= len(steps):
                    best = found
                    return True
            return False

        def remove_steps(width: int) -> None:
            for end in range(len(best.sequence.steps) - 1, 0, -width):
                steps = best.sequence.steps
                if end < len(steps):
                    attempt(steps[: max(end - width, 0)] + steps[end:])

        width = len(best.sequence.steps)
        while width > 1:
            width = (width + 1) // 2
            remove_steps(width)
        for place in range(len(best.sequence.steps)):
            while place < len(steps := best.sequence.steps) and any(
                attempt([*steps[:place], simpler, *steps[place + 1 :]])
                for simpler in self._trial.simpler(steps[place])
            ):
                pass
        remove_steps(1)
        attempt(best.sequence.steps[:-1])
        return best


def seeds_from(seed: int) -> Iterator[str]:
    return (f"{seed}.{number}" for number in count())


def _around_first_difference(expected: str, actual: str) -> tuple[str, str]:
    same = next((place for place, (a, b) in enumerate(zip(expected, actual, strict=False)) if a != b), 0)
    start = max(same - 150, 0)
    return (
        "..." * (start > 0) + expected[start : same + 200],
        "..." * (start > 0) + actual[start : same + 200],
    )
