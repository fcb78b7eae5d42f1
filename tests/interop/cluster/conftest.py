"""Fixtures for tests of three brokers. With `--broker kafka` those are KRaft nodes."""

import contextlib
from typing import NamedTuple

import pytest

from harness import run_tool
from harness.cluster_kinds import CLUSTERS
from support.cluster_client import ClusterClient

# Leaders stay where a test puts them, and there are fewer partitions to move in each failover.
SETTINGS = {
    "auto.leader.rebalance.enable": False,
    "group.consumer.min.heartbeat.interval.ms": 100,
    "offsets.topic.num.partitions": 6,
    "replica.selector.class": "org.apache.kafka.common.replica.RackAwareReplicaSelector",
}
KAFKA_SETTINGS = {"broker.session.timeout.ms": 4000, "broker.heartbeat.interval.ms": 500}


class Roles(NamedTuple):
    """The three brokers. Faults of the first two leave the controller alone."""

    first: int
    second: int
    controller: int


def make_cluster(config, folder, settings, security=None):
    kind = config.getoption("--broker")
    return CLUSTERS[kind](folder, SETTINGS | (KAFKA_SETTINGS if kind == "kafka" else {}) | settings, security=security)


@pytest.fixture(scope="session")
def shared_cluster(pytestconfig, tmp_path_factory):
    with make_cluster(pytestconfig, tmp_path_factory.mktemp("cluster"), {}) as running:
        yield running


@pytest.fixture
def cluster(shared_cluster):
    """The cluster that tests share. They may disturb it as they like: it must then recover fully."""
    yield shared_cluster
    shared_cluster.heal()


@pytest.fixture
def new_cluster(pytestconfig, tmp_path):
    """Makes a cluster for this test alone, with the given settings, and starts nothing."""
    with contextlib.ExitStack() as clusters:
        yield lambda settings=None, security=None: clusters.enter_context(
            contextlib.closing(make_cluster(pytestconfig, tmp_path / "cluster", settings or {}, security))
        )


@pytest.fixture
def clients(cluster):
    return ClusterClient(cluster)


@pytest.fixture
def roles(cluster):
    controller = cluster.controller()
    return Roles(*(node for node in cluster.brokers if node != controller), controller)


@pytest.fixture
def tool(cluster):
    return lambda tool, *args: run_tool(tool, "--bootstrap-server", cluster.bootstrap, *args)
