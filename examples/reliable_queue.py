"""A reliable queue: a job stays on a second list until its worker has finished it."""

import threading

import kermes


class Queue:
    def __init__(self, client: kermes.Redis, name: str) -> None:
        self.client = client
        self.waiting, self.running = f"queue:{name}:waiting", f"queue:{name}:running"

    def add(self, job: str) -> None:
        self.client.lpush(self.waiting, job)

    def take(self) -> str:
        """Waits for a job."""
        return str(self.client.brpoplpush(self.waiting, self.running))

    def finish(self, job: str) -> None:
        self.client.lrem(self.running, 1, job)

    def recover(self) -> int:
        """Puts back the jobs of workers that died."""
        count = 0
        while self.client.lmove(self.running, self.waiting, "LEFT", "RIGHT") is not None:
            count += 1
        return count


def work(queue: Queue, jobs: int) -> None:
    for _ in range(jobs):
        job = queue.take()
        print("done:", job)
        queue.finish(job)


def main() -> None:
    queue = Queue(kermes.Redis(decode_responses=True), "mail")
    queue.add("invoice")
    print("taken and never finished:", queue.take())
    print("recovered:", queue.recover())

    worker = threading.Thread(target=work, args=(queue, 2))
    worker.start()
    queue.add("reminder")
    worker.join()
    print("left to recover:", queue.recover())


if __name__ == "__main__":
    main()
