"""`millrace migrate` from one Millrace node to another. cluster/test_moving_in.py has Kafka, and failovers."""

import os
import shutil
import signal

import pytest

from authorization import users
from harness import ADMIN, Security, wait_until
from harness.certificates import Authority
from support.acls import GROUP, TOPIC, Acl, listed_acls, set_acls
from support.batches import Record, batch
from support.brokers import make_broker
from support.client import TOPIC_RESOURCE, Client, Topic
from support.member import Member
from support.migrating import CUT_OVER, DIFFERS, FAILURE, USAGE, Migration, dump
from support.transactions import Transactor, read_committed, stable_offset
from support.wire import Error

pytestmark = pytest.mark.millrace_only

FEW_PARTITIONS = {"offsets.topic.num.partitions": 1, "transaction.state.log.num.partitions": 1}
EAGER_COMPACTION = {
    "cleanup.policy": "compact",
    "max.compaction.lag.ms": 50,
    "delete.retention.ms": 0,
    "min.cleanable.dirty.ratio": 0,
}


@pytest.fixture(scope="module")
def broker(pytestconfig, tmp_path_factory):
    """The source."""
    with make_broker(
        pytestconfig, tmp_path_factory.mktemp("source"), FEW_PARTITIONS | {"log.retention.ms": -1}
    ) as node:
        yield node


@pytest.fixture(scope="module")
def target(pytestconfig, tmp_path_factory):
    with make_broker(pytestconfig, tmp_path_factory.mktemp("target"), FEW_PARTITIONS) as node:
        yield node


@pytest.fixture
def there(connect, target):
    return connect(target)


@pytest.fixture
def topic(client, name):
    return client.create_topic(name)


@pytest.fixture
def migrate(broker, target, name):
    return Migration(broker.bootstrap, target.bootstrap, f"--topic '{name}(-.*)?'")


def copy_of(there, topic):
    return Topic(topic.name, there.describe_topic(topic.name).topic_id)


def position(client, group, topic):
    client.wait_for_coordinator(group)
    return client.committed(group, topic, version=7).committed_offset


def commit(client, group, topic, offset, **fields):
    client.wait_for_coordinator(group)
    assert client.commit(group, topic, offset, version=8, **fields) == Error.NONE


def trim(client, topic, offset):
    topics = [{"name": topic.name, "partitions": [{"partition_index": 0, "offset": offset}]}]
    assert client.call("DeleteRecords", topics=topics, timeout_ms=30_000).topics[0].partitions[0].error_code == 0


def set_config(client, topic, key, value):
    configs = [{"name": key, "config_operation": 1 if value is None else 0, "value": value}]
    resources = [{"resource_type": TOPIC_RESOURCE, "resource_name": topic.name, "configs": configs}]
    assert client.call("IncrementalAlterConfigs", resources=resources).responses[0].error_code == Error.NONE


def is_closed(there, topic):
    return there.produce(copy_of(there, topic), batch(b"intruder")).error_code == Error.POLICY_VIOLATION


def test_a_copy_has_the_records_start_configs_and_positions_and_opens_at_the_cut_over(
    broker, target, client, there, migrate, name
):
    topic = client.create_topic(name, 2, {"segment.bytes": 2_000_000, "min.insync.replicas": 2, "preallocate": "true"})
    for form in ("none", "gzip", "snappy-xerial", "lz4", "zstd"):
        records = batch(b"a", Record(b"key", None, (("h", b"v"),)), b"c", form=form)
        assert client.produce(topic, records, acks=1).error_code == Error.NONE
    trim(client, topic, 4)
    commit(client, name, topic, 8, committed_metadata="stream time")

    assert migrate("--dry-run").splitlines()[-2].split() == [name, "2", "create", "11"]
    assert name not in there.topic_names()
    printed = migrate("--once")
    assert "min.insync.replicas=2 is not copied: the copy's replication factor is 1" in printed
    assert "preallocate=true is copied, but has no effect" in printed
    assert "and the positions of 1 group." in printed

    assert dump(target.bootstrap, name) == dump(broker.bootstrap, name)
    assert (there.start_offset(topic), there.end_offset(topic)) == (4, 15)
    configs = there.describe_configs(name)
    assert (configs["segment.bytes"].value, configs["retention.ms"].value) == ("2000000", "-1")
    committed = there.committed(name, topic, version=7)
    assert (committed.committed_offset, committed.metadata) == (8, "stream time")
    assert is_closed(there, topic)

    assert "add --yes" in migrate("--cut-over", USAGE)
    migrate("--cut-over --dry-run")
    assert is_closed(there, topic)
    last_producer, _ = client.new_producer()
    assert "1 topic is open to writers." in migrate(CUT_OVER)
    assert there.append(copy_of(there, topic), batch(b"next")) == 15
    assert there.new_producer()[0] > last_producer
    assert "open already" in migrate(CUT_OVER)
    migrate("--verify")
    migrate("")
    assert there.append(copy_of(there, topic), batch(b"still open")) == 16


