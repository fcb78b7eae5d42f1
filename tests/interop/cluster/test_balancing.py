"""Brokers join and leave a running cluster."""

import json
import os
import pty
import re
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import pytest

from harness import millrace_binary, run_tool, wait_until
from harness.broker import BrokerError
from harness.cluster_kinds import MillraceCluster
from support.campaigns import applications_running, wait_for_progress
from support.client import BROKER_RESOURCE, TOPIC_RESOURCE
from support.cluster_client import ClusterClient
from support.wire import Error

pytestmark = pytest.mark.millrace_only

SETTINGS = {"offsets.topic.num.partitions": 6, "replica.balance.delay.ms": 0}
RATE = "follower.replication.throttled.rate"


@pytest.fixture
def four(tmp_path):
    """Four brokers, of which none has started."""
    with closing(MillraceCluster(tmp_path, SETTINGS, size=4)) as cluster:
        yield cluster


def command(cluster, *args):
    return [millrace_binary(), *map(str, args), "-b", cluster.bootstrap, "-X", "default.api.timeout.ms=90000"]


def cli(cluster, *args, status=0):
    done = subprocess.run(command(cluster, *args), capture_output=True, text=True, timeout=180, input="")
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


@contextmanager
def on_a_terminal(arguments):
    """Gives the process, and what it has written to standard error so far."""
    ours, theirs = pty.openpty()
    shown = bytearray()

    def read():
        with open(ours, "rb", buffering=0) as screen, suppress(OSError):
            while chunk := screen.read(4096):
                shown.extend(chunk)

    with ThreadPoolExecutor(1) as pool, subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=theirs) as process:
        os.close(theirs)
        pool.submit(read)
        try:
            yield process, shown
        finally:
            process.kill()


def held(cluster):
    return Counter(node for topic in cluster.view().topics.values() for each in topic for node in each.replicas)


def preferred(cluster):
    return Counter(each.replicas[0] for topic in cluster.view().topics.values() for each in topic)


def assert_balanced(cluster, nodes):
    def is_even(counts):
        return counts.keys() == set(nodes) and max(counts.values()) - min(counts.values()) <= 1

    assert json.loads(cli(cluster, "cluster", "balance", "--dry-run", "--json"))["moves"] == []
    wait_until(lambda: is_even(held(cluster)) and is_even(preferred(cluster)), "clients to see even counts")
    cluster.wait_for(
        lambda view: all(each.leader == each.replicas[0] for topic in view.topics.values() for each in topic),
        "the preferred leaders to lead",
    )


def configure(cluster, resource_type, name, key, value, via=None):
    """None removes it."""
    configs = [{"name": key, "config_operation": int(value is None), "value": value}]
    resources = [{"resource_type": resource_type, "resource_name": name, "configs": configs}]

    def taken():
        with ClusterClient(cluster).at(via) as client:
            return client.call("IncrementalAlterConfigs", resources=resources).responses[0].error_code == Error.NONE

    wait_until(taken, f"{key} to change")


def wait_until_copying(cluster, topics):
    """Gives a broker that is getting a replica."""

    def copiers(view):
        moving = [each for topic in topics for each in view.topics[topic] if len(each.replicas) > 3]
        return [node for each in moving for node in each.replicas[:3] if node not in each.isr]

    return copiers(cluster.wait_for(copiers, "a move", topics))[0]


def forget(cluster, node):
    """Waits for a drained broker to stop by itself."""
    broker = cluster.brokers[node]
    wait_until(lambda: not broker.running, f"broker {node} to stop")
    assert broker.exit_code == 0, broker.log_text()[-2000:]
    cluster.kill(node)


def test_under_load_three_brokers_become_four_and_three_again_with_kills_in_mid_move(four):
    cluster = four
    for broker in cluster.brokers.values():
        broker.settings["leader.imbalance.check.interval.seconds"] = 1
    fourth = cluster.brokers.pop(4)
    cluster.start()
    with applications_running(cluster, "load") as applications:
        topics = [application.topic for application in applications]
        for topic in topics:
            configure(cluster, TOPIC_RESOURCE, topic, "follower.replication.throttled.replicas", "*")

        # At a rate of 0 the moves stay in progress until the kill has struck.
        configure(cluster, BROKER_RESOURCE, "", RATE, "0")
        cluster.brokers[4] = fourth
        cluster.start(4)
        wait_until_copying(cluster, topics)
        cluster.kill(cluster.controller())
        configure(cluster, BROKER_RESOURCE, "", RATE, None)
        wait_for_progress(applications)
        cluster.start()
        wait_until(lambda: "duty=" not in cluster.metadata("dump"), "the share", timeout=180, interval=0.5)
        cluster.heal()
        assert_balanced(cluster, [1, 2, 3, 4])
        wait_for_progress(applications)

        # The controller leaves, and a broker that is copying from it is killed.
        leaver = cluster.controller()
        staying = sorted(cluster.brokers.keys() - {leaver})
        configure(cluster, BROKER_RESOURCE, "", RATE, "0")
        with on_a_terminal(command(cluster, "cluster", "drain", leaver, "--yes", "--json")) as (draining, shown):
            victim = wait_until_copying(cluster, topics)
            wait_until(lambda: re.search(rb"\[[#.]{30}\] \d+ of \d+ partitions", bytes(shown)), "the progress bar")
            cluster.kill(victim)
            wait_for_progress(applications)
            cluster.start(victim)
            configure(cluster, BROKER_RESOURCE, "", RATE, None, via=victim)
            said = draining.communicate(timeout=180)[0]
            assert draining.returncode == 0, bytes(shown[-2000:])
            assert json.loads(said)["state"] == "unregistered"
        forget(cluster, leaver)
        assert not list(cluster.brokers.pop(leaver).data_dir.glob("load-*"))
        cluster.wait_for(lambda view: view.brokers == set(staying), "the broker to be gone")
        assert_balanced(cluster, staying)


