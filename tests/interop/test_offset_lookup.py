"""ListOffsets and OffsetForLeaderEpoch."""

import pytest

from support.batches import batch, now_ms
from support.client import EARLIEST, EARLIEST_LOCAL, LATEST, LATEST_TIERED, MAX_TIMESTAMP
from support.wire import Error

START = now_ms()


def found(answer):
    assert answer.error_code == Error.NONE
    return answer.offset, answer.timestamp


def fill(client, topic, form="none"):
    """Six records whose times are out of order, both within batches and between them."""
    for times in ((10, 30, 20), (15,), (50, 40)):
        client.append(topic, batch(*[b"v"] * len(times), form=form, timestamps=[START + time for time in times]))


@pytest.mark.parametrize("version", range(1, 12))
def test_earliest_latest_and_time(version, client, topic):
    fill(client, topic)
    answers = [client.list_offset(topic, asked, version=version) for asked in (EARLIEST, LATEST, START + 31)]
    assert [found(answer) for answer in answers] == [(0, -1), (6, -1), (4, START + 50)]
    assert {answer.leader_epoch for answer in answers} == {0 if version >= 4 else -1}


@pytest.mark.parametrize("form", ["none", "lz4"])
def test_time_finds_the_first_record_at_or_after_it(form, client, topic):
    fill(client, topic, form)
    for asked, (offset, time) in {0: (0, 10), 10: (0, 10), 15: (1, 30), 30: (1, 30), 45: (4, 50)}.items():
        assert found(client.list_offset(topic, START + asked)) == (offset, START + time)
    assert found(client.list_offset(topic, START + 51)) == (-1, -1)


def test_special_queries(client, topic):
    fill(client, topic)
    assert found(client.list_offset(topic, MAX_TIMESTAMP)) == (4, START + 50)
    assert found(client.list_offset(topic, EARLIEST_LOCAL)) == (0, -1)
    assert found(client.list_offset(topic, LATEST_TIERED)) == (-1, -1)
    assert found(client.list_offset(topic, LATEST, isolation_level=1)) == (6, -1)
    assert client.list_offset(topic, MAX_TIMESTAMP, version=6).error_code == Error.UNSUPPORTED_VERSION


def test_empty_partition(client, topic):
    answers = [found(client.list_offset(topic, asked)) for asked in (EARLIEST, LATEST, MAX_TIMESTAMP, START)]
    assert answers == [(0, -1), (0, -1), (-1, -1), (-1, -1)]


def test_unknown_partition_and_future_epoch_are_refused(client, topic):
    assert client.list_offset(topic, LATEST, partition=9).error_code == Error.UNKNOWN_TOPIC_OR_PARTITION
    assert client.list_offset(topic, LATEST, leader_epoch=1).error_code == Error.UNKNOWN_LEADER_EPOCH
    assert client.epoch_end(topic, 0, current_epoch=1).error_code == Error.UNKNOWN_LEADER_EPOCH


@pytest.mark.parametrize("version", range(2, 5))
def test_current_epoch_ends_at_the_end_of_the_log(version, client, topic):
    assert client.epoch_end(topic, 0, version).end_offset == 0
    fill(client, topic)
    current, future = client.epoch_end(topic, 0, version), client.epoch_end(topic, 1, version)
    assert (current.error_code, current.leader_epoch, current.end_offset) == (Error.NONE, 0, 6)
    assert (future.error_code, future.leader_epoch, future.end_offset) == (Error.NONE, -1, -1)
