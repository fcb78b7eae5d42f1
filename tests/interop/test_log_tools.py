"""`millrace log dump`, `verify` and `repair`, on what a real broker stored."""

import json
import os
import shutil
import subprocess

import pytest
from confluent_kafka import Consumer, KafkaError, TopicPartition

from harness import Millrace, millrace_binary, wait_until
from support.batches import FORMS, Record, batch
from support.client import Client, Topic
from support.damage import flip
from support.stored_sets import read_folder, records_of
from support.transactions import Transactor, read_committed

pytestmark = pytest.mark.millrace_only

SOUND, DAMAGED, FAILED = range(3)
VALUES = [b"value-%02d" % offset for offset in range(12)]
BATCH_SIZE = len(batch(VALUES[0]))
ODD = Record(b'\x1b[2J"\\\n', b"\xff\x00", (("né", "\u009b".encode()),))
FIRST, SECOND, THIRD = (f"{base:020}.log" for base in (0, 4, 8))


def tool(*args, answer="", cwd=None):
    command = [millrace_binary(), "log", *args]
    return subprocess.run(command, input=answer, capture_output=True, text=True, timeout=120, cwd=cwd)


def dumped(path, line_type):
    lines = map(json.loads, tool("dump", "--records", "--json", path).stdout.splitlines())
    return [each for each in lines if each["type"] == line_type]


def write_table(client):
    """Compaction leaves offsets 1, 4, 5 and 6."""
    settings = {"cleanup.policy": "compact", "segment.ms": 1, "min.cleanable.dirty.ratio": 0}
    table = client.create_topic("table", configs=settings)
    for i, keys in enumerate([b"aba", b"c", b"a", b"c", b"d"]):
        records = [Record(bytes([key]), b"value") for key in keys]
        client.append(table, batch(*records, form="gzip", timestamps=[1_700_000_000_000 + 10 * i] * len(keys)))
    wait_until(lambda: len(records_of(client, table, 0)) == 4, "compaction")


def write_ledger(client):
    ledger = client.create_topic("ledger")
    teller = Transactor(client, "teller").started()
    for value, commits in [(b"aborted", False), (b"kept", True), (b"aborted too", False), (b"kept too", True)]:
        teller.write(ledger, value)
        teller.finish(commits)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """events-0 has three segments of four batches, each with one of VALUES."""
    settings = {"log.cleaner.backoff.ms": 100, "transaction.state.log.num.partitions": 1}
    with Millrace(tmp_path_factory.mktemp("written"), settings) as broker, Client(broker) as client:
        write_table(client)
        write_ledger(client)
        events = client.create_topic("events", configs={"segment.ms": 3, "retention.ms": -1, "index.interval.bytes": 1})
        for offset, value in enumerate(VALUES):
            client.append(events, batch(value, timestamps=[1_700_000_000_000 + offset]))
        odd = client.create_topic("odd")
        for form in FORMS:
            client.append(odd, batch(ODD, form=form))
    return broker.data_dir


@pytest.fixture
def node(written, tmp_path):
    stopped = Millrace(tmp_path / "my node é")
    shutil.copytree(written, stopped.data_dir)
    return stopped


@pytest.fixture
def events(node):
    return node.data_dir / "events-0"


def resize(path, change):
    data = path.read_bytes()
    path.write_bytes(data[:change] if change < 0 else data + data[:change])


def consumed(broker):
    settings = {"bootstrap.servers": broker.bootstrap, "group.id": "g", "enable.partition.eof": True}
    consumer = Consumer(settings | {"enable.auto.commit": False, "check.crcs": True, "fetch.wait.max.ms": 10})
    try:
        consumer.assign([TopicPartition("events", 0, 0)])
        found = {}
        while not (message := consumer.poll(60)).error():
            found[message.offset()] = message.value()
        assert message.error().code() == KafkaError._PARTITION_EOF
        return found
    finally:
        consumer.close()


def test_dump_shows_every_codec_and_no_control_character(node):
    shown = tool("dump", "--records", node.data_dir / "odd-0")
    assert shown.returncode == SOUND
    assert shown.stdout.count(r'key="\x1b[2J\"\\\x0a" value="\xff\x00"') == len(FORMS)
    assert shown.stdout.replace("\n", "").isprintable()

    records, headers = (dumped(node.data_dir / "odd-0", line_type) for line_type in ("record", "header"))
    assert [(each["key"].encode(), each["value_hex"]) for each in records] == [(ODD.key, "ff00")] * len(FORMS)
    assert {(each["key"], each["value_hex"]) for each in headers} == {("né", "c29b")}


