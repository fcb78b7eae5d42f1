"""The classic group protocol, step by step."""

import pytest

from harness import wait_until
from support.member import Member
from support.wire import Error


@pytest.fixture
def member(connect, name):
    """Makes a member, not yet joined, of the group `name`."""
    return lambda *args, **fields: Member(connect(), name, *args, **fields)


def listed(client, version=None, **fields):
    return {group.group_id: group for group in client.call("ListGroups", version, **fields).groups}


@pytest.mark.parametrize("version", range(7))
def test_coordinator_is_the_broker(version, broker, client, name):
    client.wait_for_coordinator(name)
    answer = client.call("FindCoordinator", version, key=name, coordinator_keys=[name, "another"])
    found = answer.coordinators if version >= 4 else [answer]
    assert {(each.error_code, each.host, each.port) for each in found} == {(Error.NONE, "127.0.0.1", broker.port)}
    if version >= 4:
        assert [each.key for each in found] == [name, "another"]


@pytest.mark.parametrize("version", range(10))
def test_first_member_leads_and_needs_an_id_first_only_from_version_four(version, member):
    first = member(b"\xff opaque")
    answer = first.join_once(version)
    if version >= 4:
        assert (answer.error_code, answer.generation_id) == (Error.MEMBER_ID_REQUIRED, -1)
        assert answer.protocol_name == (None if version >= 7 else "")
        answer = first.join_once(version)
    assert (answer.error_code, answer.generation_id, answer.protocol_name) == (Error.NONE, 1, "first")
    assert answer.leader == first.id != ""
    assert not answer.skip_assignment
    assert [(each.member_id, each.metadata) for each in answer.members] == [(first.id, b"\xff opaque")]


@pytest.mark.parametrize("version", range(6))
def test_member_syncs_beats_and_leaves(version, member, client, name):
    only = member()
    only.join()
    synced = only.sync({only: b"\0\xff"}, version, protocol_type="opaque", protocol_name="first")
    assert (synced.error_code, synced.assignment) == (Error.NONE, b"\0\xff")
    assert only.heartbeat(min(version, 4)) == Error.NONE
    assert only.leave(version) == Error.NONE
    assert only.leave(version) == only.heartbeat() == Error.UNKNOWN_MEMBER_ID
    assert client.describe_group(name).group_state == "Empty"


def test_rebalance_passes_through_every_state(member, client, topic, name):
    leader = member(b"L", protocols=("first", "shared")).form_group()
    follower = member(b"F", protocols=("shared",))

    def state():
        group = client.describe_group(name)
        return group.group_state, sorted((each.member_metadata, each.member_assignment) for each in group.members)

    follower.begin_join()
    leader.wait_for_rebalance()
    assert state() == ("PreparingRebalance", [(b"", b""), (b"", b"everything")])
    assert leader.commit(topic, 1) == Error.NONE
    assert leader.sync().error_code == Error.REBALANCE_IN_PROGRESS

    led, followed = leader.join(), follower.receive_join()
    assert (led.generation_id, led.protocol_name, led.leader) == (2, "shared", leader.id)
    assert {each.member_id: each.metadata for each in led.members} == {leader.id: b"L", follower.id: b"F"}
    assert (followed.generation_id, followed.leader, followed.members) == (2, leader.id, [])
    assert state() == ("CompletingRebalance", [(b"", b""), (b"", b"everything")])
    assert leader.heartbeat() == Error.NONE
    assert leader.commit(topic, 2) == Error.REBALANCE_IN_PROGRESS

    follower.send_sync()
    assert leader.sync({leader: b"left", follower: b"right"}).assignment == b"left"
    assert follower.client.receive().assignment == b"right"
    assert state() == ("Stable", [(b"F", b"right"), (b"L", b"left")])
    assert client.committed(name, topic).committed_offset == 1


