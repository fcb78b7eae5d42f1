"""The consumer protocol (KIP-848), step by step."""

import struct

import pytest

from harness import run_tool, wait_until
from support.consumer_member import AWAY, JOIN, LEAVE, ConsumerMember, describe, partitions_of, settle
from support.member import Member
from support.transactions import Transactor, settled
from support.wire import Error

GROUP_RESOURCE = 32


@pytest.fixture
def broker(quick_groups_broker):
    return quick_groups_broker


@pytest.fixture
def topic(client, name):
    return client.create_topic(name, 4)


@pytest.fixture
def member(client, name, topic):
    """Makes a member, not yet joined, of the group `name`. It wants `topic` unless it is told otherwise."""
    return lambda **fields: ConsumerMember(client, name, topic, **fields)


def configure(client, group, key, value):
    configs = [{"name": key, "config_operation": 0, "value": str(value)}]
    resources = [{"resource_type": GROUP_RESOURCE, "resource_name": group, "configs": configs}]
    assert client.call("IncrementalAlterConfigs", resources=resources).responses[0].error_code == Error.NONE


def delete_offset(client, group, topic):
    topics = [{"name": topic.name, "partitions": [{"partition_index": 0}]}]
    answer = client.call("OffsetDelete", group_id=group, topics=topics)
    return answer.error_code or answer.topics[0].partitions[0].error_code


def group_type(client, group):
    return {each.group_id: each.group_type for each in client.call("ListGroups", 5).groups}[group].lower()


def classic_payload(topic, *partitions):
    """In version 0: a subscription, or with partitions an assignment."""
    listed = struct.pack(f">i{len(partitions)}i", len(partitions), *partitions) if partitions else b""
    return struct.pack(">hih", 0, 1, len(topic.name)) + topic.name.encode() + listed + struct.pack(">i", -1)


def classic_consumer(client, group, topic, **fields):
    return Member(client, group, classic_payload(topic), ("range",), protocol_type="consumer", **fields)


class TestMembership:
    @pytest.mark.parametrize("version", [0, 1])
    def test_a_lone_member_gets_everything_at_once_and_is_described(self, version, member, client, topic, name):
        only = member(version=version).join()
        assert (only.epoch, only.held) == (2, partitions_of(topic, 4))
        assert only.send(only.epoch) == (Error.NONE, None, only.id, 2, 100, None)
        group = describe(client, name, version)
        assert (group["state"], group["epoch"], group["assignment_epoch"]) == ("Stable", 2, 2)
        assert group["assignor"] == "uniform"
        assert group["members"][only.id] == {
            "id": only.id,
            "instance": None,
            "rack": None,
            "epoch": 2,
            "client": "wire-test",
            "host": "/127.0.0.1",
            "names": [name],
            "regex": "",
            "held": only.held,
            "target": only.held,
            "type": version or None,
        }
        assert group_type(client, name) == "consumer"
        assert client.describe_group(name, 6).error_code == Error.GROUP_ID_NOT_FOUND

    def test_a_partition_moves_only_after_its_holder_has_given_it_up(self, member, client, topic, name):
        first, second = member().join(), member().join()
        assert len(first.beat().held) == 2
        assert (first.epoch, second.epoch) == (2, 3)
        assert second.beat().held == set()
        assert describe(client, name)["state"] == "Reconciling"
        assert first.beat().epoch == 3
        assert second.beat().held == partitions_of(topic, 4) - first.held

        assert first.send(LEAVE).epoch == LEAVE
        assert describe(client, name)["state"] == "Assigning"
        assert second.beat().held == partitions_of(topic, 4)

    @pytest.mark.parametrize(
        ("fields", "error"),
        [
            ({"timeout_ms": -1}, Error.INVALID_REQUEST),
            ({"owned": None}, Error.INVALID_REQUEST),
            ({"names": None}, Error.INVALID_REQUEST),
            ({"assignor": "sticky"}, Error.UNSUPPORTED_ASSIGNOR),
            ({"regex": "(unclosed"}, Error.INVALID_REGULAR_EXPRESSION),
        ],
    )
    def test_a_bad_join_makes_no_group(self, fields, error, member, client, name):
        assert member().try_join(**fields).error == error
        assert describe(client, name)["error"] == Error.GROUP_ID_NOT_FOUND

    def test_strangers_and_wrong_epochs_change_nothing(self, member, client, name):
        assert member().send(1).error == member().send(LEAVE).error == Error.GROUP_ID_NOT_FOUND
        only = member().join()
        before = describe(client, name)
        assert member().send(only.epoch).error == member().send(LEAVE).error == Error.UNKNOWN_MEMBER_ID
        assert only.send(only.epoch + 1).error == only.send(only.epoch - 1).error == Error.FENCED_MEMBER_EPOCH
        assert only.send(-3).error == only.send(AWAY).error == Error.INVALID_REQUEST
        assert describe(client, name) == before

    def test_a_member_that_missed_an_answer_goes_on(self, member):
        only = member().join()
        assert member(names=[]).join().epoch == only.epoch
        member(names=["missing"]).join()
        missed = only.send(only.epoch)
        assert only.send(only.epoch).error == Error.FENCED_MEMBER_EPOCH
        assert only.beat().epoch == missed.epoch == 3

    def test_a_member_that_keeps_its_partitions_is_removed(self, member, topic):
        stubborn, second = member(timeout_ms=200).join(), member().join()
        stubborn.beat()
        second.wait_for(partitions_of(topic, 4))
        assert stubborn.send(stubborn.epoch).error == Error.UNKNOWN_MEMBER_ID

    def test_a_groups_own_settings_apply(self, member, client, name):
        only = member().join()
        configure(client, name, "consumer.heartbeat.interval.ms", 150)
        wait_until(lambda: only.send(only.epoch).interval_ms == 150, "the new interval")
        configure(client, name, "consumer.session.timeout.ms", 500)
        session = "consumer.session.timeout.ms"
        wait_until(lambda: client.describe_configs(name, [session], GROUP_RESOURCE)[session].value == "500", session)
        only.beat()
        wait_until(lambda: describe(client, name)["state"] == "Empty", "the session to end", timeout=20)

    def test_a_static_member_returns_to_its_partitions(self, member, client, name):
        old, other = member(instance="host").join(), member().join()
        settle(old, other)
        new = member(instance="host")
        assert new.try_join().error == Error.UNRELEASED_INSTANCE_ID
        assert old.send(AWAY).epoch == AWAY
        assert (new.join().held, new.epoch) == (old.held, old.epoch)
        assert old.send(old.epoch).error == Error.FENCED_INSTANCE_ID
        assert describe(client, name)["state"] == "Stable"

        removed = client.call("LeaveGroup", 5, group_id=name, members=[{"member_id": "", "group_instance_id": "host"}])
        assert removed.members[0].error_code == Error.NONE
        assert list(describe(client, name)["members"]) == [other.id]


