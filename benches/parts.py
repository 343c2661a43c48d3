"""The command line of a suite that is made of parts, each of which yields rows."""

from __future__ import annotations

import argparse
import json
from collections.abc import Callable, Iterator
from pathlib import Path

from benches.server import Row


def run_parts(parser: argparse.ArgumentParser, *parts: Callable[[argparse.Namespace], Iterator[Row]]) -> None:
    by_name = {part.__name__: part for part in parts}
    parser.add_argument("--json", type=Path, help="write the rows to this file too")
    parser.add_argument("--only", nargs="+", choices=by_name, default=list(by_name))
    options = parser.parse_args()
    rows = []
    for result in (result for name in options.only for result in by_name[name](options)):
        print("{work}: {kermes:.3g} {unit}; {peer_name}: {peer:.3g} {unit}".format(**result), flush=True)
        rows.append(result)
    if options.json:
        options.json.write_text(json.dumps(rows, indent=1) + "\n")
