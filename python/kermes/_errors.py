"""What a client raises when the process that owns its store fails."""

from __future__ import annotations

import redis
from redis._parsers import BaseParser


class UnknownOutcomeError(redis.ResponseError):
    """The owner was lost during a command, which was applied once or not at all. It is not retried."""


class OwnerTimeoutError(redis.ResponseError, redis.TimeoutError):
    """The owner has stopped without exiting. The command was not applied."""


BaseParser.EXCEPTION_CLASSES.update(
    DISCONNECTED=redis.ConnectionError, INDOUBT=UnknownOutcomeError, OWNERTIMEOUT=OwnerTimeoutError
)