class TestAssignment:
    @pytest.mark.parametrize(
        "assignor", ["uniform", "range", pytest.param("roundrobin", marks=pytest.mark.millrace_only)]
    )
    def test_members_get_only_what_they_subscribe_to(self, assignor, member, client, topic, name):
        extra = client.create_topic(f"{name}-extra", 2)
        narrow, wide = member(assignor=assignor).join(), member(names=[name, extra.name]).join()
        settle(narrow, wide)
        assert describe(client, name)["assignor"] == assignor
        assert set() < narrow.held < partitions_of(topic, 4)
        assert narrow.held | wide.held == partitions_of(topic, 4) | partitions_of(extra, 2)

    def test_a_regular_expression_follows_the_topics(self, member, client, name):
        only = member(names=[], regex=f"{name}-[ab]").join()
        client.create_topic(f"{name}-a-longer")
        first = client.create_topic(f"{name}-a")
        only.wait_for(partitions_of(first, 1))
        client.call("CreatePartitions", topics=[{"name": first.name, "count": 2, "assignments": None}], timeout_ms=9000)
        only.wait_for(partitions_of(first, 2))
        client.delete_topic(first.name)
        only.wait_for(set())


class TestOffsets:
    def test_commits_and_fetches_check_the_member(self, member, client, topic, name):
        only = member().join()
        assert only.commit(topic, 1) == Error.NONE
        assert only.commit(topic, 2, version=8) == Error.UNSUPPORTED_VERSION
        assert only.commit(topic, 2, epoch=only.epoch + 1) == Error.STALE_MEMBER_EPOCH
        assert only.commit(topic, 2, epoch=only.epoch - 1) == Error.STALE_MEMBER_EPOCH
        assert member().commit(topic, 2, epoch=only.epoch) == client.commit(name, topic, 2) == Error.UNKNOWN_MEMBER_ID
        assert client.committed(name, topic).committed_offset == 1

        def fetch(member_id, epoch):
            asked = {"group_id": name, "member_id": member_id, "member_epoch": epoch, "topics": None}
            return client.call("OffsetFetch", 9, groups=[asked]).groups[0].error_code

        assert fetch(only.id, only.epoch) == Error.NONE
        assert fetch(only.id, only.epoch - 1) == Error.STALE_MEMBER_EPOCH
        assert fetch("stranger", only.epoch) == Error.UNKNOWN_MEMBER_ID

    def test_an_older_epoch_is_good_for_partitions_held_since(self, member, topic):
        first = member().join()
        older = first.epoch
        settle(first, member().join())
        for index in range(4):
            expected = Error.NONE if (topic.id, index) in first.held else Error.STALE_MEMBER_EPOCH
            assert first.commit(topic, 1, index, epoch=older) == expected

    @pytest.mark.parametrize("protocol", ["classic", "consumer"])
    def test_a_transaction_cannot_commit_for_a_zombie(self, protocol, member, connect, client, topic, name):
        if protocol == "classic":
            classic = Member(connect(), name).form_group()
            member_id, epoch = classic.id, classic.generation
        else:
            member_id, epoch = (joined := member().join()).id, joined.epoch
        producer = Transactor(client, name).started()

        def commit(member_id, epoch, offset):
            topics = [{"name": name, "partitions": [{"partition_index": 0, "committed_offset": offset}]}]
            fields = producer.fields(None) | {"group_id": name, "member_id": member_id, "generation_id": epoch}
            ask = lambda: client.call("TxnOffsetCommit", 5, topics=topics, **fields).topics[0].partitions[0]  # noqa: E731
            return settled(ask).error_code

        assert commit("", -1, 1) == commit(member_id, epoch, 2) == Error.NONE
        assert commit("stranger", epoch, 3) == Error.UNKNOWN_MEMBER_ID
        assert commit(member_id, epoch + 1, 3) == Error.ILLEGAL_GENERATION
        producer.finish(True)
        assert client.committed(name, topic).committed_offset == 2

    @pytest.mark.parametrize("protocol", ["classic", "consumer"])
    def test_only_offsets_of_unread_topics_can_be_deleted(self, protocol, member, connect, client, topic, name):
        unread = client.create_topic(f"{name}-unread")
        client.wait_for_coordinator(name)
        assert delete_offset(client, name, topic) == Error.GROUP_ID_NOT_FOUND
        assert client.commit(name, topic, 1) == client.commit(name, unread, 1) == Error.NONE
        if protocol == "classic":
            classic_consumer(connect(), name, topic).form_group()
        else:
            member().join()
        assert delete_offset(client, name, topic) == Error.GROUP_SUBSCRIBED_TO_TOPIC
        assert delete_offset(client, name, topic._replace(name="missing")) == Error.UNKNOWN_TOPIC_OR_PARTITION
        assert delete_offset(client, name, unread) == Error.NONE
        assert [client.committed(name, each).committed_offset for each in (topic, unread)] == [1, -1]

    def test_a_group_of_other_than_consumers_keeps_its_offsets(self, client, topic, name):
        Member(client, name).form_group()
        assert delete_offset(client, name, topic) == Error.NON_EMPTY_GROUP

    def test_an_offset_with_a_retention_of_its_own_expires_and_takes_its_group(self, start_broker, connect, name):
        settings = {"offsets.retention.check.interval.ms": 100, "offsets.topic.num.partitions": 1}
        client = connect(start_broker(settings))
        topic = client.create_topic(name)
        client.wait_for_coordinator(name)
        assert client.commit("kept", topic, 1) == Error.NONE
        topics = [{"name": name, "partitions": [{"partition_index": 0, "committed_offset": 1}]}]
        answer = client.call("OffsetCommit", 4, group_id=name, member_id="", retention_time_ms=1, topics=topics)
        assert answer.topics[0].partitions[0].error_code == Error.NONE
        wait_until(lambda: client.describe_group(name).group_state == "Dead", "the group to expire")
        assert client.committed("kept", topic).committed_offset == 1


