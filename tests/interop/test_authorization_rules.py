"""How ACLs combine, what they do to work that is under way, and what real clients need of them."""

import confluent_kafka
import pytest

from authorization.users import ANN, BOB, LISTENER, ROOT, SECURITY, User
from harness import wait_until
from support.acls import CLUSTER, GROUP, NAMES, PREFIXED, TOPIC, TRANSACTIONAL_ID, Acl, operations_in, set_acls
from support.batches import batch, values_in
from support.client import Topic, fetch_request, fetched, produce_request
from support.consumer_member import ConsumerMember, partitions_of
from support.transactions import read_committed
from support.wire import Error

REFUSED = Error.TOPIC_AUTHORIZATION_FAILED


@pytest.fixture
def admin(guarded_broker):
    with User.admin(guarded_broker) as connection:
        yield connection


@pytest.fixture
def user(guarded_broker, connect):
    return lambda login: connect(guarded_broker, listener=LISTENER, login=login)


@pytest.fixture
def ann(user):
    return user(ANN)


def may_read(client, name):
    """The topic need not exist."""
    return client.fetch(Topic(name), 0, version=12).error_code != REFUSED


def test_prefix_covers_the_names_that_begin_with_it(admin, ann):
    set_acls(admin, [Acl("Read", TOPIC, prefix, resource_pattern_type=PREFIXED) for prefix in ("pay", "paya.b", "z")])
    names = ["pa", "pay", "Pay", "paya.a", "paya.c", "payroll", "paz", "repay", "y", "zoo"]
    assert [name for name in names if may_read(ann, name)] == ["pay", "paya.a", "paya.c", "payroll", "zoo"]


def test_only_a_lone_literal_star_is_a_wildcard(admin, ann):
    set_acls(admin, [Acl("Read", TOPIC, "pay*"), Acl("Read", TOPIC, "*", resource_pattern_type=PREFIXED)])
    assert not may_read(ann, "payroll")
    set_acls(admin, [Acl("Read", GROUP, "*"), Acl("Read", TOPIC, "pay")])
    assert not may_read(ann, "payroll")
    set_acls(admin, [Acl("Read", TOPIC, "*")])
    assert may_read(ann, "payroll")


EXACT = Acl("Read", TOPIC, "payroll")
WIDER = {
    "prefix": EXACT._replace(resource_name="pay", resource_pattern_type=PREFIXED),
    "every topic": EXACT._replace(resource_name="*"),
    "every user": EXACT._replace(principal="User:*"),
    "every operation": EXACT._replace(operation="All"),
    "one host": EXACT._replace(host="127.0.0.1"),
}


@pytest.mark.parametrize("other", WIDER.values(), ids=WIDER)
def test_deny_wins_whichever_is_more_exact(other, admin, ann):
    for acls, allowed in [([other], True), ([other, EXACT.denied], False), ([other.denied, EXACT], False)]:
        set_acls(admin, acls)
        assert may_read(ann, "payroll") == allowed


def test_acl_applies_only_to_its_principal_and_host(admin, ann, user, connect, guarded_broker):
    clients = {"ann": ann, "bob": user(BOB), "anonymous": connect(guarded_broker)}

    def readers(*acls):
        set_acls(admin, acls)
        return [who for who, client in clients.items() if may_read(client, "payroll")]

    assert readers(EXACT) == ["ann"]
    assert readers(EXACT._replace(principal="User:Ann"), EXACT._replace(principal="Group:ann")) == []
    assert readers(EXACT._replace(principal="User:ANONYMOUS")) == ["anonymous"]
    assert readers(WIDER["every user"]) == ["ann", "bob", "anonymous"]
    assert readers(WIDER["every user"], EXACT.denied) == ["bob", "anonymous"]
    assert readers(EXACT._replace(host="127.0.0.2"), EXACT._replace(host="localhost")) == []
    assert readers(EXACT, EXACT.denied._replace(host="127.0.0.2")) == ["ann"]
    assert readers(EXACT._replace(host="127.0.0.0/8")) == ["ann"]
    assert readers(EXACT._replace(host="127.0.0.2/31")) == []
    assert readers(EXACT, EXACT.denied._replace(host="127.0.0.0/31")) == []


