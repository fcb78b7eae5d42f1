"""A group's own settings."""

import pytest

from harness import wait_until
from support.wire import Error

GROUP_RESOURCE = 32
SET, DELETE, APPEND = range(3)
FROM_DEFAULT, FROM_GROUP = 5, 8
SESSION, HEARTBEAT, ASSIGNMENT = (
    f"consumer.{x}.ms" for x in ("session.timeout", "heartbeat.interval", "assignment.interval")
)


def change(client, group, key, value, operation=SET, **fields):
    configs = [{"name": key, "config_operation": operation, "value": value}]
    resources = [{"resource_type": GROUP_RESOURCE, "resource_name": group, "configs": configs}]
    return client.call("IncrementalAlterConfigs", resources=resources, **fields).responses[0]


def described(client, group):
    return client.describe_configs(group, [SESSION, HEARTBEAT, ASSIGNMENT], GROUP_RESOURCE, include_synonyms=True)


def wait_for_own(client, group, expected):
    def own():
        return {key: each.value for key, each in described(client, group).items() if each.config_source == FROM_GROUP}

    wait_until(lambda: own() == expected, f"the settings {expected}", timeout=20)


def listed(client):
    resources = client.call("ListConfigResources", resource_types=[GROUP_RESOURCE]).config_resources
    return [each.resource_name for each in resources]


def test_a_group_that_does_not_exist_has_the_brokers_defaults(client, name):
    assert {key: (each.value, each.config_source) for key, each in described(client, name).items()} == {
        SESSION: ("45000", FROM_DEFAULT),
        HEARTBEAT: ("5000", FROM_DEFAULT),
        ASSIGNMENT: ("1000", FROM_DEFAULT),
    }


def test_a_setting_is_set_listed_and_removed(client, name):
    assert change(client, name, SESSION, "50000").error_code == Error.NONE
    wait_for_own(client, name, {SESSION: "50000"})
    assert [(each.name, each.value, each.source) for each in described(client, name)[SESSION].synonyms] == [
        (SESSION, "50000", FROM_GROUP),
        (f"group.{SESSION}", "45000", FROM_DEFAULT),
    ]
    assert name in listed(client)
    assert change(client, name, SESSION, None, DELETE).error_code == Error.NONE
    wait_for_own(client, name, {})


def test_refused_and_merely_validated_changes_leave_no_trace(client, name):
    for key, value, operation in [
        (SESSION, "44999", SET),
        (SESSION, "60001", SET),
        (SESSION, "soon", SET),
        (SESSION, "50000", APPEND),
        (HEARTBEAT, "4999", SET),
        (HEARTBEAT, "15001", SET),
        (ASSIGNMENT, "15001", SET),
        ("no.such.setting", "1", SET),
    ]:
        answer = change(client, name, key, value, operation)
        assert answer.error_code == Error.INVALID_CONFIG, (key, value)
        assert key in answer.error_message
    assert change(client, name, SESSION, "60000", validate_only=True).error_code == Error.NONE
    assert change(client, name, HEARTBEAT, "15000").error_code == Error.NONE
    wait_for_own(client, name, {HEARTBEAT: "15000"})


def test_a_group_needs_a_name(client):
    assert change(client, "", SESSION, "50000").error_code == Error.INVALID_REQUEST
    resource = {"resource_type": GROUP_RESOURCE, "resource_name": "", "configuration_keys": None}
    assert client.call("DescribeConfigs", resources=[resource]).results[0].error_code == Error.INVALID_REQUEST


@pytest.mark.millrace_only
def test_settings_keep_to_the_brokers_own_bounds_and_outlive_it(start_broker, connect, name):
    broker = start_broker({"group.consumer.min.session.timeout.ms": 1000})
    client = connect(broker)
    assert "must be below" in change(client, name, SESSION, "5000").error_message
    assert change(client, name, SESSION, "5001").error_code == Error.NONE
    broker.restart(kill=True)
    wait_for_own(connect(broker), name, {SESSION: "5001"})
