"""Command sequences that other implementations got wrong, with Redis 8.8's recorded replies."""

import io
import json

import pytest

from tests.support.resp import read_reply
from tests.support.servers import Server, shared_directory


@pytest.mark.outside
@pytest.mark.shared
def test_every_recorded_case_gets_the_reply_of_redis(kermes_server: Server) -> None:
    cases = json.loads((shared_directory() / "cases/behaviour.json").read_bytes())
    assert cases
    wrong = []
    for case in cases:
        with kermes_server.connect() as connection:
            assert connection.call("FLUSHALL") == ("+", b"OK")
            for step in case["steps"]:
                reply = connection.call(*step["send"])
                if step["reply"] is not None and reply != read_reply(io.BytesIO(step["reply"].encode())):
                    wrong.append(f"{case['id']}: {step['send']} gave {reply}, not {step['reply']!r}")
    assert not wrong, "\n".join(wrong)
