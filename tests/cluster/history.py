"""Recording which nodes accept writes, and when."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import NamedTuple

from tests.cluster.support import Node
from tests.server.support import eventually
from tests.support.resp import Connection

KEY = "{b}counter"
"""It lies in slot 3300, which is the first primary's."""


class Write(NamedTuple):
    sent: float
    answered: float
    value: int
    is_confirmed: bool
    """`WAIT` said that every replica has it."""


class Threads(ExitStack):
    """Runs steps over and over until it is closed, and then raises what any of them raised."""

    def __init__(self) -> None:
        super().__init__()
        self.has_ended = threading.Event()

    def repeat(self, step: Callable[[], object]) -> None:
        failures: list[BaseException] = []

        def run() -> None:
            try:
                while not self.has_ended.wait(0.001):
                    step()
            except Exception as failure:
                failures.append(failure)

        def end() -> None:
            self.has_ended.set()
            thread.join()
            if failures:
                raise failures[0]

        thread = threading.Thread(target=run)
        thread.start()
        self.callback(end)


class History(Threads):
    """Keeps trying to write one key on each of the nodes, whatever they answer."""

    def __init__(self, nodes: list[Node]) -> None:
        super().__init__()
        self.writes: dict[Node, list[Write]] = {node: [] for node in nodes}
        for node in nodes:
            # A plain command and a script take different paths through the node.
            self.repeat(lambda node=node: self._write(node, 0, "INCR", KEY))
            script = ("EVAL", "return redis.call('INCR', KEYS[1])", 1, KEY)
            self.repeat(lambda node=node, script=script: self._write(node, len(nodes) - 1, *script))

    def _write(self, node: Node, replicas: int, *command: str | int) -> None:
        with suppress(OSError), Connection(node.port, timeout=1, host=node.host) as connection:
            while not self.has_ended.wait(0.002):
                sent = time.monotonic()
                kind, value = connection.call(*command)
                if kind == ":":
                    write = Write(sent, time.monotonic(), value, False)
                    try:
                        is_confirmed = replicas > 0 and connection.call("WAIT", replicas, 100) == (
                            ":",
                            replicas,
                        )
                        write = write._replace(is_confirmed=is_confirmed)
                    finally:
                        self.writes[node].append(write)

    def await_writes(self, *nodes: Node) -> Node:
        """Waits until one of the nodes has accepted some more, and returns it."""
        before = {node: len(self.writes[node]) for node in nodes}

        def active() -> list[Node]:
            return [node for node in nodes if len(self.writes[node]) > before[node] + 20]

        eventually(active)
        return active()[0]

    def check_succession(self, old: Node, new: Node) -> None:
        check_succession(self.writes[old], self.writes[new])
        assert [node for node, writes in self.writes.items() if writes and node not in (old, new)] == []

    def values(self) -> list[int]:
        return sorted(write.value for writes in self.writes.values() for write in writes)


def check_succession(old: list[Write], new: list[Write]) -> None:
    """The old node took no write that was sent after the new one's first, and no confirmed one is lost."""
    assert max(write.sent for write in old) < min(write.answered for write in new), "two nodes took writes"
    confirmed = max((write.value for write in old if write.is_confirmed), default=0)
    assert confirmed < min(write.value for write in new), "a confirmed write is lost"
