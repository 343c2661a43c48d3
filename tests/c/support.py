"""Installing the C library from a build: `target/debug`, or the directory in `KERMES_BUILD`."""

import os
import subprocess
from pathlib import Path

from tests.support.servers import ROOT

BUILD = Path(os.environ.get("KERMES_BUILD", ROOT / "target/debug")).absolute()


def run(*command: object, cwd: Path | None = None, **environment: object) -> str:
    """The output of a command that has to succeed."""
    variables = os.environ | {name: str(value) for name, value in environment.items()}
    words = [str(word) for word in command]
    result = subprocess.run(words, cwd=cwd, env=variables, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def install(prefix: Path, build: Path = BUILD) -> Path:
    run(ROOT / "scripts/install-c", prefix, KERMES_BUILD=build)
    return prefix


def compile_against(prefix: Path, source: Path, program: Path, *flags: object, compiler: str = "cc") -> Path:
    strict = ("-Wall", "-Wextra", "-pedantic", "-Werror", "-pthread")
    library = (f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lkermes")
    run(compiler, *strict, source, *flags, *library, "-o", program)
    return program