def test_following_picks_up_topics_partitions_configs_and_trims_and_ends_with_the_cut_over(
    client, there, migrate, topic, name
):
    with migrate.follow(f"--exclude {name}-not") as follower:
        client.create_topic(f"{name}-not")
        later = client.create_topic(f"{name}-later")
        client.append(later, batch(b"new topic"))
        grown = [{"name": name, "count": 2, "assignments": None}]
        assert client.call("CreatePartitions", topics=grown, timeout_ms=30_000).results[0].error_code == Error.NONE
        client.wait_until_served(topic, 2)
        client.append(topic, batch(b"new partition"), 1)
        client.append(topic, batch(b"a", b"b"))
        follower.wait_until(
            lambda: (there.end_offset(later), there.end_offset(topic), there.end_offset(topic, 1)) == (1, 2, 1),
            "the records",
        )
        trim(client, topic, 1)
        follower.wait_until(lambda: there.start_offset(topic) == 1, "the start")
        for value, shown in (("5", "5"), (None, str(2**63 - 1))):
            set_config(client, topic, "flush.messages", value)
            follower.wait_until(lambda v=shown: there.describe_configs(name)["flush.messages"].value == v, "a config")
        assert f"{name}-not" not in there.topic_names()
        migrate(f"{CUT_OVER} --exclude {name}-not")
        follower.finish()
        assert follower.events("done")[0]["opened"] == 2


def test_a_position_is_never_past_the_copy_and_never_taken_from_the_targets_consumers(
    connect, target, client, there, migrate, topic, name
):
    ahead, moved, live, rewound = (f"{name}-{kind}" for kind in ("ahead", "moved", "live", "rewound"))
    client.append(topic, batch(*[b"x"] * 10))
    for group, offset in ((ahead, 99), (moved, 2), (live, 2), (rewound, 9)):
        commit(client, group, topic, offset)
    migrate("--once")
    assert position(there, ahead, topic) == 10

    commit(there, moved, topic, 7)
    member = Member(connect(target), live)
    member.form_group()
    commit(client, live, topic, 5)
    with migrate.follow() as follower:
        follower.wait_for_text("note", f"'{moved}' is further")
        follower.wait_for_text("note", f"'{live}' has run on the target")
        member.leave()
        for offset in (10, 3):
            commit(client, live, topic, offset)
            commit(client, rewound, topic, offset)
            follower.wait_until(lambda at=offset: position(there, rewound, topic) == at, "the position")
        follower.stop()
    assert (position(there, moved, topic), position(there, live, topic)) == (7, 2)


def test_the_cut_over_waits_for_an_open_transaction(client, there, migrate, topic, name):
    writer = Transactor(client, name, timeout_ms=600_000).started()
    writer.write(topic, b"aborted")
    writer.finish(commits=False)
    writer.write(topic, b"open")
    assert "has a transaction open on the source, from offset 2" in migrate(f"{CUT_OVER} --timeout 1ms", FAILURE)
    assert is_closed(there, topic)
    with migrate.follow(CUT_OVER) as waiting:
        waiting.wait_for_obstacle("has a transaction open")
        writer.write_offset(name, topic, 2)
        writer.finish(commits=True)
        waiting.finish()
    assert read_committed(there, copy_of(there, topic)) == [b"open"]
    assert position(there, name, topic) == 2


