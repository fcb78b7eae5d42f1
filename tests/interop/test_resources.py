"""No one client can take all of the broker's memory or descriptors."""

import contextlib
import socket
from pathlib import Path

import pytest

from harness import Millrace, wait_until
from support.batches import batch
from support.client import Topic, fetch_request, fetched
from support.wire import Error

pytestmark = pytest.mark.millrace_only

DESCRIPTORS = 256


@pytest.fixture
def limited(tmp_path):
    with Millrace(tmp_path, {"num.loops": 2}, prefix=["prlimit", f"--nofile={DESCRIPTORS}"]) as running:
        yield running


def sockets_of(broker):
    count = 0
    for link in Path(f"/proc/{broker.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            count += link.readlink().name.startswith("socket:")
    return count


def test_a_fetch_of_many_partitions_under_a_huge_name_closes_its_connection(client):
    with pytest.raises(ConnectionError):
        client.call("Fetch", 7, **fetch_request(Topic("x" * 32_767), dict.fromkeys(range(3000), 0)))


def test_a_fetch_of_more_partitions_than_descriptors_gets_them_in_turns(limited, connect):
    client = connect(limited)
    partitions = range(DESCRIPTORS + 50)
    topic = client.create_topic("wide", len(partitions))
    for index in partitions:
        client.append(topic, batch(bytes(20_000)), index)
    unread = dict.fromkeys(partitions, 0)
    while unread:
        results = fetched(client.call("Fetch", 12, **fetch_request(topic, unread)))
        assert {result.error_code for result in results.values()} == {Error.NONE}
        assert any(result.records for result in results.values())
        unread = {index: 0 for index, result in results.items() if not result.records}


def test_connections_leave_descriptors_for_the_logs(limited, connect):
    client = connect(limited)
    with contextlib.ExitStack() as crowd:
        for _ in range(DESCRIPTORS):
            last = crowd.enter_context(socket.create_connection(("127.0.0.1", limited.port), timeout=30))
        assert last.recv(1) == b""
        assert client.append(client.create_topic("still"), batch(b"served")) == 0
    assert "descriptor limit" in limited.log_text()


def test_a_client_that_leaves_during_a_long_poll_is_let_go(limited, connect):
    client = connect(limited)
    topic = client.create_topic("quiet")
    before = sockets_of(limited)
    with type(client)(limited) as leaving:
        leaving.send("Fetch", 12, **fetch_request(topic, {0: 0}, max_wait_ms=600_000))
    wait_until(lambda: sockets_of(limited) == before, "the connection to be closed")
