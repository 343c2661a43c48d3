"""An etcd that is away, wrong, guarded or shared, and nodes that do not belong to it."""

import shutil
import signal
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.cluster.history import KEY, History
from tests.cluster.support import QUICK, Cluster, Etcd, Node, free_ports
from tests.php.support import serving
from tests.server.support import eventually, refusal
from tests.server.test_tls import keys  # noqa: F401
from tests.support.servers import free_port, suspend

pytestmark = pytest.mark.outside


def complaint(directory: Path, *flags: str) -> str:
    return refusal("--port", str(free_port()), "--dir", str(directory), "--cluster-enabled", "yes", *flags)


def test_a_new_node_does_not_start_without_a_working_etcd(tmp_path: Path) -> None:
    closed, web = free_ports(2)
    with serving(
        web, sys.executable, "-m", "http.server", "--bind", "127.0.0.1", "--directory", tmp_path, web
    ):
        for flags, reason in [
            ((), "cluster-enabled needs cluster-etcd"),
            (("--cluster-etcd", f"127.0.0.1:{closed}"), "cluster-etcd takes URLs like"),
            (("--cluster-etcd", f"https://127.0.0.1:{closed}"), "needs cluster-etcd-ca-cert-file"),
            (("--cluster-etcd", f"http://127.0.0.1:{closed}", "--cluster-name", "a/b"), "cluster-name takes"),
            (("--cluster-etcd", f"http://127.0.0.1:{closed}"), f"etcd at http://127.0.0.1:{closed} failed"),
            (("--cluster-etcd", f"http://127.0.0.1:{web}"), "not an answer of etcd's"),
        ]:
            assert reason in complaint(tmp_path, *flags)


def test_a_node_with_another_clusters_data_does_not_start(cluster: Cluster, etcd: Etcd) -> None:
    node, _ = cluster.form(2, durable=True)
    node.ask("SET", KEY, 1)
    node.stop()
    assert f"belongs to the cluster '{cluster.name}', not 'default'" in complaint(
        node.directory, "--cluster-etcd", etcd.url
    )
    with Etcd() as other:
        flags = ("--cluster-etcd", other.url, "--cluster-name", cluster.name)
        assert "this etcd has no cluster of that name" in complaint(node.directory, *flags)
        with Node(*flags):
            assert "this etcd has another cluster of that name" in complaint(node.directory, *flags)
    file = node.directory / "nodes.conf"
    own = file.read_bytes()
    file.write_text("vars currentEpoch 0 lastVoteEpoch 0\n")
    assert "is not a Kermes node's" in complaint(node.directory, *cluster.flags)
    file.write_bytes(own)
    node.start()
    assert (node.ask("CLUSTER", "MYID"), node.ask("GET", KEY)) == (node.id, "1")


def test_a_cluster_is_rebuilt_from_its_nodes_when_etcd_has_lost_everything(
    cluster: Cluster, etcd: Etcd
) -> None:
    nodes = cluster.form(2, durable=True)
    assert [node.ask("INCR", key) for node, key in zip(nodes, "ba", strict=True)] == [1, 1]
    etcd.control("del", "--prefix", f"/kermes/{cluster.name}/")
    eventually(lambda: "no cluster of that name" in nodes[0].report("etcd_status"))
    assert nodes[0].ask("INCR", "b") == "CLUSTERDOWN The cluster is down"
    for node in nodes:
        node.stop()
        (node.directory / "nodes.conf").unlink()
    for node in nodes:
        node.start()
    cluster.join(nodes, 2)
    assert [node.ask("INCR", key) for node, key in zip(nodes, "ba", strict=True)] == [2, 2]


def test_a_copy_of_a_running_node_does_not_serve(cluster: Cluster) -> None:
    node, _ = cluster.form(2)
    copy = cluster.start()
    copy.stop()
    shutil.copy(node.directory / "nodes.conf", copy.directory)
    copy.start()
    assert "another process holds the lease" in copy.report("etcd_status")
    assert [each.ask("INCR", KEY) for each in (copy, node)] == ["CLUSTERDOWN The cluster is down", 1]


