"""millrace produce, consume and perf as a shell uses them. Raw requests and Java say what the broker holds."""

import contextlib
import json
import os
import pty
import select
import signal
import socket
import subprocess
import tty

import pytest

from harness import java_command, millrace_binary, run, wait_until
from support.batches import Record, batch, now_ms
from support.transactions import Transactor, read_committed

HOUR_MS = 3_600_000
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


class Shell:
    def __init__(self, bootstrap):
        self.bootstrap = bootstrap

    def command(self, *words):
        return [millrace_binary(), *map(str, words), "-b", self.bootstrap]

    def run(self, *words, stdin=b"", status=0):
        done = subprocess.run(self.command(*words), input=stdin, capture_output=True, timeout=60, check=False)
        assert done.returncode == status, done.stderr
        return done

    def lines(self, *words):
        return self.run(*words).stdout.decode().splitlines()

    def cause(self, *words, stdin=b"", status=1):
        [line] = self.run(*words, stdin=stdin, status=status).stderr.decode().splitlines()
        return line

    @contextlib.contextmanager
    def started(self, *words, **streams):
        with subprocess.Popen(self.command(*words), bufsize=0, **PIPES | streams) as process:
            try:
                yield process
            finally:
                process.kill()


@pytest.fixture
def shell(broker):
    return Shell(broker.bootstrap)


@pytest.fixture
def group(client, name):
    client.wait_for_coordinator(name)
    return name


def stored(client, topic, partition=0):
    return [record for each in client.read_batches(topic, partition) for record in each.records]


def numbered(count, start=0, width=0):
    return [str(number).zfill(width).encode() for number in range(start, start + count)]


def read_line(stream):
    assert select.select([stream], [], [], 60)[0]
    line = stream.readline()
    assert line
    return line


def test_produce_reads_lines_however_they_were_saved(shell, client, topic):
    text = b"\xef\xbb\xbfa:1\r\n\r\n  \nb:\xff:2\n:\nlast:no newline"
    done = shell.run("produce", topic.name, "-K", ":", "-H", "h=x=y", "-H", "h=", stdin=text)
    assert (done.stdout, done.stderr.decode()) == (b"", f"4 records stored in '{topic.name}', 2 empty lines skipped\n")
    pairs = [(b"a", b"1"), (b"b", b"\xff:2"), (b"", b""), (b"last", b"no newline")]
    assert stored(client, topic) == [Record(*pair, (("h", b"x=y"), ("h", b""))) for pair in pairs]


def test_produce_takes_other_delimiters_nulls_and_a_partition(shell, client, name):
    topic = client.create_topic(name, 3)
    flags = ("-p", 2, "-D", r"\0", "--exact", "-Z", "-k", "k", "-q")
    assert shell.run("produce", name, *flags, stdin=b"a\r\nb\0\0").stderr == b""
    assert stored(client, topic, 2) == [Record(b"k", b"a\r\nb"), Record(b"k", None)]
    assert "no partition 3" in shell.cause("produce", name, "-p", 3)


KEYS = {
    "String": ["a", "é", "42"],
    "Short": ["-32768", "7"],
    "Integer": ["0", "-1", "2147483647"],
    "Long": ["42", "-9223372036854775808"],
    "Float": ["0.1", "-0", "NaN"],
    "Double": ["0.1", "1e300", "-Infinity"],
    "Boolean": ["true", "false"],
    "UUID": ["123E4567-E89B-12D3-A456-426614174000"],
}


def test_keys_are_javas_bytes_in_javas_partitions(shell, client, name):
    topic = client.create_topic(name, 7)
    for kind, keys in KEYS.items():
        text = "".join(f"{key}\t{kind} {key}\n" for key in keys)
        shell.run("produce", name, "-K", r"\t", "--key-type", kind, stdin=text.encode())
    ours = {each.value: f"{each.key.hex()} {number}" for number in range(7) for each in stored(client, topic, number)}
    javas = run([*java_command("oracle.KeyOracle"), "7"], b"\n".join(ours)).decode().splitlines()
    assert list(ours.values()) == javas
    assert len(javas) == sum(map(len, KEYS.values()))


