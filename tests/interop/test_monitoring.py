"""/metrics against known traffic, a real Prometheus, DescribeTraffic, and logs in JSON."""

import base64
import contextlib
import json
import re
import socket
from pathlib import Path

import pytest

from authorization import users
from harness import ROOT, BrokerError, Login, Millrace, run, wait_until
from support.acls import CLUSTER, TOPIC, Acl, set_acls
from support.batches import batch, batch_of_size, now_ms
from support.client import Client, Topic, new_topic, produce_request
from support.damage import flip
from support.member import Member
from support.monitoring import MONITORING, PROGRAMS, describe_traffic, get, prometheus, scrape
from support.small_disk import small_disk, take_all_space
from support.transactions import Transactor
from support.wire import Error, LoginRefusedError

pytestmark = pytest.mark.millrace_only

KEPT = {"retention.ms": -1}
HOUR_MS = 3_600_000
METRIC = re.compile(r"\b(?:millrace|process)_[a-z_]+")


@pytest.fixture
def watched(start_broker):
    return lambda settings=None, security=None: start_broker(users.SETTINGS | (settings or {}), security)


def commit_all(client, group, topics, offset=0, partitions=1):
    committed = [{"partition_index": index, "committed_offset": offset} for index in range(partitions)]
    listed = [{"name": topic.name, "partitions": committed} for topic in topics]
    answer = client.call("OffsetCommit", 8, group_id=group, generation_id_or_member_epoch=-1, topics=listed)
    assert {each.error_code for topic in answer.topics for each in topic.partitions} == {Error.NONE}


def lag_of(broker, group):
    """Records, and the timestamps between which the oldest unread record must lie."""
    before = now_ms()
    found = scrape(broker, lambda found: found("group_lag_unknown_partitions", group=group) == 0)
    age_ms = round(found("group_lag_seconds", group=group) * 1000)
    return found("group_lag_records", group=group), range(before - age_ms, now_ms() - age_ms + 1) if age_ms else None


def test_counts_equal_the_traffic_that_was_sent(watched, connect):
    broker = watched()
    client = connect(broker)
    first, second = client.create_topic("first", 3), client.create_topic("second")
    small, large = batch(b"a", b"b", b"c"), batch(*[bytes(9000)] * 5)
    frames = [client.encode("Produce", **produce_request(first, dict.fromkeys(range(3), small))) for _ in range(4)]
    frames.append(client.encode("Produce", **produce_request(second, {0: large})))
    frames.append(client.encode("Produce", **produce_request(second, {7: small})))
    client.socket.sendall(b"".join(frames))
    for _ in frames:
        client.receive()
    client.fetch(first, 3, partition=1, version=12)
    client.fetch(second, 0)
    client.fetch(second, 5, max_wait_ms=300)
    assert client.fetch(second, 99).error_code == Error.OFFSET_OUT_OF_RANGE

    found = scrape(broker)
    assert found.by("topic_produced_records_total", "topic") == {"first": 36, "second": 5}
    assert found.by("topic_produced_bytes_total", "topic") == {"first": 12 * len(small), "second": len(large)}
    assert found.by("topic_fetched_records_total", "topic") == {"first": 9, "second": 5}
    assert found.by("topic_fetched_bytes_total", "topic") == {"first": 3 * len(small), "second": len(large)}
    assert found.by("topic_log_bytes", "topic") == found.by("topic_produced_bytes_total", "topic")
    assert found("disk_log_bytes") == found("produced_bytes_total") == 12 * len(small) + len(large)
    assert found("request_bytes_total", api="Produce") == sum(map(len, frames))
    assert found("response_bytes_total", api="Fetch") > found("fetched_bytes_total") == 3 * len(small) + len(large)
    assert found("request_errors_total", api="Produce", error="unknown_topic_or_partition") == 1
    assert found("request_errors_total", api="Fetch", error="offset_out_of_range") == 1
    assert (found("request_errors_total", api="Produce"), found("request_errors_total", api="Fetch")) == (1, 1)
    for api, count in (("Produce", 6), ("Fetch", 4)):
        assert found("requests_total", api=api) == count
        assert found("request_duration_seconds_bucket", api=api, le="+Inf") == count
    # The long poll cannot have been quicker than its wait.
    assert found("request_duration_seconds_bucket", api="Fetch", le="0.25") <= 3
    assert found("request_duration_seconds_sum", api="Fetch") >= 0.29
    assert [found(name) for name in ("leaders", "replicas", "disk_replicas", "cluster_partitions")] == [4] * 4
    assert [found(name) for name in ("ready", "controller", "connections", "connections_accepted_total")] == [1] * 4
    assert found("process_max_fds") > found("process_open_fds") > 4
    assert found("process_resident_memory_bytes") > 1 << 20
    assert 0 < now_ms() / 1000 - found("process_start_time_seconds") < 3600

    traffic = describe_traffic(client)
    counts = {"bytes_in": len(large), "records_in": 5, "produces": 1, "bytes_out": len(large), "records_out": 5}
    assert traffic["topics"].keys() == {first, second}
    assert traffic["topics"][second] == counts | {"fetches": 1}
    assert (traffic["total"]["records_in"], traffic["total"]["produces"]) == (41, 13)
    assert (traffic["whole"], traffic["requests"]) == (True, found("requests_total"))
    assert describe_traffic(client, ["second", "missing"])["topics"].keys() == {second}

    client.delete_topic("first")
    found = scrape(broker, lambda found: found.by("topic_produced_records_total", "topic") == {"second": 5})
    assert found("produced_records_total") == describe_traffic(client, [])["total"]["records_in"] == 41
    client.close()
    scrape(broker, lambda found: found("connections") == 0)
    assert [get(broker, path)[0] for path in ("/healthz", "/readyz")] == [200, 200]


