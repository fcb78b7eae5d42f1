"""The console's API on one broker, checked against what Kafka's protocol shows."""

import json
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest
from kafka.partitioner.default import murmur2

from harness import Millrace, wait_until
from support.batches import FORMS, Record, batch, sized, varint
from support.client import Client
from support.member import Member
from support.monitoring import scrape
from support.transactions import Transactor, stable_offset
from support.web import JSON, Web, decoded, encoded
from support.wire import Error

pytestmark = pytest.mark.millrace_only

FAR = 2**63 - 1
FOR_EVER = {"retention.ms": "-1"}
SETTINGS = {
    "group.initial.rebalance.delay.ms": 0,
    "offsets.topic.num.partitions": 2,
    "transaction.state.log.num.partitions": 2,
}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with Millrace(tmp_path_factory.mktemp("api"), SETTINGS) as broker:
        yield broker


@pytest.fixture
def client(served):
    with Client(served) as connected:
        yield connected


@pytest.fixture
def web(served):
    return Web(served)


def offsets_of(records):
    return [int(record["offset"]) for record in records]


def values_of(records):
    return [decoded(record["value"]) for record in records]


def test_the_cluster_and_its_topics(served, client, web, name):
    assert web.get("session").value.items() >= {"mechanisms": [], "user": None}.items()
    assert web.post("create-topic", name=name, partitions=2, replicas=None, configs={"retention.ms": "-1"}).value == {}
    assert client.describe_configs(name)["retention.ms"].value == "-1"
    configs = web.get("configs", topic=name).value["configs"]
    assert [c for c in configs if c["overridden"]] == [{"name": "retention.ms", "value": "-1", "overridden": True}]

    node = web.get("session").value["broker"]
    cluster = web.get("cluster").value
    assert cluster["id"] == client.call("Metadata", topics=[]).cluster_id
    assert cluster["brokers"] == [{"id": node, "host": "127.0.0.1", "port": served.port, "rack": None}]
    layout = {"name": name, "internal": False, "partitions": [[node, [node], [node]]] * 2}
    assert layout in cluster["topics"]

    [before] = web.get("traffic").value["brokers"]
    assert web.post("produce", topic=name, partition=1, value=encoded(bytes(1000))).value["offset"] == "0"
    assert web.get("topic", name=name).value == layout | {"extents": [["0", "0"], ["0", "1"]]}
    [after] = web.get("traffic").value["brokers"]
    assert after["records_in"] - before["records_in"] == 1
    assert after["bytes_in"] - before["bytes_in"] > 1000
    storage = web.get("storage").value
    assert [(folder["path"], folder["failed"]) for folder in storage["folders"]] == [(str(served.data_dir), False)]
    assert dict(storage["topics"])[name] > 1000


def test_a_topic_that_cannot_be_made_says_why(web, topic):
    assert web.post("create-topic", name=topic.name).refusal == (409, "TOPIC_ALREADY_EXISTS")
    assert web.post("create-topic", name="<b>").refusal == (400, "INVALID_TOPIC_EXCEPTION")
    assert web.post("create-topic", name="unmade", replicas=2).refusal == (400, "INVALID_REPLICATION_FACTOR")
    assert web.post("create-topic", name="unmade", configs={"retention.ms": "x"}).refusal == (400, "INVALID_CONFIG")


def test_asking_about_a_topic_does_not_create_it(client, web):
    for reply in (
        web.get("topic", name="absent"),
        web.get("configs", topic="absent"),
        web.get("offsets", topic="absent", time=0),
        web.get("explain/topic", name="absent"),
        web.post("scan", topic="absent", ranges=[], limit=1),
        web.post("produce", topic="absent"),
    ):
        assert reply.refusal == (404, "UNKNOWN_TOPIC_OR_PARTITION")
    assert "absent" not in client.topic_names()


