"""`Pipeline`: redis-py's, with native queueing and execution."""

from __future__ import annotations

from typing import Any

import redis.client

from kermes import _native
from kermes._connection import borrow
from kermes._queue import Queue


class Pipeline(Queue, redis.client.Pipeline):
    """What `Redis.pipeline` returns."""

    transaction: Any

    def execute(self, raise_on_error: bool = True) -> list[Any]:
        """Runs the queued commands and returns their replies."""
        if self._is_all_native():
            if self._needs_loan():
                borrow(self)
            replies = self._replies(bool(self.transaction or self.explicit_transaction), raise_on_error)
            if replies is not None:
                return replies
        return super().execute(raise_on_error)


_native.add_methods(Pipeline, "queue")