def test_lag_is_told_in_records_and_by_the_oldest_unread_one(watched, connect):
    broker = watched()
    client = connect(broker)
    topic = client.create_topic("events", 2, KEPT)
    times = [now_ms() - hours * HOUR_MS for hours in (9, 8, 7, 6, 5)]
    client.append(topic, batch(b"0", b"1", timestamps=times[:2]))
    client.append(topic, batch(bytes(50_000), b"3", timestamps=times[2:4]))
    client.append(topic, batch(b"0", timestamps=times[4:]), partition=1)
    client.wait_for_coordinator("g")
    commit_all(client, "g", [topic], 0, partitions=2)
    for offset, records, oldest in ((0, 5, 0), (1, 4, 1), (2, 3, 2), (4, 1, 4), (99, 1, 4), (2, 3, 2)):
        assert client.commit("g", topic, offset) == Error.NONE
        for _ in ("read", "remembered"):
            lag, between = lag_of(broker, "g")
            assert lag == records
            assert times[oldest] in between

    broker.restart()
    lag, between = lag_of(broker, "g")
    assert (lag, times[2] in between) == (3, True)
    client = connect(broker)
    doomed = [{"name": topic.name, "partitions": [{"partition_index": 0, "offset": 4}]}]
    client.call("DeleteRecords", topics=doomed, timeout_ms=30_000)
    assert times[4] in lag_of(broker, "g")[1]
    assert scrape(broker)("group_has_members", group="g") == 0


def test_a_marker_has_no_age(watched, connect):
    broker = watched()
    client = connect(broker)
    topic = client.create_topic("paid")
    writer = Transactor(client, "writer").started()
    writer.write(topic, b"one", b"two")
    assert scrape(broker)("undecided_max_records") == 2
    writer.finish(commits=True)
    client.wait_for_coordinator("g")
    commit_all(client, "g", [topic], 2)
    assert lag_of(broker, "g") == (1, None)


def test_any_group_id_stays_text_and_keeps_its_own_series(watched, connect):
    broker = watched()
    client = connect(broker)
    topic = client.create_topic("t")
    client.append(topic, batch(*[b"x"] * 20))
    client.wait_for_coordinator("g")
    plain = ['a"} 1 #\\', "caf\u00e9", "\\xff\\xfe"]
    odd = [b"line\nup 1", b"\xff\xfe", b"\xc3", b"\0", b"x" * 30_000 + b"1", b"x" * 30_000 + b"2"]
    for offset, group in enumerate([name.encode() for name in plain] + odd):
        stand_in = "?" * len(group)
        committed = [{"name": "t", "partitions": [{"partition_index": 0, "committed_offset": offset}]}]
        frame = client.encode("OffsetCommit", 7, group_id=stand_in, generation_id_or_member_epoch=-1, topics=committed)
        sized = len(group).to_bytes(2)
        client.socket.sendall(frame.replace(sized + stand_in.encode(), sized + group, 1))
        assert client.receive().topics[0].partitions[0].error_code == Error.NONE

    found = scrape(broker, lambda found: found("group_lag_unknown_partitions") == 0)
    run([PROGRAMS / "promtool", "check", "metrics"], found.text.encode())
    by_lag = {lag: group for group, lag in found.by("group_lag_records", "group").items()}
    assert [by_lag[20 - offset] for offset in range(3)] == plain
    assert re.fullmatch(r"line\\x0aup 1~[0-9a-f]{8}", by_lag[17])
    assert len(by_lag) == 9
    assert max(map(len, by_lag.values())) < 300