def test_produce_sends_a_line_while_input_stays_open(shell, client, topic):
    with shell.started("produce", topic.name) as producer:
        producer.stdin.write(b"first\nhalf a li")
        wait_until(lambda: client.end_offset(topic) == 1, "the first line")
        producer.send_signal(signal.SIGINT)
        assert producer.wait(30) == 130
        assert b"interrupted (1 record stored" in producer.stderr.read()
    assert client.read_values(topic) == [b"first"]


@pytest.mark.parametrize(
    ("flags", "good", "bad", "cause"),
    [
        (["-K", ":"], b"k:v", b"\x1b[2J", r"'\x1b[2J' has no ':'"),
        (["-K", ":", "--key-type", "int"], b"1:v", b"one:v", "the key 'one' is not a whole number"),
        (["--json"], b'{"value": 1}', b'{"value": ', "it is not one JSON object"),
        (["--json"], b'{"value": 1}', b'{"value": 1, "partition": 1}', "--repartition"),
        (["-X", "max.request.size=1000"], b"v", b"x" * 1001, "longer than 1000 bytes"),
        (["-X", "max.request.size=1000"], b"v", b"x" * 1000, "max.request.size"),
    ],
    ids=["separator", "key type", "json", "partition", "long line", "large record"],
)
def test_produce_stores_all_before_a_bad_line_and_names_it(shell, client, topic, flags, good, bad, cause):
    line = shell.cause("produce", topic.name, *flags, stdin=b"\n".join([good, b"", good, bad, good]))
    assert line.startswith("millrace: line 4: ")
    assert cause in line
    assert "2 records stored" in line
    assert client.end_offset(topic) == 2


def test_produce_ends_at_a_refusal_while_input_stays_open(shell, client, name):
    topic = client.create_topic(name, configs={"max.message.bytes": 200})
    with shell.started("produce", name, "--json", "--input", "lines") as producer:
        producer.stdin.write(b"small\n")
        wait_until(lambda: client.end_offset(topic) == 1, "the first line")
        producer.stdin.write(b"x" * 300 + b"\n")
        assert producer.wait(30) == 1
        outcome = json.loads(producer.stdout.read())
    assert (outcome["stored"], outcome["unconfirmed"], outcome["line"]) == (1, 1, 2)


def test_produce_claims_nothing_without_acknowledgements(shell, client, topic):
    outcome = json.loads(shell.run("produce", topic.name, "--json", "-X", "acks=0", stdin=b'{"value": 1}').stdout)
    assert (outcome["stored"], outcome["unconfirmed"]) == (0, 1)
    wait_until(lambda: client.end_offset(topic) == 1, "the record")


def test_produce_in_a_transaction_stores_all_or_nothing(shell, client, topic, name):
    Transactor(client, name).started()
    flags = ("produce", topic.name, "-K", ":", "-X", f"transactional.id={name}")
    assert "0 records stored" in shell.cause(*flags, stdin=b"k:dropped\nbad\n")
    assert b"2 records stored" in shell.run(*flags, stdin=b"k:a\nk:b\n").stderr
    wait_until(lambda: read_committed(client, topic) == [b"a", b"b"], "the commit")


def test_losing_the_broker(start_broker, connect):
    broker = start_broker()
    client, shell = connect(broker), Shell(broker.bootstrap)
    topic = client.create_topic("t")
    with (
        shell.started("produce", "t", "-X", "delivery.timeout.ms=2s", "-X", "request.timeout.ms=1s") as producer,
        shell.started("consume", "t", "--from-beginning", "-X", "default.api.timeout.ms=2s") as consumer,
    ):
        producer.stdin.write(b"kept\n")
        assert read_line(consumer.stdout) == b"kept\n"
        broker.stop()
        producer.stdin.write(b"lost\n")
        producer.stdin.close()
        assert producer.wait(30) == 1
        assert b"1 record stored in 't', 1 not confirmed" in producer.stderr.read()
        assert b"still trying" in read_line(consumer.stderr)

        client = connect(broker.start())
        client.wait_until_served(topic)
        client.append(topic, batch(b"later"))
        assert read_line(consumer.stdout) == b"later\n"