class TestMigration:
    def test_a_live_group_goes_to_the_consumer_protocol_and_back(self, member, connect, client, topic, name):
        old = classic_consumer(connect(), name, topic).form_group(classic_payload(topic, 0, 1, 2, 3))
        new = member().join()
        assert (group_type(client, name), new.held) == ("consumer", set())
        assert describe(client, name)["members"][old.id]["held"] == partitions_of(topic, 4)
        assert old.commit(topic, 7) == Error.NONE

        assert old.heartbeat() == Error.REBALANCE_IN_PROGRESS
        assert old.join().leader == ""
        assert len(new.beat().held) == 2
        assert old.sync().assignment == classic_payload(topic, *(i for i in range(4) if (topic.id, i) not in new.held))
        assert old.heartbeat() == Error.NONE

        assert new.send(LEAVE).error == Error.NONE
        assert group_type(client, name) == "classic"
        assert old.heartbeat() == Error.REBALANCE_IN_PROGRESS
        assert old.join().leader == old.id
        assert client.committed(name, topic).committed_offset == 7

    @pytest.mark.millrace_only
    def test_a_classic_member_that_was_removed_cannot_rejoin_under_its_id(self, member, connect, topic, name):
        member().join()
        old = classic_consumer(connect(), name, topic)
        old.join()
        assert old.leave() == Error.NONE
        assert old.join_once().error_code == Error.UNKNOWN_MEMBER_ID

    @pytest.mark.millrace_only
    def test_a_joiner_that_is_refused_disturbs_no_classic_member(self, member, connect, topic, name):
        old = classic_consumer(connect(), name, topic).form_group(classic_payload(topic, 0, 1, 2, 3))
        assert member().try_join(names=[f"{index:0200}" for index in range(6000)]).error == Error.INVALID_REQUEST
        assert old.heartbeat() == Error.NONE

    def test_a_group_of_other_than_consumers_stays_classic(self, member, connect, name):
        old = Member(connect(), name).form_group()
        assert member().try_join().error == Error.GROUP_ID_NOT_FOUND
        assert old.heartbeat() == Error.NONE

    def test_an_empty_group_takes_either_protocol_and_can_be_deleted(self, member, connect, client, topic, name):
        def delete():
            return client.call("DeleteGroups", groups_names=[name]).results[0].error_code

        first = member().join()
        assert Member(connect(), name).join_once(3).error_code == Error.INCONSISTENT_GROUP_PROTOCOL
        assert (first.commit(topic, 5), delete()) == (Error.NONE, Error.NON_EMPTY_GROUP)
        first.send(LEAVE)
        assert Member(connect(), name).form_group().leave() == Error.NONE
        member().join().send(LEAVE)
        assert client.committed(name, topic).committed_offset == 5
        assert delete() == Error.NONE
        assert describe(client, name)["error"] == Error.GROUP_ID_NOT_FOUND


