"""`millrace log repair` on a stopped member of a cluster."""

import subprocess

import pytest

from harness import millrace_binary, wait_until
from harness.cluster_logs import log_bytes
from support.damage import flip
from support.stored_sets import records_of

pytestmark = pytest.mark.millrace_only

VALUES = [bytes([number]) * 1000 for number in range(5)]
IN_THE_THIRD_BATCH = 2700


def damage_and_repair(cluster, node, name, checkpoint_too=False):
    cluster.stop(node)
    folder = cluster.brokers[node].data_dir / f"{name}-0"
    flip(folder / f"{0:020}.log", IN_THE_THIRD_BATCH)
    if checkpoint_too:
        flip(folder / "checkpoint", 20)
    command = [millrace_binary(), "log", "repair", "--yes", folder]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("checkpoint_too", [False, True])
def test_one_of_several_replicas_gets_the_offsets_back_from_another(checkpoint_too, cluster, clients, roles, name):
    topic = clients.create_topic(name, roles[:2])
    for value in VALUES:
        clients.append(topic, value)
    whole = log_bytes(cluster, roles.first, name)

    result = damage_and_repair(cluster, roles.second, name, checkpoint_too)
    assert result.returncode == 1
    assert "count as lost" in result.stdout
    assert (cluster.brokers[roles.second].data_dir / "metadata" / "clean-shutdown").exists() != checkpoint_too
    cluster.heal()
    wait_until(lambda: log_bytes(cluster, roles.second, name) == whole, "the lost offset to be patched")


def test_the_only_replica_skips_the_offsets(cluster, clients, roles, name):
    topic = clients.create_topic(name, [roles.first])
    for value in VALUES:
        clients.append(topic, value)

    result = damage_and_repair(cluster, roles.first, name)
    assert result.returncode == 0
    assert "the only replica" in result.stdout
    cluster.heal()
    with clients.at_leader(topic) as leader:
        assert [int(line.split()[0]) for line in records_of(leader, topic, 0)] == [0, 1, 3, 4]