def test_the_commands(four):
    cluster = four
    for broker in cluster.brokers.values():
        broker.settings["auto.replica.balance.enable"] = False
    cluster.start(1, 2, 3)
    clients = ClusterClient(cluster)
    topic = clients.create_topic("orders", partitions=8)
    clients.append(topic, b"kept")
    refusal = cli(cluster, "cluster", "drain", 3, "--yes", status=1)
    assert "only 2 brokers would stay" in refusal
    assert "millrace topic alter orders --replicas 2" in refusal
    assert "Broker 9 is not registered" in cli(cluster, "cluster", "drain", 9, "--dry-run", status=1)
    assert "from 1 to the 3 brokers" in cli(cluster, "topic", "alter", "orders", "-r", 4, status=1)

    def wait_for_factor(factor):
        cluster.wait_for(lambda view: {len(p.replicas) for p in view.topics["orders"]} == {factor}, "the factor")

    for factor in (1, 2):
        assert json.loads(cli(cluster, "topic", "alter", "orders", "-r", factor, "--json"))["replicas"] == factor
        wait_for_factor(factor)

    cluster.start(4)
    assert "Would copy 4 replicas and change" in cli(cluster, "cluster", "balance", "--dry-run")
    assert 4 not in held(cluster)
    assert cli(cluster, "cluster", "balance").endswith("The cluster is balanced.\n")
    assert_balanced(cluster, [1, 2, 3, 4])

    # A dead broker, whose only replica is in the way at first.
    clients.create_topic("alone", [4])
    cluster.kill(4)
    cluster.wait_for(lambda view: 4 not in view.brokers, "the fencing")
    assert "only replica of alone-0" in cli(cluster, "cluster", "drain", 4, "--yes", status=1)
    cli(cluster, "topic", "delete", "alone", "--yes")
    assert "Would copy 4 replicas" in cli(cluster, "cluster", "drain", 4, "--dry-run")
    assert "add --yes" in cli(cluster, "cluster", "drain", 4, status=2)
    assert "is not being drained" in cli(cluster, "cluster", "drain", 4, "--cancel")
    assert cli(cluster, "cluster", "drain", 4, "--yes").endswith("Drained and unregistered broker 4.\n")
    clients.wait_for_values(topic, [b"kept"])
    with pytest.raises(BrokerError, match="cluster drain 4 --cancel"):
        cluster.start(4)
    assert "Cancelled" in cli(cluster, "cluster", "drain", 4, "--cancel")
    cluster.start(4)
    wait_until(lambda: not list(cluster.brokers[4].data_dir.glob("orders-*")), "its old replicas to go")

    # Kafka's tool. A broker that it unregisters may come back.
    cluster.stop(4)
    said = run_tool("kafka-cluster", "unregister", "--bootstrap-server", cluster.brokers[1].bootstrap, "--id", "4")
    assert "Broker 4 is no longer registered" in said
    assert "\nbroker 4 " not in cluster.metadata("dump")
    cluster.start(4)


def test_an_upgraded_cluster_drains_the_dead_broker_that_holds_its_level_back(four):
    cluster = four
    for broker in cluster.brokers.values():
        broker.prefix = ["env", "MILLRACE_TEST_LEVELS=1-3"]
    cluster.start(1, 2, 3)
    clients = ClusterClient(cluster)
    topic = clients.create_topic("orders", [1, 3])
    clients.append(topic, b"kept")
    assert "needs metadata level 4" in cli(cluster, "cluster", "drain", 3, "--yes", status=1)
    cluster.kill(3)
    cluster.wait_for(lambda view: view.brokers == {1, 2}, "the fencing")
    for node in (1, 2):
        cluster.stop(node)
        cluster.brokers[node].prefix = []
        cluster.start(node)
    cluster.leader("orders")
    assert " level=3 " in cluster.metadata("dump")
    cli(cluster, "cluster", "drain", 3, "--yes")
    assert " level=4 " in cluster.metadata("dump")
    cluster.wait_for_partition("orders", lambda partition: set(partition.replicas) == {1, 2}, "the move")
    clients.wait_for_values(topic, [b"kept"])