def test_records_pass_both_ways_unchanged(client, web, topic):
    records = [
        Record(bytes(range(256)), bytes(range(255, -1, -1)), (("é", b"\xff"), ("é", None), ("", b""))),
        Record(None, b""),
        Record(b"", None),
    ]
    for offset, (key, value, headers) in enumerate(records):
        fields = {"key": encoded(key), "value": encoded(value), "headers": [[n, encoded(v)] for n, v in headers]}
        assert web.post("produce", topic=topic.name, **fields).value == {"partition": 0, "offset": str(offset)}
    assert [record for stored in client.read_batches(topic) for record in stored.records] == records
    for form in FORMS:
        client.append(topic, batch(*records, form=form))

    shown, places = web.scan(topic.name, (0, 0, FAR))
    read = [
        Record(decoded(r["key"]), decoded(r["value"]), tuple((n, decoded(v)) for n, v in r["headers"])) for r in shown
    ]
    assert read == records * (1 + len(FORMS))
    assert places == [len(read)]


def test_a_key_goes_where_javas_producer_would_put_it(client, web, name):
    client.create_topic(name, 7)
    for key in (b"", b"a", b"order-17", b"\xff\xfe"):
        placed = web.post("produce", topic=name, key=encoded(key)).value["partition"]
        assert placed == (murmur2(key) & 0x7FFFFFFF) % 7
    assert web.post("produce", topic=name, partition=7).status == 404
    assert web.post("produce", topic=name, value=encoded(bytes(1_200_000))).refusal == (400, "MESSAGE_TOO_LARGE")


def test_seeking_by_offset_and_by_time(client, web, name):
    topic = client.create_topic(name, 2, FOR_EVER)
    for first in (0, 5):
        client.append(topic, batch(*[b"v"] * 5, timestamps=[1000 * (first + i) for i in range(5)]))
    for time, offsets in ((0, ["0", "0"]), (6500, ["7", "0"]), (9001, ["10", "0"])):
        assert web.get("offsets", topic=name, time=time).value["offsets"] == offsets

    page = web.post("scan", topic=name, ranges=[[1, "0", "9"], [0, "1", "9"]], limit=2).value
    assert (offsets_of(page["records"]), page["next"], page["scanned"]) == ([1, 2], ["0", "3"], 2)
    assert [record["timestamp"] for record in page["records"]] == [1000, 2000]
    records, places = web.scan(name, (0, 3, 7), limit=3)
    assert (offsets_of(records), places) == ([3, 4, 5, 6], [7])
    assert web.scan(name, (0, FAR - 1, FAR), (1, 5, 2)) == ([], [FAR - 1, 5])

    asked = [{"name": name, "partitions": [{"partition_index": 0, "offset": 8}]}]
    client.call("DeleteRecords", topics=asked, timeout_ms=30_000)
    assert offsets_of(web.scan(name, (0, 0, FAR))[0]) == [8, 9]
    assert web.scan(name, (0, 0, 4)) == ([], [4])
    client.append(topic, batch(b"tail"))
    assert values_of(web.scan(name, (0, 10, FAR))[0]) == [b"tail"]


def test_a_search_looks_at_keys_values_and_headers(client, web, topic):
    hits = [Record(b"a NEEDLE", None), Record(None, b"\xffneedles"), Record(None, b"", (("Needle", None),))]
    hits += [Record(None, b"", (("h", b"neeDle"),)), Record(None, bytes(100_000) + b"needle")]
    for hit in hits:
        client.append(topic, batch(b"need", hit, b"le"))
    records, places = web.scan(topic.name, (0, 0, 15), search="neEdle")
    assert (offsets_of(records), places) == ([1, 4, 7, 10, 13], [15])
    assert (records[-1]["value"]["size"], len(values_of(records)[-1])) == (100_006, 64 << 10)


def test_a_reply_is_bounded_and_every_partition_gets_its_turn(client, web, name):
    topic = client.create_topic(name, 8)
    for partition in range(8):
        client.append(topic, batch(*[bytes(60_000)] * 15), partition)
    ranges = [(partition, 0, 15) for partition in range(8)]
    assert len(web.post("scan", topic=name, ranges=ranges, limit=500).body) < 4_500_000
    records, places = web.scan(name, *ranges)
    assert sorted((r["partition"], int(r["offset"])) for r in records) == [(p, o) for p in range(8) for o in range(15)]
    assert places == [15] * 8


