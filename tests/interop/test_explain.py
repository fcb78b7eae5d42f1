"""`millrace explain` on one broker, in situations that each test brings about."""

import itertools
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import confluent_kafka
import pytest

from harness import millrace_binary, run_tool, wait_until
from support.batches import Record, batch, now_ms
from support.consumer_member import ConsumerMember, settle
from support.explaining import FAILURE, PROBLEMS, USAGE, Explanation, millrace, wait_for_finding
from support.member import Member
from support.transactions import Transactor, stable_offset
from support.wire import Error

HOUR = 3_600_000
BRIEFLY = ("--watch", "300ms")


@pytest.fixture
def explain(broker):
    return lambda *words: Explanation(broker.bootstrap, *words)


@pytest.fixture
def closed_port():
    """An address that is this test's own, and refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def commit(client, group, topic, offset):
    client.wait_for_coordinator(group)
    assert client.commit(group, topic, offset) == Error.NONE


def trim(client, topic, offset):
    topics = [{"name": topic.name, "partitions": [{"partition_index": 0, "offset": offset}]}]
    assert client.call("DeleteRecords", topics=topics, timeout_ms=30_000).topics[0].partitions[0].error_code == 0


def test_group_of_real_consumers_is_healthy_with_one_to_spare(broker, client, topic, name, explain):
    client.append(topic, batch(b"a", b"b"))
    commit(client, name, topic, 2)
    settings = {"bootstrap.servers": broker.bootstrap, "group.id": name, "heartbeat.interval.ms": 100}
    consumers = [confluent_kafka.Consumer(settings) for _ in range(2)]

    def both_have_joined():
        assert [consumer.poll(0.01) for consumer in consumers] == [None, None]
        described = client.describe_group(name)
        return described.group_state == "Stable" and len(described.members) == 2

    try:
        for consumer in consumers:
            consumer.subscribe([topic.name])
        wait_until(both_have_joined, "a stable group")
        said = explain("group", name)
    finally:
        for consumer in consumers:
            consumer.close()
    assert said.problems == []
    assert said.summary.endswith(": 2 members, 1 partition, no lag.")
    assert "2 members for 1 partition" in said["idle_members"]
    assert ("rebalanced" in said) == (broker.name == "millrace")
    assert ["Why it rebalances" in line for line in said.unseen] == ([True] if broker.name == "kafka" else [])


@pytest.mark.millrace_only
def test_our_own_consumer_says_that_it_polled_too_late(broker, client, topic, name):
    client.wait_for_coordinator(name)
    client.append(topic, batch(*[bytes(1000)] * 500))  # More than the pipe holds, which nobody reads.
    words = ["consume", topic.name, "-g", name, "--from-beginning", "-X", "max.poll.interval.ms=300"]
    with subprocess.Popen([millrace_binary(), *words, "-b", broker.bootstrap], stdout=subprocess.PIPE) as stuck:
        try:
            assert stuck.stdout.read(1)
            wait_for_finding("member_slow", broker.bootstrap, "group", name, *BRIEFLY)
        finally:
            stuck.kill()


@pytest.mark.millrace_only
def test_classic_rebalance_names_who_began_it_and_who_holds_it_up(connect, name, explain):
    slow = Member(connect(), name).form_group()
    newcomer = Member(connect(), name, reason="scaling \x1b[2J out")
    newcomer.begin_join()
    slow.wait_for_rebalance()
    cause, _, awaited = explain("group", name)["rebalancing"].partition("It is waiting for")
    assert newcomer.id in cause
    assert "joined (its reason: scaling \x1b[2J out)" in cause
    assert slow.id in awaited
    assert newcomer.id not in awaited

    slow.join()
    assert newcomer.receive_join().error_code == Error.NONE
    assert f"waiting for member '{slow.id}'" in explain("group", name)["rebalancing"]
    assert slow.sync({slow: b"left", newcomer: b"right"}).error_code == Error.NONE
    said = explain("group", name)
    assert said.problems == []
    assert f"because member '{newcomer.id}'" in said["rebalanced"]
    assert f"for member '{slow.id}'" in said["rebalanced"]


@pytest.mark.millrace_only
def test_members_that_go_silent_or_overrun_are_named_with_the_setting(broker, connect, name):
    late = Member(connect(), name).form_group()
    late.client.call("LeaveGroup", 5, group_id=name, members=[{"member_id": late.id, "reason": "poll timeout \x1b[2J"}])
    silent = Member(connect(), name, session_timeout_ms=500)
    silent.join()
    said = wait_for_finding("member_silent", broker.bootstrap, "group", name)
    assert f"member '{silent.id}' sent no heartbeat for 500 ms" in said["member_silent"]
    assert late.id in said["member_slow"]
    assert "max.poll.interval.ms" in said["member_slow"]

    done = millrace(broker.bootstrap, "explain", "group", name)
    assert done.returncode == PROBLEMS
    assert done.stdout.startswith(f"Group '{name}' has 2 problems.\n\nProblem: It rebalanced once")
    assert "\n  Fix: " in done.stdout
    assert "\x1b" not in done.stdout


@pytest.mark.millrace_only
def test_consumer_group_waits_for_the_member_that_keeps_its_partitions(quick_groups_broker, connect, name):
    client = connect(quick_groups_broker)
    topic = client.create_topic(name, 2)
    holder = ConsumerMember(client, name, topic).join()
    settle(holder)
    newcomer = ConsumerMember(client, name, topic).join()
    awaited = Explanation(quick_groups_broker.bootstrap, "group", name)["rebalancing"].partition("waiting for")[2]
    assert holder.id in awaited
    assert newcomer.id not in awaited


def test_group_without_members_lags_and_one_that_retention_overtook_can_be_mended(broker, client, topic, name, explain):
    client.append(topic, batch(*[b"old"] * 10, timestamps=[now_ms() - 3 * HOUR] * 10))
    commit(client, name, topic, 2)
    said = explain("group", name, *BRIEFLY)
    assert said.problems == ["no_members"]
    assert f"8 records waiting in partition 0 of '{topic.name}'. The oldest is 3 hours old." in said["no_members"]

    trim(client, topic, 7)
    said = explain("group", name, *BRIEFLY)
    assert said.problems == ["commit_expired"]
    assert "deleted 5 records" in said["commit_expired"]
    assert millrace(broker.bootstrap, *said.command("commit_expired")[1:], "--yes").returncode == 0
    assert client.committed(name, topic).committed_offset == 7


def test_stuck_partition_is_told_from_one_that_is_slow_and_skewed(quick_groups_broker, connect, name):
    brokers, client = quick_groups_broker.bootstrap, connect(quick_groups_broker)
    topic = client.create_topic(name, 2)
    client.append(topic, batch(b"read", b"poison", *[b"more"] * 5000))
    client.append(topic, batch(b"read"), partition=1)
    member = ConsumerMember(client, name, topic).join()
    member.wait_for({(topic.id, 0), (topic.id, 1)})
    settle(member)
    assert [member.commit(topic, 1, partition) for partition in (0, 1)] == [Error.NONE] * 2
    said = Explanation(brokers, "group", name, *BRIEFLY)
    assert said.problems == ["stuck"]
    assert member.id in said["stuck"]
    assert said.report["findings"][0]["partitions"] == [{"topic": name, "partition": 0}]
    assert millrace(brokers, *said.command("stuck")[1:]).stdout == "poison\n"

    offsets = itertools.count(2)
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(Explanation, brokers, "group", name, "--watch", "1s")
        wait_until(lambda: member.commit(topic, next(offsets)) != Error.NONE or asking.done(), "the explanation")
    said = asking.result()
    assert said.problems == ["behind", "skewed"]
    assert "while 0 records arrived, so it is catching up" in said["behind"]
    assert "producers favour it" in said["skewed"]


def test_open_transaction_blocks_a_group_and_its_marker_is_no_lag(quick_groups_broker, connect, name):
    brokers, client = quick_groups_broker.bootstrap, connect(quick_groups_broker)
    topic = client.create_topic(name)
    client.append(topic, batch(b"read"))
    producer = Transactor(client, f"{name}-payer").started()
    producer.write(topic, b"undecided")
    member = ConsumerMember(client, name, topic).join()
    member.wait_for({(topic.id, 0)})
    settle(member)
    assert member.commit(topic, 1) == Error.NONE
    said = Explanation(brokers, "group", name, *BRIEFLY)
    assert said.problems == ["open_transaction"]
    assert f"The transaction of '{producer.id}'" in said["open_transaction"]
    assert "begins at offset 1" in Explanation(brokers, "topic", name, "--offset", 1)["open_transaction"]

    producer.finish(commits=False)
    wait_until(lambda: stable_offset(client, topic) == 3, "the marker")
    assert Explanation(brokers, "group", name).summary.endswith("no lag.")
    assert [Explanation(brokers, "topic", name, "--offset", offset).notes for offset in range(4)] == [
        ["kept"],
        ["aborted"],
        ["marker"],
        ["not_written"],
    ]


def test_hanging_transaction_is_ended_by_the_command_that_is_offered(start_broker, connect):
    broker = start_broker({"transaction.partition.verification.enable": False})
    client = connect(broker)
    topic = client.create_topic("orders")
    client.append(topic, batch(b"before"))
    assert Transactor(client, "stray", "older").started().produce(topic, b"unannounced") == Error.NONE
    said = wait_for_finding("hanging_transaction", broker.bootstrap, "topic", "orders")
    tool, *words = [broker.bootstrap if word == "BROKER" else word for word in said.command("hanging_transaction")]
    run_tool(tool.removesuffix(".sh"), *words)
    assert stable_offset(client, topic) == 3
    assert Explanation(broker.bootstrap, "topic", "orders").problems == []


def test_healthy_topic_and_connection_get_one_line_each(broker, client, name):
    client.append(client.create_topic(name, 3), batch(b"fresh"))
    done = millrace(broker.bootstrap, "explain", "topic", name)
    assert (done.returncode, done.stdout) == (
        0,
        f"Topic '{name}' is healthy: 3 partitions, every replica in sync. It keeps records for 7 days.\n",
    )
    done = millrace(broker.bootstrap, "explain", "connection")
    [line] = done.stdout.splitlines()
    assert (done.returncode, line.partition(":")[0]) == (0, "The connection is healthy")


def test_expired_record_stays_for_its_segment_or_for_a_younger_one_before_it(broker, client, name, explain):
    topic = client.create_topic(name, configs={"retention.ms": 10 * HOUR, "segment.bytes": 1 << 24})
    old, young = now_ms() - 30 * HOUR, now_ms() - 4 * HOUR
    client.append(topic, batch(b"old", b"young", b"old again", timestamps=[old, young, old]))
    said = explain("topic", name)
    assert "Offset 0 of partition 0 is 30 hours old, past the retention.ms of 10 hours" in said["overdue"]
    assert "it may share one with offset 1" in said["overdue"]
    assert "4 hours old, and retention.ms keeps it until" in explain("topic", name, "--offset", 1)["kept"]
    assert "offset 1 before it has a timestamp that expires in 6 hours" in explain("topic", name, "-o", 2)["overdue"]
    assert millrace(broker.bootstrap, *said.command("overdue")[1:]).returncode == 0
    assert client.describe_configs(name)["segment.ms"].value == str(HOUR)


def test_timestamp_from_the_future_is_a_problem(client, name, explain):
    topic = client.create_topic(name, configs={"message.timestamp.after.max.ms": 1000 * HOUR})
    client.append(topic, batch(b"now", b"later", timestamps=[now_ms(), now_ms() + 240 * HOUR]))
    assert "Offset 1 of partition 0 has a timestamp 10 days in the future" in explain("topic", name)["future_timestamp"]


def test_record_that_is_gone_is_put_down_to_time_size_or_a_trim(client, name, explain):
    by_time = client.create_topic(f"{name}-time", configs={"retention.ms": HOUR})
    client.append(by_time, batch(b"old", timestamps=[now_ms() - 2 * HOUR]))
    by_size = client.create_topic(f"{name}-size", configs={"retention.bytes": 1 << 20, "segment.bytes": 1 << 20})
    for _ in range(4):
        client.append(by_size, batch(bytes(600_000)))
    by_hand = client.create_topic(f"{name}-hand", configs={"retention.ms": -1})
    client.append(by_hand, batch(b"a", b"b"))
    trim(client, by_hand, 1)
    for topic, cause in [(by_time, "(retention.ms)"), (by_size, "retention.bytes of 1 MiB"), (by_hand, "trimmed it")]:
        wait_until(lambda topic=topic: client.start_offset(topic) > 0, "retention")
        said = explain("topic", topic.name, "--offset", 0)["deleted"]
        assert said.startswith("Offset 0 is gone.")
        assert cause in said


def test_compaction_is_awaited_until_the_offered_setting_brings_it_about(broker, client, name, explain):
    topic = client.create_topic(name, configs={"cleanup.policy": "compact"})
    client.append(topic, batch(Record(b"a", b"1"), Record(b"b", b"1")))
    for key in (b"x", b"y", b"z"):  # More than one fetch of the search.
        client.append(topic, batch(Record(key, bytes(600_000))))
    client.append(topic, batch(Record(b"a", b"2"), Record(b"c", None)))
    said = explain("topic", name, "--offset", 0)
    assert "Offset 5 has the same key" in said["awaits_compaction"]
    assert "It is the newest" in explain("topic", name, "--offset", 1)["newest_of_key"]
    assert "tombstone, which stays for 1 day" in explain("topic", name, "--offset", 6)["awaits_compaction"]

    sooner = [word.replace("=1h", "=50ms") for word in said.command("awaits_compaction")[1:]]
    assert millrace(broker.bootstrap, *sooner).returncode == 0

    def compacted():
        client.append(topic, batch(Record(b"tick", b"")))  # Kafka closes a segment only at a write.
        return "compacted" in explain("topic", name, "--offset", 0)

    wait_until(compacted, "compaction", interval=0.1)


def test_bootstrap_address_that_is_closed_or_no_broker(broker, closed_port):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        address = f"127.0.0.1:{mute.getsockname()[1]}"
        said = Explanation(address, "connection", "-X", "socket.connection.setup.timeout.ms=300")
    assert f"{address} accepts connections, but does not answer as a broker" in said["bootstrap_unreachable"]
    said = Explanation(f"{closed_port},{broker.bootstrap}", "connection")
    assert said.problems == ["bootstrap_unreachable"]
    assert f"{closed_port} refuses connections" in said["bootstrap_unreachable"]


def test_advertised_address_that_is_closed_or_another_clusters(broker, start_broker, closed_port):
    lost = start_broker({"advertised.listeners": f"PLAINTEXT://{closed_port}"})
    said = Explanation(lost.bootstrap, "connection")
    assert said.problems == ["advertised_unreachable"]
    assert f"tells clients to use {closed_port}, which refuses" in said["advertised_unreachable"]
    assert f"Put PLAINTEXT://{lost.bootstrap} in its advertised.listeners" in said["advertised_unreachable"]
    said = Explanation(lost.bootstrap, "group", "any", "-X", "default.api.timeout.ms=1s")
    assert "millrace explain connection" in said["no_coordinator"]
    if broker.name == "kafka":
        return  # The harness gives every Kafka the same cluster id.
    lost.settings["advertised.listeners"] = f"PLAINTEXT://{broker.bootstrap}"
    lost.restart()
    assert Explanation(lost.bootstrap, "connection").problems == ["advertised_wrong_cluster"]
    assert Explanation(f"{broker.bootstrap},{lost.bootstrap}", "connection").problems == ["bootstrap_mixed"]


def test_question_that_cannot_be_put_gets_one_line(broker, client, name, closed_port):
    client.create_topic(name, 2)
    client.wait_for_coordinator("absent")
    quickly = ("-X", "default.api.timeout.ms=300")
    for brokers, words, status, cause in [
        (broker.bootstrap, ("topic", "absent"), FAILURE, "topic 'absent': does not exist"),
        (broker.bootstrap, ("group", "absent"), FAILURE, "group 'absent': does not exist"),
        (broker.bootstrap, ("topic", name, "--partition", 2), FAILURE, "no partition 2"),
        (broker.bootstrap, ("topic", name, "--offset", 0), FAILURE, "say which one"),
        (broker.bootstrap, ("topic", name, "--offset=-1"), USAGE, "--offset"),
        (broker.bootstrap, ("group", name, "--watch", "soon"), USAGE, "--watch"),
        (closed_port, ("group", name, *quickly), FAILURE, closed_port),
        (closed_port, ("topic", name, *quickly), FAILURE, closed_port),
    ]:
        done = millrace(brokers, "explain", *words)
        [line] = done.stderr.splitlines()
        assert (done.returncode, done.stdout) == (status, ""), line
        assert cause in line
    assert "absent" not in client.topic_names()