def test_a_group_survives_a_kill_in_mid_rebalance(start_broker, connect, name):
    broker = start_broker({"group.consumer.assignment.interval.ms": 0, "offsets.topic.num.partitions": 1})
    client = connect(broker)
    topic = client.create_topic(name, 4)
    first, second = (ConsumerMember(client, name, topic).join() for _ in range(2))
    first.beat()
    before = describe(client, name)
    broker.restart(kill=True)
    first.client = second.client = client = connect(broker)
    client.wait_for_coordinator(name)
    assert describe(client, name) == before
    assert second.beat().held == set()
    settle(first, second)
    assert len(first.held) == len(second.held) == 2


@pytest.mark.millrace_only
def test_the_first_requests_after_a_start_wait_for_the_load(start_broker, connect, name):
    """Old clients take COORDINATOR_LOAD_IN_PROGRESS for fatal."""
    broker = start_broker()
    client = connect(broker)
    topic = client.create_topic(name)
    client.wait_for_coordinator(name)
    assert client.commit(name, topic, 3) == Error.NONE
    broker.restart(kill=True)
    assert connect(broker).committed(name, topic).committed_offset == 3


@pytest.mark.millrace_only
def test_the_protocol_can_be_turned_off(start_broker, connect, name):
    client = connect(start_broker({"group.coordinator.rebalance.protocols": "classic"}))
    assert ConsumerMember(client, name).send(JOIN).error == Error.UNSUPPORTED_VERSION
    assert describe(client, name)["error"] == Error.UNSUPPORTED_VERSION
    features = client.call(
        "ApiVersions", 4, client_software_name="test", client_software_version="1"
    ).finalized_features
    assert "group.version" not in [each.name for each in features]


def test_kafkas_tools_read_the_group_and_its_records(member, broker, client, name):
    only = member().join()
    arguments = ("--bootstrap-server", broker.bootstrap, "--describe", "--group", name, "--members", "--verbose")
    assert f"{name}:0,1,2,3" in run_tool("kafka-consumer-groups", *arguments)
    logs = broker.data_dir.glob("__consumer_offsets-*/*.log")
    files = ",".join(str(path) for path in logs if only.id.encode() in path.read_bytes())
    dumped = run_tool("kafka-dump-log", "--offsets-decoder", "--files", files)
    lines = "".join(line for line in dumped.splitlines() if f'"groupId":"{name}"' in line)
    for expected in ('"epoch":2', f'"subscribedTopicNames":["{name}"]', '"assignmentEpoch":2', '"memberEpoch":2'):
        assert expected in lines
    assert '"partitions":[0,1,2,3],"assignmentEpochs":[2,2,2,2]' in lines
