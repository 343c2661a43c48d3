"""What the tests of the server share."""

import subprocess
import time
from collections.abc import Callable
from typing import Any

from tests.support.resp import Connection, Word, plain
from tests.support.servers import kermes_binary


def ask(connection: Connection, *command: Word) -> Any:
    return plain(connection.call(*command))


def info(connection: Connection, *sections: str) -> dict[str, str]:
    lines = ask(connection, "INFO", *sections).splitlines()
    return dict(line.split(":", 1) for line in lines if ":" in line)


def clients(connection: Connection, *options: Word) -> list[dict[str, str]]:
    lines = ask(connection, "CLIENT", "LIST", *options).splitlines()
    return [dict(field.split("=", 1) for field in line.split()) for line in lines]


def eventually(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)


def wait_for_blocked(connection: Connection, count: int) -> None:
    eventually(lambda: info(connection, "clients")["blocked_clients"] == str(count))


def is_closed(connection: Connection) -> bool:
    """Waits for the server to close the connection, and fails if it sends anything first."""
    try:
        return connection.stream.read(1) == b""
    except ConnectionError:
        return True


def refusal(*arguments: str) -> str:
    """What a server that must not start says."""
    result = subprocess.run(
        [kermes_binary(), *arguments], capture_output=True, text=True, timeout=30, check=False
    )
    assert result.returncode == 1
    return result.stderr
