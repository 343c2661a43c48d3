"""PHP-FPM with preloading, whose workers share one store."""

import http.client
import itertools
import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from threading import Event

import pytest

from tests.c.support import install
from tests.php.support import PROGRAMS, SOCIAL, Visitor, serving_fpm

pytestmark = pytest.mark.outside


@pytest.fixture(scope="module")
def prefix(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return install(tmp_path_factory.mktemp("prefix"))


def test_a_request_that_dies_leaves_no_transaction_or_watch(prefix: Path, tmp_path: Path) -> None:
    with serving_fpm(tmp_path, PROGRAMS / "dying.php", prefix, workers=1) as (port, _):
        visitor = Visitor(port)
        assert visitor.request() == (200, "[1,0]")
        assert visitor.request("die")[0] == 500
        assert visitor.request() == (200, "[2,0]")


def test_no_acknowledged_post_is_lost_while_workers_are_recycled_and_killed(
    prefix: Path, tmp_path: Path
) -> None:
    site, data = SOCIAL / "public/index.php", tmp_path / "data"
    acknowledged: list[str] = []
    stop, generator = Event(), random.Random(1)

    def write(visitor: Visitor, name: str) -> None:
        for number in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
            with suppress(http.client.IncompleteRead):
                if visitor.request(action="post", text=f"{name} {number}")[0] == 303:
                    acknowledged.append(f"{name} {number}")

    with (
        serving_fpm(tmp_path, site, prefix, requests=25, KERMES_PATH=data) as (port, master),
        ThreadPoolExecutor() as pool,
    ):
        writers = [
            pool.submit(write, Visitor(port).register(name), name) for name in ("ann", "bob", "cat", "dan")
        ]
        try:
            for _ in range(8):
                goal, deadline = len(acknowledged) + 40, time.monotonic() + 60
                while len(acknowledged) < goal:
                    assert time.monotonic() < deadline, (tmp_path / "nginx.log").read_text()[-2000:]
                    time.sleep(0.01)
                # Three of the four, so that the store's owner is usually among them.
                workers = Path(f"/proc/{master}/task/{master}/children").read_text().split()
                for worker in generator.sample(workers, len(workers))[:3]:
                    with suppress(ProcessLookupError):
                        os.kill(int(worker), signal.SIGKILL)
        finally:
            stop.set()
        for writer in writers:
            writer.result()

    with serving_fpm(tmp_path, site, prefix, KERMES_PATH=data) as (port, _):
        # A repeated ID would have overwritten a post.
        texts = [text for _, text in Visitor(port).read("everyone")]
    assert set(acknowledged) <= set(texts)
    assert len(set(texts)) == len(texts)