def test_allow_implies_describing_but_deny_does_not(admin, ann, name):
    admin.create_topic(name)

    def operations(*acls):
        set_acls(admin, acls)
        asked = {"allow_auto_topic_creation": False, "include_topic_authorized_operations": True}
        [topic] = ann.call("Metadata", topics=[{"name": name}], **asked).topics
        return set(operations_in(topic.authorized_operations)) if topic.error_code == Error.NONE else None

    acls = {operation: Acl(operation, TOPIC, name) for operation in NAMES[2:13]}
    describing = {operation for operation, acl in acls.items() if operations(acl)}
    assert describing == {"All", "Read", "Write", "Delete", "Alter", "Describe"}
    assert operations(acls["Describe"], acls["AlterConfigs"]) == {"Describe", "AlterConfigs", "DescribeConfigs"}
    assert operations(acls["Describe"], acls["Read"].denied) == {"Describe"}
    assert "DescribeConfigs" in operations(acls["All"], acls["AlterConfigs"].denied)
    assert operations(acls["Read"], acls["Describe"].denied) is None


@pytest.mark.parametrize(("denied", "allowed"), [("pa", False), ("pay", False), ("payroll", True), ("rent", True)])
def test_producer_id_needs_some_topic_that_no_denied_prefix_covers(denied, allowed, admin, ann):
    allow = Acl("Write", TOPIC, "pay", resource_pattern_type=PREFIXED)
    set_acls(admin, [allow, allow.denied._replace(resource_name=denied)])
    answer = ann.call("InitProducerId", 4, transactional_id=None, transaction_timeout_ms=60_000)
    assert answer.error_code == (Error.NONE if allowed else Error.CLUSTER_AUTHORIZATION_FAILED)


def test_super_user_cannot_be_denied(admin, user):
    set_acls(admin, [Acl("All", TOPIC, "*", principal=who).denied for who in ("User:root", "User:*")])
    assert may_read(user(ROOT), "payroll")


def test_allow_everyone_opens_only_what_no_acl_is_about(start_broker, connect):
    broker = start_broker({"allow.everyone.if.no.acl.found": True}, SECURITY)
    ann, anonymous = connect(broker, listener=LISTENER, login=ANN), connect(broker)
    about_bob = Acl("Write", TOPIC, "payroll", principal="User:bob")
    with User.admin(broker) as admin:
        set_acls(admin, [about_bob, about_bob.denied._replace(resource_name="hr", resource_pattern_type=PREFIXED)])
        for client in (ann, anonymous):
            assert [name for name in ("payroll", "pay", "hr-notes", "h") if may_read(client, name)] == ["pay", "h"]
        assert ann.call("ListPartitionReassignments", topics=None).error_code == Error.NONE

        set_acls(admin, [about_bob._replace(resource_name="*"), Acl("Create", CLUSTER, "kafka-cluster")])
        assert not may_read(ann, "pay")
        assert ann.call("ListPartitionReassignments", topics=None).error_code == Error.CLUSTER_AUTHORIZATION_FAILED


@pytest.mark.parametrize("version", [12, 18])
def test_fetch_session_follows_the_acls(version, admin, ann, name):
    topic = admin.create_topic(name)
    read = Acl("Read", TOPIC, name)
    set_acls(admin, [read])
    opened = ann.call("Fetch", version, **fetch_request(topic, {0: 0}, session_id=0, session_epoch=0))
    assert opened.session_id != 0

    def go_on(epoch):
        request = fetch_request(topic, {}, session_id=opened.session_id, session_epoch=epoch)
        return fetched(ann.call("Fetch", version, **request))[0]

    set_acls(admin, [])
    admin.append(topic, batch(b"secret"))
    for epoch in (1, 2):
        refused = go_on(epoch)
        assert (refused.error_code, refused.high_watermark, refused.records or b"") == (REFUSED, -1, b"")
    set_acls(admin, [read])
    assert values_in(go_on(3).records) == [b"secret"]


def test_refused_fetch_does_not_wait(admin, ann, name):
    topic = admin.create_topic(name)
    set_acls(admin, [])
    assert ann.fetch(topic, 0, max_wait_ms=600_000).error_code == REFUSED


def test_refused_produce_without_acks_closes_the_connection(admin, ann, name):
    topic = admin.create_topic(name)
    set_acls(admin, [])
    ann.send("Produce", **produce_request(topic, {0: batch(b"unwanted")}, acks=0))
    assert ann.closed_without_reply()
    assert admin.end_offset(topic) == 0


