"""The installed C library, from programs outside the checkout."""

import re
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest

from tests.c.support import compile_against, install, run
from tests.support.servers import ROOT

EXAMPLE, CHECKS = ROOT / "ffi-c/examples/threads.c", ROOT / "tests/c/programs/interface.c"
COUNTS = "600 jobs\nred 300\ncrimson 200\nscarlet 100\n"
VERSION = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"]
SANITIZED_C99 = ("-std=c99", "-g", "-fsanitize=address")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return install(tmp_path_factory.mktemp("a prefix"))


@pytest.fixture(scope="module")
def checks(prefix: Path) -> Path:
    return compile_against(prefix, CHECKS, prefix / "checks", *SANITIZED_C99)


@pytest.mark.parametrize("name", re.findall(r"^static void (\w+)\(void\)", CHECKS.read_text(), re.MULTILINE))
def test_under_address_sanitizer(checks: Path, name: str, tmp_path: Path) -> None:
    assert run(checks, name, tmp_path) == f"{VERSION}\n"


def test_the_example_keeps_its_counts_in_a_directory(prefix: Path, tmp_path: Path) -> None:
    program = compile_against(prefix, EXAMPLE, tmp_path / "threads", *SANITIZED_C99)
    assert run(program, tmp_path / "data") == COUNTS
    assert run(program, tmp_path / "data") == "1200 jobs\nred 600\ncrimson 400\nscarlet 200\n"


def test_the_manuals_program_runs(prefix: Path, tmp_path: Path) -> None:
    source = tmp_path / "manual.c"
    source.write_text((ROOT / "docs/c.md").read_text().split("```c\n")[1].split("```")[0])
    assert run(compile_against(prefix, source, tmp_path / "manual", *SANITIZED_C99), cwd=tmp_path) == "2\n"


def test_the_static_library_needs_no_other(prefix: Path, tmp_path: Path) -> None:
    archive = prefix / "lib/libkermes.a"
    run("cc", f"-I{prefix}/include", EXAMPLE, archive, "-lpthread", "-ldl", "-lm", "-o", tmp_path / "threads")
    assert run(tmp_path / "threads") == COUNTS


@pytest.mark.parametrize(
    ("library", "which"), [("libkermes.so", "--dynamic"), ("libkermes.a", "--extern-only")]
)
def test_only_kermes_symbols_are_exported(prefix: Path, library: str, which: str) -> None:
    names = run("nm", which, "--defined-only", "--format=just-symbols", prefix / "lib" / library).split()
    assert "kermes_open" in names
    assert [name for name in names if not name.startswith("kermes_")] == []


@pytest.mark.outside
@pytest.mark.parametrize(("compiler", "name"), [("cc", "threads.c"), ("c++", "threads.cpp")])
def test_pkg_config_builds_the_example(prefix: Path, tmp_path: Path, compiler: str, name: str) -> None:
    flags = shlex.split(
        run("pkg-config", "--cflags", "--libs", "kermes", PKG_CONFIG_PATH=prefix / "lib/pkgconfig")
    )
    shutil.copy(EXAMPLE, tmp_path / name)
    run(
        compiler, "-Wall", "-Wextra", "-pedantic", "-Werror", "-fsanitize=address", name, *flags, cwd=tmp_path
    )
    assert "[libkermes.so.0]" in run("readelf", "--dynamic", tmp_path / "a.out")
    assert run(tmp_path / "a.out", LD_LIBRARY_PATH=prefix / "lib") == COUNTS