def with_empty_headers(count):
    """Each is two bytes in the batch, and dozens once it is read."""
    return batch(b"", body=sized(b"\0\0\0\1\1" + varint(count) + b"\0\1" * count), form="none")


@pytest.mark.parametrize(
    "swelling",
    [lambda: batch(bytes(65 << 20), form="zstd"), lambda: with_empty_headers(600_000)],
    ids=["value", "headers"],
)
def test_a_batch_that_swells_too_far_is_named_and_can_be_passed(client, web, name, swelling):
    topic = client.create_topic(name, configs={"max.message.bytes": 2 << 20})
    for data in (batch(b"before"), swelling(), batch(b"after")):
        client.append(topic, data)
    first = web.post("scan", topic=topic.name, ranges=[[0, "0", "3"]], limit=9).value
    assert (values_of(first["records"]), first["next"]) == ([b"before"], ["1"])
    refused = web.post("scan", topic=topic.name, ranges=[[0, "1", "3"]], limit=9)
    assert refused.refusal == (503, "CORRUPT_BATCH")
    assert "offsets 1 to 1" in refused.message
    assert values_of(web.scan(topic.name, (0, 2, 3))[0]) == [b"after"]
    unseen = web.get("explain/topic", name=topic.name, partition=0, offset=1).value["unseen"]
    assert str(64 << 20) in " ".join(unseen)


def test_scans_that_are_too_many_at_once_wait_their_turn(client, web, topic):
    client.append(topic, batch(b"x"))
    with ThreadPoolExecutor(14) as pool:
        scans = pool.map(lambda _: values_of(web.scan(topic.name, (0, 0, 1))[0]), range(60))
        assert list(scans) == [[b"x"]] * 60


def test_committed_only_skips_aborted_records_and_stops_at_an_open_transaction(client, web, topic, name):
    transactor = Transactor(client, name).started()
    for value, commits in ((b"aborted", False), (b"committed", True)):
        transactor.write(topic, value)
        transactor.finish(commits)
    wait_until(lambda: stable_offset(client, topic) == 4, "the markers")
    transactor.write(topic, b"open")
    records, places = web.scan(topic.name, (0, 0, FAR), committed_only=True)
    assert (values_of(records), places) == ([b"committed"], [4])
    assert values_of(web.scan(topic.name, (0, 0, FAR))[0]) == [b"aborted", b"committed", b"open"]
    transactor.finish(True)


def test_a_group_is_shown_explained_and_reset_once_empty(client, web, name):
    group, exact = f'<{name}> & "é"/?%+', 2**53 + 1
    topic = client.create_topic(name, 3)
    client.append(topic, batch(b"a", b"b", b"c"))
    listed = struct.pack(f">ih{len(name)}s", 1, len(name), name.encode())
    member = Member(client, group, b"\0\0" + listed + b"\xff" * 4, ("range",), protocol_type="consumer")
    member.form_group(b"\0\0" + listed + struct.pack(">iiii", 2, 0, 1, -1))
    assert member.commit(topic, 1) == Error.NONE

    described = web.get("group", name=group).value
    summary = {key: described[key] for key in ("name", "state", "protocol", "coordinator")}
    assert summary.items() >= {"name": group, "state": "Stable", "protocol": "classic"}.items()
    assert summary in web.get("groups").value["groups"]
    assert [m["id"] for m in described["members"]] == [member.id]
    assert described["topics"] == [{"name": name, "positions": [[0, "1", "3", 0], [1, None, "0", 0]]}]
    assert [(r["kind"], r["member_id"]) for r in described["rebalances"]] == [("joined", member.id)]
    assert web.post("reset-group", group=group, offsets=[[name, 0, "0"]]).status == 409
    assert client.committed(group, topic).committed_offset == 1

    member.leave()
    assert web.get("explain/group", name=group).value["findings"][0]["severity"] == "problem"
    assert web.post("reset-group", group=group, offsets=[[name, 2, str(exact)], [name, 0, "3"]]).value == {}
    assert client.committed(group, topic, 2).committed_offset == exact
    positions = web.get("group", name=group).value["topics"][0]["positions"]
    assert positions == [[0, "3", "3", -1], [2, str(exact), "0", -1]]
    assert web.post("reset-group", group=group, offsets=[[name, 3, "0"]]).status == 404
    assert web.get("group", name="absent").refusal == (404, "GROUP_ID_NOT_FOUND")


