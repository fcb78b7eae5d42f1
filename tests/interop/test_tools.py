"""Kafka's own command-line tools."""

import re
import subprocess
from functools import partial

import pytest

from harness import run_tool, tool_command, wait_until
from support.batches import FORMS, Record, batch, now_ms
from support.member import Member


@pytest.fixture
def tool(broker):
    return lambda tool, *args, **options: run_tool(tool, "--bootstrap-server", broker.bootstrap, *args, **options)


def table(output):
    header, *rows = (line.split() for line in output.splitlines() if line.strip())
    return [dict(zip(header, row, strict=True)) for row in rows]


def test_topics_tool_creates_grows_describes_lists_and_deletes(tool, client, name):
    topics = partial(tool, "kafka-topics")
    assert "Created topic" in topics("--create", "--topic", name, "--partitions", "2", "--config", "retention.ms=77000")
    topics("--alter", "--topic", name, "--partitions", "3")
    wait_until(lambda: len(client.describe_topic(name).partitions) == 3, "the third partition")

    described = topics("--describe", "--topic", name)
    assert re.search(r"PartitionCount: 3\s+ReplicationFactor: 1\s+Configs: .*retention.ms=77000", described)
    assert re.findall(r"Partition: (\d)\s+Leader: (\d+)\s+Replicas: \2\s+Isr: \2", described) == [
        (str(partition.partition_index), str(partition.leader_id))
        for partition in sorted(client.describe_topic(name).partitions, key=lambda p: p.partition_index)
    ]
    assert name in topics("--list").split()

    topics("--delete", "--topic", name)
    wait_until(lambda: name not in client.topic_names(), "the topic to go")


def test_configs_tool_adds_describes_and_deletes_topic_settings(tool, client, topic):
    configs = partial(tool, "kafka-configs", "--entity-type", "topics", "--entity-name", topic.name)
    configs("--alter", "--add-config", "retention.ms=77000,max.message.bytes=5000")
    configs("--alter", "--delete-config", "retention.ms")
    wait_until(lambda: client.describe_configs(topic.name)["retention.ms"].value != "77000", "the deletion")
    assert re.findall(r"^\s+(\S+) sensitive=false", configs("--describe"), re.MULTILINE) == ["max.message.bytes=5000"]


def test_configs_tool_describes_the_broker(tool, broker, client):
    node = client.call("Metadata", topics=[]).brokers[0].node_id
    described = tool("kafka-configs", "--describe", "--all", "--entity-type", "brokers", "--entity-name", str(node))
    assert f" log.dirs={broker.data_dir} " in described
    assert " num.partitions=1 " in described


def test_console_consumer_prints_what_the_console_producer_read(tool, client, topic, name):
    lines = "".join(f"line:{i},from:test\tkey {i}\tvalue {i}, ünïcödé\n" for i in range(500))
    parsing = ["--reader-property", "parse.key=true", "--reader-property", "parse.headers=true"]
    tool("kafka-console-producer", "--topic", topic.name, *parsing, stdin=lines.encode())
    printing = ["--formatter-property", "print.key=true", "--formatter-property", "print.headers=true"]
    reading = ["--topic", topic.name, "--group", name, "--from-beginning", "--max-messages", "500"]
    assert tool("kafka-console-consumer", *reading, *printing) == lines
    assert client.committed(name, topic).committed_offset == 500


def test_consumer_groups_tool_lists_describes_resets_and_deletes(tool, client, topic, name):
    groups = partial(tool, "kafka-consumer-groups")
    client.append(topic, batch(*[b"v"] * 10))
    client.wait_for_coordinator(name)
    assert client.commit(name, topic, 4) == 0

    assert name in groups("--list").split()
    described = groups("--describe", "--group", name)
    [row] = table(described[described.index("GROUP") :])
    assert [row[column] for column in ("TOPIC", "CURRENT-OFFSET", "LOG-END-OFFSET", "LAG")] == [
        topic.name,
        "4",
        "10",
        "6",
    ]

    groups("--reset-offsets", "--group", name, "--topic", topic.name, "--shift-by", "3", "--execute")
    assert client.committed(name, topic).committed_offset == 7
    assert "successful" in groups("--delete", "--group", name)
    assert client.describe_group(name).group_state == "Dead"


def test_dump_log_reads_segments_and_indexes(broker, client, name):
    topic = client.create_topic(name, configs={"segment.bytes": 1 << 20})
    start = now_ms()
    for i, form in enumerate(FORMS):
        client.append(topic, batch(Record(b"key", form.encode(), (("h", b"1"),)), form=form, timestamps=[start + i]))
    for i in range(12):
        client.append(topic, batch(b"x" * 100_000, timestamps=[start + 100 + i]))
    folder = broker.data_dir / f"{name}-0"
    closed, active = sorted(folder.glob("*.log"))

    dumped = run_tool("kafka-dump-log", "--print-data-log", "--files", f"{closed},{active}")
    assert re.findall(r"^\| offset: (\d+)", dumped, re.MULTILINE) == [str(i) for i in range(len(FORMS) + 12)]
    assert re.findall(r"headerKeys: \[h\] key: key payload: (\S+)", dumped) == list(FORMS)
    assert re.findall(r"isvalid: (\w+)", dumped) == ["true"] * (len(FORMS) + 12)
    assert "invalid bytes" not in dumped

    # The tool reports a mismatch between an index and its log on stderr, and still succeeds.
    indexes = f"{closed.with_suffix('.index')},{closed.with_suffix('.timeindex')}"
    checked = subprocess.run(tool_command("kafka-dump-log", "--files", indexes), capture_output=True, text=True)
    assert (checked.returncode, checked.stderr) == (0, "")
    assert re.search(r"^offset: [1-9]\d* position: [1-9]", checked.stdout, re.MULTILINE)
    assert re.search(rf"^timestamp: {start + 109} offset: {len(FORMS) + 9}$", checked.stdout, re.MULTILINE)


def test_committed_offsets_are_stored_in_kafkas_format(broker, client, topic, name):
    member = Member(client, name).form_group()
    assert member.commit(topic, 4242) == 0
    segments = [
        path
        for path in broker.data_dir.glob("__consumer_offsets-*/*.log")
        if topic.name.encode() in path.read_bytes() and name.encode() in path.read_bytes()
    ]
    dumped = run_tool("kafka-dump-log", "--offsets-decoder", "--files", ",".join(map(str, segments)))
    assert re.search(rf'"group":"{name}","topic":"{topic.name}","partition":0.*"offset":4242', dumped)
    assert re.search(rf'"group":"{name}".*"protocolType":"opaque".*"leader":"{member.id}"', dumped)
