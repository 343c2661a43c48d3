"""Starting Kermes and Redis on loopback, each with its own port and scratch directory.

`KERMES_SERVER` names the Kermes binary, and Redis comes from `PATH`. `KERMES_TEST_PORTS=7000-7099` keeps the
servers within a range of ports; otherwise the system chooses.
"""

from __future__ import annotations

import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tests.support.resp import Connection, plain

ROOT = Path(__file__).resolve().parents[2]
MEMORY_ONLY = ("--save", "", "--appendonly", "no")


def find_program(name: str) -> Path:
    found = shutil.which(name)
    if found is None:
        raise FileNotFoundError(f"{name} is not on PATH; the README says how to install the outside programs")
    return Path(found)


def kermes_binary() -> Path:
    binary = Path(os.environ.get("KERMES_SERVER", ROOT / "target/debug/kermes-server"))
    if not binary.is_file():
        raise FileNotFoundError(f"{binary} is missing: run `cargo build`, or set KERMES_SERVER")
    return binary


_recent_ports: deque[int] = deque(maxlen=32)
"""These may not have been bound yet."""


def free_port() -> int:
    first, _, last = os.environ.get("KERMES_TEST_PORTS", "0").partition("-")
    ports = range(int(first), int(last or first) + 1)
    shuffled = random.SystemRandom().sample(ports, len(ports))
    for port in sorted(shuffled, key=lambda port: port in _recent_ports):
        with socket.socket() as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
            _recent_ports.append(probe.getsockname()[1])
            return _recent_ports[-1]
    raise OSError("every port of KERMES_TEST_PORTS is in use")


class Server:
    """A running server that takes redis-server's flags. Closing it kills it and removes its directory."""

    host = "127.0.0.1"
    launcher: tuple[str, ...] = ()
    """A command that runs the server's, such as one that enters a network namespace."""

    def __init__(self, binary: Path, *flags: str, file: Path | None = None) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="kermes-test-")
        self._log = Path(self._scratch.name, "output")
        self.directory = Path(self._scratch.name, "data")
        self.directory.mkdir()
        self.port = free_port()
        place = ("--bind", self.host, "--port", str(self.port), "--dir", str(self.directory))
        self._command = [
            *self.launcher,
            str(binary.absolute()),
            *([str(file)] if file else []),
            *place,
            *flags,
        ]
        self.start()

    def start(self) -> None:
        """Starts the server, after `stop` on the same directory and port, and waits until it answers."""
        # Redis sorts text by the locale.
        environment = {**os.environ, "LC_ALL": "C"}
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                self._command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment
            )
        deadline = time.monotonic() + 60
        while self.is_running() and time.monotonic() < deadline:
            try:
                with self.connect() as connection:
                    if not plain(connection.call("PING")).startswith("LOADING"):
                        return
            except OSError:
                pass
            time.sleep(0.005)
        self.stop(kill=True)
        raise RuntimeError(f"{' '.join(self._command)} did not start:\n{self.output()}")

    def stop(self, *, kill: bool = False) -> None:
        if kill:
            self.process.kill()
        else:
            self.process.terminate()
        self.process.wait(60)

    def is_running(self) -> bool:
        return self.process.poll() is None

    def connect(self, protocol: int = 2) -> Connection:
        return Connection(self.port, protocol, host=self.host)

    def output(self) -> str:
        """What the server has printed since it last started."""
        return self._log.read_text(errors="replace")

    def close(self) -> None:
        self.stop(kill=True)
        self._scratch.cleanup()

    def __enter__(self) -> Server:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def suspend(process: subprocess.Popen[Any]) -> None:
    """Returns once all its threads stand still, which is later than the signal's sending."""
    process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, process.pid, os.WSTOPPED)


@contextmanager
def stopped(process: subprocess.Popen[Any]) -> Iterator[None]:
    suspend(process)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def start_kermes(*flags: str, durable: bool = False, file: Path | None = None) -> Server:
    return Server(kermes_binary(), *(() if durable else MEMORY_ONLY), *flags, file=file)


def start_redis(*flags: str) -> Server:
    """Redis 8.8, whose replies are the specification."""
    # Redis notices a blocked client's timeout only `hz` times a second.
    server = Server(find_program("redis-server"), *MEMORY_ONLY, "--hz", "500", *flags)
    with server.connect(3) as connection:
        version = plain(connection.call("HELLO"))["version"]
    if not version.startswith("8.8."):
        server.close()
        raise RuntimeError(f"the redis-server on PATH is {version}, and the tests need 8.8")
    return server


def shared_directory() -> Path:
    """The tutorials' programs and the recorded cases, which are kept outside the project."""
    if "KERMES_SHARED" not in os.environ:
        raise FileNotFoundError("set KERMES_SHARED to the directory that holds cases/ and examples/")
    return Path(os.environ["KERMES_SHARED"])
