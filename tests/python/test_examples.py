"""The project's examples, and the tutorials' programs under `python -m kermes`."""

import re

import pytest

from tests.python.conftest import python
from tests.support.servers import ROOT, shared_directory

LAST_LINES = {
    "article_store": [
        "created again: False",
        "article: ['Kermes', 'A red dye made from insects.']",
        "length: 28",
        "preview: A red dye",
    ],
    "cache": ["second request: <h1>Welcome</h1>", "(rendering)", "a minute later: <h1>Welcome</h1>"],
    "cart": ["cart: {'tea': 3, 'cup': 1}", "without the cup: {'tea': 3}"],
    "common_friends": ["users 1 and 2 both know: [3, 4]", "user 1 may know, through 2: [5]"],
    "counter": ["after a correction: 9", "reset from: 9", "after one view: 1"],
    "id_generator": ["500 distinct IDs, from 1001 to 1500"],
    "leaderboard": ["top two: [('red', 70), ('green', 50)]", "blue's place: 3"],
    "likes": ["counted: [True, True, False, True]", "user 2 likes it: False", "likes: 2"],
    "lock": [
        "second acquires: False",
        "second acquires after the timeout: True",
        "first releases a lock it has lost: False",
        "second releases: True",
    ],
    "log": ["drained: ['started', 'listening', 'stopped']", "drained again: []"],
    "lottery": ["distinct winners: 4", "tickets left: 96"],
    "rate_limiter": ["five attempts: [True, True, True, False, False]", "a minute later: True"],
    "reliable_queue": ["recovered: 1", "done: invoice", "done: reminder", "left to recover: 0"],
}


@pytest.mark.parametrize("name", LAST_LINES)
def test_an_example_prints_what_it_should(name):
    result = python(ROOT / "examples" / f"{name}.py")
    assert result.stderr == ""
    assert result.stdout.splitlines()[-len(LAST_LINES[name]) :] == LAST_LINES[name]


def test_the_tour_runs_every_example():
    result = python(ROOT / "examples/tour.py")
    assert (result.returncode, result.stderr) == (0, "")
    assert sorted(re.findall(r"== examples/(\w+)\.py", result.stdout)) == list(LAST_LINES)


@pytest.mark.outside
@pytest.mark.shared
def test_the_tutorials_programs_run_unchanged():
    directory = shared_directory() / "examples"
    programs = sorted(directory.glob("*/*.py"))
    assert len(programs) == 20
    expected, actual = {}, {}
    for program in programs:
        result = python("-m", "kermes", program.relative_to(directory), cwd=directory)
        failure = program.with_suffix(".stderr")
        error = failure.read_text().strip() if failure.exists() else ""
        expected[program] = (_timeless(program.with_suffix(".stdout").read_text()), error, bool(error))
        last_line = result.stderr.strip().rpartition("\n")[2].partition(". Did you")[0]
        actual[program] = (_timeless(result.stdout), last_line, bool(result.returncode))
    assert actual == expected


def _timeless(output: str) -> str:
    return re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)?", "TIME", output)
