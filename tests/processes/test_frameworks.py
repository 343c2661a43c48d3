"""Frameworks that start worker processes, unchanged. The `frameworks` extra installs them."""

import os
import socket
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.processes.support import fetch, run, serving
from tests.python.conftest import wait_until

pytestmark = pytest.mark.outside

JOBS = """
    import os, redis
    def count():
        return redis.Redis().incr("n"), os.getpid()
"""
TASKS = """
    import celery, os
    app = celery.Celery("tasks", broker="redis://localhost/0", backend="redis://localhost/1")
    @app.task
    def add(one, other):
        return one + other
    @app.task
    def total(numbers):
        return sum(numbers)
    @app.task
    def parent():
        return os.getppid()
"""
CELERY_WORKER = ["-m", "celery", "-A", "tasks", "worker", "--pool=prefork", "--concurrency=2"]
WEB = """
    import fastapi, os, redis, redis.asyncio
    from fastapi.responses import PlainTextResponse
    app, client = fastapi.FastAPI(default_response_class=PlainTextResponse), redis.asyncio.Redis()
    @app.get("/take")
    async def take():
        # It holds up this worker's loop, so that the other worker has to answer meanwhile.
        return f"{redis.Redis(socket_timeout=None).blpop('jobs')[1].decode()} {os.getpid()}"
    @app.get("/waiters")
    async def waiters():
        return str((await client.info())["blocked_clients"])
    @app.get("/give")
    async def give():
        await client.rpush("jobs", await client.incr("n"))
        return f"{int(await client.get('n'))} {os.getpid()}"
"""


def write(directory, name, module):
    (directory / f"{name}.py").write_text(textwrap.dedent(module))


def with_path(directory, path):
    return {"cwd": directory, "env": {**os.environ, "KERMES_PATH": path}}


def test_rqs_forked_work_horses_share_the_store_in_memory(tmp_path):
    write(tmp_path, "jobs", JOBS)
    program = """
        import os, redis, rq
        queue = rq.Queue(connection=redis.Redis())
        jobs = [queue.enqueue("jobs.count") for _ in range(3)]
        rq.Worker([queue], connection=queue.connection).work(burst=True, logging_level="ERROR")
        counts, processes = zip(*(job.return_value() for job in jobs))
        print(counts, len({os.getpid(), *processes}), queue.connection.get("n"))
    """
    # RQ forks while its own thread listens for commands.
    assert run(tmp_path, program, "-Wignore::DeprecationWarning", "-m", "kermes") == "(1, 2, 3) 4 b'3'"


def test_an_rq_worker_serves_other_programs_through_a_directory(tmp_path):
    write(tmp_path, "jobs", JOBS)
    program = """
        import redis, rq
        job = rq.Queue(connection=redis.Redis()).enqueue("jobs.count")
        print(job.latest_result(timeout=100).return_value[0])
    """
    with serving("-m", "kermes", "-m", "rq.cli", "worker", **with_path(tmp_path, "data")):
        assert [run(tmp_path, program, "-m", "kermes", KERMES_PATH="data") for _ in range(2)] == ["1", "2"]


def test_a_prefork_celery_worker_serves_other_programs_through_a_directory(tmp_path):
    write(tmp_path, "tasks", TASKS)
    program = """
        import celery
        from tasks import add, parent, total
        chord = celery.chord([add.s(number, number) for number in range(10)], total.s())
        print(chord().get(timeout=100), parent.delay().get(timeout=100))
    """
    with serving("-m", "kermes", *CELERY_WORKER, **with_path(tmp_path, "data")) as worker:
        for _ in range(2):
            assert run(tmp_path, program, "-m", "kermes", KERMES_PATH="data") == f"90 {worker.pid}"


def test_a_prefork_celery_worker_that_a_program_starts_shares_its_store_in_memory(tmp_path):
    write(tmp_path, "tasks", TASKS)
    program = f"""
        import subprocess, sys
        from tasks import add, parent
        quiet = dict(stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        with subprocess.Popen([sys.executable, *{CELERY_WORKER}], **quiet) as worker:
            try:
                print((add.s(1, 2) | add.s(10))().get(timeout=100))
                print(parent.delay().get(timeout=100) == worker.pid)
            finally:
                worker.terminate()
    """
    assert run(tmp_path, program, "-m", "kermes") == "13\nTrue"


@pytest.mark.parametrize(
    ("runner", "first_line", "path"),
    [(["-m", "kermes"], "", ""), ([], "import kermes; kermes.install()", "data")],
    ids=["runner", "install"],
)
def test_fastapi_under_uvicorn_with_two_workers(tmp_path, runner, first_line, path):
    write(tmp_path, "web", first_line + textwrap.dedent(WEB))
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as threads:
        port, descriptor = listener.getsockname()[1], listener.fileno()
        command = [
            "-m",
            "uvicorn",
            "web:app",
            "--workers=2",
            "--timeout-worker-healthcheck=120",
            f"--fd={descriptor}",
        ]
        with serving(*runner, *command, pass_fds=[descriptor], **with_path(tmp_path, path)):
            for turn in "12":
                taking = threads.submit(fetch, port, "/take")
                wait_until(lambda: has_waiter(port))
                (given, giver), (taken, taker) = fetch(port, "/give").split(), taking.result(60).split()
                assert (given, taken) == (turn, turn)
                assert giver != taker


def has_waiter(port):
    """The request may reach the worker that is about to be held up."""
    try:
        return fetch(port, "/waiters", timeout=2) == "1"
    except TimeoutError:
        return False
