"""Describing and altering settings."""

import pytest

from harness import Security, wait_until
from support.batches import batch
from support.client import BROKER_RESOURCE, TOPIC_RESOURCE
from support.wire import Error

SET, DELETE, APPEND = range(3)
FROM_TOPIC, FROM_BROKER_FILE, FROM_DEFAULT = 1, 4, 5


def alter(client, api, name, configs, version=None, **fields):
    resources = [{"resource_type": TOPIC_RESOURCE, "resource_name": name, "configs": configs}]
    return client.call(api, version, resources=resources, **fields).responses[0]


def change(client, name, key, operation, value=None, **fields):
    configs = [{"name": key, "config_operation": operation, "value": value}]
    return alter(client, "IncrementalAlterConfigs", name, configs, **fields)


def wait_for_overrides(client, name, expected):
    def overrides():
        return {
            key: each.value for key, each in client.describe_configs(name).items() if each.config_source == FROM_TOPIC
        }

    wait_until(lambda: overrides() == expected, f"the settings {expected}", timeout=20)


def test_topic_defaults_are_kafkas(client, topic):
    defaults = {
        "cleanup.policy": "delete",
        "compression.type": "producer",
        "max.message.bytes": "1048588",
        "message.timestamp.type": "CreateTime",
        "retention.bytes": "-1",
        "retention.ms": "604800000",
        "segment.bytes": "1073741824",
        "segment.ms": "604800000",
    }
    described = client.describe_configs(topic.name, list(defaults))
    assert {key: (each.value, each.config_source) for key, each in described.items()} == {
        key: (value, FROM_DEFAULT) for key, value in defaults.items()
    }


@pytest.mark.parametrize("version", range(1, 5))
def test_synonyms_list_an_override_before_what_it_hides(version, client, name):
    client.create_topic(name, configs={"max.message.bytes": 5000})
    setting = client.describe_configs(name, version=version, include_synonyms=True)["max.message.bytes"]
    assert (setting.value, setting.read_only, setting.is_sensitive) == ("5000", False, False)
    assert [(each.name, each.value, each.source) for each in setting.synonyms] == [
        ("max.message.bytes", "5000", FROM_TOPIC),
        ("message.max.bytes", "1048588", FROM_DEFAULT),
    ]


def test_broker_settings_show_their_source(broker, client):
    node = client.call("Metadata", topics=[]).brokers[0].node_id
    described = client.describe_configs(str(node), resource_type=BROKER_RESOURCE)
    assert (described["log.dirs"].value, described["log.dirs"].config_source) == (
        str(broker.data_dir),
        FROM_BROKER_FILE,
    )
    assert (described["num.partitions"].value, described["num.partitions"].config_source) == ("1", FROM_DEFAULT)


@pytest.mark.parametrize("version", range(3))
def test_alter_replaces_every_override(version, client, name):
    client.create_topic(name, configs={"retention.ms": 77_000})
    assert alter(client, "AlterConfigs", name, [{"name": "retention.bytes", "value": "5"}], version).error_code == 0
    wait_for_overrides(client, name, {"retention.bytes": "5"})


@pytest.mark.parametrize("version", range(2))
def test_incremental_alter_touches_only_what_it_names(version, client, name):
    client.create_topic(name, configs={"retention.ms": 77_000})
    assert change(client, name, "retention.bytes", SET, "5", version=version).error_code == Error.NONE
    wait_for_overrides(client, name, {"retention.ms": "77000", "retention.bytes": "5"})
    assert change(client, name, "retention.ms", DELETE, version=version).error_code == Error.NONE
    wait_for_overrides(client, name, {"retention.bytes": "5"})


def test_new_limit_applies_to_a_live_topic(client, topic):
    client.append(topic, batch(bytes(2000)))
    assert change(client, topic.name, "max.message.bytes", SET, "1000").error_code == Error.NONE
    wait_until(lambda: client.produce(topic, batch(bytes(2000))).error_code == Error.MESSAGE_TOO_LARGE, "the limit")


def test_refused_and_merely_validated_changes_leave_no_trace(client, topic):
    for key, operation, value in [
        ("retention.ms", SET, "soon"),
        ("segment.bytes", SET, "1"),
        ("compression.type", SET, "zip"),
        ("no.such.setting", SET, "1"),
        ("retention.ms", APPEND, "1"),
    ]:
        answer = change(client, topic.name, key, operation, value)
        assert answer.error_code == Error.INVALID_CONFIG
        assert key in answer.error_message
    assert change(client, topic.name, "retention.ms", SET, "5", validate_only=True).error_code == Error.NONE
    assert change(client, topic.name, "retention.bytes", SET, "5").error_code == Error.NONE
    wait_for_overrides(client, topic.name, {"retention.bytes": "5"})


def test_unknown_topic_has_no_settings(client, name):
    resource = {"resource_type": TOPIC_RESOURCE, "resource_name": name, "configuration_keys": None}
    assert (
        client.call("DescribeConfigs", resources=[resource]).results[0].error_code == Error.UNKNOWN_TOPIC_OR_PARTITION
    )
    assert change(client, name, "retention.ms", SET, "5").error_code == Error.UNKNOWN_TOPIC_OR_PARTITION


PASSWORD_TYPE = 9


def test_secrets_are_described_without_their_values(start_broker, connect):
    security = Security({"SECURE": "SASL_PLAINTEXT"}, plain_users={"ann": "hunter2"})
    broker = start_broker({"ssl.key.password": "hunter2"}, security)
    client = connect(broker)
    node = str(client.call("Metadata", topics=[]).brokers[0].node_id)
    described = client.describe_configs(node, None, BROKER_RESOURCE, include_synonyms=True)
    for key in ("ssl.key.password", "listener.name.secure.plain.sasl.jaas.config"):
        setting = described[key]
        assert (setting.value, setting.is_sensitive, setting.config_source) == (None, True, FROM_BROKER_FILE)
        assert setting.config_type == PASSWORD_TYPE
        assert [(each.name, each.value) for each in setting.synonyms] == [(key, None)]
    unset = described["ssl.keystore.password"]
    assert (unset.value, unset.is_sensitive, unset.config_source) == (None, True, FROM_DEFAULT)
    assert described["listener.name.secure.sasl.enabled.mechanisms"].value.startswith("PLAIN,")
    assert "hunter2" not in repr(described) + broker.log_text()
