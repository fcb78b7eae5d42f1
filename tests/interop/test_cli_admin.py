"""`millrace topic`, `group`, `cluster` and `completion`, as a person or a script uses them."""

import contextlib
import json
import os
import pty
import shlex
import socket
import subprocess

import confluent_kafka
import pytest

from harness import millrace_binary, wait_until
from harness.paths import ROOT
from support.batches import batch

FAILURE, USAGE = 1, 2
START = 1_700_000_000_000  # 2023-11-14T22:13:20Z


class Cli:
    """Runs commands against these brokers, and never against the default address."""

    def __init__(self, brokers):
        self.env = os.environ | {"MILLRACE_BROKERS": brokers}

    def run(self, line, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE):
        command = [millrace_binary(), *shlex.split(line)]
        streams = {"stdin": stdin, "stdout": stdout, "stderr": subprocess.PIPE}
        return subprocess.run(command, env=self.env, text=True, timeout=100, **streams)

    def __call__(self, line):
        done = self.run(line)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    def rows(self, line):
        return [row.split() for row in self(line).splitlines()]

    def objects(self, line):
        return [json.loads(row) for row in self(f"{line} --json").splitlines()]

    def object(self, line):
        [only] = self.objects(line)
        return only

    def error(self, line, status=FAILURE):
        done = self.run(line)
        assert done.returncode == status, done.stderr
        [cause] = done.stderr.splitlines()
        return cause

    def answering(self, line, answer):
        keyboard, terminal = pty.openpty()
        with open(keyboard, "wb", buffering=0) as keys, open(terminal, "rb") as stdin:
            keys.write(answer)
            return self.run(line, stdin)


@pytest.fixture
def cli(broker):
    return Cli(broker.bootstrap)


