"""Real consumers share three partitions as members come and go."""

import contextlib

import pytest

from harness import run_tool, wait_until
from support.batches import batch
from support.consumer_groups import JavaGroup, LibrdkafkaGroup

SHARES = [[3], [2, 1], [1, 1, 1], [1, 1, 1, 0], [1, 1, 1], [2, 1], [3]]


@pytest.fixture
def open_group(broker):
    with contextlib.ExitStack() as groups:
        yield lambda kind, *args: groups.enter_context(contextlib.closing(kind(broker.bootstrap, *args)))


def settled_shares(client, name, group):
    """Waits until the present members hold every partition between them, and returns how many each holds."""

    def settled():
        # Members give up what they hold before they rejoin, so what they report after this is of this generation.
        described = client.describe_group(name)
        held = [member["held"] for member in group.report()]
        stable = described.group_state == "Stable" and len(described.members) == len(held)
        return stable and sum(map(len, held)) >= 3 and held

    held = wait_until(settled, f"{name} to settle")
    assert sorted(partition for each in held for partition in each) == [0, 1, 2]
    return sorted(map(len, held), reverse=True)


def wait_for_values(group, values):
    """Returns the report in which the group has received all of `values`."""

    def complete():
        report = group.report()
        return set(values) <= {value for member in report for value in member["received"]} and report

    return wait_until(complete, f"the records {values}")


@pytest.mark.parametrize("assignor", ["range", "roundrobin"])
@pytest.mark.parametrize("kind", [JavaGroup, LibrdkafkaGroup])
def test_partitions_follow_the_members_while_a_second_group_gets_everything(kind, assignor, client, open_group, name):
    topic = client.create_topic(name, 3)
    group = open_group(kind, name, name, assignor)
    second = open_group(LibrdkafkaGroup, name, f"{name}-second", assignor)
    second.join()
    sent = []

    for step, shares in enumerate(SHARES):
        if len(shares) > len(group.report()):
            group.join()
        else:
            group.leave()
        assert settled_shares(client, name, group) == shares

        values = [f"{step}/{partition}" for partition in range(3)]
        for partition, value in enumerate(values):
            client.append(topic, batch(value.encode()), partition)
        for member in wait_for_values(group, values):
            assert sorted(set(member["received"]) & set(values)) == sorted(values[p] for p in member["held"])
        sent += values

    [only] = wait_for_values(second, sent)
    assert sorted(only["received"]) == sent


def test_integer_keys_all_reach_a_group_of_one_and_a_group_of_three_one_each(broker, client, open_group, name):
    client.create_topic(name, 3)
    one = open_group(JavaGroup, name, f"{name}-one", "range")
    three = open_group(JavaGroup, name, f"{name}-three", "range")
    for group in (one, three, three, three):
        group.join()
    assert settled_shares(client, f"{name}-one", one) == [3]
    assert settled_shares(client, f"{name}-three", three) == [1, 1, 1]

    keys = ["1", "2", "3"]
    run_tool("JavaClient", "produce-integer-keys", broker.bootstrap, name, *keys)
    assert [sorted(member["received"]) for member in wait_for_values(one, keys)] == [keys]
    assert sorted(member["received"] for member in wait_for_values(three, keys)) == [["1"], ["2"], ["3"]]