@pytest.mark.parametrize("command", ["produce", "consume", "perf"])
def test_a_wrong_name_or_address_is_one_line(shell, client, topic, command):
    assert "does not exist; did you mean" in shell.cause(command, topic.name + "x", stdin=b"a\n")
    assert topic.name + "x" not in client.topic_names()
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        assert address in Shell(address).cause(command, "t", "-X", "default.api.timeout.ms=300", stdin=b"a\n")


@pytest.mark.parametrize(
    "words",
    [
        "produce t --key-type long",
        "produce t --key-type long -k x",
        "produce t -H nameless",
        "produce t --json -K :",
        "consume t -f %z",
        "consume t -f %s --json",
        "consume t --last 1 -g g",
        "consume t --since 1h --until 2h",
        "consume t -X group.id=g",
        "consume t -c -1",
        "consume t -p one",
        "perf --only consume",
        "perf --size 1",
    ],
)
def test_misuse_is_one_line(shell, words):
    assert shell.cause(*words.split(), status=2).startswith("millrace: ")


@pytest.mark.parametrize(("command", "closing"), [("produce", "<&-"), ("consume", ">&-")])
def test_a_stream_that_the_shell_has_closed_is_refused(shell, topic, command, closing):
    with pytest.raises(RuntimeError, match="cannot use standard"):
        run(["sh", "-c", f'exec "$@" {closing}', "sh", *shell.command(command, topic.name)], timeout=30)


AWKWARD = [
    Record(None, None),
    Record(b"", b""),
    Record(bytes(range(256)), bytes(range(128)), (("h", None), ("h", b""), ("", b"\xff"))),
    Record('"é\\\x9b'.encode(), b"null", (("\x1b", b"\r\n"),)),
]


def test_json_pipes_back_intact(shell, client, name):
    source, copy = (client.create_topic(f"{name}-{role}", 2) for role in ("source", "copy"))
    for partition in range(2):
        times = [now_ms() - HOUR_MS + step for step in (3, 1, 2, 0)]
        client.append(source, batch(*AWKWARD, timestamps=times, form="zstd"), partition)
    with shell.started("consume", source.name, "--exit", "--json") as consumer:
        done = subprocess.run(shell.command("produce", copy.name, "--json"), **PIPES | {"stdin": consumer.stdout})
        assert (consumer.wait(30), done.returncode, json.loads(done.stdout)["stored"]) == (0, 0, 8)
    for partition in range(2):
        assert stored(client, copy, partition) == AWKWARD
        [times, copied] = ([t for b in client.read_batches(x, partition) for t in b.timestamps] for x in (source, copy))
        assert copied == times

    narrow = client.create_topic(f"{name}-narrow")
    shell.run(
        "produce", narrow.name, "--json", "--repartition", stdin=shell.run("consume", copy.name, "-e", "--json").stdout
    )
    assert client.end_offset(narrow) == 8


def test_a_pipe_gets_exact_bytes_and_a_terminal_no_control_characters(shell, client, topic):
    client.append(topic, batch(*AWKWARD))
    piped = shell.run("consume", topic.name, "-e", "-f", r"%k|%s\n").stdout
    assert piped == b"".join(b"%s|%s\n" % (each.key or b"", each.value or b"") for each in AWKWARD)
    for flags in (["-f", r"%k %s %h\n"], ["--json"]):
        ours, theirs = pty.openpty()
        tty.setraw(theirs)
        with open(ours, "rb") as screen, shell.started("consume", topic.name, "-e", *flags, stdout=theirs) as consumer:
            shown = b"".join(screen.readline() for _ in AWKWARD).decode()
            assert consumer.wait(30) == 0
        os.close(theirs)
        assert not [c for c in shown if c != "\n" and (c < " " or "\x7f" <= c < "\xa0")]
        assert "é" in shown.splitlines()[-1]


