"""Each limit, met and then passed. docs/limits.md lists them."""

import contextlib
import os
import socket
import ssl
import struct
from pathlib import Path

import confluent_kafka
import pytest
import zstandard

from harness import wait_until
from support.batches import CODECS, batch, encode_record
from support.client import MIB, fetch_request, fetched, produce_request
from support.member import Member
from support.transactions import Transactor
from support.wire import Error

pytestmark = pytest.mark.millrace_only

SMALL_BUDGET = {"queued.max.request.bytes": 32 * MIB, "num.loops": 2}


@pytest.fixture
def dial():
    """Opens a bare socket."""
    with contextlib.ExitStack() as sockets:
        yield lambda broker: sockets.enter_context(socket.create_connection(("127.0.0.1", broker.port), timeout=60))


def is_closed(peer):
    with contextlib.suppress(ConnectionResetError):
        return peer.recv(1) == b""
    return True


def wait_for_line(broker, text):
    wait_until(lambda: text in broker.log_text(), f"the log to say {text!r}")


def connect_when_there_is_room(connect, broker):
    def attempt():
        with contextlib.suppress(ConnectionError):
            return connect(broker)

    return wait_until(attempt, "room for a connection")


def codes_of(client, topic, batches):
    [answer] = client.call("Produce", **produce_request(topic, dict(enumerate(batches)))).responses
    return [result.error_code for result in answer.partition_responses]


@pytest.mark.parametrize(
    ("setting", "value", "logged"),
    [
        ("max.connections", 3, "max.connections is 3"),
        ("listener.name.plaintext.max.connections", 3, "max.connections of listener PLAINTEXT is 3"),
        ("max.connections.per.ip", 3, "max.connections.per.ip allows its address 3"),
        ("max.connections.per.ip.overrides", "127.0.0.1:3", "max.connections.per.ip.overrides allows its address 3"),
    ],
)
def test_a_connection_past_a_limit_is_closed_until_another_ends(start_broker, connect, dial, setting, value, logged):
    broker = start_broker({setting: value})
    clients = [connect_when_there_is_room(connect, broker) for _ in range(3)]
    assert is_closed(dial(broker))
    wait_for_line(broker, logged)
    clients.pop().close()
    connect_when_there_is_room(connect, broker)


def test_refused_and_broken_connections_do_not_flood_the_log(start_broker, connect):
    broker = start_broker({"max.connections.per.ip.overrides": "127.0.0.2:0"})
    for source in ("127.0.0.1", "127.0.0.2"):
        for _ in range(500):
            with socket.create_connection(("127.0.0.1", broker.port), 60, (source, 0)) as peer:
                peer.sendall(b"\xff\xff\xff\xff")
                assert is_closed(peer)
    for kind in ("closing", "refusing"):
        assert 100 <= broker.log_text().count(f"{kind} the connection") < 250
    connect(broker)


def test_tls_on_a_plaintext_port_is_named(broker, dial):
    with pytest.raises((ssl.SSLError, ConnectionError)):
        ssl.create_default_context().wrap_socket(dial(broker), server_hostname="localhost")
    wait_for_line(broker, "it began TLS on a plaintext listener")


def test_a_stalled_request_is_closed_but_no_idle_connection_or_long_poll(start_broker, connect, dial):
    broker = start_broker({"connections.max.stall.ms": 500})
    idle, polling = connect(broker), connect(broker)
    topic = polling.create_topic("quiet")
    polling.send("Fetch", 12, **fetch_request(topic, {0: 0}, max_wait_ms=600_000))
    for start in (b"\0", struct.pack(">i", 100 * MIB) + bytes(MIB)):
        stalled = dial(broker)
        stalled.sendall(start)
        assert is_closed(stalled)
    assert broker.log_text().count("its request has stalled, and connections.max.stall.ms is 500") == 2
    idle.append(topic, batch(b"at last"))
    assert fetched(polling.receive())[0].records


def test_a_trickling_request_is_closed(start_broker, dial):
    broker = start_broker({"connections.max.stall.ms": 500})
    peer = dial(broker)
    peer.sendall(struct.pack(">i", MIB))

    def refused():
        try:
            peer.sendall(b"\0")
        except ConnectionError:
            return True
        return False

    wait_until(refused, "the connection to be closed")


