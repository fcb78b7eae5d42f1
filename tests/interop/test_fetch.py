"""Fetch: limits, long polls and sessions."""

import uuid

import pytest

from support.batches import batch, values_in
from support.client import Topic, fetch_request, fetched
from support.wire import Error

# Longer than the connection's timeout: a fetch that waits this out fails its test.
FOREVER_MS = 600_000
LARGE = [bytes([i]) * 1000 for i in range(3)]


@pytest.fixture
def filled(client, name):
    """Partition 0 is empty; 1 and 2 hold a batch for each value in LARGE."""
    topic = client.create_topic(name, 3)
    for partition in (1, 2):
        for value in LARGE:
            client.append(topic, batch(value), partition)
    return topic


def fetch_values(client, topic, offsets, **fields):
    partitions = fetched(client.call("Fetch", **fetch_request(topic, offsets, **fields)))
    return {index: values_in(partition.records) for index, partition in partitions.items()}


@pytest.mark.parametrize("version", range(4, 19))
def test_fetch_returns_records_and_positions(version, client, topic):
    client.append(topic, batch(b"a", b"b"))
    result = client.fetch(topic, 0, version=version)
    assert (result.error_code, result.high_watermark, result.last_stable_offset) == (Error.NONE, 2, 2)
    assert result.log_start_offset == (0 if version >= 5 else -1)
    assert result.preferred_read_replica == -1
    assert result.current_leader is None or result.current_leader.leader_id == -1
    assert not result.aborted_transactions
    assert values_in(result.records) == [b"a", b"b"]


def test_read_committed_sees_plain_records(client, topic):
    client.append(topic, batch(b"a"))
    assert values_in(client.fetch(topic, 0, isolation_level=1).records) == [b"a"]


def test_offset_inside_a_batch_returns_the_whole_batch(client, topic):
    for values in ((b"a", b"b"), (b"c", b"d", b"e")):
        client.append(topic, batch(*values))
    assert values_in(client.fetch(topic, 4).records) == [b"c", b"d", b"e"]


@pytest.mark.parametrize("limit", ["max_bytes", "partition_max_bytes"])
def test_only_the_first_batch_found_may_pass_a_limit(limit, client, filled):
    partitions = fetched(client.call("Fetch", **fetch_request(filled, {0: 0, 2: 0, 1: 0}, **{limit: 100})))
    assert values_in(partitions[2].records) == LARGE[:1]
    assert partitions[0].records == partitions[1].records == b""


def test_partition_limit_bounds_each_partition(client, filled):
    assert fetch_values(client, filled, {1: 0, 2: 0}, partition_max_bytes=2500) == {1: LARGE[:2], 2: LARGE[:2]}


def test_response_limit_is_spent_in_request_order(client, filled):
    assert fetch_values(client, filled, {2: 0, 1: 0}, max_bytes=4500) == {2: LARGE, 1: LARGE[:1]}


@pytest.mark.parametrize("version", [4, 11, 12, 18])
def test_errors_come_at_once_with_empty_records(version, client, filled):
    request = fetch_request(filled, {0: 0, 1: 4, 2: -1, 9: 0}, max_wait_ms=FOREVER_MS)
    partitions = fetched(client.call("Fetch", version, **request))
    assert {index: (each.error_code, each.records) for index, each in partitions.items()} == {
        0: (Error.NONE, b""),
        1: (Error.OFFSET_OUT_OF_RANGE, b""),
        2: (Error.OFFSET_OUT_OF_RANGE, b""),
        9: (Error.UNKNOWN_TOPIC_OR_PARTITION, b""),
    }


def test_unknown_topic_is_reported_by_name_or_by_id(client, name):
    for version, error in ((12, Error.UNKNOWN_TOPIC_OR_PARTITION), (13, Error.UNKNOWN_TOPIC_ID)):
        result = client.fetch(Topic(name, uuid.UUID(int=99)), 0, version=version)
        assert (result.error_code, result.high_watermark, result.records) == (error, -1, b"")


def test_leader_epoch_from_the_future_is_refused(client, topic):
    assert client.fetch(topic, 0, leader_epoch=0).error_code == Error.NONE
    assert client.fetch(topic, 0, leader_epoch=1).error_code == Error.UNKNOWN_LEADER_EPOCH