def test_consume_chooses_where_to_start_and_stop(shell, client, name):
    topic, start = client.create_topic(name, 3), now_ms() - HOUR_MS
    for number in range(10):
        client.append(topic, batch(*numbered(1, number), timestamps=[start + number]), number % 2)

    def read(*flags):
        return sorted(map(int, shell.lines("consume", name, *flags)))

    assert read("--exit") == read("--from-beginning", "-c", 10) == read("-e", "--last", 99) == list(range(10))
    assert read("-e", "--last", 3) == [7, 8, 9]
    assert read("-e", "--last", 2, "-p", "0,2") == [6, 8]
    assert read("-e", "--last", 0) == read("-e", "-p", 2) == read("-c", 0) == read("-e", "--since", "30m") == []
    assert read("--since", start + 3, "--until", start + 6) == [3, 4, 5]
    assert read("--until", start + 2) == [0, 1]
    assert read("--since", start + 8, "--until", "30m") == [8, 9]
    assert read("--since", start + 8, "--until", now_ms() + 500) == [8, 9]
    assert read("-p", 1, "--offset", 2, "--count", 2) == [5, 7]
    assert "runs from 0 to 5" in shell.cause("consume", name, "-p", 1, "--offset", 6)
    assert "no partition 3" in shell.cause("consume", name, "-p", 3)


def test_consume_follows_new_records_and_partitions_in_no_group(shell, client, topic, group, tmp_path):
    client.append(topic, batch(b"old"))
    (tmp_path / "shared.properties").write_text(f"group.id={group}")
    with shell.started("consume", topic.name, "-F", tmp_path / "shared.properties") as consumer:

        def has_begun():
            client.append(topic, batch(b"new"))
            return select.select([consumer.stdout], [], [], 0.05)[0]

        wait_until(has_begun, "the consumer to begin")
        grown = [{"name": topic.name, "count": 2, "assignments": None}]
        client.call("CreatePartitions", topics=grown, timeout_ms=30_000)
        client.wait_until_served(topic, 2)
        client.append(topic, batch(b"elsewhere"), 1)
        assert set(iter(lambda: read_line(consumer.stdout), b"elsewhere\n")) == {b"new\n"}
        consumer.send_signal(signal.SIGINT)
        assert (consumer.wait(30), consumer.stderr.read()) == (0, b"")
    assert client.describe_group(group).group_state == "Dead"


def test_the_end_and_the_last_of_a_transactional_topic(shell, client, topic, group):
    writer = Transactor(client, group).started()
    for values, commits in ((numbered(3), True), ([b"3"], True), ([b"aborted"] * 9, False)):
        writer.write(topic, *values)
        writer.finish(commits)
    stable = client.end_offset(topic)
    writer.write(topic, b"open")
    assert shell.lines("consume", topic.name, "-e") == ["0", "1", "2", "3"]
    assert shell.lines("consume", topic.name, "-e", "--last", 2) == ["2", "3"]
    assert shell.lines("consume", topic.name, "-e", "-n", 1, "-X", "isolation.level=read_uncommitted") == ["open"]
    assert shell.lines("consume", topic.name, "-e", "-g", group) == ["0", "1", "2", "3"]
    assert client.committed(group, topic).committed_offset == stable
    writer.finish(False)


