"""A lock and a rate limiter behind four workers."""

import http.client
import os
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.processes.support import running

APPLICATION = """
import kermes
r = kermes.Redis()
def application(_, respond):
    try:
        with r.lock("lock", timeout=60, sleep=0.002):
            turn = int(r.get("turns") or 0) + 1
            r.set("turns", turn)
        requests, _ = r.pipeline().incr("requests").expire("requests", 3600, nx=True).execute()
        answer = f"{turn} {requests <= 10}"
    except RuntimeError as error:
        answer = str(error)
    respond("200 OK", [])
    return [answer.encode()]
"""
REQUESTS = 48


def answers(directory, *options, **environment):
    (directory / "application.py").write_text(APPLICATION)
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def ask(_):
            connection = http.client.HTTPConnection(*listener.getsockname(), timeout=120)
            connection.request("GET", "/")
            return connection.getresponse().read().decode()

        command = [
            "-m",
            "gunicorn",
            "-w4",
            "-t120",
            f"--bind=fd://{listener.fileno()}",
            *options,
            "application",
        ]
        environment = {**os.environ, "HOME": str(directory), **environment}
        with running(*command, cwd=directory, env=environment, pass_fds=[listener.fileno()]) as server:
            try:
                with ThreadPoolExecutor(8) as threads:
                    return list(threads.map(ask, range(REQUESTS)))
            finally:
                server.terminate()
                server.wait(60)


@pytest.mark.parametrize(
    ("options", "path"),
    [(["--preload"], ""), (["--preload"], "data"), ([], "data")],
    ids=["memory", "preload", "path"],
)
def test_recycled_workers_share_a_lock_and_a_rate_limit(tmp_path, options, path):
    replies = [answer.split() for answer in answers(tmp_path, "--max-requests=6", *options, KERMES_PATH=path)]
    assert sorted(int(turn) for turn, _ in replies) == list(range(1, REQUESTS + 1))
    assert sum(is_allowed == "True" for _, is_allowed in replies) == 10


def test_workers_without_preloading_or_a_path_are_told_to_set_one(tmp_path):
    assert all("KERMES_PATH" in answer for answer in answers(tmp_path))
