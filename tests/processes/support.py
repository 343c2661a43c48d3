"""Programs that run in processes of their own."""

import http.client
import os
import subprocess
import sys
import textwrap
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from tests.python.conftest import python


def run(directory: Path, program: str, *before: str, **environment: str) -> str:
    """Runs a program from a file, which `spawn` needs. It must succeed and print no error."""
    (directory / "program.py").write_text(textwrap.dedent(program))
    result = python(*before, "program.py", cwd=directory, env=os.environ | environment)
    assert (result.returncode, result.stderr) == (0, ""), result.stderr
    return result.stdout.strip()


@contextmanager
def running(*arguments: Any, **options: Any) -> Iterator[subprocess.Popen[str]]:
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def serving(*arguments: Any, **options: Any) -> Iterator[subprocess.Popen[str]]:
    """For a program that has workers, and ends them when it is asked to stop."""
    with running(*arguments, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            process.wait(60)


def fetch(port: int, path: str, timeout: float = 120) -> str:
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=timeout)) as connection:
        connection.request("GET", path)
        return connection.getresponse().read().decode()


@contextmanager
def owner_of(directory: Path) -> Iterator[subprocess.Popen[str]]:
    """It exits when its input is closed."""
    program = (
        "import kermes, sys; store = kermes.Store(sys.argv[1]); print(store.is_owner, flush=True); input()"
    )
    with running("-c", program, directory, stderr=subprocess.DEVNULL) as process:
        assert process.stdout.readline() == "True\n"
        yield process