def test_member_is_refused_once_its_acls_go(admin, ann, name):
    topic, other = admin.create_topic(name), admin.create_topic(f"{name}-other")
    set_acls(admin, [Acl("Read", GROUP, name), Acl("Describe", TOPIC, name)])
    member = ConsumerMember(ann, name, topic).join()
    member.wait_for(partitions_of(topic, 1))
    assert member.send(member.epoch, names=[name, other.name]).error == REFUSED
    assert member.beat().held == partitions_of(topic, 1)
    set_acls(admin, [Acl("Describe", TOPIC, name)])
    assert member.send(member.epoch).error == Error.GROUP_AUTHORIZATION_FAILED


def test_pattern_matches_only_topics_that_the_member_may_describe(admin, ann, name):
    seen, _, later = (admin.create_topic(f"{name}-{role}") for role in ("seen", "hidden", "later"))
    acls = [Acl("Read", GROUP, name), Acl("Describe", TOPIC, seen.name)]
    set_acls(admin, acls)
    member = ConsumerMember(ann, name, regex=f"{name}-.*").join()
    member.wait_for(partitions_of(seen, 1))

    set_acls(admin, [*acls, Acl("Describe", TOPIC, later.name)])
    admin.create_topic(f"{name}-hidden-too")  # A new topic has the pattern matched again.
    member.wait_for(partitions_of(seen, 1) | partitions_of(later, 1))


def test_librdkafka_copies_in_a_transaction_with_the_fewest_acls(guarded_broker, admin, name):
    source, copy = admin.create_topic(f"{name}-source"), admin.create_topic(f"{name}-copy")
    admin.append(source, batch(b"once"))
    needs = [("Read", TOPIC, source.name), ("Write", TOPIC, copy.name), ("Read", GROUP, name)]
    set_acls(admin, [*(Acl(*need) for need in needs), Acl("Write", TRANSACTIONAL_ID, name)])
    config = {"bootstrap.servers": guarded_broker.address(LISTENER), "security.protocol": "SASL_PLAINTEXT"}
    config |= {"sasl.mechanism": "PLAIN", "sasl.username": ANN.user, "sasl.password": ANN.password}

    consumer = confluent_kafka.Consumer(
        config | {"group.id": name, "auto.offset.reset": "earliest", "enable.auto.commit": False}
    )
    try:
        consumer.subscribe([source.name])
        message = consumer.poll(60)
        assert message.error() is None
        producer = confluent_kafka.Producer(config | {"transactional.id": name})
        producer.init_transactions(60)
        producer.begin_transaction()
        producer.produce(copy.name, message.value())
        position = consumer.position(consumer.assignment())
        producer.send_offsets_to_transaction(position, consumer.consumer_group_metadata(), 60)
        producer.commit_transaction(60)
    finally:
        consumer.close()
    wait_until(lambda: read_committed(admin, copy) == [b"once"], "the copy")
    wait_until(lambda: admin.committed(name, source).committed_offset == 1, "the offset")

    with pytest.raises(confluent_kafka.KafkaException, match="TRANSACTIONAL_ID_AUTHORIZATION_FAILED"):
        confluent_kafka.Producer(config | {"transactional.id": f"{name}-other"}).init_transactions(60)


@pytest.mark.millrace_only
def test_request_for_all_users_is_refused_too(admin, ann):
    """Kafka never answers this one."""
    set_acls(admin, [])
    answer = ann.call("DescribeUserScramCredentials", users=None)
    assert (answer.error_code, answer.results) == (Error.CLUSTER_AUTHORIZATION_FAILED, [])


@pytest.mark.millrace_only
def test_denial_is_logged_with_who_what_and_the_rule(start_broker, connect):
    broker = start_broker({}, SECURITY)
    ann = connect(broker, listener=LISTENER, login=ANN)
    with User.admin(broker) as admin:
        admin.create_topic("unlisted")
        set_acls(admin, [EXACT, WIDER["prefix"].denied])
    assert ann.topic_names() == set()
    assert not may_read(ann, "payroll")
    assert ann.describe_group("forged\nline").error_code == Error.GROUP_AUTHORIZATION_FAILED

    wait_until(lambda: "DescribeGroups" in broker.log_text(), "the second denial")
    denials = [line.partition(" denied ")[2] for line in broker.log_text().splitlines() if " denied " in line]
    who = f"to User:ann from 127.0.0.1:{ann.socket.getsockname()[1]}"
    rule = "Deny User:ann from any host to Read Topic prefixed 'pay'"
    assert denials == [
        f'Read on Topic "payroll" {who}, for Fetch: by the ACL {rule}',
        f'Describe on Group "forged\\nline" {who}, for DescribeGroups: no ACL allows it',
    ]
