"""The fixtures `kermes_store`, `kermes_client` and the rest come from the package's own plugin."""

import subprocess
import sys
import textwrap
import time
from collections.abc import Callable
from typing import Any

import pytest

import kermes


@pytest.fixture
def r(kermes_client: kermes.Redis) -> kermes.Redis:
    return kermes_client


def python(*arguments: Any, **options: Any) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False, **options)


def output_of(program: str, *before: str, **options: Any) -> str:
    """Runs a program in a new interpreter, where it must succeed and print no warning."""
    result = python(*before, "-c", textwrap.dedent(program), **options)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.strip()


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.002)


def blocked_clients(store: kermes.Store) -> int:
    return sum("b" in client["flags"] for client in kermes.Redis(store=store).client_list())
