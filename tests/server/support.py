"""What the tests of the server share."""

import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tests.support.resp import Connection, Word, plain
from tests.support.servers import find_program, kermes_binary


def ask(connection: Connection, *command: Word) -> Any:
    return plain(connection.call(*command))


def info(connection: Connection, *sections: str) -> dict[str, str]:
    lines = ask(connection, "INFO", *sections).splitlines()
    return dict(line.split(":", 1) for line in lines if ":" in line)


def clients(connection: Connection, *options: Word) -> list[dict[str, str]]:
    lines = ask(connection, "CLIENT", "LIST", *options).splitlines()
    return [dict(field.split("=", 1) for field in line.split()) for line in lines]


def eventually(condition: Callable[[], object], seconds: float = 30) -> None:
    deadline = time.monotonic() + seconds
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


def make_certificates(folder: Path) -> Path:
    """An authority, three certificates that it signed and a stranger's, each with its key."""
    leaf = "-addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1"
    signed = f"{leaf} -CA ca.crt -CAkey ca.key"
    for name, options in {
        "ca": "",
        "server": signed,
        "renewed": signed,
        "client": signed,
        "stranger": leaf,
    }.items():
        command = (
            f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} "
            f"-keyout {name}.key -out {name}.crt {options}"
        )
        subprocess.run(
            [find_program("openssl"), *command.split()], cwd=folder, check=True, capture_output=True
        )
    return folder


def tls_flags(keys: Path, port: int) -> list[str]:
    files = {"--tls-cert-file": "server.crt", "--tls-key-file": "server.key", "--tls-ca-cert-file": "ca.crt"}
    return [
        "--tls-port",
        str(port),
        *(word for flag, name in files.items() for word in (flag, str(keys / name))),
    ]