class TestLongPoll:
    def test_append_to_any_partition_ends_the_wait(self, client, connect, filled):
        client.send("Fetch", **fetch_request(filled, {0: 0, 1: 3, 2: 3}, max_wait_ms=FOREVER_MS))
        connect().append(filled, batch(b"news"), partition=1)
        partitions = fetched(client.receive())
        assert {index: values_in(each.records) for index, each in partitions.items()} == {0: [], 1: [b"news"], 2: []}

    def test_wait_lasts_until_the_partitions_together_have_min_bytes(self, client, connect, filled):
        client.send("Fetch", **fetch_request(filled, {0: 0, 1: 3}, max_wait_ms=FOREVER_MS, min_bytes=3000))
        producer = connect()
        for partition, value in zip((0, 1, 0), LARGE, strict=True):
            producer.append(filled, batch(value), partition)
        partitions = fetched(client.receive())
        assert (values_in(partitions[0].records), values_in(partitions[1].records)) == (LARGE[::2], [LARGE[1]])

    def test_max_wait_returns_what_there_is(self, client, filled):
        assert fetch_values(client, filled, {0: 0, 1: 2}, max_wait_ms=100, min_bytes=50_000) == {0: [], 1: LARGE[2:]}

    def test_zero_min_bytes_never_waits(self, client, topic):
        assert client.fetch(topic, 0, max_wait_ms=FOREVER_MS, min_bytes=0).records == b""

    def test_deleting_the_topic_ends_the_wait(self, client, connect, topic):
        client.send("Fetch", 12, **fetch_request(topic, {0: 0}, max_wait_ms=FOREVER_MS))
        connect().delete_topic(topic.name)
        retriable = (Error.UNKNOWN_TOPIC_OR_PARTITION, Error.NOT_LEADER_OR_FOLLOWER)
        assert fetched(client.receive())[0].error_code in retriable

    def test_waiter_that_hangs_up_does_not_disturb_the_others(self, client, connect, topic):
        waiters = [connect() for _ in range(4)]
        for waiter in waiters:
            waiter.send("Fetch", **fetch_request(topic, {0: 0}, max_wait_ms=FOREVER_MS))
        waiters.pop(1).close()
        client.append(topic, batch(b"news"))
        assert [values_in(fetched(waiter.receive())[0].records) for waiter in waiters] == [[b"news"]] * 3


@pytest.mark.parametrize("version", [7, 12, 18])
class TestSessions:
    @pytest.fixture
    def fetch(self, version, client, filled):
        """Opens a session on partitions 0 and 1, both at their end, and returns a function that fetches in it."""
        opened = client.call("Fetch", version, **fetch_request(filled, {0: 0, 1: 3}, session_id=0, session_epoch=0))
        assert set(fetched(opened)) == {0, 1}
        assert opened.session_id != 0

        def fetch(epoch, offsets=None, **fields):
            request = fetch_request(filled, offsets or {}, session_id=opened.session_id, session_epoch=epoch, **fields)
            return client.call("Fetch", version, **request)

        return fetch

    def test_fetch_outside_a_session_lists_every_partition(self, version, client, filled):
        answer = client.call("Fetch", version, **fetch_request(filled, {0: 0, 1: 3, 2: 0}, session_epoch=-1))
        assert (answer.session_id, len(answer.responses), set(fetched(answer))) == (0, 1, {0, 1, 2})

    def test_only_changed_partitions_are_listed(self, fetch, client, filled):
        assert fetched(fetch(1)) == {}
        client.append(filled, batch(b"news"), partition=1)
        for epoch in (2, 3):
            assert {index: values_in(each.records) for index, each in fetched(fetch(epoch)).items()} == {1: [b"news"]}
        assert fetched(fetch(4, {1: 4})) == {}

    def test_partitions_are_added_and_forgotten(self, fetch, client, filled):
        forgotten = [{"topic": filled.name, "topic_id": filled.id, "partitions": [0]}]
        assert set(fetched(fetch(1, {2: 3}, forgotten_topics_data=forgotten))) == {2}
        for partition in (0, 2):
            client.append(filled, batch(b"news"), partition)
        assert set(fetched(fetch(2))) == {2}

    def test_partitions_take_turns_under_a_tight_limit(self, fetch):
        answers = [fetch(1, {1: 0, 2: 0}, max_bytes=1), fetch(2, max_bytes=1)]
        served = [index for answer in answers for index, each in fetched(answer).items() if each.records]
        assert sorted(served) == [1, 2]

    def test_wrong_epoch_is_refused(self, fetch):
        assert fetch(5).error_code == Error.INVALID_FETCH_SESSION_EPOCH

    def test_closed_session_is_gone(self, fetch):
        assert fetch(-1, {0: 0}).session_id == 0
        assert fetch(1).error_code == Error.FETCH_SESSION_ID_NOT_FOUND
