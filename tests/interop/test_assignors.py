"""Holds the library's assignors to Java's: on cases without a broker, and in a group that has both kinds of member."""

import contextlib
import random
from typing import NamedTuple

import pytest
from kafka.protocol.consumer.metadata import ConsumerProtocolAssignment, ConsumerProtocolSubscription

from harness import ROOT, millrace_binary, run, run_tool, wait_until
from harness.programs import Program
from support.batches import batch
from support.consumer_groups import JavaGroup

ASSIGNORS = ["range", "roundrobin"]
# Ids sort as text, not as numbers, and the last two letters sort the other way round in UTF-16.
LETTERS = "129aB_é\uff21\U0001f600"


class Member(NamedTuple):
    id: str
    topics: list[str]
    instance: str | None = None


def listed(items):
    return " ".join([str(len(items)), *items])


def case(assignor, counts, members):
    topics = listed([f"{topic} {count}" for topic, count in counts.items()])
    group = listed([f"{member.id} {member.instance or '-'} {listed(member.topics)}" for member in members])
    return f"{assignor} {topics} {group}\n"


def assignments(text):
    return [
        {member: partitions for member, *partitions in map(str.split, line.split(";")[:-1])}
        for line in text.splitlines()
    ]


def ours(*cases):
    return assignments(run([ROOT / "build" / "asan" / "assignor_echo"], "".join(cases).encode()).decode())


def javas(*cases):
    return assignments(run_tool("oracle.AssignorOracle", stdin="".join(cases).encode()))


def random_case(assignor, dice):
    def names(count):
        drawn = dict.fromkeys("".join(dice.choices(LETTERS, k=dice.randint(1, 3))) for _ in range(count))
        return list(drawn)

    topics = dice.sample(["a", "B", "a-1", "a.10", "a.9", "orders", "z"], dice.randint(1, 6))
    counts = {topic: dice.randint(1, 13) for topic in topics if dice.random() < 0.9}  # The others do not exist.
    alike, static = dice.random() < 0.3, dice.choice([0, 0.5, 1])
    members = [
        Member(
            member,
            dice.sample(topics, len(topics) if alike else dice.randint(0, len(topics))),
            instance if dice.random() < static else None,
        )
        for member, instance in zip(names(dice.randint(1, 9)), names(9), strict=False)
    ]
    return case(assignor, counts, members)


@pytest.mark.parametrize("assignor", ASSIGNORS)
def test_seeded_cases_match_java(assignor):
    cases = [random_case(assignor, random.Random(seed)) for seed in range(1000)]
    for text, mine, theirs in zip(cases, ours(*cases), javas(*cases), strict=True):
        assert mine == theirs, text


def test_range_piles_the_remainders_on_the_first_in_line_and_round_robin_does_not():
    counts = {"a": 3, "b": 3, "c": 3, "d": 3}
    members = [Member("dynamic", list(counts)), Member("static", list(counts), "instance")]
    cases = [case(assignor, counts, members) for assignor in ASSIGNORS]
    assigned = ours(*cases)
    assert assigned == javas(*cases)
    assert [(len(each["static"]), len(each["dynamic"])) for each in assigned] == [(8, 4), (6, 6)]


def settled(client, group, size):
    """Waits for a stable group of that size. Returns its members, and the partitions of each by id."""

    def stable():
        described = client.describe_group(group)
        return described.group_state == "Stable" and len(described.members) == size and described.members

    members, held = [], {}
    for each in wait_until(stable, f"{size} members in {group}"):
        topics = ConsumerProtocolSubscription.decode(bytes(each.member_metadata)).topics
        members.append(Member(each.member_id, list(topics), each.group_instance_id))
        given = ConsumerProtocolAssignment.decode(bytes(each.member_assignment)).assigned_partitions
        held[each.member_id] = sorted(f"{t.topic}:{index}" for t in given for index in t.partitions)
    return members, held


@pytest.mark.parametrize("assignor", ASSIGNORS)
@pytest.mark.parametrize("leader", ["java", "millrace"])
def test_a_group_is_shared_with_java(broker, client, name, assignor, leader):
    """The first to join leads. One member reads a topic of its own, which the leader has to look up."""
    counts = {f"{name}-aside": 3, f"{name}-shared": 7}
    aside, shared = (client.create_topic(topic, count) for topic, count in counts.items())
    client.wait_for_coordinator(name)

    with contextlib.ExitStack() as stack:
        java = stack.enter_context(contextlib.closing(JavaGroup(broker.bootstrap, shared.name, name, assignor)))
        programs = {}

        def join(client_id, topic=shared):
            if client_id == "java":
                java.join()
                return
            settings = [
                f"client.id={client_id}",
                f"partition.assignment.strategy={assignor}",
                "heartbeat.interval.ms=100",
            ]
            options = ["--group", name, "--from-beginning", *(word for each in settings for word in ("-X", each))]
            command = [millrace_binary(), "consume", topic.name, "-b", broker.bootstrap, *options]
            programs[client_id] = stack.enter_context(Program(command))

        join(leader)
        settled(client, name, 1)
        join("millrace" if leader == "java" else "java")
        join("another")
        join("aside", aside)
        members, held = settled(client, name, 4)
        assert [held] == javas(case(assignor, counts, members))

        # Java's client ids begin with "consumer", and a member id begins with the client id.
        expected = {member.partition("-")[0]: partitions for member, partitions in held.items()}
        for topic in (aside, shared):
            for index in range(counts[topic.name]):
                client.append(topic, batch(f"{topic.name}:{index}".encode()), index)

        def everything():
            received = {client_id: sorted(program.lines()) for client_id, program in programs.items()}
            received["consumer"] = sorted(java.report()[0]["received"])
            return sum(map(len, received.values())) >= sum(counts.values()) and received

        assert wait_until(everything, "a record from each partition") == expected