def test_the_cut_over_names_a_partition_that_is_still_written_to(client, there, migrate, topic):
    with migrate.follow("--cut-over --yes --quiet-for 1h --timeout 1ms") as waiting:
        wait_until(lambda: client.append(topic, batch(b"more")) and waiting.errors(), "the cut-over to give up")
        assert f"nothing was opened: partition 0 of topic '{topic.name}' is still written to" in waiting.errors()
    assert is_closed(there, topic)


def test_a_compacted_copy_is_sound_until_it_misses_a_tombstone(broker, target, client, there, migrate, name):
    topic = client.create_topic(name, configs=EAGER_COMPACTION)

    def write(key, value, until):
        client.append(topic, batch(Record(key, value)))
        wait_until(lambda: [line.split()[3:5] for line in dump(broker.bootstrap, name)] == until, "compaction")

    write(b"a", b"1", until=[["a", "1"]])
    write(b"b", b"1", until=[["a", "1"], ["b", "1"]])
    migrate("--once")
    write(b"a", b"2", until=[["b", "1"], ["a", "2"]])
    [verdict] = migrate.events("--verify", "verdict")
    assert (verdict["to"], verdict["beyond"], verdict["difference"]) == (2, 1, None)
    migrate("--once")
    assert len(dump(target.bootstrap, name)) == 3
    migrate("--verify")
    migrate("--once --standby")
    wait_until(lambda: len(dump(target.bootstrap, name)) == 2, "the standby's compaction")
    migrate("--verify")

    write(b"b", None, until=[["a", "2"]])
    printed = migrate(CUT_OVER, DIFFERS)
    assert "the record at offset 1 is the last of its key only on the target" in printed
    assert "Nothing was opened." in printed
    assert there.produce(copy_of(there, topic), batch(Record(b"k", b"v"))).error_code == Error.POLICY_VIOLATION
    migrate(f"{CUT_OVER} --no-verify")
    migrate("--verify", DIFFERS)


def test_records_that_the_source_deleted_before_they_were_copied_are_named(client, there, migrate, topic):
    client.append(topic, batch(b"a", b"b"))
    migrate("--once")
    client.append(topic, batch(b"c", b"d", b"e"))
    trim(client, topic, 5)
    assert "the source deleted offsets 2 to 4 before they were copied" in migrate("--once")
    assert (there.start_offset(topic), there.end_offset(topic)) == (5, 5)
    migrate("--verify")


def test_a_topic_that_is_made_again_stops_alone_until_its_copy_is_deleted(client, there, migrate, topic, name):
    other = client.create_topic(f"{name}-other")
    client.append(topic, batch(b"old"))
    with migrate.follow() as follower:
        follower.wait_until(lambda: there.end_offset(topic) == 1, "the first record")
        client.delete_topic(name)
        client.append(client.create_topic(name), batch(b"new", b"newer"))
        follower.wait_for_text("problem", "deleted and made again")
        client.append(other, batch(b"goes on"))
        follower.wait_until(lambda: there.end_offset(other) == 1, "the other topic")
        assert there.read_values(copy_of(there, topic)) == [b"old"]
        assert "nothing was opened" in migrate(CUT_OVER, FAILURE)
        there.call("DeleteTopics", 5, topic_names=[name], timeout_ms=30_000)
        follower.wait_until(lambda: there.end_offset(topic) == 2, "a fresh copy")
        follower.stop()
    assert there.read_values(copy_of(there, topic)) == [b"new", b"newer"]


def test_a_source_that_lost_copied_records_is_noticed_however_far_it_has_come_since(
    start_broker, connect, target, there, name, tmp_path
):
    source = start_broker()
    migrate = Migration(source.bootstrap, target.bootstrap)
    topic = connect(source).create_topic(name)
    connect(source).append(topic, batch(b"kept"))
    with migrate.follow() as follower:
        source.stop()
        shutil.copytree(source.data_dir, tmp_path / "backup")
        source.start()
        connect(source).wait_until_served(topic)
        connect(source).append(topic, batch(b"lost"))
        follower.wait_until(lambda: there.end_offset(topic) == 2, "the copy to go on after a restart")
        os.kill(follower.pid, signal.SIGSTOP)
        source.stop()
        shutil.rmtree(source.data_dir)
        (tmp_path / "backup").rename(source.data_dir)
        source.start()
        for value in (b"other", b"more"):
            assert "no longer has" in migrate("--once", FAILURE)
            connect(source).append(topic, batch(value))
        os.kill(follower.pid, signal.SIGCONT)
        wait_until(lambda: follower.events("done"), "the end")
        assert "no longer has all that was copied below offset 2" in follower.events("problem")[0]["text"]

    assert "the batch at offset 1 differs" in migrate("--verify", DIFFERS)
    assert there.read_values(copy_of(there, topic)) == [b"kept", b"lost"]


