"""A pipelining client that keeps every reply's exact protocol type, which stock clients discard."""

from __future__ import annotations

import io
import select
import socket
from collections.abc import Iterable
from typing import Any

Word = bytes | str | int
Reply = tuple[str, Any]
"""A type byte and its payload: bytes, an integer, a list of replies (flat for a map), or None for a null."""


def encode(command: Iterable[Word]) -> bytes:
    """Text is sent as UTF-8, in which a lone surrogate stands for one raw byte."""
    words = [
        word if isinstance(word, bytes) else str(word).encode(errors="surrogateescape") for word in command
    ]
    return b"*%d\r\n" % len(words) + b"".join([b"$%d\r\n%b\r\n" % (len(word), word) for word in words])


def read_reply(stream: io.BufferedIOBase) -> Reply:
    line = stream.readline()
    if not line.endswith(b"\r\n"):
        raise ConnectionError("the server closed the connection")
    kind, text = chr(line[0]), line[1:-2]
    if kind in "+-,#(_":
        return kind, text
    if kind not in ":$=*%~>":
        raise ConnectionError(f"not a reply: {line!r}")
    number = int(text)
    if kind == ":":
        return kind, number
    if number < 0:
        return kind, None
    if kind in "$=":
        return kind, stream.read(number + 2)[:-2]
    return kind, [read_reply(stream) for _ in range(number * 2 if kind == "%" else number)]


def plain(reply: Reply) -> Any:
    """The reply as Python's text, numbers, lists and dictionaries."""
    kind, value = reply
    if isinstance(value, list):
        items = [plain(item) for item in value]
        return dict(zip(items[::2], items[1::2], strict=True)) if kind == "%" else items
    if kind == "_":
        return None
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else value


class _Duplex(io.RawIOBase):
    """Sends while it waits to read, so that a long pipeline cannot fill both directions and stall."""

    def __init__(self, host: str, port: int, timeout: float) -> None:
        self._socket = socket.create_connection((host, port), timeout)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.setblocking(False)
        self._timeout = timeout
        self._unsent = bytearray()

    def send(self, data: bytes = b"") -> None:
        self._unsent += data
        if self._unsent and select.select([], [self._socket], [], 0)[1]:
            del self._unsent[: self._socket.send(self._unsent)]

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            writers = [self._socket] if self._unsent else []
            readable, writable, _ = select.select([self._socket], writers, [], self._timeout)
            if readable:
                return self._socket.recv_into(buffer)
            if not writable:
                raise TimeoutError(f"no reply in {self._timeout} seconds")
            self.send()

    def close(self) -> None:
        if hasattr(self, "_socket"):
            self._socket.close()
        super().close()


class Connection:
    """One connection to a server on this machine."""

    def __init__(self, port: int, protocol: int = 2, timeout: float = 20, host: str = "127.0.0.1") -> None:
        self.port, self.protocol = port, protocol
        self._duplex = _Duplex(host, port, timeout)
        self.stream = io.BufferedReader(self._duplex, 1 << 16)
        if protocol != 2:
            self.call("HELLO", protocol)

    def send_bytes(self, data: bytes) -> None:
        self._duplex.send(data)

    def send(self, *command: Word) -> None:
        self.send_bytes(encode(command))

    def read(self) -> Reply:
        return read_reply(self.stream)

    def call(self, *command: Word) -> Reply:
        self.send(*command)
        return self.read()

    def pipeline(self, commands: Iterable[Iterable[Word]]) -> list[Reply]:
        frames = [encode(command) for command in commands]
        self.send_bytes(b"".join(frames))
        return [self.read() for _ in frames]

    def close(self) -> None:
        self.stream.close()

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