def test_a_client_that_never_reads_is_closed_and_lets_go_of_deleted_segments(start_broker, connect):
    broker = start_broker({"connections.max.stall.ms": 1000})
    client, deaf = connect(broker), connect(broker)
    topic = client.create_topic("doomed")
    for _ in range(20):
        client.append(topic, batch(bytes(1_000_000)))
    deaf.send("Fetch", 12, **fetch_request(topic, {0: 0}, partition_max_bytes=50 * MIB))
    assert deaf.socket.recv(1, socket.MSG_PEEK)
    client.delete_topic("doomed")
    wait_for_line(broker, "it does not read its replies, and connections.max.stall.ms is 1000")

    def holds_none():
        with contextlib.suppress(FileNotFoundError):
            return not any("doomed" in str(link.readlink()) for link in Path(f"/proc/{broker.pid}/fd").iterdir())

    wait_until(holds_none, "the segment to be closed")


def throttle(client, topic):
    """Runs up a debt of hours."""
    entry = {
        "entity": [{"entity_type": "client-id", "entity_name": client.client_id}],
        "ops": [{"key": "producer_byte_rate", "value": 1.0, "remove": False}],
    }
    assert client.call("AlterClientQuotas", entries=[entry]).entries[0].error_code == Error.NONE
    request = produce_request(topic, {0: batch(bytes(100_000))})
    wait_until(lambda: client.call("Produce", **request).throttle_time_ms > 0, "the quota to be in force")


def test_a_throttled_client_is_not_stalled_and_gives_up_its_place_when_it_leaves(start_broker, connect, dial):
    broker = start_broker({"connections.max.stall.ms": 300, "max.connections": 2})
    client = connect_when_there_is_room(connect, broker)
    throttle(client, client.create_topic("metered"))
    client.send("Metadata", topics=None)
    stalled = connect_when_there_is_room(connect, broker).socket
    stalled.sendall(b"\0")
    assert is_closed(stalled)
    assert broker.log_text().count("connections.max.stall.ms") == 1
    connect_when_there_is_room(connect, broker)
    client.close()
    connect_when_there_is_room(connect, broker)


def test_a_throttled_client_keeps_no_memory_from_others(start_broker, connect):
    broker = start_broker(SMALL_BUDGET)
    greedy, other = connect(broker, client_id="greedy"), connect(broker)
    topic = other.create_topic("metered", 16)
    throttle(greedy, topic)
    batches = [batch(bytes(1_048_000))] * 16
    greedy.send("Produce", **produce_request(topic, dict(enumerate(batches))))
    assert codes_of(other, topic, batches) == [Error.NONE] * 16


def test_a_request_may_take_half_the_memory(start_broker, connect, dial):
    broker = start_broker(SMALL_BUDGET)
    client = connect(broker)
    topic = client.create_topic("large", 16)
    assert codes_of(client, topic, [batch(bytes(1_048_000))] * 16) == [Error.NONE] * 16
    greedy = dial(broker)
    greedy.sendall(struct.pack(">i", 16 * MIB + 1))
    assert is_closed(greedy)
    wait_for_line(broker, "half of queued.max.request.bytes allows")


