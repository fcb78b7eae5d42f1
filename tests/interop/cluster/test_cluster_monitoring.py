"""What /metrics, /healthz and /readyz say as brokers come and go."""

import contextlib

import pytest

from harness import wait_until
from support.batches import batch, now_ms
from support.cluster_client import ClusterClient
from support.monitoring import Scrape, get, scrape

pytestmark = pytest.mark.millrace_only


def status_of(broker, path):
    with contextlib.suppress(ConnectionError):
        return get(broker, path)[0]


def test_a_cluster_through_a_start_a_hang_and_a_death(new_cluster):
    cluster = new_cluster({"offsets.topic.num.partitions": 1, "auto.replica.balance.enable": False})
    early = cluster.brokers[1].start(wait=False)
    wait_until(lambda: status_of(early, "/healthz") == 200, "a broker without ZooKeeper to be alive")
    assert get(early, "/readyz")[0] == 503
    found = Scrape(get(early, "/metrics")[1])
    assert (found("ready"), found("scrape_complete"), found("leaders")) == (0, 0, None)
    early.stop()

    clients = ClusterClient(cluster.start())
    home = clients.coordinator("g")
    lost, kept = sorted(cluster.brokers.keys() - {home}, key=lambda node: node == cluster.controller())
    broker = cluster.brokers[home]
    assert [status_of(each, "/readyz") for each in cluster.brokers.values()] == [200] * 3
    wait_until(lambda: sum(scrape(each)("controller") for each in cluster.brokers.values()) == 1, "one controller")

    apart = clients.create_topic("apart", [home], [kept], [lost], configs={"retention.ms": -1})
    written = now_ms()
    for partition in range(3):
        with clients.at_leader(apart, partition) as leader:
            times = [written - 3_600_000 * (partition + 1)] * 10**partition
            leader.append(apart, batch(*[b"x"] * len(times), timestamps=times), partition)
        clients.commit("g", apart, 0, partition)
    shared = clients.create_topic("shared", [home, lost, kept], configs={"min.insync.replicas": 3})
    clients.append(shared, b"copied")

    def lag(found):
        hours = (found("group_lag_seconds") or 0) // 3600
        return found("group_lag_records"), hours, found("group_lag_unknown_partitions")

    before = scrape(broker, lambda found: lag(found) == (111, 3, 0) and found("under_replicated_partitions") == 0)
    assert before("requests_total", api="FollowerFetch") > before("requests_total", api="Fetch") == 0
    assert before("replicated_bytes_total") > before("fetched_bytes_total") == 0

    with cluster.paused(lost):
        scrape(broker, lambda found: lag(found) == (11, 2, 1))
    cluster.kill(lost)
    found = scrape(
        broker, lambda found: found("cluster_brokers", state="fenced") == found("under_min_isr_partitions") == 1
    )
    assert found("under_replicated_partitions") >= 1
    assert found("cluster_offline_partitions") == 1
    assert found("isr_shrinks_total") > before("isr_shrinks_total")

    cluster.heal()
    found = scrape(broker, lambda found: lag(found) == (111, 3, 0) and found("under_replicated_partitions") == 0)
    assert found("isr_expands_total") > before("isr_expands_total")

    cluster.stop(lost)
    moved = clients.create_topic("moved", [home])
    assert clients.reassign(moved, [home, lost]) == 0
    scrape(broker, lambda found: found("reassigning_partitions") == 1)