@pytest.fixture
def closed_port():
    """An address that refuses connections, and that nothing else can take meanwhile."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{bound.getsockname()[1]}"


@pytest.fixture
def offline(closed_port):
    return Cli(closed_port)


@pytest.fixture
def filled(client, name):
    """A topic with ten records in partition 0 and four in partition 1, a second apart."""
    topic = client.create_topic(f"{name}-filled", 2, {"retention.ms": -1})
    for partition, count in enumerate([10, 4]):
        client.append(topic, batch(*[b"v"] * count, timestamps=[START + 1000 * i for i in range(count)]), partition)
    return topic


@pytest.fixture
def group(client, filled, name):
    """It has no members, and is at offsets 6 and 1 of `filled`."""
    client.wait_for_coordinator(name)
    assert [client.commit(name, filled, offset, partition) for partition, offset in enumerate([6, 1])] == [0, 0]
    return name


def beginnings(client, topic):
    return [client.start_offset(topic, partition) for partition in range(2)]


def test_a_topic_from_creation_to_deletion(cli, client, name):
    said = cli(f"topic create {name} -p 2 -c retention.ms=36h -c 'segment.bytes = 64 MiB'")
    assert said == f"Created topic '{name}' with 2 partitions and 1 replica.\n"
    assert cli.object(f"topic describe {name}")["configs"]["retention.ms"] == {"value": "129600000", "overridden": True}
    assert ["segment.bytes", "64MiB", "topic"] in cli.rows(f"topic describe {name}")
    assert cli.error(f"topic create {name}") == f"millrace: topic '{name}' already exists"
    assert not cli.object(f"topic create {name} --if-not-exists")["created"]

    cli(f"topic alter {name} -p 3 -c retention.bytes=1GB --unset retention.ms")
    assert len(client.describe_topic(name).partitions) == 3
    described = cli.rows(f"topic describe {name}")
    assert ["retention.bytes", "1GB", "topic"] in described
    assert ["retention.ms", "7d", "inherited"] in described
    assert [name, "3", "1", "ok"] in cli.rows("topic list")

    cli(f"topic delete {name} --yes")
    assert name not in client.topic_names()
    assert cli(f"topic delete {name} --if-exists") == ""


def test_tables_are_aligned(cli, client, filled):
    node = client.describe_topic(filled.name).partitions[0].leader_id
    assert cli(f"topic describe {filled.name}").split("\n\n")[1].splitlines() == [
        "PARTITION  LEADER  EPOCH  REPLICAS  IN-SYNC  BEGINNING  END",
        f"0          {node}       0      {node}         {node}        0          10",
        f"1          {node}       0      {node}         {node}        0          4",
    ]


def test_topics_may_be_named_like_commands(cli):
    cli("topic create list topic serve")
    assert cli.object("topic describe list")["topic"] == "list"
    assert [each["topic"] for each in cli.objects("topic delete topic serve list -y")] == ["list", "serve", "topic"]


@pytest.mark.usefixtures("group")
def test_internal_topics_are_hidden_and_kept(cli):
    assert "__consumer_offsets" not in cli("topic list")
    assert "__consumer_offsets" in cli("topic list --all")
    assert "is internal" in cli.error("topic delete __consumer_offsets --dry-run")


def test_a_refused_change_changes_nothing(cli, filled):
    before = cli(f"topic describe {filled.name}")
    assert "cannot lose any" in cli.error(f"topic alter {filled.name} -p 1 -c retention.ms=1h")
    assert "did you mean retention.ms?" in cli.error(f"topic alter {filled.name} --unset retension.ms")
    assert "retension.ms" in cli.error(f"topic alter {filled.name} -p 3 -c retension.ms=1h")
    assert f"did you mean {filled.name}?" in cli.error(f"topic delete {filled.name} {filled.name}x --yes")
    assert "ends at offset 4, before 5" in cli.error(f"topic trim {filled.name} --to-offset 5 --yes")
    assert "has no partition 2" in cli.error(f"topic trim {filled.name} -p 0,2 --to-end --yes")
    assert cli(f"topic describe {filled.name}") == before


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("--to-offset 3", [3, 3]),
        ("--to-offset 7 -p 0", [7, 0]),
        ("--to-time 2023-11-14T23:13:25+01:00", [5, 4]),
        ("--to-time -1h", [10, 4]),
        ("--to-time 2001-01-01", [0, 0]),
        ("--to-end --partitions 1", [0, 4]),
    ],
)
def test_trim(cli, client, filled, where, expected):
    cli(f"topic trim {filled.name} {where} --yes")
    assert beginnings(client, filled) == expected


def test_trim_names_the_policy_that_it_needs(cli, client, name):
    client.create_topic(name, configs={"cleanup.policy": "compact"})
    assert "cleanup.policy=compact,delete" in cli.error(f"topic trim {name} --to-end --dry-run")


@pytest.mark.parametrize(
    "line",
    ["topic delete {topic}", "topic trim {topic} --to-end", "group seek {group} --to-end", "group delete {group}"],
)
def test_a_destructive_command_waits_for_consent(cli, filled, group, line):
    line = line.format(topic=filled.name, group=group)

    def state():
        return [cli.run(look).stdout for look in (f"topic describe {filled.name}", f"group describe {group}")]

    before = state()
    assert "--yes" in cli.error(line, USAGE)
    assert "Would " in cli(f"{line} --dry-run --yes")
    assert cli.object(f"{line} --dry-run")["dry_run"]
    for answer in (b"no\n", b"\n", b"\x04"):
        assert cli.answering(line, answer).returncode == FAILURE
    assert state() == before
    agreed = cli.answering(line, b" Yes\n")
    assert (agreed.returncode, agreed.stderr[-11:]) == (0, "? [yes/no] ")
    assert state() != before


def test_lag(cli, filled, group):
    assert [filled.name, "0", "6", "10", "4", "-"] in cli.rows(f"group describe {group}")
    [listed] = [each for each in cli.objects("group list") if each["group"] == group]
    assert (listed["state"], listed["lag"]) == ("Empty", 7)
    assert f"did you mean {group}?" in cli.error(f"group describe {group}x")


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("--to-beginning", [0, 0]),
        ("--to-end -p 1", [6, 4]),
        ("--to-offset 2", [2, 2]),
        (f"--to-time {START + 7500}", [8, 4]),
        ("--by -2", [4, 0]),
        (f"--by {2**63 - 1}", [10, 4]),
    ],
)
def test_seek(cli, client, filled, group, where, expected):
    moved = cli.object(f"group seek {group} {where} --yes")["partitions"]
    assert all(each["to"] == expected[each["partition"]] for each in moved)
    assert [client.committed(group, filled, partition).committed_offset for partition in range(2)] == expected


def test_a_new_group_gets_a_place_and_loses_one_topic(cli, filled, topic, name):
    assert "does not exist" in cli.error(f"group seek {name} --to-end --yes")
    assert "the new group" in cli(f"group seek {name} -t {filled.name} -t {topic.name} --to-end --yes")
    cli(f"group delete {name} --topic {filled.name} --yes")
    assert [each["topic"] for each in cli.object(f"group describe {name}")["partitions"]] == [topic.name]
    assert "has no offsets for" in cli.error(f"group delete {name} --topic {filled.name} --yes")


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_group_of_librdkafka_consumers(cli, broker, filled, group, protocol):
    settings = {"bootstrap.servers": broker.bootstrap, "group.id": group, "group.protocol": protocol}
    settings |= {"client.id": "odd\x1b[2J", "enable.auto.commit": False}
    with contextlib.closing(confluent_kafka.Consumer(settings)) as consumer:
        consumer.subscribe([filled.name])
        wait_until(lambda: consumer.poll(0.1), "a record")
        described = cli.object(f"group describe {group}")
        [member] = described["members"]
        assert (described["protocol"], described["lag"], member["client_id"]) == (protocol, 7, "odd\x1b[2J")
        assert [each["member"] for each in described["partitions"]] == [member["member"]] * 2
        assert "\x1b" not in cli(f"group describe {group}") + cli(f"group describe {group} --json")
        assert "has 1 member" in cli.error(f"group seek {group} --to-end --dry-run")
        assert "has 1 member" in cli.error(f"group delete {group} --yes")
        assert "stop them first" in cli.error(f"group delete {group} -t {filled.name} --yes")


def test_cluster_status(cli, broker, topic):
    status = json.loads(cli.run("cluster status --json").stdout)
    [only] = status["brokers"]
    assert (only["address"], only["live"], only["replicas"]) == (broker.bootstrap, True, status["partitions"])
    assert status["topics"] == len(cli.objects("topic list --all"))


def test_where_brokers_are_named(broker, offline, closed_port, tmp_path):
    file = tmp_path / "client.properties"
    file.write_bytes(f"\ufeff# Mine\r\n\r\nbootstrap.servers : {broker.bootstrap} \r\nlinger.ms=1s\r\n".encode())
    offline(f"topic list -F {file}")
    offline(f"topic list -X bootstrap.servers={closed_port} -b {broker.bootstrap}")
    assert closed_port in offline.error(
        f"topic list -F {file} -X bootstrap.servers={closed_port} -X default.api.timeout.ms=50"
    )


def test_an_unreachable_broker_fails_in_one_line_by_default(offline, closed_port):
    cause = offline.error("topic create orders")
    assert closed_port in cause
    assert cause.endswith("(tried for 5 s)")


def test_output_that_is_lost_is_a_failure(cli):
    with open("/dev/full", "w") as full:
        assert cli.run("topic list", stdout=full).returncode == FAILURE


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("topic create", USAGE, "topics is required; see millrace topic create --help"),
        ("topic create t -p many", USAGE, "--partitions: 'many' is not a whole number"),
        ("topic create t -p 0", USAGE, "--partitions must be 1 or more"),
        ("topic create t -r 65537", USAGE, "--replicas must be"),
        ("topic create t -c retention.ms=1,5d", USAGE, "retention.ms: '1,5d' is not a duration"),
        ("topic create t -c compact", USAGE, "--config: 'compact' is not KEY=VALUE"),
        ("topic alter t", USAGE, "give --config, --unset, --partitions or --replicas"),
        ("topic trim t", USAGE, "give one of"),
        ("topic trim t --to-end -p ''", USAGE, "names no partition"),
        ("topic trim t --to-time 1700000000", USAGE, "looks like seconds"),
        ("group seek g --to-end --by 1", USAGE, "give one of"),
        ("topic list -X lingre.ms=1", FAILURE, "did you mean linger.ms?"),
        ("topic list -F /no/such/file", FAILURE, "/no/such/file"),
        ("topic list -b '\x1b[2J :x'", FAILURE, "HOST:PORT, not '\\x1b[2J :x'"),
    ],
)
def test_bad_input_is_named_before_any_broker_is_asked(offline, line, status, cause):
    assert cause in offline.error(line, status)


def test_a_family_alone_lists_its_commands(offline):
    done = offline.run("topic")
    assert done.returncode == USAGE
    assert "Usage: millrace topic" in done.stderr
    assert "trim" in done.stderr


def test_the_page_of_client_settings_is_committed(offline):
    page = (ROOT / "docs" / "client-settings.md").read_text()
    assert offline("settings --client") == page, "Refresh it: millrace settings --client > docs/client-settings.md"


def offered_by_bash(cli, line):
    script = """source <("$0" completion bash); COMP_LINE="millrace $1"; COMP_POINT=${#COMP_LINE}
        _millrace "$0" "${COMP_LINE##*[ :=]}"; printf '%s\\n' "${COMPREPLY[@]}" """
    command = ["bash", "-c", script, millrace_binary(), line]
    return subprocess.run(command, env=cli.env, capture_output=True, text=True, check=True).stdout.split()


def test_completion(cli, offline, broker, filled, group):
    assert offered_by_bash(offline, "top") == ["topic"]
    assert offered_by_bash(offline, "topic de") == ["describe", "delete"]
    assert offered_by_bash(offline, "log repair --dr") == ["--dry-run"]
    assert offered_by_bash(offline, "completion ") == ["bash", "zsh", "fish"]
    assert offered_by_bash(offline, "topic list -X linger") == ["linger.ms="]
    assert offered_by_bash(offline, "topic describe ") == []
    assert filled.name in offered_by_bash(offline, f"topic trim --to-end -b {broker.bootstrap} ")
    assert offered_by_bash(cli, f"group seek {group} --topic {filled.name[:-1]}") == [filled.name]
    assert offline.run("__complete topic list -F ''").returncode == FAILURE  # The shell offers files.

    for odd in (f"{group}:a;b", f"{group}:\x1b"):
        cli(f"group seek '{odd}' -t {filled.name} --to-end --yes")
    assert offered_by_bash(cli, f"group describe {group}:") == ["a\\;b"]
