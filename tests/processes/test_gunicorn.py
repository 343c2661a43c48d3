"""A lock and a rate limiter behind four workers."""

import os
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.processes.support import fetch, serving
from tests.support.servers import shared_directory

REDIS_PY = """
import kermes
r = kermes.Redis()
def set_up():
    pass
def lock():
    return r.lock("lock", timeout=60, sleep=0.002)
def is_allowed():
    return r.pipeline().incr("requests").expire("requests", 3600, nx=True).execute()[0] <= 10
"""
TUTORIALS = """
import contextlib, kermes, runpy, time
kermes.install()
locking, limiting = (runpy.run_path(f"{directory}/{{name}}.py") for name in ("03_lock", "09_limiter"))
r = locking["client"]
limiter = limiting["Limter"](r, "requests")
def set_up():
    limiter.set_max_execute_times(10)
@contextlib.contextmanager
def lock():
    lock = locking["Lock"](r, "lock")
    while not lock.acquire():
        time.sleep(0.002)
    yield
    assert lock.relase()
is_allowed = limiter.still_valid_to_execute
"""
APPLICATION = """
import os, time
def answer(path):
    if path == "/set-up":
        return set_up()
    with lock():
        turn = int(r.get("turns") or 0) + 1
        time.sleep(0.002)
        r.set("turns", turn)
    return f"{turn} {is_allowed()} {os.getpid()}"
def application(request, respond):
    respond("200 OK", [])
    try:
        return [str(answer(request["PATH_INFO"])).encode()]
    except RuntimeError as error:
        return [str(error).encode()]
"""
REQUESTS = 48


def answers(directory, parts, command, path=""):
    (directory / "application.py").write_text(parts + APPLICATION)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port, descriptor = listener.getsockname()[1], listener.fileno()
        words = ["-m", *command.split(), "-w4", "-t120", f"--bind=fd://{descriptor}", "application"]
        environment = {**os.environ, "HOME": str(directory), "KERMES_PATH": path}
        with serving(*words, cwd=directory, env=environment, pass_fds=[descriptor]):
            fetch(port, "/set-up")
            with ThreadPoolExecutor(8) as threads:
                return list(threads.map(fetch, [port] * REQUESTS, ["/"] * REQUESTS))


def check(directory, parts, command, path):
    turns, verdicts, workers = zip(*map(str.split, answers(directory, parts, command, path)), strict=True)
    assert sorted(map(int, turns)) == list(range(1, REQUESTS + 1))
    assert verdicts.count("True") == 10
    assert "--max-requests" not in command or len(set(workers)) > 4


@pytest.mark.parametrize(("command", "path"), [("gunicorn --preload", ""), ("gunicorn", "data")])
def test_recycled_workers_share_a_lock_and_a_rate_limit(tmp_path, command, path):
    check(tmp_path, REDIS_PY, f"{command} --max-requests=6", path)


@pytest.mark.outside
@pytest.mark.shared
@pytest.mark.parametrize("recycling", ["", "--max-requests=6"])
@pytest.mark.parametrize(
    ("command", "path"),
    [
        ("gunicorn", "data"),
        ("gunicorn --preload", "data"),
        ("gunicorn --preload", ""),
        ("kermes -m gunicorn", ""),
    ],
)
def test_the_tutorials_lock_and_rate_limiter_are_correct(tmp_path, command, path, recycling):
    parts = TUTORIALS.format(directory=shared_directory() / "examples/corrected")
    check(tmp_path, parts, f"{command} {recycling}", path)


def test_workers_without_preloading_or_a_path_are_told_to_set_one(tmp_path):
    assert all("KERMES_PATH" in answer for answer in answers(tmp_path, REDIS_PY, "gunicorn"))