def test_clusters_of_different_names_share_an_etcd_and_cannot_meet(cluster: Cluster, etcd: Etcd) -> None:
    with Cluster(etcd.url) as other:
        ours, theirs = cluster.form(2)[0], other.form(2)[0]
        answer = ours.ask("CLUSTER", "MEET", theirs.host, theirs.port)
        assert answer.endswith("is not a Kermes node with this cluster-etcd and cluster-name")
        assert len(ours.view() | theirs.view()) == 4
    rival = cluster.start()
    rival.ask("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
    assert rival.ask("CLUSTER", "MEET", ours.host, ours.port).startswith("ERR Slot 0 has an owner already")
    assert (len(rival.view()), rival.ask("INCR", KEY)) == (1, 1)


def test_data_commands_do_not_wait_for_an_etcd_that_hangs() -> None:
    with Etcd() as etcd, Cluster(etcd.url, "--cluster-node-timeout", "600000", "--threads", "1") as cluster:
        node, other = cluster.form(2)
        suspend(etcd.process)
        with node.connect() as operator:
            operator.send("CLUSTER", "SETSLOT", 1, "NODE", other.id)
            assert [node.ask("INCR", KEY), node.ask("PUBLISH", "news", "x")] == [1, 0]
            assert b"The change may or may not have been made: etcd at" in operator.read()[1]
        etcd.process.send_signal(signal.SIGCONT)
        # This key is in slot 1, whose commands wait until the node knows what became of the change.
        node.ask("GET", "Qi")
        cluster.settle()
        assert sorted(str(each.ask("INCR", "Qi")).split()[0] for each in (node, other)) == ["1", "MOVED"]


def test_a_cluster_stops_while_etcd_is_away_and_goes_on_as_it_was() -> None:
    with Etcd() as etcd, Cluster(etcd.url, *QUICK) as cluster:
        primary, other, replica = cluster.form(2, replicas=1, durable=True)
        other.ask("SET", "a", "kept")
        with History([primary, replica]) as history:
            history.await_writes(primary)
            etcd.stop()
            eventually(lambda: primary.ask("GET", KEY) == "CLUSTERDOWN The cluster is down")
            other.stop(kill=True)
            other.start()
            assert (other.report("state"), other.report("etcd_status")[:7]) == ("fail", "etcd at")
            other.ask("CONFIG", "SET", "cluster-allow-reads-when-down", "yes")
            assert other.ask("GET", "a") == "kept"
            assert other.ask("DEL", "a") == "CLUSTERDOWN The cluster is down and only accepts read commands"
            etcd.start()
            last = history.await_writes(primary, replica)
            cluster.settle()
        if last is replica:
            history.check_succession(primary, replica)
        assert len(set(history.values())) == len(history.values())
        assert other.ask("DEL", "a") == 1


def test_a_cluster_outlasts_each_member_of_its_etcd_in_turn() -> None:
    ports = free_ports(6)
    with ExitStack() as stack:
        members = [stack.enter_context(Etcd(ports=ports[index::3], others=ports[3:])) for index in range(3)]
        for member in members:
            member.wait()
        cluster = stack.enter_context(Cluster(",".join(member.url for member in members)))
        nodes = cluster.form(1, replicas=1)
        for member in members:
            member.stop()
            nodes.reverse()
            eventually(lambda: nodes[0].ask("CLUSTER", "FAILOVER") == "OK" or nodes[0].is_primary())
            nodes[0].await_write(KEY)
            eventually(lambda: nodes[1].follows(nodes[0]))
            member.start()
        assert nodes[0].ask("GET", KEY) == "3"


def test_etcd_with_tls_and_passwords(keys: Path, tmp_path: Path) -> None:  # noqa: F811
    ca, certificate, key = (str(keys / name) for name in ("ca.crt", "server.crt", "server.key"))
    with Etcd("--cert-file", certificate, "--key-file", key, "--bcrypt-cost", "4", scheme="https") as etcd:
        for command in [
            "user add root:root",
            "user grant-role root root",
            "role add kermes",
            "role grant-permission kermes --prefix readwrite /kermes/",
            "user add kermes:secret",
            "user grant-role kermes kermes",
            "auth enable",
        ]:
            etcd.control("--cacert", ca, *command.split())
        trust = ("--cluster-etcd", etcd.url, "--cluster-etcd-ca-cert-file")
        login = ("--cluster-etcd-user", "kermes", "--cluster-etcd-password")
        assert "certificate" in complaint(tmp_path, *trust, str(keys / "stranger.crt"), *login, "secret")
        assert "invalid user ID or password" in complaint(tmp_path, *trust, ca, *login, "wrong")
        with Cluster(etcd.url, *trust, ca, *login, "secret") as cluster:
            primary, replica = cluster.form(1, replicas=1)
            # Its tokens do not outlast this.
            etcd.stop()
            etcd.start()
            eventually(lambda: replica.ask("CLUSTER", "FAILOVER") == "OK" or replica.is_primary())
            eventually(lambda: primary.follows(replica))


def test_tls_with_client_certificates_to_etcd_and_between_nodes(keys: Path) -> None:  # noqa: F811
    ca, certificate, key = (str(keys / name) for name in ("ca.crt", "server.crt", "server.key"))
    guard = ("--cert-file", certificate, "--key-file", key, "--client-cert-auth", "--trusted-ca-file", ca)
    files = {"ca-cert-file": ca, "cert-file": certificate, "key-file": key}
    flags = [
        word
        for side in ("cluster-etcd", "tls")
        for name, file in files.items()
        for word in (f"--{side}-{name}", file)
    ]
    with Etcd(*guard, scheme="https") as etcd, Cluster(etcd.url, *flags, "--tls-cluster", "yes") as cluster:
        source, target = (cluster.start("--tls-port", str(free_port())) for _ in range(2))
        port = target.ask("CONFIG", "GET", "tls-port")[1]
        source.ask("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
        assert source.ask("CLUSTER", "MEET", target.host, port) == "OK"
        source.ask("SET", KEY, 1)
        target.ask("CLUSTER", "SETSLOT", 3300, "IMPORTING", source.id)
        assert source.ask("MIGRATE", target.host, port, KEY, 0, 20_000) == "OK"
        assert target.ask("CLUSTER", "SETSLOT", 3300, "NODE", target.id) == "OK"
        assert [node.ask("GET", KEY) for node in (source, target)] == [f"MOVED 3300 {target.address}", "1"]
