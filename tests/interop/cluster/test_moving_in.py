"""`millrace migrate` from a real Kafka, and between two Millrace clusters while their leaders change."""

import itertools

import confluent_kafka
import pytest

from harness import Millrace, millrace_binary, run_tool, wait_until
from harness.cluster_kinds import KafkaCluster, MillraceCluster
from harness.programs import Program
from harness.security import AUTHORIZER
from support.acls import CLUSTER, GROUP, PREFIXED, TOPIC, TRANSACTIONAL_ID, Acl, listed_acls, set_acls
from support.client import Client
from support.cluster_client import ClusterClient
from support.migrating import CUT_OVER, FAILURE, Migration, dump
from support.wire import Error

pytestmark = [pytest.mark.millrace_only, pytest.mark.timeout(900)]

GUARDED = {"authorizer.class.name": AUTHORIZER, "super.users": "User:ANONYMOUS"}
ACLS = {
    Acl("Read", TOPIC, "ord", resource_pattern_type=PREFIXED),
    Acl("Read", TOPIC, "orders", principal="User:*", host="192.0.2.7").denied,
    Acl("All", GROUP, "*"),
    Acl("Write", TRANSACTIONAL_ID, "shop", principal="User:CN=shop,O=example"),
    Acl("IdempotentWrite", CLUSTER, "kafka-cluster"),
}
KAFKA_SETTINGS = GUARDED | {
    "auto.leader.rebalance.enable": False,
    "log.cleaner.backoff.ms": 200,
    "log.cleaner.dedupe.buffer.size": 2 << 20,
    "log.initial.task.delay.ms": 0,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
}
TARGET_SETTINGS = GUARDED | {"group.initial.rebalance.delay.ms": 0, "offsets.topic.num.partitions": 1}
PATIENCE = 120


def move_leader(cluster, topic):
    """Elects another replica of the first partition."""
    clients = ClusterClient(cluster)
    old = cluster.leader(topic.name)
    replicas = [node for node in cluster.partition(topic.name).replicas if node != old] + [old]
    assert clients.reassign(topic, replicas) == Error.NONE

    def elected():
        with clients.at() as client:
            asked = [{"topic": topic.name, "partitions": [0]}]
            client.call("ElectLeaders", election_type=0, topic_partitions=asked, timeout_ms=30_000)
        return cluster.leader(topic.name) == replicas[0]

    wait_until(elected, "an election", interval=0.2)


def read_with_java(bootstrap, count):
    """Offsets and values. A poll gives one record, so the commit at the end carries that record's leader epoch."""
    settings = ["max.poll.records=1", "auto.offset.reset=earliest", "isolation.level=read_committed"]
    printed = run_tool(
        "kafka-console-consumer",
        *("--bootstrap-server", bootstrap, "--topic", "orders", "--group", "billing", "--max-messages", str(count)),
        *("--formatter-property", "print.offset=true"),
        *(word for setting in settings for word in ("--command-property", setting)),
    )
    return [tuple(line.removeprefix("Offset:").split("\t")) for line in printed.splitlines()]


def test_a_java_consumer_stopped_on_kafka_resumes_on_millrace_at_the_very_next_record(tmp_path):
    with (
        KafkaCluster(tmp_path / "kafka", KAFKA_SETTINGS, size=2) as kafka,
        Millrace(tmp_path / "millrace", TARGET_SETTINGS) as target,
    ):
        clients = ClusterClient(kafka)
        with clients.at() as admin:
            set_acls(admin, ACLS)
        orders = clients.create_topic("orders", [1, 2])
        compaction = {"cleanup.policy": "compact", "segment.ms": 1, "min.cleanable.dirty.ratio": 0}
        clients.create_topic("prices", [2, 1], configs=compaction)
        settings = {"transactional.id": "shop", "compression.type": "lz4", "transaction.timeout.ms": 600_000}
        producer = confluent_kafka.Producer({"bootstrap.servers": kafka.bootstrap, **settings})
        producer.init_transactions(PATIENCE)
        numbers = itertools.count()

        def transact(commits):
            producer.begin_transaction()
            for number in itertools.islice(numbers, 5):
                value = f"{'kept' if commits else 'aborted'}-{number}"
                producer.produce("orders", value)
                producer.produce("prices", value, key=f"item-{number % 7}")
            assert producer.flush(PATIENCE) == 0
            (producer.commit_transaction if commits else producer.abort_transaction)(PATIENCE)

        def trade():
            for commits in (True, False, True):
                transact(commits)

        def is_compacted():
            transact(commits=False)  # Kafka closes a segment only to append.
            return not dump(kafka.bootstrap, "prices")[0].startswith("0 0 ")

        trade()
        move_leader(kafka, orders)
        trade()
        wait_until(is_compacted, "Kafka to compact", timeout=PATIENCE, interval=0.2)

        migrate = Migration(kafka.bootstrap, target.bootstrap)
        with Client(target) as there:

            def has_caught_up():
                with clients.at_leader(orders) as leader:
                    return there.end_offset(orders) == leader.end_offset(orders)

            with migrate.follow() as killed:
                killed.wait_until(has_caught_up, "the first copy")
                move_leader(kafka, orders)
                trade()
                killed.wait_until(has_caught_up, "the copy to follow an election")
            move_leader(kafka, orders)
            trade()
            with migrate.follow() as follower:
                before = read_with_java(kafka.bootstrap, 27)
                trade()
                verdicts = migrate.events(CUT_OVER, "verdict")
                follower.finish()
            assert [(v["beyond"], v["difference"]) for v in verdicts] == [(0, None)] * 2

            with clients.at(clients.coordinator("billing")) as coordinator:
                assert coordinator.committed("billing", orders, version=7).committed_leader_epoch >= 2
            with clients.at_leader(orders) as leader:
                source_epoch = leader.describe_topic("orders").partitions[0].leader_epoch
            assert there.describe_topic("orders").partitions[0].leader_epoch > source_epoch >= 3
            assert there.describe_configs("prices")["cleanup.policy"].value == "compact"
            assert listed_acls(there) == ACLS

        expected = [(line.split()[1], line.split()[4]) for line in dump(kafka.bootstrap, "orders")]
        assert len(expected) == 50
        assert all(value.startswith("kept") for _, value in expected)
        assert before + read_with_java(target.bootstrap, 23) == expected
        everything = [dump(side.bootstrap, "orders", "read_uncommitted") for side in (kafka, target)]
        assert everything[0] == everything[1]
        tables = [{line.split()[3]: line for line in dump(side.bootstrap, "prices")} for side in (kafka, target)]
        assert tables[0] == tables[1]
        assert "it is not Millrace" in Migration(target.bootstrap, kafka.bootstrap)("--once", FAILURE)


