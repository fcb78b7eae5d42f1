"""What the command line shows of a cluster that has lost a broker."""

import json
import subprocess

from harness import millrace_binary, wait_until

UNHEALTHY = 3


def test_a_dead_broker_and_its_partitions_are_shown(cluster, clients, roles):
    def run(*args):
        command = [millrace_binary(), *args, "--json", "-b", cluster.bootstrap]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert not done.stderr
        return done.returncode, json.loads(done.stdout)

    topic = clients.create_topic("status", [roles.first], [roles.second])
    for partition in range(2):
        clients.commit("status", topic, 0, partition)
    cluster.wait_until_in_sync()
    assert run("cluster", "status")[0] == 0

    cluster.kill(roles.first)
    cluster.wait_for_partition("status", lambda partition: partition.leader < 0, "the loss of the leader")
    code, status = run("cluster", "status")
    assert (code, status["healthy"]) == (UNHEALTHY, False)
    assert status["without_leader"] >= 1
    assert [broker["broker"] for broker in status["brokers"] if not broker["live"]] == [roles.first]
    partitions = run("topic", "describe", "status")[1]["partitions"]
    assert [(each["leader"], each["end"]) for each in partitions] == [(None, None), (roles.second, 0)]
    # Kafka's new coordinator may not show the last commit at first.
    wait_until(lambda: len(run("group", "describe", "status")[1]["partitions"]) == 2, "both commits")
    group = run("group", "describe", "status")[1]
    assert (group["lag"], [each["lag"] for each in group["partitions"]]) == (None, [None, 0])
    assert run("topic", "delete", "status", "--yes")[0] == 0
