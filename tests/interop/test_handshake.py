"""Version negotiation, and the order of replies."""

import struct

import pytest

from support.batches import batch, values_in
from support.client import fetch_request, fetched, produce_request
from support.wire import Error, framed, message_class

# Old clients look for exact low versions before they use a codec or a feature, and new ones prefer the high ones.
REQUIRED_VERSIONS = {
    "Produce": (0, 13),
    "Fetch": (4, 18),
    "ListOffsets": (1, 11),
    "Metadata": (0, 13),
    "OffsetCommit": (2, 10),
    "OffsetFetch": (1, 10),
    "FindCoordinator": (0, 6),
    "JoinGroup": (0, 9),
    "Heartbeat": (0, 4),
    "LeaveGroup": (0, 5),
    "SyncGroup": (0, 5),
    "DescribeGroups": (0, 6),
    "ListGroups": (0, 5),
    "SaslHandshake": (0, 1),
    "ApiVersions": (0, 4),
    "CreateTopics": (2, 7),
    "DeleteTopics": (1, 6),
    "InitProducerId": (0, 5),
    "OffsetForLeaderEpoch": (2, 4),
    "AddPartitionsToTxn": (0, 5),
    "AddOffsetsToTxn": (0, 4),
    "EndTxn": (0, 5),
    "WriteTxnMarkers": (1, 2),
    "TxnOffsetCommit": (0, 5),
    "DescribeAcls": (1, 3),
    "CreateAcls": (1, 3),
    "DeleteAcls": (1, 3),
    "DescribeConfigs": (1, 4),
    "AlterConfigs": (0, 2),
    "SaslAuthenticate": (0, 2),
    "CreatePartitions": (0, 3),
    "DeleteGroups": (0, 2),
    "IncrementalAlterConfigs": (0, 1),
    "OffsetDelete": (0, 0),
    "DescribeClientQuotas": (0, 1),
    "AlterClientQuotas": (0, 1),
    "DescribeUserScramCredentials": (0, 0),
    "AlterUserScramCredentials": (0, 0),
    "DescribeCluster": (0, 2),
    "DescribeProducers": (0, 0),
    "DescribeTransactions": (0, 0),
    "ListTransactions": (0, 2),
}
SOFTWARE = {"client_software_name": "wire-test", "client_software_version": "1.0"}


@pytest.mark.parametrize("api", REQUIRED_VERSIONS)
def test_advertised_versions_start_at_kafkas_lowest_and_reach_the_current(api, client):
    lowest, current = REQUIRED_VERSIONS[api]
    assert client.advertised(api)[0] == lowest
    assert current in client.advertised(api)


@pytest.mark.parametrize("version", range(5))
def test_api_versions_lists_the_same_apis_at_every_version(version, client):
    answer = client.call("ApiVersions", version, **SOFTWARE)
    assert answer.error_code == Error.NONE
    assert answer.api_keys == client.call("ApiVersions", 0).api_keys


def test_flexible_api_versions_reply_has_no_tagged_fields_in_its_header(client):
    count = len(client.call("ApiVersions", 0).api_keys)
    client.socket.sendall(framed(struct.pack(">hhih", 18, 3, 77, 2) + b"id" + b"\0" + b"\2a\0021\0"))
    assert client.receive_frame()[:7] == struct.pack(">ihB", 77, 0, count + 1)


def test_api_versions_from_the_future_is_refused_in_the_oldest_layout(client):
    client.socket.sendall(framed(struct.pack(">hhih", 18, 999, 77, -1) + b"\0" + b"a body nobody knows yet"))
    answer = message_class("ApiVersionsResponse").decode(client.receive_frame(), version=0, header=True)
    assert (answer.header.correlation_id, answer.error_code) == (77, Error.UNSUPPORTED_VERSION)
    [own] = [api for api in answer.api_keys if api.api_key == 18]
    assert range(own.min_version, own.max_version + 1) == client.advertised("ApiVersions")
    assert client.call("ApiVersions", 0).error_code == Error.NONE


def test_unknown_tagged_fields_are_skipped(client):
    unknown = b"\1\x63\3abc"
    client.socket.sendall(framed(struct.pack(">hhih", 18, 3, 77, -1) + unknown + b"\2a\0021" + unknown))
    assert client.receive_frame()[:6] == struct.pack(">ih", 77, Error.NONE)


def test_request_sent_a_byte_at_a_time_is_served(client, topic):
    for byte in client.encode("Produce", **produce_request(topic, {0: batch(b"slowly")})):
        client.socket.sendall(bytes([byte]))
    assert client.receive().responses[0].partition_responses[0].error_code == Error.NONE
    assert client.read_values(topic) == [b"slowly"]


def test_pipelined_requests_take_effect_and_are_answered_in_order(client, name):
    topic = client.create_topic(name, 4)
    forms = ["zstd", "none", "gzip", "none", "none"]
    values = [b"%d" % i * (1 if i % 5 else 100_000) for i in range(50)]
    frames = []
    for i, value in enumerate(values):
        records = batch(value, form=forms[i % 5])
        frames.append(client.encode("Produce", **produce_request(topic, dict.fromkeys(range(4), records))))
        if i % 10 == 9:
            frames.append(client.encode("Fetch", **fetch_request(topic, {i % 4: 0})))
    client.socket.sendall(b"".join(frames))

    for i in range(len(values)):
        assert [result.base_offset for result in client.receive().responses[0].partition_responses] == [i] * 4
        if i % 10 == 9:
            assert values_in(fetched(client.receive())[i % 4].records) == values[: i + 1]


def test_request_behind_a_waiting_fetch_waits_for_it(client, topic):
    waiting = client.encode("Fetch", **fetch_request(topic, {0: 0}, max_wait_ms=200))
    client.socket.sendall(waiting + client.encode("Produce", **produce_request(topic, {0: batch(b"later")})))
    assert fetched(client.receive())[0].records == b""
    assert client.receive().responses[0].partition_responses[0].base_offset == 0
