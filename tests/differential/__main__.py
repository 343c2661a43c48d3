"""The differential tester's command line. It exits with 1 if it finds a difference."""

from __future__ import annotations

import argparse
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from tests.differential.campaign import Campaign, Trial, seeds_from
from tests.differential.grammar import GROUPS
from tests.differential.python_door import PythonTrial, embedded
from tests.differential.trials import RestartTrial, ServerTrial
from tests.support.servers import MEMORY_ONLY, Server, kermes_binary, start_redis


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m tests.differential", description="Compares Kermes with the Redis 8.8 on PATH."
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--count", type=int, default=20_000, help="commands to compare (default: %(default)s)"
    )
    parser.add_argument("--group", action="append", choices=GROUPS, help="may be repeated (default: all)")
    parser.add_argument("--skip", action="append", default=[], metavar="COMMAND", help="leave a command out")
    parser.add_argument(
        "--replay", metavar="SEQUENCE", help="run one reported sequence, given the same options"
    )
    parser.add_argument(
        "--server", type=Path, metavar="BINARY", help="default: $KERMES_SERVER or the debug build"
    )
    parser.add_argument(
        "--flag", action="append", default=[], help="for the server, as in --flag=--threads --flag=1"
    )
    parser.add_argument(
        "--mode",
        choices=("server", "restart", "python"),
        default="server",
        help="the server against Redis; a durable server against itself after a restart; "
        "or kermes.Redis's methods against redis-py's",
    )
    parser.add_argument(
        "--coverage", action="store_true", help="list how often each command ran and was refused"
    )
    return parser.parse_args()


def _trial(options: argparse.Namespace, stack: ExitStack) -> Trial[Any]:
    redis = stack.enter_context(start_redis())
    groups = options.group or list(GROUPS)
    trial: PythonTrial | RestartTrial | ServerTrial
    if options.mode == "python":
        trial = PythonTrial(redis, embedded(), groups)
    else:
        durable = options.mode == "restart"
        flags = [*(() if durable else MEMORY_ONLY), *options.flag]
        subject = stack.enter_context(Server(options.server or kermes_binary(), *flags))
        trial = (RestartTrial if durable else ServerTrial)(redis, subject, groups)
    for name in options.skip:
        del trial.grammar[name.lower()]
    return trial


def main() -> int:
    options = _options()
    started = time.monotonic()
    with ExitStack() as stack:
        campaign = Campaign(_trial(options, stack))
        for report in campaign.run(
            [options.replay] if options.replay else seeds_from(options.seed), options.count
        ):
            print(report, end="\n\n", flush=True)
    if options.coverage:
        for name, count in sorted(campaign.compared.items()):
            print(f"{name:24}{count:8}{campaign.refused[name] / count:6.0%} refused")
    print(
        f"{campaign.compared.total():,} commands of {len(campaign.compared)} kinds "
        f"in {time.monotonic() - started:.0f} s: {campaign.sightings.total()} differences "
        f"of {len(campaign.sightings)} kinds"
    )
    return 1 if campaign.sightings else 0


if __name__ == "__main__":
    sys.exit(main())