def test_a_copy_opens_without_its_source_and_aborts_what_was_open(start_broker, connect, name):
    source, standby = start_broker(FEW_PARTITIONS), start_broker()
    migrate = Migration(source.bootstrap, standby.bootstrap)
    client, there = connect(source), connect(standby)
    topic = client.create_topic(name)
    writer = Transactor(client, name, timeout_ms=600_000).started()
    writer.write(topic, b"committed")
    writer.finish(commits=True)
    writer.write(topic, b"open")
    migrate("--once --standby")
    source.kill()

    assert "opening aborts what is open from offset 2" in migrate("--source-lost --dry-run")
    assert is_closed(there, topic)
    migrate("--source-lost --yes")
    copy = copy_of(there, topic)
    assert stable_offset(there, copy) == 4
    there.append(copy, batch(b"after"))
    assert read_committed(there, copy) == [b"committed", b"after"]


def test_acls_are_copied_between_clusters_that_are_secured_differently(start_broker, target, name, tmp_path):
    authority = Authority(tmp_path / "certificates")
    certificate = authority.issue("CN=broker", hosts=["127.0.0.1"]).pem()
    source = start_broker(users.SETTINGS, users.SECURITY)
    guarded = start_broker(
        {"ssl.keystore.type": "PEM", "ssl.keystore.location": certificate},
        Security({"TLS": "SSL"}, authorizer=True, super_users=["User:ANONYMOUS"]),
    )
    login = tmp_path / "source.properties"
    login.write_text(f"security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.jaas.config={ADMIN.jaas()}\n")
    flags = f"--from-config {login} --topic {name}"
    tls = f"--to-setting security.protocol=SSL --to-setting ssl.ca.location={authority.pem()}"
    migrate = Migration(source.address("ADMIN"), guarded.address("TLS"), f"{flags} {tls}")
    reads, joins, own = Acl("Read", TOPIC, name), Acl("Read", GROUP, "g"), Acl("Write", TOPIC, "own")

    with Client.admin(source) as client, Client.admin(guarded) as there:
        client.append(topic := client.create_topic(name), batch(b"secret"))
        set_acls(client, [reads, joins, Acl("Read", TOPIC, "left-behind")])
        set_acls(there, [own])
        with migrate.follow() as follower:
            follower.wait_until(lambda: there.end_offset(topic) == 1, "the record")
            assert listed_acls(there) == {reads, joins, own}
            set_acls(client, [joins])
            follower.wait_until(lambda: listed_acls(there) == {joins, own}, "the ACL to go")

    unguarded = Migration(source.address("ADMIN"), target.bootstrap, flags)
    assert "the target has no authorizer" in unguarded("--once", FAILURE)
    unguarded("--once --no-acls")
    assert ADMIN.password not in migrate("--once --from-setting sasl.mechanism=SCRAM-SHA-256", FAILURE)


def test_what_cannot_work_is_refused_with_its_cause(broker, there, migrate, topic, name):
    assert "the target does not have it" in migrate("--verify", DIFFERS)
    there.create_topic(name)
    assert "the target has a topic of that name" in migrate("--once", FAILURE)
    assert "the target has a topic of that name" in migrate("--dry-run", FAILURE)
    assert "no such copy" in migrate("--source-lost --yes", FAILURE)
    assert "no such topic" in migrate(f"--once --exclude {name}", FAILURE)
    assert "the same cluster" in Migration(broker.bootstrap, broker.bootstrap)("--once", FAILURE)
    assert "not a regular expression" in migrate("--topic '('", USAGE)
    assert "unknown topic setting" in migrate("-c retention=1", USAGE)
    migrate("--once --verify", USAGE)
