"""HOTKEYS for some of a node's slots."""

import pytest

from tests.cluster.support import Cluster
from tests.server.support import ask, eventually

pytestmark = pytest.mark.outside


def test_only_the_keys_of_the_selected_slots_are_ranked(cluster: Cluster) -> None:
    node = cluster.start()
    node.ask("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
    eventually(lambda: node.ask("SET", "a", 1) == "OK")
    start = ("HOTKEYS", "START", "METRICS", 1, "NET", "SLOTS")
    with node.connect(3) as connection:
        assert ask(connection, *start, 2, 1, 1) == "ERR duplicate slot number"
        assert ask(connection, *start, 1, 16384) == "ERR Invalid or out of range slot"
        # `a` is in slot 15495.
        connection.pipeline([(*start, 4, 15495, 1, 2, 7), ("SET", "a", 1), ("SET", "a", 1), ("SET", "b", 1)])
        [report] = ask(connection, "HOTKEYS", "GET")
    expected = {
        "selected-slots": [[1, 2], [7], [15495]],
        "net-bytes-all-commands-selected-slots": 64,
        "net-bytes-all-commands-all-slots": 96,
        "by-net-bytes": ["a", 64],
    }
    assert {name: report[name] for name in expected} == expected