def test_a_partition_without_a_leader_is_named_and_a_group_without_a_coordinator_holds_up_the_cut_over(tmp_path):
    unreplicated = {"offsets.topic.num.partitions": 1, "offsets.topic.replication.factor": 1}
    with (
        MillraceCluster(tmp_path / "source", unreplicated, size=2) as source,
        Millrace(tmp_path / "target", unreplicated) as target,
        Client(target) as there,
    ):
        clients = ClusterClient(source)
        coordinator = clients.coordinator("billing")
        orders = clients.create_topic("orders", source.brokers.keys() - {coordinator})
        clients.create_topic("stranded", [coordinator])
        clients.append(orders, b"a", b"b")
        clients.commit("billing", orders, 1)
        source.stop(coordinator)
        source.wait_for(lambda view: coordinator not in view.brokers, "the broker to be gone")
        migrate = Migration(source.bootstrap, target.bootstrap)
        with migrate.follow("--topic stranded") as stuck, migrate.follow(f"{CUT_OVER} --topic orders") as waiting:
            stuck.wait_for_obstacle("source: partition 0 of topic 'stranded' has no leader")
            waiting.wait_for_obstacle("some groups have no coordinator")
            source.start()
            waiting.finish()
        assert there.committed("billing", orders, version=7).committed_offset == 1


def test_a_copy_between_clusters_keeps_up_beside_a_live_group_and_a_batch_reader(cluster, clients, new_cluster, name):
    standby = new_cluster().start()
    topic = clients.create_topic(name, partitions=3)
    migrate = Migration(cluster.bootstrap, standby.bootstrap, f"--topic {name} --standby")
    producer = confluent_kafka.Producer({"bootstrap.servers": cluster.bootstrap, "enable.idempotence": True})
    consume = [millrace_binary(), "consume", name, "-b", cluster.bootstrap, "-f", r"%p %o\n", "--from-beginning"]
    numbers = itertools.count()

    def write():
        for number in itertools.islice(numbers, 600):
            producer.produce(name, f"{number:0500}", partition=number % 3)
            if number % 50 == 0:
                producer.poll(0)

    def ends(side):
        def end(index):
            with ClusterClient(side).at_leader(topic, index) as leader:
                return leader.end_offset(topic, index)

        return [end(index) for index in range(3)]

    def keeps_up():
        """The copy reaches where the source was, though the writes go on."""
        write()
        assert producer.flush(PATIENCE) == 0
        goals = ends(cluster)

        def reached():
            if not len(producer):
                write()
            producer.poll(0)
            return all(end >= goal for end, goal in zip(ends(standby), goals, strict=True))

        follower.wait_until(reached, "the copy to catch up")

    with (
        migrate.follow() as follower,
        Program(
            [*consume, "-g", name, "-X", "auto.commit.interval.ms=100", "-X", "default.api.timeout.ms=90s"]
        ) as live,
    ):
        keeps_up()
        assert len(standby.partition(name).replicas) == 3
        first_read = dump(cluster.bootstrap, name)
        move_leader(cluster, topic)
        keeps_up()
        standby.kill(standby.leader(name))
        keeps_up()
        cluster.kill(cluster.leader(name))
        keeps_up()
        assert set(first_read) <= set(dump(standby.bootstrap, name))
        cluster.heal()
        standby.heal()
        keeps_up()

        assert producer.flush(PATIENCE) == 0
        final = ends(cluster)
        there = ClusterClient(standby)

        def positions():
            with there.at(there.coordinator(name)) as coordinator:
                return [coordinator.committed(name, topic, index, version=7).committed_offset for index in range(3)]

        live.wait_until(lambda: positions() == final, "the group's positions to be copied")
        assert sum(final) == next(numbers)
        assert dump(standby.bootstrap, name) == dump(cluster.bootstrap, name)
        assert [verdict["records"] for verdict in migrate.events("--verify", "verdict")] == final
        follower.stop()
        assert follower.events("problem") == []
