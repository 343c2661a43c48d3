"""Stock Sentinel fails over from a killed primary, and redis-py follows it."""

import itertools
import os
import signal
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.replication.support import call, catch_up, contents, of
from tests.server.support import eventually
from tests.support.servers import ROOT, Server, find_program, free_port, kermes_binary, start_kermes

pytestmark = pytest.mark.outside


def configuration(path: Path, *lines: str) -> Path:
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def role_of(server: Server) -> list[object]:
    """Sentinel disconnects a server's clients when it changes its role."""
    with suppress(ConnectionError):
        return call(server, "ROLE")
    return []


def test_no_write_that_wait_confirmed_is_lost_and_the_old_primary_rejoins(tmp_path: Path) -> None:
    with ExitStack() as stack:
        old = stack.enter_context(start_kermes(durable=True, file=configuration(tmp_path / "old.conf")))
        new = stack.enter_context(
            start_kermes(*of(old), durable=True, file=configuration(tmp_path / "new.conf"))
        )
        catch_up(old, new)
        watch = [f"monitor kermes 127.0.0.1 {old.port} 2", "down-after-milliseconds kermes 2000"]
        lines = [f"sentinel {line}" for line in [*watch, "failover-timeout kermes 5000"]]
        sentinels = [
            stack.enter_context(
                Server(find_program("redis-sentinel"), file=configuration(tmp_path / name, *lines))
            )
            for name in "abc"
        ]
        eventually(lambda: all(len(call(each, "SENTINEL", "SENTINELS", "kermes")) == 2 for each in sentinels))
        group = redis.Sentinel([("127.0.0.1", each.port) for each in sentinels], socket_timeout=10)
        client = group.master_for("kermes", retry=Retry(NoBackoff(), 0), decode_responses=True)
        confirmed, written, stop = [], [], threading.Event()

        def write() -> None:
            for number in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
                try:
                    _, copies = (
                        client.pipeline(transaction=False).sadd("numbers", number).wait(1, 100).execute()
                    )
                    (confirmed if copies else written).append(str(number))
                except redis.RedisError:
                    time.sleep(0.05)

        writer = threading.Thread(target=write)
        writer.start()
        stack.callback(writer.join)
        stack.callback(stop.set)
        eventually(lambda: len(confirmed) > 200)
        old.stop(kill=True)
        eventually(lambda: role_of(new)[:1] == ["master"], seconds=90)
        written.clear()
        eventually(lambda: written)
        assert group.discover_master("kermes") == ("127.0.0.1", new.port)

        old.start()
        eventually(lambda: role_of(old)[3:4] == ["connected"], seconds=90)
        before = len(confirmed)
        eventually(lambda: len(confirmed) > before + 200)
        stop.set()
        writer.join()
        assert set(confirmed) <= client.smembers("numbers")
        catch_up(new, old)
        assert contents(old) == contents(new)
        assert f"replicaof 127.0.0.1 {new.port}" in (tmp_path / "old.conf").read_text()


def are_free(ports: range) -> bool:
    with suppress(OSError), ExitStack() as stack:
        return all(stack.enter_context(socket.create_server(("127.0.0.1", port))) for port in ports)
    return False


def test_one_command_starts_a_group_that_survives_its_primary() -> None:
    first = next(port for port in iter(free_port, None) if are_free(range(port, port + 6)))
    environment = os.environ | {"KERMES_SERVER": str(kermes_binary().absolute())}
    command = [ROOT / "examples/sentinel/start", str(first)]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as demo:
        try:
            lines = list(itertools.islice(demo.stdout, 7))
            assert lines[-1].startswith("Ready")
            group = redis.Sentinel([("127.0.0.1", first + 3)], socket_timeout=10)
            assert group.master_for("kermes").pipeline(transaction=False).set("k", "v").wait(2, 0).execute()
            os.kill(int(lines[0].split()[-1]), signal.SIGKILL)

            def has_moved() -> bool:
                with suppress(redis.ConnectionError):
                    return group.discover_master("kermes")[1] != first
                return False

            eventually(has_moved, seconds=90)
            assert group.master_for("kermes").append("k", "w") == 2
        finally:
            demo.terminate()
    assert not Path(lines[-1].split()[-1]).exists()
