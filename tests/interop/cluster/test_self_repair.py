"""Damaged files on real brokers heal with no operator."""

import pytest

from harness import wait_until
from harness.cluster_logs import log_bytes
from support.client import MIB
from support.cluster_client import ClusterClient
from support.damage import flip
from support.wire import Error

pytestmark = pytest.mark.millrace_only

OFFSETS = "__consumer_offsets"
VALUES = [bytes([number]) * 100_000 for number in range(25)]


def fill(clients, name, replicas):
    """Three segments."""
    topic = clients.create_topic(name, replicas, configs={"segment.bytes": MIB})
    for value in VALUES:
        clients.append(topic, value)
    return topic


def first_segment(cluster, node, name):
    segments = sorted((cluster.brokers[node].data_dir / f"{name}-0").glob("*.log"))
    assert len(segments) > 1
    return segments[0]


def test_a_byte_flipped_in_a_leaders_closed_segment_heals(new_cluster, name):
    cluster = new_cluster({"log.scrub.interval.ms": 500}).start()
    clients = ClusterClient(cluster)
    topic = fill(clients, name, [1, 2, 3])
    whole = log_bytes(cluster, 1, name)
    segment = first_segment(cluster, 1, name)
    damaged_file = segment.stat().st_ino

    flip(segment, 350_000)

    told = f"{name}-0: offsets 3 to 3 were patched from broker 2"
    wait_until(lambda: told in cluster.brokers[1].log_text(), "the leader to be patched")
    assert log_bytes(cluster, 1, name) == whole
    assert segment.stat().st_ino != damaged_file
    assert cluster.leader(name) == 1
    assert clients.values(topic) == VALUES


def test_a_read_finds_damage_that_the_scrub_has_yet_to_reach(cluster, clients, roles, name):
    topic = fill(clients, name, roles[:2])
    whole = log_bytes(cluster, roles.second, name)
    cluster.stop(roles.second)
    flip(first_segment(cluster, roles.second, name), 350_000)
    cluster.heal()

    def served_by_the_follower():
        with clients.at(roles.second) as client:
            result = client.fetch(topic, 3)
        assert not result.records or whole.count(bytes(result.records[:100_000])) == 1
        return bool(result.records)

    wait_until(served_by_the_follower, "the damaged offset to be readable")
    assert log_bytes(cluster, roles.second, name) == whole


def test_a_follower_that_catches_up_finds_damage_in_the_leaders_page_cache(cluster, clients, roles, name):
    topic = clients.create_topic(name, list(roles), configs={"segment.bytes": MIB})
    cluster.stop(roles.second)
    for value in VALUES:
        clients.append(topic, value)
    whole = log_bytes(cluster, roles.first, name)

    flip(first_segment(cluster, roles.first, name), 350_000)
    cluster.heal()

    assert [log_bytes(cluster, node, name) == whole for node in roles] == [True] * 3


def test_committed_offsets_stay_small_on_every_replica_and_outlast_damage(new_cluster, name):
    settings = {"offsets.topic.num.partitions": 1, "offset.metadata.max.bytes": 30_000, "log.cleaner.backoff.ms": 200}
    cluster = new_cluster(settings).start()
    clients = ClusterClient(cluster)
    topic = clients.create_topic(name, partitions=2)
    clients.commit(name, topic, 7, partition=1)
    cluster.wait_until_in_sync(OFFSETS)
    commits = 200  # 6 MB, far below the segment size.
    with clients.at(first := clients.coordinator(name)) as client:
        for offset in range(commits):
            assert client.commit(name, topic, offset, committed_metadata="m" * 30_000) == Error.NONE
    wait_until(
        lambda: all(len(log_bytes(cluster, node, OFFSETS)) < 2 * MIB for node in cluster.brokers),
        "every replica to be compacted",
    )

    # Whichever of the others takes over can load its replica only with a patch from this one.
    for node in cluster.brokers.keys() - {first}:
        flip(first_segment(cluster, node, OFFSETS), 70)
    cluster.kill(first)
    wait_until(lambda: any("did not" in cluster.brokers[node].log_text() for node in cluster.serving), "an alarm")
    cluster.heal()

    assert clients.coordinator(name) != first
    assert [clients.committed(name, topic, index) for index in (0, 1)] == [commits - 1, 7]


@pytest.mark.parametrize("harm", ["deleted", "flipped", "cut"])
def test_an_index_is_rebuilt(cluster, clients, roles, name, harm):
    topic = fill(clients, name, [roles.first])
    cluster.stop(roles.first)
    segment = first_segment(cluster, roles.first, name)
    indexes = {path: path.read_bytes() for path in (segment.with_suffix(".index"), segment.with_suffix(".timeindex"))}
    for path, contents in indexes.items():
        assert contents
        if harm == "deleted":
            path.unlink()
        elif harm == "flipped":
            flip(path, 6)
        else:
            path.write_bytes(contents[:5])
    cluster.heal()

    with clients.at_leader(topic) as leader:
        assert leader.read_values(topic, offset=7) == VALUES[7:]
        assert leader.list_offset(topic, 1).offset == 0
    wait_until(
        lambda: all(path.exists() and path.read_bytes() == contents for path, contents in indexes.items()),
        "both indexes to be as they were",
    )
