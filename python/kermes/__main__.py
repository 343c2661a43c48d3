"""`python -m kermes`: runs an unchanged redis-py program with no server."""

from __future__ import annotations

import argparse
import runpy
import sys
from pathlib import Path
from types import TracebackType

import kermes
from kermes import _family


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m kermes",
        usage="%(prog)s [-h] [--version] (script | -m module | -c command) [argument ...]",
        description="Runs a Python program in which redis-py reaches embedded stores at local addresses.",
        epilog="environment:\n"
        "  KERMES_PATH           keep the data in this directory, for every process that names it\n"
        "  KERMES_NETWORK_PORTS  local ports where real servers listen, such as 6380,26379",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"kermes {kermes.__version__}")
    parser.add_argument("-m", nargs=argparse.REMAINDER, help="run a module")
    parser.add_argument("-c", nargs=argparse.REMAINDER, help="run the program given as a string")
    parser.add_argument("script", nargs=argparse.REMAINDER, help="run a file, a directory or a zip file")
    return parser


def _run(kind: str, target: str, arguments: list[str]) -> None:
    sys.argv[:] = ["-c" if kind == "-c" else target, *arguments]
    if kind == "-m":
        runpy.run_module(target, run_name="__main__", alter_sys=True)
    elif kind == "-c":
        main = sys.modules["__main__"] = type(sys)("__main__")
        exec(compile(target, "<string>", "exec"), vars(main))
    else:
        if not sys.flags.safe_path:
            sys.path[0] = str(Path(target).resolve().parent)
        runpy.run_path(target, run_name="__main__")


def _without_runner(traceback: TracebackType | None) -> TracebackType | None:
    while traceback and traceback.tb_frame.f_globals.get("__name__") in ("runpy", "kermes.__main__"):
        traceback = traceback.tb_next
    return traceback


def main() -> None:
    parser, words = _parser(), sys.argv[1:]
    # What follows the program's name is the program's own, and must not be parsed.
    kind = words.pop(0) if words and words[0] in ("-m", "-c") else "script"
    if not words or (kind == "script" and words[0].startswith("-")):
        parser.parse_args(words[:1])
        parser.error("name a script, a module or a command")
    if kind == "script" and not Path(words[0]).exists():
        parser.error(f"can't open file {words[0]!r}")
    kermes.install()
    _family.include_subprocesses()
    try:
        _run(kind, words[0], words[1:])
    except Exception as error:
        traceback = _without_runner(error.__traceback__)
        sys.excepthook(type(error), error.with_traceback(traceback), traceback)
        sys.exit(1)


if __name__ == "__main__":
    # The program becomes `__main__`, so the runner has to live under a name of its own.
    from kermes.__main__ import main as run  # noqa: PLW0406

    run()