def test_an_assignment_of_what_cannot_be_a_topic_is_left_out(client, web, name):
    def assigned(topic, count):
        return struct.pack(f">h{len(topic)}si{count}i", len(topic), topic, count, *range(count))

    assignment = b"\0\0\0\0\0\2" + assigned(b"x" * 30_000, 1000) + assigned(b"x" * 249, 1) + b"\xff" * 4
    member = Member(client, name, b"\0\0" + bytes(4) + b"\xff" * 4, ("range",), protocol_type="consumer")
    member.form_group(assignment)
    assert [len(topic["name"]) for topic in web.get("group", name=name).value["topics"]] == [249]
    member.leave()


def test_a_session_does_not_collect_the_groups_that_it_is_asked_about(served, client, web, topic, name):
    client.wait_for_coordinator(name)
    calls = [
        lambda: web.get("group", name=name),
        lambda: web.post("reset-group", group=name, offsets=[[topic.name, 0, 0]]),
    ]
    for call in calls * 2:
        before = scrape(served)("requests_total", api="FindCoordinator")
        call()
        assert scrape(served)("requests_total", api="FindCoordinator") > before


def test_a_record_is_explained(client, web, topic):
    client.append(topic, batch(b"kept"))
    report = web.get("explain/topic", name=topic.name, partition=0, offset=0).value
    assert "offset 0" in json.dumps(report).lower()


def test_text_that_is_not_utf8_still_gives_json(web):
    reply = web.open("/api/group?name=%ff%00%22")
    assert reply.refusal == (404, "GROUP_ID_NOT_FOUND")


@pytest.mark.parametrize(
    ("call", "arguments", "blamed"),
    [
        ("create-topic", {}, "name"),
        ("create-topic", {"name": "x" * 40_000}, "name"),
        ("create-topic", {"name": "t", "partitions": 0}, "partitions"),
        ("create-topic", {"name": "t", "replicas": 2**16 + 1}, "replicas"),
        ("create-topic", {"name": "t", "configs": {"a": 1}}, "configs['a']"),
        ("create-topic", {"name": "t", "configs": {"a" * 40_000: ""}}, "configs"),
        ("produce", {"topic": "t", "value": "not base64"}, "value"),
        ("produce", {"topic": "t", "partition": -1}, "partition"),
        ("produce", {"topic": "t", "headers": [["only a name"]]}, "headers[0]"),
        ("scan", {"topic": "t", "limit": 501}, "limit"),
        ("scan", {"topic": "t", "limit": 1.5}, "limit"),
        ("scan", {"topic": "t", "limit": 1, "committed_only": "yes"}, "committed_only"),
        ("scan", {"topic": "t", "limit": 1, "search": "x" * 257}, "search"),
        ("scan", {"topic": "t", "limit": 1, "ranges": [[0, "0", str(2**63)]]}, "ranges[0][2]"),
        ("scan", {"topic": "t", "limit": 1, "ranges": [[0, "0", "1"]] * 2}, "ranges[1]"),
        ("scan", {"topic": "t", "limit": 1, "ranges": [[i, "0", "1"] for i in range(201)]}, "ranges"),
        ("reset-group", {"group": "g", "offsets": []}, "offsets"),
        ("reset-group", {"group": "g", "offsets": [["t", 0, "-1"]]}, "offsets[0][2]"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_argument_is_named(web, call, arguments, blamed):
    reply = web.post(call, **arguments)
    assert reply.refusal == (400, "BAD_ARGUMENT")
    assert reply.message.startswith(f"{blamed} must be")


def test_a_body_must_be_an_object_and_a_query_whole(web):
    for body in (b"", b"[]", b"{", b'{"a": "\xff"}', b"[" * 100_000):
        assert web.request("POST", "/api/produce", body, JSON).refusal == (400, "NOT_JSON")
    assert web.get("topic").refusal == web.get("offsets", topic="t", time="now").refusal == (400, "BAD_ARGUMENT")
    assert web.post("login", user="u", password="p").refusal == (400, "NO_LOGIN")