def test_dump_goes_on_past_damage(events):
    flip(events / SECOND, BATCH_SIZE + 10)
    shown = tool("dump", "--json", events / SECOND)
    assert shown.returncode == DAMAGED
    lines = [json.loads(line) for line in shown.stdout.splitlines()]
    assert [each["base_offset"] for each in lines if each["type"] == "batch"] == [4, 6, 7]
    assert [(each["position"], each["bytes"]) for each in lines if each["type"] == "damage"] == [(BATCH_SIZE,) * 2]


def test_a_sound_folder_is_left_alone_however_it_is_named(node, events, tmp_path):
    (tmp_path / "link").symlink_to(events)
    before = read_folder(node.data_dir)
    for path in (node.data_dir, f"{node.data_dir}/", events, ".", tmp_path / "link"):
        assert tool("verify", path, cwd=events).returncode == SOUND
        assert "Nothing to repair" in tool("repair", "--yes", path, cwd=events).stdout
    assert read_folder(node.data_dir) == before


@pytest.mark.parametrize("command", ["dump", "verify", "repair"])
def test_a_wrong_path_is_an_error_and_not_a_sound_log(command, events, tmp_path):
    (tmp_path / "empty").mkdir()
    for path in (tmp_path / "missing", tmp_path / "empty", events / "checkpoint"):
        result = tool(command, path)
        assert result.returncode == FAILED
        assert str(path) in result.stderr
    assert tool(command, "").returncode == FAILED
    assert not any((tmp_path / "empty").iterdir())


def test_verify_names_the_file_the_position_and_the_offsets(node, events):
    flip(events / SECOND, BATCH_SIZE + 70)
    before = read_folder(node.data_dir)
    result = tool("verify", node.data_dir)
    assert result.returncode == DAMAGED
    assert f"{events / SECOND}: position {BATCH_SIZE}, {BATCH_SIZE} bytes, offsets 5 to 5" in result.stdout
    assert read_folder(node.data_dir) == before


def test_repair_changes_nothing_unless_it_is_told_to(node, events):
    flip(events / FIRST, 70)
    before = read_folder(node.data_dir)
    for flags, answer in [(["--dry-run"], "yes\n"), (["--dry-run", "--yes"], ""), ([], "no\n"), ([], "")]:
        result = tool("repair", *flags, events, answer=answer)
        assert result.returncode == DAMAGED
        assert "heals by itself" in result.stdout
    assert read_folder(node.data_dir) == before
    assert tool("repair", events, answer=" Yes\r\n").returncode == SOUND


def test_repair_refuses_while_a_broker_runs(node, events):
    with node:
        for path in (node.data_dir, events, "."):
            result = tool("repair", "--yes", path, cwd=events)
            assert result.returncode == FAILED
            assert "stop it first" in result.stderr


def test_a_later_data_folder_is_judged_by_the_metadata_in_the_first(node, events, tmp_path):
    later = tmp_path / "later"
    later.mkdir()
    events = events.rename(later / events.name)
    node.settings["log.dirs"] = f"{node.data_dir},{later}"
    with node:
        assert "stop it first" in tool("repair", "--yes", later).stderr
    flip(events / FIRST, 70)

    assert "holds no Millrace metadata" in tool("repair", "--yes", "--metadata", tmp_path, later).stderr
    unsure = tool("repair", "--yes", later)
    assert unsure.returncode == DAMAGED
    assert "--metadata" in unsure.stdout
    assert [each["kind"] for each in dumped(events, "batch")][:2] == ["lost", "data"]
    assert tool("repair", "--yes", "--metadata", node.data_dir, later).returncode == SOUND
    with node:
        assert list(consumed(node).values()) == VALUES[1:]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_repair_refuses_to_make_files_that_the_broker_could_not_write(node, events):
    flip(events / FIRST, 70)
    os.chown(node.data_dir / ".lock", 12345, 12345)
    before = read_folder(node.data_dir)
    result = tool("repair", "--yes", events)
    assert result.returncode == FAILED
    assert "as the user who owns" in result.stderr
    assert read_folder(node.data_dir) == before


