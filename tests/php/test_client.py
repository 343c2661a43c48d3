"""`Kermes\\Redis` from the command line."""

import json
import re
from contextlib import nullcontext
from pathlib import Path

import pytest

from tests.c.support import run
from tests.php.support import CLIENT, PROGRAMS, owning, php
from tests.support.servers import ROOT, Server

pytestmark = pytest.mark.outside

LOAD = f"require '{CLIENT}/autoload.php';"


@pytest.mark.parametrize("role", ["owner", "attached"])
def test_phpredis_and_redis_give_the_same_results(redis_server: Server, role: str, tmp_path: Path) -> None:
    with owning(tmp_path) if role == "attached" else nullcontext("") as path:
        report = php(PROGRAMS / "differential.php", redis_server.port, KERMES_PATH=path)
    assert re.fullmatch(r"\d{4} calls\n", report), report


@pytest.mark.parametrize("name", re.findall(r"'([^']+)' => function", (PROGRAMS / "client.php").read_text()))
def test_the_client(name: str, tmp_path: Path) -> None:
    assert php(PROGRAMS / "client.php", name, tmp_path) == "done\n"


def test_a_directory_outlasts_the_process(tmp_path: Path) -> None:
    count = f"{LOAD} echo (new Kermes\\Redis())->incr('runs');"
    assert [php("-r", count, KERMES_PATH=tmp_path) for _ in range(2)] == ["1", "2"]


@pytest.mark.parametrize(
    ("flag", "advice"),
    [("-n", "extension=ffi"), ("-dffi.enable=0", "-d ffi.enable=1"), ("-dffi.enable=1", "set KERMES_LIB")],
)
def test_a_failure_to_load_says_what_to_do(flag: str, advice: str, tmp_path: Path) -> None:
    code = LOAD + "try { new Kermes\\Redis(); } catch (Kermes\\RedisException $e) { echo $e->getMessage(); }"
    assert advice in php(flag, "-r", code, KERMES_LIB=tmp_path / "missing.so")


def test_composer_installs_it_and_the_manuals_program_runs(tmp_path: Path) -> None:
    sources = [{"type": "path", "url": str(ROOT)}, {"packagist.org": False}]
    (tmp_path / "composer.json").write_text(
        json.dumps({"repositories": sources, "require": {"kermes/kermes": "@dev"}})
    )
    run("composer", "install", "--no-interaction", cwd=tmp_path, COMPOSER_ALLOW_SUPERUSER=1)
    program = (ROOT / "docs/php.md").read_text().split("```php\n")[1].split("```")[0]
    (tmp_path / "manual.php").write_text(program.replace("'ffi-c/php/autoload.php'", "'vendor/autoload.php'"))
    assert php(tmp_path / "manual.php") == "hello\n1\n"