def test_series_are_bounded_and_the_overflow_is_told(watched, connect):
    broker = watched()
    client = connect(broker)
    made = client.create_topics(*(new_topic(f"t{number:04}") for number in range(1003)))
    topics = [Topic(each.name, each.topic_id) for each in made]
    for topic in topics:
        client.wait_until_served(topic)
    client.append(topics[-1], batch(b"early"))
    scrape(broker)
    data = [produce_request(topic, {0: batch(b"x")})["topic_data"][0] for topic in topics]
    client.call("Produce", **produce_request(topics[0], {}) | {"topic_data": data})
    found = scrape(broker)
    labelled = found.by("topic_produced_records_total", "topic")
    assert (len(labelled), labelled["t1002"], found("produced_records_total")) == (1000, 2, 1004)
    assert found.by("metrics_left_out", "kind") == {"topics": 3, "group_topics": 0, "committed_offsets": 0}

    client.wait_for_coordinator("a")
    commit_all(client, "a", topics, 1)
    commit_all(client, "b", topics, 1)
    commit_all(client, "z", topics[:1], 0)
    found = scrape(broker, lambda found: found("group_lag_records", group="z") == 1)
    assert len(found.series["group_lag_unknown_partitions"]) == 2000
    assert found("metrics_left_out", kind="group_topics") == 7
    broker.kill()  # A clean stop would sync a thousand logs.


def test_trouble_with_disks_shows(watched, connect, tmp_path):
    with small_disk(tmp_path / "small", 32 << 20) as disk:
        good, doomed = disk / "data", tmp_path / "doomed"
        broker = watched({"log.dirs": f"{good},{doomed}", "num.loops": 1})
        client = connect(broker)
        topic = client.create_topic("t", 2)
        for partition in range(2):
            client.append(topic, batch(b"precious"), partition)
            client.append(topic, batch(b"later"), partition)
        found = scrape(broker, lambda found: found("disk_size_bytes", folder=str(good)) == 32 << 20)
        assert [found(name) for name in ("disk_failed", "disk_full", "offline_replicas", "damaged_replicas")] == [0] * 4

        broker.stop()
        [segment] = good.glob("t-*/*.log")
        flip(segment, segment.read_bytes().index(b"precious"))
        doomed.rename(tmp_path / "away")
        doomed.write_text("not a folder")
        connect(broker.start()).fetch(topic, 0, int(segment.parent.name[-1]))
        take_all_space(disk)
        found = scrape(broker, lambda found: found("disk_full", folder=str(good)) and found("damaged_replicas"))
        assert found("disk_free_bytes", folder=str(good)) <= found("disk_reserve_bytes", folder=str(good))
        assert found.by("disk_failed", "folder") == {str(good): 0, str(doomed): 1}
        scrape(broker, lambda found: found("offline_replicas") == found("cluster_offline_partitions") == 1)
        broker.kill()


def test_refusals_are_counted_and_traffic_is_told_only_to_those_who_may_know(watched, connect):
    broker = watched({"http.kafka.listener": users.LISTENER}, users.SECURITY)
    root = {"Authorization": "Basic " + base64.b64encode(b"root:root-secret").decode()}
    ann = connect(broker, listener=users.LISTENER, login=users.ANN)
    with Client.admin(broker) as admin:
        seen, secret = admin.create_topic("seen"), admin.create_topic("secret")
        admin.append(seen, batch(b"1"))
        admin.append(secret, batch(b"1", b"2"))

        def told(*acls, topics=None):
            set_acls(admin, acls)
            traffic = describe_traffic(ann, topics)
            assert (traffic["requests"] > 0) == (traffic["connections"] > 0) == traffic["whole"]
            return traffic["whole"], traffic["total"]["records_in"], set(traffic["topics"])

        on_topic, on_cluster = Acl("Describe", TOPIC, "seen"), Acl("Describe", CLUSTER, "kafka-cluster")
        assert told() == (False, 0, set())
        assert told(on_topic) == (False, 1, {seen})
        assert told(on_topic, topics=["secret"]) == (False, 1, set())
        assert told(on_cluster) == (True, 3, set())
        assert told(on_cluster, on_topic) == (True, 3, {seen})

        assert ann.produce(secret, batch(b"3")).error_code == Error.TOPIC_AUTHORIZATION_FAILED
        with pytest.raises(LoginRefusedError):
            connect(broker, listener=users.LISTENER, login=Login("ann", "wrong"))
        with socket.create_connection(("127.0.0.1", broker.port)) as stranger:
            stranger.sendall(b"\0\0\0\x0a\x7f\x7f" + bytes(8))
            assert stranger.recv(1) == b""
        counted = ("access_denied_total", "logins_refused_total", "connections_dropped_total")
        scrape(broker, lambda found: [found(name) for name in counted] == [1, 1, 1], root)

        quota = {"key": "producer_byte_rate", "value": 1000.0, "remove": False}
        entity = [{"entity_type": "user", "entity_name": "admin"}]
        admin.call("AlterClientQuotas", entries=[{"entity": entity, "ops": [quota]}])
        request = produce_request(seen, {0: batch_of_size(100_000)})
        waited_ms = wait_until(lambda: admin.call("Produce", **request).throttle_time_ms, "the quota to apply")
        found = scrape(broker, headers=root)
        assert (found("throttled_requests_total"), found("throttled_seconds_total")) == (1, waited_ms / 1000)


