"""The server on a real disk that stops taking writes, and its offline check."""

from __future__ import annotations

import resource
import subprocess
import time
from pathlib import Path

import pytest

from tests.support.resp import plain
from tests.support.servers import kermes_binary, start_kermes


@pytest.mark.parametrize("size", [100, 300_000])
def test_a_log_that_cannot_grow_refuses_writes_until_it_can(size: int) -> None:
    with start_kermes(durable=True) as server, server.connect() as connection:
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1 << 20, resource.RLIM_INFINITY))
        written = 0
        while (reply := plain(connection.call("SET", written, "x" * size))) == "OK":
            written += 1
        assert reply.startswith("MISCONF")
        assert "File too large" in reply
        assert plain(connection.call("DBSIZE")) == written > 0
        assert plain(connection.call("GET", 0)) == "x" * size

        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        give_up = time.monotonic() + 60
        while plain(connection.call("SET", written, "x" * size)) != "OK":
            assert time.monotonic() < give_up
            time.sleep(0.01)
        server.stop(kill=True)
        server.start()
        with server.connect() as reopened:
            assert plain(reopened.call("DBSIZE")) == written + 1


def test_the_offline_check_reports_damage_and_salvages_only_when_asked(tmp_path: Path) -> None:
    with start_kermes(durable=True) as server:
        with server.connect() as connection:
            connection.pipeline([("SET", "kept", 1), ("SET", "spoilt", 2), ("SET", "later", 3)])

        def check(*flags: str | Path) -> tuple[int, str]:
            command = [kermes_binary(), "--check", server.directory, *flags]
            ended = subprocess.run(command, capture_output=True, text=True, check=False)
            return ended.returncode, ended.stdout + ended.stderr

        assert f"in use by process {server.process.pid}" in check()[1]
        server.stop()
        assert check() == (0, "The store is sound: 3 keys, after 3 logged transactions.\n")
        [log] = server.directory.glob("*.log")
        log.write_bytes(log.read_bytes().replace(b"spoilt", b"SPOILT"))
        status, output = check()
        assert status != 0
        assert f"{log} is damaged at offset 85" in output
        with pytest.raises(RuntimeError, match="damaged at offset 85"):
            server.start()
        assert check("--salvage", tmp_path / "new")[0] == 0
        server.directory = tmp_path / "new"
        assert check() == (0, "The store is sound: 1 keys, after 0 logged transactions.\n")