def test_stale_generation_and_strangers_are_refused(member):
    only = member().form_group()
    assert only.heartbeat(generation_id=0) == Error.ILLEGAL_GENERATION
    assert only.heartbeat(member_id="stranger") == Error.UNKNOWN_MEMBER_ID
    stranger = member()
    stranger.id = "stranger"
    assert stranger.join_once().error_code == Error.UNKNOWN_MEMBER_ID


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"protocols": ("other",)}, Error.INCONSISTENT_GROUP_PROTOCOL),
        ({"protocol_type": "other"}, Error.INCONSISTENT_GROUP_PROTOCOL),
        ({"session_timeout_ms": 1}, Error.INVALID_SESSION_TIMEOUT),
        ({"session_timeout_ms": 2**31 - 1}, Error.INVALID_SESSION_TIMEOUT),
    ],
)
def test_unfit_member_is_refused_without_a_rebalance(fields, error, member):
    only = member().form_group()
    assert member(**fields).join_once().error_code == error
    assert only.heartbeat() == Error.NONE


def test_group_needs_a_name(connect):
    nameless = Member(connect(), "named")
    nameless.group = ""
    assert nameless.join_once().error_code == Error.INVALID_GROUP_ID


def test_leadership_passes_on_when_the_leader_leaves(member):
    leader, follower = member().form_group(), member()
    leader.admit(follower)
    assert leader.leave() == Error.NONE
    assert follower.heartbeat() == Error.REBALANCE_IN_PROGRESS
    assert follower.join().leader == follower.id


def test_silent_member_is_dropped_after_its_session(member):
    leader, silent = member().form_group(), member(session_timeout_ms=300)
    silent.send_join(3)  # Later versions must ask for an id first, which would expire as quickly as the session.
    leader.wait_for_rebalance()
    assert len(leader.join().members) == 2
    leader.sync()
    leader.wait_for_rebalance()
    assert [each.member_id for each in leader.join().members] == [leader.id]


def test_member_that_does_not_rejoin_is_dropped_after_the_rebalance_timeout(member):
    stuck = member(rebalance_timeout_ms=2000).form_group()
    newcomer = member(rebalance_timeout_ms=2000)
    assert [each.member_id for each in newcomer.join().members] == [newcomer.id]
    assert stuck.heartbeat() == Error.UNKNOWN_MEMBER_ID


def test_static_member_returns_without_a_rebalance_and_fences_its_predecessor(member):
    old = member(group_instance_id="host-1").form_group(b"kept")
    new = member(group_instance_id="host-1")
    answer = new.join()
    assert (answer.generation_id, answer.skip_assignment) == (old.generation, True)
    assert new.sync().assignment == b"kept"
    assert old.heartbeat() == Error.FENCED_INSTANCE_ID


@pytest.mark.parametrize("version", range(7))
def test_groups_are_described(version, member, client, name):
    only = member(b"wanted")
    unknown = client.describe_group(name, version)
    assert (unknown.error_code, unknown.group_state) == (Error.GROUP_ID_NOT_FOUND if version >= 6 else 0, "Dead")

    only.form_group(b"given")
    group = client.describe_group(name, version)
    assert (group.group_state, group.protocol_type, group.protocol_data) == ("Stable", "opaque", "first")
    assert [
        (m.member_id, m.client_id, m.client_host, m.member_metadata, m.member_assignment) for m in group.members
    ] == [(only.id, "wire-test", "/127.0.0.1", b"wanted", b"given")]


def test_groups_are_listed_and_filtered(member, client, name):
    member().form_group()
    wait_until(lambda: client.call("ListGroups").error_code == Error.NONE, "every coordinator")
    assert [listed(client, version)[name].protocol_type for version in range(6)] == ["opaque"] * 6
    group = listed(client, states_filter=["stable"], types_filter=["classic"])[name]
    assert (group.group_state, group.group_type) == ("Stable", "classic")
    assert name not in listed(client, states_filter=["Empty"])
    assert name not in listed(client, types_filter=["consumer"])


@pytest.mark.parametrize("version", range(3))
def test_only_an_empty_group_is_deleted_and_its_offsets_go_with_it(version, member, client, topic, name):
    def delete():
        return client.call("DeleteGroups", version, groups_names=[name]).results[0].error_code

    only = member().form_group()
    assert only.commit(topic, 3) == Error.NONE
    assert delete() == Error.NON_EMPTY_GROUP
    only.leave()
    assert delete() == Error.NONE
    assert delete() == Error.GROUP_ID_NOT_FOUND
    assert client.committed(name, topic).committed_offset == -1
