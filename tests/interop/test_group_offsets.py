"""Committing and fetching a group's offsets."""

import pytest

from harness import wait_until
from support.member import Member
from support.wire import Error


@pytest.fixture
def group(client, name):
    client.wait_for_coordinator(name)
    return name


def contents(answer):
    assert answer.error_code == Error.NONE
    return answer.committed_offset, answer.committed_leader_epoch, answer.metadata


@pytest.mark.parametrize("version", range(2, 11))
def test_commit_without_a_member_creates_the_group(version, client, topic, group):
    extras = {"committed_metadata": "nöte", "committed_leader_epoch": 0}
    assert client.commit(group, topic, 42, version=version, **extras) == Error.NONE
    assert contents(client.committed(group, topic, version=version)) == (42, 0 if version >= 6 else -1, "nöte")
    assert client.describe_group(group).group_state == "Empty"


@pytest.mark.parametrize("version", range(1, 11))
def test_no_commit_is_not_an_error(version, client, topic, group):
    assert contents(client.committed(group, topic, version=version)) == (-1, -1, "")


def test_null_metadata_comes_back_empty(client, topic, group):
    assert client.commit(group, topic, 1, committed_metadata=None) == Error.NONE
    assert contents(client.committed(group, topic)) == (1, -1, "")


def test_later_commit_wins_even_when_it_is_lower(client, topic, group):
    assert [client.commit(group, topic, offset) for offset in (9, 2)] == [Error.NONE] * 2
    assert client.committed(group, topic).committed_offset == 2


def test_null_topic_list_fetches_every_offset_of_each_group(client, group):
    topic = client.create_topic(group, 3)
    other = f"{group}-other"
    client.wait_for_coordinator(other)
    for owner, partition, offset in ((group, 0, 10), (group, 2, 12), (other, 1, 21)):
        assert client.commit(owner, topic, offset, partition) == Error.NONE
    answer = client.call("OffsetFetch", 8, groups=[{"group_id": each, "topics": None} for each in (group, other)])
    assert {
        (each.group_id, found.name, partition.partition_index, partition.committed_offset)
        for each in answer.groups
        for found in each.topics
        for partition in found.partitions
    } == {(group, topic.name, 0, 10), (group, topic.name, 2, 12), (other, topic.name, 1, 21)}


def test_only_current_members_commit_for_a_live_group(client, topic, group):
    member = Member(client, group).form_group()
    assert member.commit(topic, 1) == Error.NONE
    assert client.commit(group, topic, 2) == Error.UNKNOWN_MEMBER_ID
    assert client.commit(group, topic, 3, member_id="stranger", generation=1) == Error.UNKNOWN_MEMBER_ID
    assert client.commit(group, topic, 4, member_id=member.id, generation=7) == Error.ILLEGAL_GENERATION
    assert client.committed(group, topic).committed_offset == 1


def test_unknown_partition_and_long_metadata_are_refused(client, topic, group):
    assert client.commit(group, topic, 1, partition=9) == Error.UNKNOWN_TOPIC_OR_PARTITION
    assert client.commit(group, topic, 1, committed_metadata="m" * 4096) == Error.NONE
    assert client.commit(group, topic, 2, committed_metadata="m" * 4097) == Error.OFFSET_METADATA_TOO_LARGE
    assert client.committed(group, topic).committed_offset == 1


def test_offsets_go_with_their_topic(client, topic, group):
    assert client.commit(group, topic, 5) == Error.NONE
    client.delete_topic(topic.name)
    wait_until(lambda: client.committed(group, topic, version=8).committed_offset == -1, "the offset to go", 20)