def test_connections_over_a_limit_are_counted(watched, connect):
    broker = watched({"max.connections.per.ip": 1})
    connect(broker)
    with pytest.raises(ConnectionError):
        connect(broker)
    found = scrape(broker)
    assert (found("connections_accepted_total"), found("connections_refused_total")) == (1, 1)


def test_the_rules_pass_their_own_tests():
    run([PROGRAMS / "promtool", "check", "rules", "--lint-fatal", MONITORING / "alerts.yml"])
    run([PROGRAMS / "promtool", "test", "rules", MONITORING / "alerts_test.yml"])
    alerts = re.findall(r"alert: (\w+)", (MONITORING / "alerts.yml").read_text())
    assert set(alerts) == set(re.findall(r"alertname: (\w+)", (MONITORING / "alerts_test.yml").read_text()))


def test_prometheus_scrapes_the_broker_and_answers_every_panel(watched, connect, tmp_path):
    broker = watched()
    client = connect(broker)
    topic = client.create_topic("orders")
    client.append(topic, batch(b"1", b"2", b"3"))
    client.fetch(topic, 99)
    client.wait_for_coordinator("g")
    commit_all(client, "g", [topic], 1)
    text = scrape(broker, lambda found: found("group_lag_seconds") and found("disk_size_bytes")).text
    run([PROGRAMS / "promtool", "check", "metrics"], text.encode())

    def names_in(path: Path):
        return {name.removesuffix("_bucket") for name in METRIC.findall(path.read_text())}

    served = set(re.findall(r"^# TYPE (\w+)", text, re.MULTILINE))
    assert names_in(MONITORING / "alerts.yml") | names_in(MONITORING / "dashboard.json") <= served
    assert names_in(ROOT / "docs" / "monitoring.md") == served

    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    variables = {"job": "millrace", "instance": ".*", "__rate_interval": "5m"}
    queries = [target["expr"] for panel in panels for target in panel.get("targets", [])]
    with prometheus(tmp_path, broker) as ask:

        def values(query):
            filled = re.sub(r"\$(\w+)", lambda match: variables[match[1]], query)
            return [float(each["value"][1]) for each in ask("query", query=filled)["result"]]

        for query in queries:
            wait_until(lambda query=query: values(query), f"a value of {query}", timeout=120, interval=0.2)
        assert values('max_over_time(millrace_topic_produced_records_total{topic="orders"}[5m])') == [3]
        assert values('max_over_time(millrace_group_lag_records{group="g"}[5m])') == [2]

        def health():
            return {rule["health"] for group in ask("rules")["groups"] for rule in group["rules"]}

        wait_until(lambda: health() == {"ok"}, "every rule to be evaluated", interval=0.2)


def test_logs_are_json_on_request(start_broker, connect, tmp_path):
    broker = start_broker(users.SETTINGS | {"logging.format": "json"})
    client = connect(broker)
    group = 'a"}\\%v{}\u2028\u00e9\n'
    client.wait_for_coordinator(group)
    Member(client, group).form_group()
    rival = Millrace(tmp_path / "rival", {"logging.format": "json"}, port=broker.port)
    with contextlib.suppress(BrokerError):
        rival.start()
    rival.kill()
    broker.stop()

    lines = [json.loads(line) for line in (broker.log_text() + rival.log_text()).splitlines()]
    for line in lines:
        assert list(line) == ["time", "level", "message"]
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", line["time"])
    assert any(group[:-1] + "\\x0a" in line["message"] for line in lines)
    assert any(line["level"] == "error" and str(broker.port) in line["message"] for line in lines)