@pytest.mark.parametrize("checkpoint", ["sound", "damaged"])
def test_a_compacted_log_loses_only_its_damaged_batch(checkpoint, node):
    table = node.data_dir / "table-0"
    assert [each["offset"] for each in dumped(table, "record")] == [1, 4, 5, 6]
    [(segment, position)] = [
        (path, each["position"])
        for path in table.glob("*.log")
        for each in dumped(path, "batch")
        if each["base_offset"] == 5
    ]
    flip(segment, position + 65)
    if checkpoint == "damaged":
        flip(table / "checkpoint", 20)
    assert tool("verify", table).returncode == DAMAGED
    assert tool("repair", "--yes", table).returncode == SOUND
    assert tool("verify", table).returncode == SOUND
    with node, Client(node) as client:
        topic = Topic("table", client.describe_topic("table").topic_id)
        client.wait_until_served(topic)
        assert [int(line.split()[0]) for line in records_of(client, topic, 0)] == [1, 4, 6]


@pytest.mark.parametrize("harmed", ["markers", "checkpoint"])
def test_repair_keeps_the_outcome_of_each_transaction(harmed, node):
    ledger = node.data_dir / "ledger-0"
    batches = dumped(ledger, "batch")
    assert [each["kind"] for each in batches] == ["data", "abort", "data", "commit"] * 2
    if harmed == "checkpoint":
        flip(ledger / "checkpoint", 20)
    else:
        for marker in batches[1::2]:
            flip(ledger / FIRST, marker["position"] + 65)
    assert tool("verify", ledger).returncode == DAMAGED
    assert tool("repair", "--yes", ledger).returncode == SOUND
    with node, Client(node) as client:
        topic = Topic("ledger", client.describe_topic("ledger").topic_id)
        client.wait_until_served(topic)
        assert read_committed(client, topic) == [b"kept", b"kept too"]


def test_repair_warns_when_the_outcome_of_a_transaction_may_be_lost(node):
    ledger = node.data_dir / "ledger-0"
    flip(ledger / FIRST, dumped(ledger, "batch")[1]["position"] + 65)
    flip(ledger / "checkpoint", 20)
    assert "aborted records may count as committed" in tool("repair", "--dry-run", ledger).stdout


# What is done to the folder, and the offsets that it costs.
HARMS = {
    "value": (lambda folder: flip(folder / SECOND, BATCH_SIZE + 70), {5}),
    "offset": (lambda folder: flip(folder / SECOND, BATCH_SIZE + 7), {5}),
    "length": (lambda folder: flip(folder / SECOND, BATCH_SIZE + 11), {5}),
    "epoch": (lambda folder: flip(folder / SECOND, 3 * BATCH_SIZE + 15), {7}),
    "first-batch": (lambda folder: flip(folder / FIRST, 70), {0}),
    "short-segment": (lambda folder: resize(folder / FIRST, -1), {3}),
    "missing-segment": (lambda folder: (folder / SECOND).unlink(), {4, 5, 6, 7}),
    "long-segment": (lambda folder: resize(folder / FIRST, 30), set()),
    "torn-tail": (lambda folder: resize(folder / THIRD, 70), set()),
}


@pytest.mark.parametrize("checkpoint", ["sound", "damaged"])
@pytest.mark.parametrize("harm", HARMS)
def test_repair_loses_only_what_is_damaged_and_sets_that_aside(harm, checkpoint, node, events):
    do_harm, lost = HARMS[harm]
    do_harm(events)
    if checkpoint == "damaged":
        flip(events / "checkpoint", 20)
    size_before = sum(path.stat().st_size for path in events.glob("*.log"))
    assert tool("verify", events).returncode == DAMAGED

    result = tool("repair", "--yes", node.data_dir)
    assert result.returncode == SOUND, result.stderr
    set_aside = list(events.glob("set-aside/*.log.*"))
    assert all(str(path) in result.stdout for path in set_aside)
    assert sum(path.stat().st_size for path in set_aside) == size_before - (len(VALUES) - len(lost)) * BATCH_SIZE
    assert tool("verify", events).returncode == SOUND

    with node, Client(node) as client:
        assert consumed(node) == {offset: value for offset, value in enumerate(VALUES) if offset not in lost}
        assert client.append(Topic("events", client.describe_topic("events").topic_id), batch(b"new")) == len(VALUES)
    assert tool("verify", node.data_dir).returncode == SOUND


def test_repair_rebuilds_indexes_byte_for_byte(events):
    before = read_folder(events)
    (events / FIRST).with_suffix(".index").unlink()
    flip((events / THIRD).with_suffix(".timeindex"), 3)
    assert tool("verify", events).stdout.count("index:") == 2
    assert tool("repair", "--yes", events).returncode == SOUND
    after = read_folder(events)
    assert all(after[name] == data for name, data in before.items() if name != "checkpoint")
