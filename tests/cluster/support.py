"""Starting etcd and clusters of Kermes nodes on this machine, and steering them with stock `redis-cli`."""

from __future__ import annotations

import subprocess
import tempfile
import time
import uuid
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from tests.server.support import ask, eventually, info
from tests.support.resp import Word
from tests.support.servers import MEMORY_ONLY, Server, find_program, free_port, kermes_binary

Place = tuple[str, tuple[str, ...]]
"""An address, and the command that runs a program where that address is."""
LOOPBACK: Place = ("127.0.0.1", ())
QUICK = ("--cluster-node-timeout", "2000")


def free_ports(count: int) -> list[int]:
    ports: set[int] = set()
    while len(ports) < count:
        ports.add(free_port())
    return list(ports)


class Etcd:
    """One member. If there are several, `others` has the port on which each hears from its peers."""

    def __init__(
        self,
        *flags: str,
        place: Place = LOOPBACK,
        scheme: str = "http",
        ports: list[int] | None = None,
        others: list[int] | None = None,
    ) -> None:
        (host, self._launcher), (port, peer_port) = place, ports or free_ports(2)
        self._scratch = tempfile.TemporaryDirectory(prefix="kermes-etcd-")
        self.directory, self._log = Path(self._scratch.name, "data"), Path(self._scratch.name, "output")
        self.url, peers = f"{scheme}://{host}:{port}", f"http://{host}:{peer_port}"
        members = ",".join(f"{each}=http://{host}:{each}" for each in others or [peer_port])
        self._flags = [
            *("--name", str(peer_port), "--data-dir", str(self.directory), "--initial-cluster", members),
            *("--listen-client-urls", self.url, "--advertise-client-urls", self.url),
            *("--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers, *flags),
        ]
        self.start(waits=not others)

    def start(self, *, waits: bool = True) -> None:
        with self._log.open("wb") as log:
            command = [*self._launcher, find_program("etcd"), *self._flags]
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        if waits:
            self.wait()

    def wait(self) -> None:
        eventually(
            lambda: "ready to serve client" in self._log.read_text() or self.process.poll() is not None
        )
        assert self.process.poll() is None, self._log.read_text()

    def stop(self) -> None:
        self.process.kill()
        self.process.wait(60)

    def control(self, *arguments: str) -> str:
        command = [find_program("etcdctl"), "--endpoints", self.url, "--command-timeout", "30s", *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def __enter__(self) -> Etcd:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._scratch.cleanup()


class Node(Server):
    def __init__(self, *flags: str, place: Place = LOOPBACK, binary: Path | None = None) -> None:
        self.host, self.launcher = place
        super().__init__(binary or kermes_binary(), "--cluster-enabled", "yes", *flags)
        self.address, self.id = f"{self.host}:{self.port}", self.ask("CLUSTER", "MYID")

    def ask(self, *command: Word) -> Any:
        with self.connect() as connection:
            return ask(connection, *command)

    def report(self, field: str) -> str:
        """A field of `CLUSTER INFO`."""
        return dict(line.split(":", 1) for line in self.ask("CLUSTER", "INFO").splitlines())[
            f"cluster_{field}"
        ]

    def view(self) -> dict[str, list[str]]:
        """The words of each line of `CLUSTER NODES`, by id."""
        return {words[0]: words for words in map(str.split, self.ask("CLUSTER", "NODES").splitlines())}

    def is_primary(self) -> bool:
        return self.ask("ROLE")[0] == "master"

    def follows(self, primary: Node) -> bool:
        with self.connect() as connection:
            fields = info(connection, "replication")
        link = [fields.get(f"master_{name}") for name in ("host", "port", "link_status")]
        return link == [primary.host, str(primary.port), "up"]

    def await_write(self, key: str) -> float:
        """Returns how many seconds it took until the node accepted one."""
        started = time.monotonic()
        eventually(lambda: isinstance(self.ask("INCR", key), int))
        return time.monotonic() - started


def cli(*arguments: object) -> str:
    """`redis-cli --cluster`."""
    command = [find_program("redis-cli"), "--cluster", *map(str, arguments), "--cluster-yes"]
    result = subprocess.run(command, input="yes\n", capture_output=True, text=True, timeout=240, check=False)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr
    return result.stdout


def reshard(source: Node, target: Node, slots: int) -> str:
    return cli(
        "reshard",
        source.address,
        "--cluster-from",
        source.id,
        "--cluster-to",
        target.id,
        "--cluster-slots",
        slots,
    )


class Cluster(ExitStack):
    """The nodes of one name. Closing it kills them."""

    def __init__(self, url: str, *flags: str, binary: Path | None = None) -> None:
        super().__init__()
        self.name, self.binary = uuid.uuid4().hex, binary
        self.flags = ("--cluster-etcd", url, "--cluster-name", self.name, "--threads", "2", *flags)
        self.nodes: list[Node] = []

    def start(self, *flags: str, durable: bool = False, place: Place = LOOPBACK) -> Node:
        flags = (*(() if durable else MEMORY_ONLY), *self.flags, *flags)
        self.nodes.append(self.enter_context(Node(*flags, place=place, binary=self.binary)))
        return self.nodes[-1]

    def form(self, primaries: int, *flags: str, replicas: int = 0, durable: bool = False) -> list[Node]:
        """The primaries, with equal shares of the slots, and then replicas of the first."""
        nodes = [self.start(*flags, durable=durable) for _ in range(primaries + replicas)]
        self.join(nodes, primaries)
        return nodes

    def join(self, nodes: list[Node], primaries: int) -> None:
        first = nodes[0]
        for index, node in enumerate(nodes[:primaries]):
            share = (16384 * index // primaries, 16384 * (index + 1) // primaries - 1)
            assert node.ask("CLUSTER", "ADDSLOTSRANGE", *share) == "OK"
        for node in nodes[1:]:
            assert node.ask("CLUSTER", "MEET", first.host, first.port) == "OK"
        for node in nodes[primaries:]:
            assert node.ask("CLUSTER", "REPLICATE", first.id) == "OK"
        eventually(lambda: all(node.follows(first) for node in nodes[primaries:]))
        self.settle()

    def settle(self) -> None:
        """Waits until the running nodes agree, and are up."""

        def outlook(node: Node) -> tuple[str, str]:
            return node.report("state"), str(node.ask("CLUSTER", "SHARDS"))

        def is_settled() -> bool:
            outlooks = {outlook(node) for node in self.nodes if node.is_running()}
            return (
                [state for state, shards in outlooks if "loading" not in shards]
                == ["ok"]
                == [state for state, _ in outlooks]
            )

        eventually(is_settled)
