"""What the tests of replication share: waiting for a replica, reading its data, and a link that fails."""

from __future__ import annotations

import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tests.differential.contents import inspection
from tests.server.support import ask, eventually, info
from tests.support.resp import Word, plain
from tests.support.servers import MEMORY_ONLY, Server, find_program, start_kermes

AT_ONCE = ("--repl-diskless-sync-delay", "0")
# What each server measures for itself, or derives from its own layout.
_LOCAL_STREAM_FIELDS = {"radix-tree-keys", "radix-tree-nodes", "seen-time", "active-time", "iids-duplicates"}


def start(program: str, *flags: str) -> Server:
    """A server in memory: `kermes`, or the outside program of this name."""
    if program == "kermes":
        return start_kermes(*flags)
    return Server(find_program(program), *MEMORY_ONLY, *AT_ONCE, "--repl-diskless-load", "swapdb", *flags)


def of(primary: Server | Relay) -> tuple[str, ...]:
    """The flags of a replica."""
    return ("--replicaof", "127.0.0.1", str(primary.port))


def call(server: Server, *command: Word) -> Any:
    with server.connect() as connection:
        return ask(connection, *command)


def status(server: Server) -> dict[str, str]:
    with server.connect() as connection:
        return info(connection, "replication", "stats")


def resyncs(primary: Server) -> tuple[int, int]:
    """How many were full, and how many partial."""
    figures = status(primary)
    return int(figures["sync_full"]), int(figures["sync_partial_ok"])


def fill(server: Server, count: int, value: str = "value", prefix: str = "key") -> None:
    with server.connect() as connection:
        connection.pipeline(("SET", f"{prefix}:{number}", value) for number in range(count))


def catch_up(primary: Server, *replicas: Server) -> None:
    def has_all(replica: Server) -> bool:
        ours, theirs = status(primary), status(replica)
        assert "fails here" not in theirs.get("master_link_error", ""), theirs["master_link_error"]
        same = all(ours[field] == theirs[field] for field in ("master_replid", "master_repl_offset"))
        is_fed = "state=online" in str(ours)
        return same and is_fed and theirs.get("master_link_status") == "up"

    for replica in replicas:
        eventually(lambda replica=replica: has_all(replica))


def contents(server: Server) -> dict[tuple[str, ...], Any]:
    """Everything that a server holds, in a form that is equal for equal data."""

    def comparable(reply: Any) -> Any:
        if isinstance(reply, dict):
            return {
                name: comparable(value) for name, value in reply.items() if name not in _LOCAL_STREAM_FIELDS
            }
        return [comparable(item) for item in reply] if isinstance(reply, list) else reply

    found, database = {}, ""
    with server.connect(3) as connection:
        reads = [*inspection(connection), ("FUNCTION", "LIST", "WITHCODE")]
        for read, reply in zip(reads, map(plain, connection.pipeline(reads)), strict=True):
            database = read[1] if read[0] == "SELECT" else database
            value = sorted(reply) if read[0] in ("KEYS", "SMEMBERS") else comparable(reply)
            if read[0] == "ZRANGE":
                value = [(member, float(score)) for member, score in reply]
            found[database, *read] = value
    return found


class Relay:
    """Passes connections on to a server, and cuts or damages what comes back."""

    def __init__(self, server: Server) -> None:
        self.allowance: Callable[[], float] = lambda: float("inf")
        """How many bytes the next connection gets before it is cut."""
        self.tamper: Callable[[bytes], bytes] = lambda data: data
        self.connections = 0
        self._target = server.port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self._sockets: list[socket.socket] = []
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                try:
                    far = socket.create_connection(("127.0.0.1", self._target))
                except OSError:
                    near.close()
                    continue
                self._sockets += [near, far]
                self.connections += 1
                for direction in (
                    (near, far, float("inf"), bytes),
                    (far, near, self.allowance(), self.tamper),
                ):
                    threading.Thread(target=self._copy, args=direction, daemon=True).start()

    @staticmethod
    def _copy(
        source: socket.socket, sink: socket.socket, allowance: float, tamper: Callable[[bytes], bytes]
    ) -> None:
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError):
            while allowance > 0 and (data := source.recv(int(min(allowance, 1 << 16)))):
                allowance -= len(data)
                sink.sendall(tamper(data))
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def cut(self) -> None:
        """Ends the connections that there are."""
        for end in list(self._sockets):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def go_down(self) -> None:
        self.allowance = lambda: 0
        self.cut()

    def mend(self) -> None:
        self.allowance, self.tamper = lambda: float("inf"), lambda data: data

    def __enter__(self) -> Relay:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self.cut()
        for end in [self._listener, *self._sockets]:
            end.close()
