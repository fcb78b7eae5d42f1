"""Holds every schema to Kafka's Java message classes, by the names and values of fields. No broker runs."""

import json
import re

import pytest

from harness.java import run_tool
from harness.paths import ROOT
from harness.process import run

ECHO = str(ROOT / "build" / "asan" / "message_echo")
API = re.compile("^api ", re.MULTILINE)
# The schema files that Kafka has classes for: those that declare an API, and these.
KAFKA_MESSAGES = {"headers", "consumer_offsets", "consumer_group_records", "consumer_protocol"}
OWN_APIS = {"balancing", "import", "log_start", "membership", "rebalances", "traffic", "upkeep"}
SCHEMAS = sorted(
    KAFKA_MESSAGES
    | {path.stem for path in ROOT.glob("src/protocol/schema/*.schema") if API.search(path.read_text())} - OWN_APIS
)

# Kafka's classes call a key's stored version its record type, and keep a class for each.
KEY_CLASSES = {
    "OffsetCommitKey": ["LegacyOffsetCommitKey", "OffsetCommitKey"],
    "GroupMetadataKey": ["GroupMetadataKey"],
} | {
    f"ConsumerGroup{kind}Key": [f"ConsumerGroup{kind}Key"]
    for kind in (
        "Metadata",
        "MemberMetadata",
        "TargetAssignmentMetadata",
        "TargetAssignmentMember",
        "CurrentMemberAssignment",
    )
}

# Millrace's own tagged fields, which Kafka skips.
OWN_TAGS = {
    "OffsetCommitValue": {"own_expire_timestamp"},
    "WriteTxnMarkersRequest": {"markers.own_broker_epoch", "markers.own_attempt", "markers.topics.own_leader_epochs"},
}

# Fields that no stable version carries: Kafka's belong to an unstable one, ours come with a shared struct.
ONLY_ON_ONE_SIDE = {
    "InitProducerIdRequest": {"enable2_pc", "keep_prepared_txn"},
    "InitProducerIdResponse": {"ongoing_txn_producer_id", "ongoing_txn_producer_epoch"},
    "OffsetFetchRequest": {"topics.topic_id"},
    "OffsetFetchResponse": {"topics.topic_id"},
} | OWN_TAGS


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


@pytest.fixture(scope="module")
def ours():
    names, *messages = json_lines(run([ECHO, "describe"], b"", 120))
    return names, [message for message in messages if message["schema"] in SCHEMAS]


@pytest.fixture(scope="module")
def kafka(ours):
    classes = [name for message in ours[1] for name in KEY_CLASSES.get(message["name"], [message["name"]])]
    names, *messages = json_lines(run_tool("oracle.MessageOracle", *classes))
    by_name = {message["name"]: message for message in messages}
    for key, kinds in KEY_CLASSES.items():
        versions = [by_name[kind]["versions"][0] | {"version": by_name[kind]["api_key"]} for kind in kinds]
        by_name[key] = by_name[key] | {"versions": versions}
    return names, by_name


@pytest.fixture(params=SCHEMAS)
def pairs(request, ours, kafka):
    """Our description and Kafka's, for each message of one schema file."""
    found = [(message, kafka[1][message["name"]]) for message in ours[1] if message["schema"] == request.param]
    assert found
    return found


def each_version(pairs):
    for mine, theirs in pairs:
        for my_version, their_version in zip(mine["versions"], theirs["versions"], strict=True):
            yield mine, my_version, their_version


def without(value, paths, prefix=""):
    if isinstance(value, list):
        return [without(element, paths, prefix) for element in value]
    if isinstance(value, dict):
        return {name: without(v, paths, f"{prefix}{name}.") for name, v in value.items() if prefix + name not in paths}
    return value


def comparable(name, values):
    return without(values, ONLY_ON_ONE_SIDE.get(name, ()))


def leaves(value, path=""):
    """Values by dotted path, for a message whose arrays hold at most one element."""
    if isinstance(value, list) and value:
        return leaves(value[0], path)
    if isinstance(value, dict):
        return {p: v for name in value for p, v in leaves(value[name], f"{path}.{name}".lstrip(".")).items()}
    return {path: value}


def test_error_codes_and_api_keys(ours, kafka):
    assert ours[0] == kafka[0]


def test_version_ranges_keys_and_headers(pairs):
    for mine, theirs in pairs:
        headers = [{each["version"]: each["header"] for each in side["versions"]} for side in (mine, theirs)]
        assert headers[0] == headers[1], mine["name"]
        if mine["name"].endswith(("Request", "Response")):
            assert mine["api_key"] == theirs["api_key"], mine["name"]


def test_defaults(pairs):
    """Null counts as empty here. The samples tell them apart wherever a default can come from decoding."""
    for mine, theirs in pairs:
        sides = [leaves(comparable(mine["name"], side["defaults"])) for side in (mine, theirs)]
        actual, expected = [{path: None if v in ("", []) else v for path, v in side.items()} for side in sides]
        assert actual == expected, mine["name"]


def test_each_version_carries_the_same_fields(pairs):
    for message, mine, theirs in each_version(pairs):
        sent, received = leaves(message["full"]), leaves(mine["echoes"][0]["values"])
        carried = {path for path, value in sent.items() if received.get(path) == value}
        carried -= OWN_TAGS.get(message["name"], set())
        structs = {path.rpartition(".")[0] for path in theirs["fields"]}
        assert carried == set(theirs["fields"]) - structs, (message["name"], mine["version"])


def test_each_version_carries_null_in_the_same_fields(pairs):
    for message, mine, theirs in each_version(pairs):
        nulls = {path for echo in mine["echoes"] for path, value in leaves(echo["values"]).items() if value is None}
        # Millrace never writes null records, because librdkafka cannot read them.
        expected = {path for path, nullable in theirs["fields"].items() if nullable and not path.endswith(".records")}
        assert nulls & set(theirs["fields"]) == expected, (message["name"], mine["version"])


def test_random_messages_decode_to_the_same_values_and_encode_to_the_same_bytes(pairs):
    cases = [
        (message["name"], theirs["version"], sample)
        for message, _, theirs in each_version(pairs)
        for sample in theirs["samples"]
    ]
    lines = "".join(f"{name} {version} {sample['sent']}\n" for name, version, sample in cases)
    echoes = json_lines(run([ECHO, "echo"], lines.encode(), 120))
    for (name, version, sample), echo in zip(cases, echoes, strict=True):
        assert isinstance(echo, dict), (name, version, echo)
        assert comparable(name, echo["values"]) == comparable(name, sample["values"]), (name, version)
        assert (echo["bytes"], echo["unread"]) == (sample["bytes"], 0), (name, version)
