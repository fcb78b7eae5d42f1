"""The in-sync set, the high watermark, and reading from followers."""

import json
import shutil
from contextlib import closing

import confluent_kafka

from harness import wait_until
from harness.cluster_logs import log_bytes, wait_until_identical
from support.batches import FORMS, batch, now_ms, values_in
from support.client import MIB
from support.wire import Error


def test_acknowledged_batches_are_on_every_replica(cluster, clients, name):
    topic = clients.create_topic(name, configs={"segment.bytes": MIB})
    values = [form.encode() * 20_000 for form in FORMS] + [bytes([number]) * 900_000 for number in range(4)]
    with clients.at_leader(topic) as leader:
        for value, form in zip(values, [*FORMS, *["none"] * 4], strict=True):
            leader.append(topic, batch(value, form=form))
            assert len({log_bytes(cluster, node, name) for node in cluster.brokers}) == 1
    assert wait_until_identical(cluster, name) == len(values)


def test_silent_follower_leaves_the_isr_and_rejoins_when_it_has_caught_up(cluster, clients, roles, name):
    leader, follower = roles.first, roles.second
    topic = clients.create_topic(name, roles, configs={"min.insync.replicas": 2})
    with cluster.paused(follower):
        for number in range(20):
            clients.append(topic, bytes([number]) * 200_000)
        cluster.wait_for_partition(name, lambda p: p.isr == {leader, roles.controller}, "the ISR to shrink")
    cluster.wait_until_in_sync(name)
    assert log_bytes(cluster, follower, name) == log_bytes(cluster, leader, name)
    assert cluster.leader(name) == leader


def test_below_min_isr_only_acks_all_is_refused_and_nothing_new_is_visible(cluster, clients, roles, name):
    leader, follower = roles.first, roles.second
    topic = clients.create_topic(name, [leader, follower], configs={"min.insync.replicas": 2})
    clients.append(topic, b"committed")
    cluster.kill(follower)
    cluster.wait_for_partition(name, lambda p: p.isr == {leader}, "the ISR to shrink")

    with clients.at(leader) as client:
        refused = client.produce(topic, batch(b"refused"))
        assert (refused.error_code, refused.base_offset) == (Error.NOT_ENOUGH_REPLICAS, -1)
        assert client.produce(topic, batch(b"one copy"), acks=1).base_offset == 1
        assert client.read_values(topic) == [b"committed"]
    cluster.heal()
    clients.append(topic, b"accepted")
    assert clients.values(topic) == [b"committed", b"one copy", b"accepted"]


def test_consumers_see_nothing_above_the_high_watermark(cluster, clients, roles, name):
    topic = clients.create_topic(name, roles[:2], configs={"min.insync.replicas": 2})
    start = now_ms()
    with clients.at_leader(topic) as leader:
        leader.append(topic, batch(b"committed", timestamps=[start]))
        with cluster.paused(roles.second):
            assert leader.produce(topic, batch(b"a", b"b", timestamps=[start + 1] * 2), acks=1).base_offset == 1
            result = leader.fetch(topic, 0)
            assert (values_in(result.records), result.high_watermark) == ([b"committed"], 1)
            for offset in (1, 2, 3):
                result = leader.fetch(topic, offset)
                assert (result.error_code, values_in(result.records)) == (Error.NONE, [])
            assert leader.end_offset(topic) == 1
            assert leader.list_offset(topic, start + 1).offset == -1
        assert values_in(leader.fetch(topic, 1, max_wait_ms=30_000).records) == [b"a", b"b"]


def test_replica_dropped_below_min_isr_is_eligible_and_takes_over(cluster, clients, roles, name):
    leader, follower = roles.first, roles.second
    topic = clients.create_topic(name, [leader, follower], configs={"min.insync.replicas": 2})
    clients.append(topic, b"committed")
    cluster.stop(follower)
    cluster.wait_for_partition(name, lambda p: p.isr == {leader}, "the ISR to shrink")
    assert clients.details(topic).eligible_leader_replicas == [follower]

    cluster.kill(leader)
    cluster.start(follower)
    assert cluster.leader(name) == follower
    cluster.heal()
    clients.wait_for_values(topic, [b"committed"])


def test_replica_that_lost_its_folder_copies_the_log_again(cluster, clients, roles, name):
    topic = clients.create_topic(name, roles)
    for number in range(5):
        clients.append(topic, b"%d" % number)
    cluster.kill(roles.first)
    shutil.rmtree(cluster.brokers[roles.first].data_dir / f"{name}-0")
    cluster.heal()
    assert wait_until_identical(cluster, name) == 5


def test_leader_sends_a_consumer_to_the_replica_in_its_rack(clients, roles, name):
    topic = clients.create_topic(name, roles)
    clients.append(topic, b"near")
    rack = f"rack-{roles.second}"
    with clients.at(roles.first) as leader, clients.at(roles.second) as follower:
        redirected = leader.fetch(topic, 0, rack_id=rack)
        assert (redirected.preferred_read_replica, values_in(redirected.records)) == (roles.second, [])
        assert values_in(follower.fetch(topic, 0, rack_id=rack, max_wait_ms=30_000).records) == [b"near"]
        for other in ("", "elsewhere", f"rack-{roles.first}"):
            served = leader.fetch(topic, 0, rack_id=other)
            assert (served.preferred_read_replica, values_in(served.records)) == (-1, [b"near"])
        # Before version 11 a client cannot know of reading from followers.
        assert follower.fetch(topic, 0, version=10).error_code == Error.NOT_LEADER_OR_FOLLOWER


def test_librdkafka_consumer_reads_from_its_rack(cluster, clients, roles, name):
    topic = clients.create_topic(name, roles)
    clients.append(topic, b"near")
    settings = {"bootstrap.servers": cluster.bootstrap, "group.id": name, "client.rack": f"rack-{roles.second}"}
    statistics = []
    reporting = {"statistics.interval.ms": 100, "stats_cb": statistics.append}
    with closing(confluent_kafka.Consumer(settings | reporting)) as consumer:
        consumer.assign([confluent_kafka.TopicPartition(name, 0, 0)])
        assert consumer.poll(30).value() == b"near"
        seen = len(statistics)
        wait_until(lambda: consumer.poll(0.05) is None and len(statistics) > seen + 1, "new statistics")
    partition = json.loads(statistics[seen + 1])["topics"][name]["partitions"]["0"]
    assert (partition["broker"], partition["leader"]) == (roles.second, roles.first)