def test_the_end_and_the_last_of_a_compacted_topic(shell, client, name):
    configs = {"cleanup.policy": "compact", "segment.ms": HOUR_MS, "min.cleanable.dirty.ratio": 0}
    topic = client.create_topic(name, configs=configs)
    old = [Record(b"a", b"first"), Record(b"b", b"second"), *(Record(b"c", value) for value in numbered(50))]
    client.append(topic, batch(*old, timestamps=[now_ms() - 3 * HOUR_MS] * len(old)))
    client.append(topic, batch(Record(b"d", b"new")))
    wait_until(lambda: shell.lines("consume", name, "-e", "-f", r"%o\n") == ["0", "1", "51", "52"], "compaction")
    assert shell.lines("consume", name, "-e", "--last", 3) == ["second", "49", "new"]


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_group_goes_on_where_it_stopped(shell, client, group, protocol):
    topic = client.create_topic(group, 3)
    for partition in range(2):
        client.append(topic, batch(*numbered(5, 5 * partition)), partition)
    flags = ("consume", topic.name, "-g", group, "-X", f"group.protocol={protocol}")
    first = shell.lines(*flags, "--from-beginning", "--count", 3)
    assert len(first) == 3
    assert sorted(first + shell.lines(*flags, "--exit")) == list("0123456789")
    assert shell.lines(*flags, "--exit") == []


def test_members_hand_over_what_they_have_written(shell, client, group):
    topic = client.create_topic(group, 2)
    flags = ("consume", topic.name, "-g", group, "--from-beginning", "-X", "auto.commit.interval.ms=1h")
    flags += ("-X", "heartbeat.interval.ms=100")
    for partition in range(2):
        client.append(topic, batch(b"before"), partition)
    with shell.started(*flags) as first:
        assert [read_line(first.stdout) for _ in range(2)] == [b"before\n"] * 2
        with shell.started(*flags) as second:
            wait_until(lambda: (g := client.describe_group(group)).group_state == "Stable" and g.members[1:], "both")
            for partition in range(2):
                client.append(topic, batch(b"after"), partition)
            assert [read_line(member.stdout) for member in (first, second)] == [b"after\n"] * 2


@pytest.mark.parametrize("ending", ["closed pipe", "Ctrl-C", "full disk"])
def test_a_group_commits_only_what_was_written(shell, client, topic, group, ending):
    values = numbered(900, width=999)
    client.append(topic, batch(*values))
    flags = ("consume", topic.name, "-g", group, "--exit")
    with (
        open("/dev/full", "wb") as full,
        shell.started(*flags, **{"stdout": full} if ending == "full disk" else {}) as it,
    ):
        if ending == "full disk":
            assert it.wait(30) == 1
            assert b"No space left" in it.stderr.read()
            expected = [0]
        elif ending == "closed pipe":
            read_line(it.stdout)
            it.stdout.close()
            assert (it.wait(30), it.stderr.read()) == (0, b"")
            expected = range(1, 100)  # What the pipe had room for.
        else:
            first = read_line(it.stdout)
            it.send_signal(signal.SIGINT)
            assert (it.wait(30), it.stderr.read()) == (130, b"")
            expected = [(first + it.stdout.read()).count(b"\n")]
    assert client.committed(group, topic).committed_offset in expected


def test_a_consumer_that_is_to_end_fails_without_its_broker(start_broker, connect):
    broker = start_broker()
    client = connect(broker)
    topic = client.create_topic("t")
    for _ in range(10):
        client.append(topic, batch(*numbered(100, width=999)))
    flags = ("-X", "max.partition.fetch.bytes=1", "-X", "default.api.timeout.ms=1s")
    with Shell(broker.bootstrap).started("consume", "t", "--exit", *flags) as consumer:
        read_line(consumer.stdout)
        broker.kill()
        _, said = consumer.communicate(timeout=30)
    assert (consumer.returncode, said.count(b"\n")) == (1, 1)
    assert broker.bootstrap.encode() in said


def test_a_piped_java_file_is_read_once_and_hides_no_records(shell, topic):
    shell.run("produce", topic.name, stdin=b"a\n")
    flags = ("consume", topic.name, "-e", "-F", "/dev/stdin")
    assert "no.such" in shell.cause(*flags, stdin=b"no.such=1")
    done = shell.run(*flags, stdin=b"auto.offset.reset=latest\nclient.dns.lookup=use_all_dns_ips\n")
    assert done.stdout == b"a\n"
    assert done.stderr.endswith(b"no effect here: client.dns.lookup\n")


