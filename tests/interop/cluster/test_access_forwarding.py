"""Changes to ACLs, users and quotas that are sent to a broker which is not the controller."""

import stat

import pytest

from harness import ADMIN_LISTENER, Login, Security, wait_until
from support.access_admin import (
    add_user,
    alter_quotas,
    alter_users,
    listed_quotas,
    listed_users,
    quota_change,
    set_quota,
)
from support.acls import CLUSTER, TOPIC, Acl, listed_acls, set_acls
from support.client import Client, new_topic
from support.scram import upsertion
from support.wire import Error

ANN = Login("ann", "ann-secret", "SCRAM-SHA-256")
BOB = Login("bob", "bob-secret", "SCRAM-SHA-512")
ORDERS = Acl("Read", TOPIC, "orders")


def beside_the_controller(cluster):
    controller = cluster.controller()
    return cluster.brokers[next(node for node in cluster.serving if node != controller)]


def wait_until_all_hold(cluster, read, expected):
    for node in cluster.serving:
        with Client.admin(cluster.brokers[node]) as admin:
            wait_until(lambda admin=admin: read(admin) == expected, f"broker {node} to hold {expected}")


def test_changes_run_as_their_sender_and_survive_the_controller(new_cluster):
    cluster = new_cluster(security=Security(scram_users=[ANN], authorizer=True)).start()
    broker = beside_the_controller(cluster)
    may_alter = Acl("Alter", CLUSTER, "kafka-cluster", host="127.0.0.1")
    with Client.admin(broker) as admin, Client(broker, listener=ADMIN_LISTENER, login=ANN) as ann:
        for granted, error in [
            (may_alter._replace(host="10.0.0.1"), Error.CLUSTER_AUTHORIZATION_FAILED),
            (may_alter._replace(principal="User:bob"), Error.CLUSTER_AUTHORIZATION_FAILED),
            (may_alter, Error.NONE),
        ]:
            set_acls(admin, [granted])
            assert alter_users(ann, [upsertion(BOB)]) == {"bob": error}
            assert ann.call("CreateAcls", creations=[ORDERS.creation()]).results[0].error_code == error
        set_quota(admin, {"user": "bob"}, producer_byte_rate=1024)
        assert alter_users(admin, deletions=[("ann", 1)]) == {"ann": Error.NONE}

    cluster.kill(cluster.controller())
    with Client.admin(beside_the_controller(cluster)) as admin:
        set_quota(admin, {"user": "bob"}, consumer_byte_rate=2048)
    cluster.heal()
    wait_until_all_hold(cluster, listed_quotas, {"user=bob": {"producer_byte_rate": 1024, "consumer_byte_rate": 2048}})
    wait_until_all_hold(cluster, listed_acls, {may_alter, ORDERS})
    wait_until_all_hold(cluster, listed_users, {"bob": {2: 4096}})
    for each in cluster.brokers.values():
        Client(each, listener=ADMIN_LISTENER, login=BOB).close()


@pytest.mark.millrace_only
def test_an_upgrade_ends_with_the_first_user_and_an_old_envelope_has_no_rights(new_cluster):
    cluster = new_cluster(security=Security(scram_users=[ANN], authorizer=True))
    old = cluster.brokers[3]
    old.prefix = ["env", "MILLRACE_TEST_LEVELS=1-2"]
    authorizer = {key: old.settings.pop(key) for key in ("authorizer.class.name", "super.users")}
    cluster.start(3)
    cluster.start(1, 2)
    with Client.admin(cluster.brokers[1]) as admin:
        assert [each.error_code for each in admin.create_topics(new_topic("forwarded"))] == [Error.NONE]
        [refused] = alter_quotas(admin, quota_change({"user": "bob"}, ("producer_byte_rate", 1)))
        assert (refused.error_code, "upgrade every broker" in refused.error_message) == (Error.INVALID_REQUEST, True)
        assert listed_users(admin) == {}

    # Below level 3 and without an authorizer, broker 3 forwards as an old one does: it does not say for whom.
    cluster.stop(3)
    cluster.heal()
    assert cluster.controller() != 3
    with Client.admin(old) as admin:
        assert [each.error_code for each in admin.create_topics(new_topic("denied"))] == [
            Error.TOPIC_AUTHORIZATION_FAILED
        ]

    cluster.stop(3)
    old.prefix = []
    old.settings |= authorizer
    cluster.heal()
    wait_until_all_hold(cluster, listed_users, {"ann": {1: 4096}})
    with Client.admin(old) as admin:
        add_user(admin, BOB)
    cluster.stop(3)
    assert stat.S_IMODE((old.data_dir / "metadata" / "cache").stat().st_mode) == 0o600


@pytest.mark.millrace_only
def test_a_request_too_large_for_one_entry_is_finished_by_repeating_it(new_cluster):
    """Together they are more than ZooKeeper takes in one node."""
    cluster = new_cluster(security=Security(authorizer=True)).start()
    acls = [Acl("Read", TOPIC, f"{number:0900}") for number in range(1300)]
    rounds, left = 0, acls
    with Client.admin(beside_the_controller(cluster)) as admin:
        while left:
            results = admin.call("CreateAcls", creations=[acl.creation() for acl in left]).results
            assert results[0].error_code == Error.NONE
            assert {each.error_code for each in results} <= {Error.NONE, Error.POLICY_VIOLATION}
            rounds, left = rounds + 1, [acl for acl, each in zip(left, results, strict=True) if each.error_code]
    assert rounds > 1
    cluster.kill(cluster.controller())
    cluster.heal()
    wait_until_all_hold(cluster, lambda admin: listed_acls(admin) == set(acls), True)
    assert cluster.metadata("dump").count("\nacl ") == len(acls)
