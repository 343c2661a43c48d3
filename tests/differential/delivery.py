"""Sending a planned sequence to servers, in pipelines as long as its pauses and waiting clients allow."""

from __future__ import annotations

import time
from contextlib import ExitStack

from tests.differential.probes import Planned
from tests.support.resp import Connection, Reply, encode

_PAUSE_SECONDS = 0.003


def deliver(connections: list[Connection], planned: list[Planned]) -> list[list[Reply]]:
    """Each connection's replies. Those that a lost connection owes have the type `?`."""
    with ExitStack() as stack:
        clients = [_Client(connection, stack) for connection in connections]
        try:
            batch: list[bytes] = []
            for one in planned:
                if not one.waits:
                    batch.append(encode(one.command))
                if one.waits or one.pause:
                    _send_batch(clients, batch)
                for client in clients if one.waits else ():
                    client.start_waiter(encode(one.command))
                if one.pause:
                    time.sleep(_PAUSE_SECONDS)
            _send_batch(clients, batch)
            for client in clients:
                client.finish_waiters()
        except OSError as error:
            lost = ("?", str(error).encode())
            return [
                [reply or lost for reply in one.replies + [None] * len(planned)][: len(planned)]
                for one in clients
            ]
    return [[reply for reply in client.replies if reply] for client in clients]


class _Client:
    def __init__(self, connection: Connection, stack: ExitStack) -> None:
        self.connection = connection
        self.replies: list[Reply | None] = []
        self._stack = stack
        self._waiters: list[tuple[int, Connection, int]] = []

    def start_waiter(self, frame: bytes) -> None:
        waiter = self._stack.enter_context(Connection(self.connection.port, self.connection.protocol))
        # A server runs all that arrives together before it writes, so the ID tells that the command has run.
        waiter.send_bytes(encode(("CLIENT", "ID")) + frame)
        self._waiters.append((len(self.replies), waiter, waiter.read()[1]))
        self.replies.append(None)

    def finish_waiters(self) -> None:
        """Those that nothing has served time out."""
        self.connection.pipeline(("CLIENT", "UNBLOCK", client_id) for _, _, client_id in self._waiters)
        for place, waiter, _ in self._waiters:
            self.replies[place] = waiter.read()


def _send_batch(clients: list[_Client], batch: list[bytes]) -> None:
    for client in clients:
        client.connection.send_bytes(b"".join(batch))
    for client in clients:
        client.replies.extend(client.connection.read() for _ in batch)
    batch.clear()
