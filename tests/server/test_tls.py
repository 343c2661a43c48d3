"""TLS, with certificates that the `openssl` command makes."""

import random
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.server.support import ask, make_certificates, refusal, tls_flags
from tests.support.resp import encode
from tests.support.servers import MEMORY_ONLY, Server, free_port, start_kermes

pytestmark = pytest.mark.outside


@pytest.fixture(scope="module")
def keys(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return make_certificates(tmp_path_factory.mktemp("keys"))


@contextmanager
def serving(keys: Path, *flags: str) -> Iterator[tuple[Server, int]]:
    port = free_port()
    with start_kermes(*tls_flags(keys, port), *flags) as server:
        yield server, port


def connect(keys: Path, port: int, name: str | None) -> ssl.SSLSocket:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(keys / "ca.crt")
    if name:
        context.load_cert_chain(keys / f"{name}.crt", keys / f"{name}.key")
    return context.wrap_socket(socket.create_connection(("127.0.0.1", port), 20), server_hostname="127.0.0.1")


def is_served(keys: Path, port: int, name: str | None) -> bool:
    try:
        with connect(keys, port, name) as connection:
            connection.sendall(b"PING\r\n")
            return connection.recv(7) == b"+PONG\r\n"
    except (ssl.SSLError, ConnectionError):
        return False


@pytest.mark.parametrize("protocol", ["TLSv1.2", "TLSv1.3"])
def test_a_large_value_makes_the_round_trip(keys: Path, protocol: str) -> None:
    value = random.Random(1).randbytes(12 << 20)
    with serving(keys, "--tls-protocols", protocol) as (_, port), connect(keys, port, "client") as connection:
        assert connection.version() == protocol
        connection.sendall(encode(["SET", "k", value]) + b"GET k\r\nQUIT\r\n")
        with connection.makefile("rb") as replies:
            assert replies.read() == b"+OK\r\n$%d\r\n%b\r\n+OK\r\n" % (len(value), value)


@pytest.mark.parametrize(
    ("policy", "served"),
    [("yes", [True, False, False]), ("optional", [True, True, False]), ("no", [True, True, True])],
)
def test_client_certificates_are_checked(keys: Path, policy: str, served: list[bool]) -> None:
    with serving(keys, "--tls-auth-clients", policy) as (_, port):
        assert [is_served(keys, port, name) for name in ("client", None, "stranger")] == served


def test_a_certificate_is_renewed_without_a_restart(keys: Path) -> None:
    with serving(keys) as (server, port), server.connect() as operator:
        certificate = ("CONFIG", "SET", "tls-cert-file", str(keys / "renewed.crt"))
        assert ask(operator, *certificate).startswith("ERR CONFIG SET failed")
        assert ask(operator, *certificate, "tls-key-file", str(keys / "renewed.key")) == "OK"
        with connect(keys, port, "client") as connection:
            assert "renewed" in str(connection.getpeercert())


def test_tls_without_a_certificate_does_not_start() -> None:
    assert "tls-cert-file" in refusal("--port", "0", "--tls-port", str(free_port()), *MEMORY_ONLY)
