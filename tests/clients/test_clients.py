"""Stock clients work unchanged. Each file in `programs` takes a port, checks its replies and prints `done`.

They need `redis-cli`, `redis-benchmark`, a C compiler with hiredis, PHP with phpredis and Predis, Cargo, and
Node with `npm install` run in `programs`, or its packages on `NODE_PATH`.
"""

import subprocess
from pathlib import Path

import pytest
import redis

from tests.server.support import ask
from tests.support.resp import encode
from tests.support.servers import ROOT, Server, find_program

pytestmark = pytest.mark.outside

PROGRAMS = Path(__file__).parent / "programs"


def run(program: str, *arguments: object, given: bytes = b"") -> str:
    command = [str(find_program(program)), *map(str, arguments)]
    result = subprocess.run(command, input=given, capture_output=True, timeout=280, check=False)
    assert result.returncode == 0, (result.stdout + result.stderr).decode()
    return result.stdout.decode()


@pytest.mark.parametrize("protocol", [2, 3])
def test_redis_py(kermes_server: Server, protocol: int) -> None:
    with redis.Redis("127.0.0.1", kermes_server.port, db=2, protocol=protocol, client_name="ann") as client:
        assert client.pipeline().set("n", 1).incr("n").execute() == [True, 2]
        with client.lock("lock", timeout=60), client.pubsub() as subscriber:
            subscriber.subscribe("news")
            assert subscriber.get_message(timeout=30)["type"] == "subscribe"
            client.publish("news", "hello")
            assert subscriber.get_message(timeout=30)["data"] == b"hello"
        assert client.info()["db2"]["keys"] == 1
        assert client.client_info()["name"] == "ann"
        assert client.command()["mset"]["step_count"] == 2
        with pytest.raises(redis.ResponseError, match="WRONGTYPE"):
            client.lpush("n", "x")


@pytest.mark.parametrize(
    "name", ["ioredis.cjs", "node-redis.cjs", "bullmq.cjs", "phpredis.php", "predis.php"]
)
def test_a_scripted_client(kermes_server: Server, name: str) -> None:
    interpreter = "php" if name.endswith(".php") else "node"
    assert run(interpreter, PROGRAMS / name, kermes_server.port) == "done\n"


def test_hiredis(kermes_server: Server, tmp_path: Path) -> None:
    run("cc", "-Wall", "-Werror", PROGRAMS / "hiredis.c", "-lhiredis", "-o", tmp_path / "client")
    assert run(str(tmp_path / "client"), kermes_server.port) == "done\n"


def test_redis_rs(kermes_server: Server) -> None:
    place = ("--manifest-path", PROGRAMS / "redis-rs/Cargo.toml", "--target-dir", ROOT / "target/redis-rs")
    assert run("cargo", "run", "--quiet", "--locked", *place, "--", kermes_server.port) == "done\n"


def test_redis_cli_pipes_scans_and_finds_big_keys(kermes_server: Server) -> None:
    address = ("-h", "127.0.0.1", "-p", kermes_server.port)
    commands = [("SET", f"key:{number}", "v") for number in range(3000)] + [("RPUSH", "long", *range(77))]
    piped = run("redis-cli", *address, "--pipe", given=b"".join(map(encode, commands)))
    assert "errors: 0, replies: 3001" in piped
    assert len(set(run("redis-cli", *address, "--scan", "--pattern", "key:*").split())) == 3000
    assert '"long" has 77 items' in run("redis-cli", *address, "--bigkeys")


def test_redis_benchmark_runs_every_one_of_its_tests(kermes_server: Server) -> None:
    report = run("redis-benchmark", "-h", "127.0.0.1", "-p", kermes_server.port, "-n", 200, "-c", 5, "--csv")
    assert '"XADD"' in report
    with kermes_server.connect() as connection:
        assert ask(connection, "GET", "counter:__rand_int__") == "200"
