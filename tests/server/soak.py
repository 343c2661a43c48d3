"""Churns connections, expiry, waiters and subscribers for a long time, and shows whether memory stays flat.

    python -m tests.server.soak --minutes 30 -- --maxmemory 20mb --maxmemory-policy allkeys-lru

It fails if the resident size in the last third is more than a quarter above that in the middle third.
"""

import argparse
import random
import sys
import time

from tests.server.support import info
from tests.support.resp import Word, encode
from tests.support.servers import Server, start_kermes


def visit(server: Server, dice: random.Random) -> None:
    """One short-lived client, which writes and then leaves in the middle of something."""
    name = f"{dice.getrandbits(48):x}"
    commands: list[tuple[Word, ...]] = [("CLIENT", "SETNAME", name), ("PUBLISH", "news", name)]
    for number in range(50):
        key, lifetime = f"{name}:{number}", dice.choice([50, 1000, 10_000])
        commands.append(("SET", key, b"x" * dice.choice([10, 100, 2000]), "PX", lifetime))
    commands += [("HSET", name, "field", "value"), ("PEXPIRE", name, 500), ("EVAL", f"return '{name}'", 0)]
    endings = [
        encode(["BLPOP", f"{name}:queue", 0]),
        encode(["SUBSCRIBE", "news", name]),
        encode(["WATCH", name]) + encode(["MULTI"]) + encode(["GET", name]),
        encode(["SET", name, b"x" * 100_000])[:-9],
        encode(["ECHO", b"x" * 100_000]),
        b"*1\r\nnonsense\r\n",
    ]
    with server.connect(dice.choice([2, 3])) as connection:
        connection.pipeline(commands)
        connection.send_bytes(dice.choice(endings))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument(
        "--pause", type=float, default=0, help="seconds between clients, to spare the machine"
    )
    parser.add_argument("flags", nargs="*", help="for the server")
    options = parser.parse_args()
    dice, sizes = random.Random(1), []
    shown = ("used_memory_rss", "used_memory", "total_connections_received", "expired_keys", "evicted_keys")
    with start_kermes(*options.flags) as server, server.connect() as observer:
        for _ in range(30):
            end = time.monotonic() + options.minutes * 2
            while time.monotonic() < end:
                visit(server, dice)
                time.sleep(options.pause)
            figures = info(observer)
            sizes.append(int(figures["used_memory_rss"]))
            print(*(f"{name}={figures[name]}" for name in shown), flush=True)
    return int(max(sizes[20:]) > 1.25 * max(sizes[10:20]))


if __name__ == "__main__":
    sys.exit(main())