@pytest.mark.parametrize("loss", ["trimmed", "made again", "made again under a group"])
def test_a_consumer_that_is_to_end_fails_if_its_records_go(shell, client, group, loss):
    client.create_topic(group)
    shell.run("produce", group, stdin=b"\n".join(numbered(4000, width=1000)))
    flags = ("-X", "max.partition.fetch.bytes=1", *(("-g", group) if "group" in loss else ()))
    with shell.started("consume", group, "-e", *flags) as consumer:
        read_line(consumer.stdout)  # The full pipe now holds it up.
        if loss == "trimmed":
            shell.run("topic", "trim", group, "--to-offset", 3999, "--yes")
        else:
            shell.run("topic", "delete", group, "--yes")
            shell.run("topic", "create", group)
        _, cause = consumer.communicate(timeout=60)
    assert consumer.returncode == 1
    assert group in cause.decode()


def test_a_closed_pipe_ends_an_idle_consumer(shell, client, topic):
    client.append(topic, batch(b"only"))
    with shell.started("consume", topic.name, "--from-beginning") as consumer:
        assert read_line(consumer.stdout) == b"only\n"
        consumer.stdout.close()
        assert (consumer.wait(30), consumer.stderr.read()) == (0, b"")


def test_perf_measures_both_sides_and_leaves_no_topic(shell, client):
    report = json.loads(shell.run("perf", "-n", 2000, "--size", "1KB", "-p", 2, "--json").stdout)
    for side in (report["produce"], report["consume"]):
        assert (side["records"], side["bytes"]) == (2000, 2_000_000)
        assert side["records_per_second"] == pytest.approx(2000e6 / side["elapsed_us"], rel=0.01)
        assert 0 < side["latency_us"]["p50"] <= side["latency_us"]["p99"] <= side["latency_us"]["max"]
    wait_until(lambda: report["topic"] not in client.topic_names(), "the topic to go")


def test_perf_keeps_to_a_rate_and_asks_before_it_adds_to_a_topic(shell, client, topic):
    [headings, row] = shell.lines("perf", topic.name, "--only", "produce", "--rate", 100, "--duration", "295ms")
    assert (headings.split()[:2], row.split()[0]) == (["SIDE", "RECORDS"], "produce")
    assert 0 < int(row.split()[1]) == client.end_offset(topic) <= 30
    before = client.end_offset(topic)

    assert "--yes" in shell.cause("perf", topic.name, "-n", 5, status=2)
    assert shell.lines("perf", topic.name, "-n", 5, "--dry-run")[0].startswith("Would write")
    assert json.loads(shell.run("perf", topic.name, "-n", 5, "--yes", "--json").stdout)["consume"]["records"] == 5
    report = json.loads(shell.run("perf", topic.name, "--only", "consume", "--json").stdout)
    assert (report["produce"], report["consume"]["records"]) == (None, before + 5)


def test_perf_reports_and_tidies_up_at_ctrl_c(shell, client):
    before = client.topic_names()
    with shell.started("perf", "--rate", 10, "--duration", "30s", "--json") as perf:
        [scratch] = wait_until(lambda: {t for t in client.topic_names() - before if "perf" in t}, "its topic")
        perf.send_signal(signal.SIGINT)
        assert (perf.wait(30), json.loads(perf.stdout.read())["topic"]) == (130, scratch)
    wait_until(lambda: scratch not in client.topic_names(), "the topic to go")


def test_perf_fails_if_a_record_is_refused(shell, client, name):
    client.create_topic(name, configs={"max.message.bytes": 200})
    assert name in shell.cause("perf", name, "-n", 1, "--size", 300)


def test_long_work_shows_progress_on_a_terminal(shell, topic):
    for words, expected in ((["perf", "--rate", 10], b" consumed at "), (["produce", topic.name], b"0 records stored")):
        ours, theirs = pty.openpty()
        with open(ours, "rb") as screen, shell.started(*words, stderr=theirs) as process:
            os.close(theirs)
            shown = b""
            while expected not in shown:
                shown += screen.read1()
            assert shown.startswith(b"\r")
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 130