@pytest.mark.parametrize(("name", "allowed"), [("", 16_000), ("x" * 32_000, 60)], ids=["elements", "text"])
def test_a_request_that_would_expand_too_far_closes_its_connection(start_broker, connect, name, allowed):
    broker = start_broker(SMALL_BUDGET)
    client = connect(broker)
    assert client.call("Metadata", 4, topics=[{"name": name}] * allowed, allow_auto_topic_creation=False).topics
    with pytest.raises(ConnectionError):
        client.call("Metadata", 4, topics=[{"name": name}] * (allowed * 6 // 5), allow_auto_topic_creation=False)
    wait_for_line(broker, "more memory than queued.max.request.bytes leaves for one request")


def test_fetch_sessions_past_their_memory_are_served_without_one(start_broker, connect):
    broker = start_broker(SMALL_BUDGET)
    first, second = connect(broker), connect(broker)
    asked = fetch_request(first.create_topic("sessions"), dict.fromkeys(range(10_000), 0), session_epoch=0)
    assert first.call("Fetch", 12, **asked).session_id != 0
    answer = second.call("Fetch", 12, **asked)
    assert (answer.session_id, len(fetched(answer))) == (0, 10_000)


def test_a_batch_whose_window_needs_too_much_memory_is_refused(start_broker, connect):
    client = connect(start_broker(SMALL_BUDGET))
    topic = client.create_topic("windows")

    def with_window(log):
        compressor = zstandard.ZstdCompressor(compression_params=zstandard.ZstdCompressionParameters(window_log=log))
        return batch(b"", attributes=CODECS.index("zstd"), body=compressor.compress(encode_record(bytes(40 * MIB), 0)))

    assert client.produce(topic, with_window(23)).error_code == Error.NONE
    refused = client.produce(topic, with_window(24))
    assert refused.error_code == Error.MESSAGE_TOO_LARGE
    assert "queued.max.request.bytes" in refused.error_message


def test_the_batches_of_a_request_expand_to_a_gibibyte_at_most(client, name):
    topic = client.create_topic(name)
    data = [{"index": 0, "records": batch(bytes(200_000), form="zstd")}] * 6000
    request = produce_request(topic, {})
    request["topic_data"][0]["partition_data"] = data
    codes = [result.error_code for result in client.call("Produce", **request).responses[0].partition_responses]
    stored = codes.count(Error.NONE)
    assert 1024 * MIB <= stored * 200_000 < 1040 * MIB
    assert set(codes[stored:]) == {Error.MESSAGE_TOO_LARGE}
    assert client.end_offset(topic) == stored


def test_batches_that_grow_when_converted_are_bounded(start_broker, connect):
    client = connect(start_broker(SMALL_BUDGET))
    topic = client.create_topic("plain", 10, {"compression.type": "uncompressed"})
    codes = codes_of(client, topic, [batch(bytes(1_000_000), form="zstd")] * 10)
    assert codes == [Error.NONE] * 8 + [Error.MESSAGE_TOO_LARGE] * 2


def test_small_batches_are_fetched_whole_while_memory_is_short(start_broker, connect, dial):
    broker = start_broker(SMALL_BUDGET)
    client = connect(broker)
    topic = client.create_topic("wide", 8)
    batches = [batch(os.urandom(1000)) for _ in range(8)]
    codes_of(client, topic, batches)
    dial(broker).sendall(struct.pack(">i", 16 * MIB) + bytes(16 * MIB - 1))
    results = fetched(client.call("Fetch", 12, **fetch_request(topic, dict.fromkeys(range(8), 0))))
    assert [bytes(results[index].records)[16:] for index in range(8)] == [each[16:] for each in batches]


def test_groups_past_the_limit_are_refused_and_stored_ones_stay(start_broker, connect):
    broker = start_broker({"max.groups": 3})
    client = connect(broker)
    topic = client.create_topic("read")
    for group in "abc":
        client.wait_for_coordinator(group)
        assert client.commit(group, topic, 1) == Error.NONE
    assert Member(client, "d").join_once().error_code == Error.POLICY_VIOLATION
    assert client.commit("d", topic, 1) == Error.POLICY_VIOLATION
    wait_for_line(broker, "max.groups is 3")

    broker.settings["max.groups"] = 1
    broker.restart()
    client = connect(broker)
    for group in "abc":
        client.wait_for_coordinator(group)
        assert client.commit(group, topic, 2) == Error.NONE


def test_transactional_ids_past_the_limit_are_refused_and_known_ones_go_on(start_broker, connect):
    broker = start_broker({"max.transactional.ids": 2, "max.producer.ids.per.partition": 1})
    client = connect(broker)
    topic = client.create_topic("written")
    client.wait_for_coordinator("g")
    known = [Transactor(client, name).started() for name in "ab"]
    assert Transactor(client, "c").init() == Error.POLICY_VIOLATION
    wait_for_line(broker, "max.transactional.ids is 2")
    for each in known:
        each.started().write_offset("g", topic, 1)
        each.finish(True)


def test_producers_past_the_limit_are_refused_and_retries_are_still_known(start_broker, connect):
    client = connect(start_broker({"max.producer.ids.per.partition": 2}))
    topic = client.create_topic("crowded", 2)
    first, second, third = (batch(b"v", producer=client.new_producer(), sequence=0) for _ in range(3))
    assert [client.append(topic, each) for each in (first, second)] == [0, 1]
    refused = client.produce(topic, third)
    assert refused.error_code == Error.POLICY_VIOLATION
    assert "max.producer.ids.per.partition is 2" in refused.error_message
    assert client.append(topic, first) == 0
    assert client.append(topic, third, 1) == 0


def test_librdkafka_reports_the_refusals(start_broker, connect):
    broker = start_broker({"max.groups": 1, "max.producer.ids.per.partition": 1})
    client = connect(broker)
    topic = client.create_topic("full")
    client.append(topic, batch(b"v", producer=client.new_producer(), sequence=0))
    client.wait_for_coordinator("only")
    assert client.commit("only", topic, 1) == Error.NONE
    common = {"bootstrap.servers": broker.bootstrap}

    errors = []
    producer = confluent_kafka.Producer(common | {"enable.idempotence": True})
    producer.produce(topic.name, b"v", on_delivery=lambda error, _: errors.append(error))
    producer.flush(60)
    for protocol in ("classic", "consumer"):
        with contextlib.closing(
            confluent_kafka.Consumer(common | {"group.id": "g", "group.protocol": protocol})
        ) as new:
            new.subscribe([topic.name])
            errors.append(new.poll(60).error())
    assert ["Policy violation" in error.str() for error in errors] == [True] * 3, errors
