"""Cuts the network between nodes and etcd. test_failover.py runs this in a network namespace of its own.

That namespace is a router, with etcd and each node in another behind it. The clients are on the router,
so they still reach a node whose packets it no longer forwards.
"""

import os
import socket
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.cluster.history import KEY, History
from tests.cluster.support import QUICK, Cluster, Etcd, Node, Place
from tests.server.support import eventually
from tests.support.servers import find_program

os.environ["PATH"] += ":/usr/sbin:/sbin"


def ip(command: str, *launcher: str) -> None:
    subprocess.run([*launcher, find_program("ip"), *command.split()], check=True)


def forward(host: str, is_on: bool) -> None:
    Path(f"/proc/sys/net/ipv4/conf/to{host.split('.')[2]}/forwarding").write_text(str(int(is_on)))


def make_place(stack: ExitStack, number: int) -> Place:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    holder = stack.enter_context(
        subprocess.Popen(["unshare", "--net", "sh", "-c", "echo; exec cat"], **pipes)
    )
    holder.stdout.readline()
    launcher, net = ("nsenter", f"--net=/proc/{holder.pid}/ns/net"), f"10.0.{number}"
    ip(f"link add to{number} type veth peer name out netns {holder.pid}")
    for device, host, where in [(f"to{number}", 1, ()), ("out", 2, launcher)]:
        ip(f"address add {net}.{host}/24 dev {device}", *where)
        ip(f"link set {device} up", *where)
        ip("link set lo up", *where)
    ip(f"route add default via {net}.1", *launcher)
    forward(f"{net}.2", True)
    return f"{net}.2", launcher


@contextmanager
def cut_off(*hosts: str) -> Iterator[None]:
    for host in hosts:
        forward(host, False)
    yield
    for host in hosts:
        forward(host, True)


def is_down(node: Node) -> bool:
    return str(node.ask("GET", KEY)).startswith("CLUSTERDOWN")


def main() -> None:
    assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] == [], (
        "this needs a namespace"
    )
    with ExitStack() as stack:
        etcd_place, *places = (make_place(stack, number) for number in range(4))
        etcd = stack.enter_context(Etcd(place=etcd_place))
        cluster = stack.enter_context(Cluster(etcd.url, *QUICK, "--protected-mode", "no"))
        old, *replicas = nodes = [cluster.start(place=place) for place in places]
        cluster.join(nodes, 1)

        print("The primary is cut off from all but its clients.")
        with History(nodes) as history:
            history.await_writes(old)
            with cut_off(old.host):
                new = history.await_writes(*replicas)
                assert is_down(old)
            eventually(lambda: old.follows(new))
            history.await_writes(new)
        history.check_succession(old, new)
        cluster.settle()

        print("A replica is cut off, and cannot take over even when it is told to.")
        with History(nodes) as history:
            with cut_off(old.host):
                assert old.ask("CLUSTER", "FAILOVER", "TAKEOVER").startswith("ERR etcd at")
                eventually(lambda: is_down(old))
                history.await_writes(new)
            cluster.settle()
        assert [node for node in nodes if history.writes[node]] == [new]
        eventually(lambda: old.follows(new))

        print("All lose etcd, and their leases end. Whoever goes on has every write.")
        with History(nodes) as history:
            history.await_writes(new)
            with cut_off(etcd_place[0]):
                eventually(lambda: all(map(is_down, nodes)))
                eventually(lambda: "/alive/" not in etcd.control("get", "--prefix", "--keys-only", "/"))
            last = history.await_writes(*nodes)
        if last is not new:
            history.check_succession(new, last)
        assert len(set(history.values())) == len(history.values())


if __name__ == "__main__":
    main()
