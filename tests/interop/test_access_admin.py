"""Managing ACLs, SCRAM users and quotas. What they then allow is tested elsewhere."""

import stat

import pytest

from harness import ADMIN, ADMIN_LISTENER, BROKERS, Login, Security, millrace_binary, run, run_tool, wait_until
from support.access_admin import (
    BY_ANY,
    BY_DEFAULT,
    BY_NAME,
    add_user,
    alter_quotas,
    alter_users,
    describe_quotas,
    listed_quotas,
    listed_users,
    quota_change,
    set_quota,
    spell_entity,
)
from support.acls import ANY, CLUSTER, DENY, GROUP, LITERAL, PREFIXED, TOPIC, Acl, acl_filter, listed_acls, set_acls
from support.client import Client, new_topic
from support.scram import upsertion
from support.wire import Error, LoginRefusedError

MATCH = 2
FIRST = Login("first", "first-secret", "SCRAM-SHA-512")


@pytest.fixture(scope="module")
def secured(pytestconfig, tmp_path_factory):
    security = Security(scram_users=[FIRST], authorizer=True)
    with BROKERS[pytestconfig.getoption("--broker")](tmp_path_factory.mktemp("broker"), security=security) as running:
        yield running


@pytest.fixture
def admin(secured):
    with Client.admin(secured) as client:
        yield client


def eventually(read, expected):
    """Kafka answers a change before its broker serves it."""
    try:
        wait_until(lambda: read() == expected, "the change to be served")
    finally:
        assert read() == expected


def can_log_in(broker, login):
    try:
        Client(broker, listener=ADMIN_LISTENER, login=login).close()
    except LoginRefusedError:
        return False
    return True


def create_acls(admin, *acls, version=None):
    return admin.call("CreateAcls", version, creations=[acl.creation() for acl in acls]).results


ORDERS = Acl("Read", TOPIC, "orders")
ANY_TOPIC = Acl("Describe", TOPIC, "*", principal="User:*")
OR_TOPICS = Acl("Write", TOPIC, "or", DENY, PREFIXED, host="10.0.0.1")
ORDERS_TOPICS = Acl("All", TOPIC, "orders", resource_pattern_type=PREFIXED, principal="User:bob")
LONGER = Acl("Read", TOPIC, "orders-eu")
ORDERS_GROUP = Acl("Read", GROUP, "orders")
ACLS = {ORDERS, ANY_TOPIC, OR_TOPICS, ORDERS_TOPICS, LONGER, ORDERS_GROUP}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, ACLS),
        ({"resource_type_filter": GROUP}, {ORDERS_GROUP}),
        ({"resource_name_filter": "orders"}, {ORDERS, ORDERS_TOPICS, ORDERS_GROUP}),
        ({"resource_name_filter": "orders", "pattern_type_filter": LITERAL}, {ORDERS, ORDERS_GROUP}),
        ({"resource_name_filter": "orders", "pattern_type_filter": MATCH}, ACLS - {LONGER}),
        ({"resource_name_filter": "other", "pattern_type_filter": MATCH}, {ANY_TOPIC}),
        ({"resource_name_filter": "*"}, {ANY_TOPIC}),
        ({"resource_name_filter": ""}, set()),
        ({"pattern_type_filter": MATCH}, ACLS),
        ({"pattern_type_filter": PREFIXED}, {OR_TOPICS, ORDERS_TOPICS}),
        ({"principal_filter": "User:bob"}, {ORDERS_TOPICS}),
        ({"principal_filter": "User:*"}, {ANY_TOPIC}),
        ({"host_filter": "10.0.0.1"}, {OR_TOPICS}),
        ({"operation": 2}, {ORDERS_TOPICS}),
        ({"operation": 3}, {ORDERS, LONGER, ORDERS_GROUP}),
        ({"permission_type": DENY}, {OR_TOPICS}),
    ],
)
def test_a_filter_lists_and_deletes_the_same_acls(admin, fields, expected):
    set_acls(admin, ACLS)
    assert listed_acls(admin, **fields) == expected
    [result] = admin.call("DeleteAcls", filters=[acl_filter(**fields)]).filter_results
    assert result.error_code == Error.NONE
    deleted = [(each.resource_type, each.resource_name, each.pattern_type) for each in result.matching_acls]
    assert sorted(deleted) == sorted(
        (acl.resource_type, acl.resource_name, acl.resource_pattern_type) for acl in expected
    )
    eventually(lambda: listed_acls(admin), ACLS - expected)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_an_acl_is_kept_once_and_listed_under_its_resource(admin, version):
    set_acls(admin, [ORDERS])
    other = ORDERS._replace(principal="User:bob")
    assert [each.error_code for each in create_acls(admin, ORDERS, other, other, version=version)] == [Error.NONE] * 3
    eventually(lambda: listed_acls(admin), {ORDERS, other})
    [resource] = admin.call("DescribeAcls", version, **acl_filter()).resources
    assert len(resource.acls) == 2
    results = admin.call("DeleteAcls", version, filters=[ORDERS.filter(), acl_filter()]).filter_results
    assert [len(each.matching_acls) for each in results] == [1, 2]
    eventually(lambda: listed_acls(admin), set())


@pytest.mark.parametrize(
    "bad",
    [
        Acl("Alter", CLUSTER, "mine"),
        Acl("Read", TOPIC, ""),
        ORDERS._replace(principal="ann"),
        ORDERS._replace(host=""),
        ORDERS._replace(host="10.0.0.0/33"),
        ORDERS._replace(permission_type=-7),
        # For these Kafka fails the whole request.
        pytest.param(ORDERS._replace(resource_type=ANY), marks=pytest.mark.millrace_only),
        pytest.param(ORDERS._replace(resource_pattern_type=MATCH), marks=pytest.mark.millrace_only),
    ],
)
def test_a_bad_acl_is_refused_alone(admin, bad):
    set_acls(admin, [])
    good = ORDERS._replace(host="10.0.0.0/8")
    assert [each.error_code for each in create_acls(admin, bad, good)] == [Error.INVALID_REQUEST, Error.NONE]
    eventually(lambda: listed_acls(admin), {good})


def test_a_filter_with_an_unknown_number_deletes_nothing(admin):
    set_acls(admin, ACLS)
    [result] = admin.call("DeleteAcls", filters=[acl_filter(pattern_type_filter=9)]).filter_results
    assert result.error_code == Error.INVALID_REQUEST
    assert listed_acls(admin) == ACLS


@pytest.mark.millrace_only
def test_listing_by_the_operation_unknown_is_refused(admin):
    assert admin.call("DescribeAcls", **acl_filter(operation=0)).error_code == Error.INVALID_REQUEST


def test_without_an_authorizer_there_are_no_acls(client):
    assert client.call("DescribeAcls", **acl_filter()).error_code == Error.SECURITY_DISABLED
    assert [each.error_code for each in create_acls(client, ORDERS, LONGER)] == [Error.SECURITY_DISABLED] * 2
    [result] = client.call("DeleteAcls", filters=[acl_filter()]).filter_results
    assert result.error_code == Error.SECURITY_DISABLED


def test_a_user_has_a_credential_for_each_mechanism(secured, admin, name):
    short, long = Login(name, "one", "SCRAM-SHA-256"), Login(name, "two", "SCRAM-SHA-512")
    add_user(admin, short)
    add_user(admin, long, iterations=16384)
    eventually(lambda: listed_users(admin, name), {name: {1: 4096, 2: 16384}})
    eventually(lambda: can_log_in(secured, long), True)
    assert {name, FIRST.user} <= set(listed_users(admin))

    changed = short._replace(password="three")
    add_user(admin, changed)
    eventually(lambda: can_log_in(secured, changed), True)
    assert not can_log_in(secured, short)

    assert alter_users(admin, deletions=[(name, 1)]) == {name: Error.NONE}
    eventually(lambda: listed_users(admin, name), {name: {2: 16384}})
    assert alter_users(admin, deletions=[(name, 1)]) == {name: Error.RESOURCE_NOT_FOUND}
    assert alter_users(admin, deletions=[(name, 2)]) == {name: Error.NONE}
    eventually(lambda: listed_users(admin, name), {name: Error.RESOURCE_NOT_FOUND})
    eventually(lambda: can_log_in(secured, long), False)


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"name": ""}, Error.UNACCEPTABLE_CREDENTIAL),
        ({"iterations": 4095}, Error.UNACCEPTABLE_CREDENTIAL),
        ({"iterations": 16385}, Error.UNACCEPTABLE_CREDENTIAL),
        ({"mechanism": 0}, Error.UNSUPPORTED_SASL_MECHANISM),
        ({"mechanism": 3}, Error.UNSUPPORTED_SASL_MECHANISM),
        pytest.param({"salted_password": b"short"}, Error.UNACCEPTABLE_CREDENTIAL, marks=pytest.mark.millrace_only),
        pytest.param({"salt": b""}, Error.UNACCEPTABLE_CREDENTIAL, marks=pytest.mark.millrace_only),
    ],
)
def test_a_bad_credential_is_refused_alone(admin, name, fields, error):
    good = upsertion(Login(name, "secret", "SCRAM-SHA-256"))
    bad = good | {"name": "refused"} | fields
    assert alter_users(admin, [bad, good]) == {bad["name"]: error, name: Error.NONE}
    eventually(lambda: listed_users(admin, name, "refused"), {name: {1: 4096}, "refused": Error.RESOURCE_NOT_FOUND})


def test_a_user_is_named_once_in_a_request(admin, name):
    both = [upsertion(Login(name, "secret", mechanism)) for mechanism in ("SCRAM-SHA-256", "SCRAM-SHA-512")]
    assert alter_users(admin, both) == {name: Error.DUPLICATE_RESOURCE}
    assert alter_users(admin, [upsertion(FIRST)], [(FIRST.user, 2)]) == {FIRST.user: Error.DUPLICATE_RESOURCE}
    expected = {FIRST.user: Error.DUPLICATE_RESOURCE, name: Error.RESOURCE_NOT_FOUND}
    assert listed_users(admin, FIRST.user, name, FIRST.user) == expected


ENTITIES = [
    {"user": "ann"},
    {"user": None},
    {"client-id": "app"},
    {"client-id": None},
    {"user": "ann", "client-id": "app"},
    {"user": "ann", "client-id": None},
    {"user": None, "client-id": "app"},
]


def test_quota_filters(admin):
    for entity in ENTITIES:
        set_quota(admin, entity, producer_byte_rate=10**9)
    eventually(lambda: listed_quotas(admin), {spell_entity(each): {"producer_byte_rate": 1e9} for each in ENTITIES})
    for components, strict, positions in [
        ([("user", BY_NAME, "ann")], False, [0, 4, 5]),
        ([("user", BY_NAME, "ann")], True, [0]),
        ([("user", BY_NAME, "")], False, []),
        ([("user", BY_DEFAULT, None)], False, [1, 6]),
        ([("user", BY_ANY, None)], True, [0, 1]),
        ([("client-id", BY_ANY, None)], False, [2, 3, 4, 5, 6]),
        ([("client-id", BY_NAME, "app"), ("user", BY_ANY, None)], True, [4, 6]),
        ([("ip", BY_ANY, None)], False, []),
        ([], True, []),
    ]:
        found = listed_quotas(admin, *components, strict=strict)
        assert set(found) == {spell_entity(ENTITIES[i]) for i in positions}, (components, strict)
    for entity in ENTITIES:
        set_quota(admin, entity, producer_byte_rate=None)
    eventually(lambda: listed_quotas(admin), {})


@pytest.mark.parametrize(
    ("components", "error"),
    [
        ([("", BY_ANY, None)], Error.INVALID_REQUEST),
        ([("team", BY_ANY, None)], Error.UNSUPPORTED_VERSION),
        ([("user", BY_NAME, None)], Error.INVALID_REQUEST),
        ([("user", BY_DEFAULT, "ann")], Error.INVALID_REQUEST),
        ([("user", 3, None)], Error.INVALID_REQUEST),
        ([("user", BY_ANY, None), ("user", BY_NAME, "ann")], Error.INVALID_REQUEST),
        ([("user", BY_ANY, None), ("ip", BY_ANY, None)], Error.INVALID_REQUEST),
    ],
)
def test_a_bad_quota_filter_is_refused(admin, components, error):
    assert describe_quotas(admin, *components).error_code == error


def test_limits_change_one_at_a_time(admin, name):
    def limits():
        return listed_quotas(admin, ("user", BY_NAME, name)).get(f"user={name}")

    [result] = alter_quotas(admin, quota_change({"user": name}, ("producer_byte_rate", 1)), validate_only=True)
    assert result.error_code == Error.NONE
    assert [(part.entity_type, part.entity_name) for part in result.entity] == [("user", name)]
    set_quota(admin, {"user": name}, consumer_byte_rate=5, request_percentage=0.5)
    eventually(limits, {"consumer_byte_rate": 5, "request_percentage": 0.5})
    set_quota(admin, {"user": name}, consumer_byte_rate=None, producer_byte_rate=None, never_set=None)
    eventually(limits, {"request_percentage": 0.5})
    set_quota(admin, {"user": name}, request_percentage=None)
    eventually(limits, None)


RATE = ("producer_byte_rate", 5)


@pytest.mark.parametrize(
    ("entity", "limits"),
    [
        ({}, [RATE]),
        ({"team": "a"}, [RATE]),
        ({"user": ""}, [RATE]),
        ({"user": "a", "ip": "10.0.0.1"}, [RATE]),
        ({"user": "a"}, [RATE, RATE]),
        ({"user": "a"}, [RATE, ("speed", 5)]),
        ({"user": "a"}, [("producer_byte_rate", 0)]),
        ({"user": "a"}, [("request_percentage", -1)]),
        ({"user": "a"}, [("consumer_byte_rate", 1.5)]),
        ({"user": "a"}, [("consumer_byte_rate", 1e30)]),
        pytest.param({"user": "a"}, [("request_percentage", float("nan"))], marks=pytest.mark.millrace_only),
        pytest.param({"user": "a"}, [("controller_mutation_rate", 5)], marks=pytest.mark.millrace_only),
        pytest.param({"ip": "10.0.0.1"}, [("connection_creation_rate", 5)], marks=pytest.mark.millrace_only),
    ],
)
def test_a_bad_quota_is_refused_whole(admin, entity, limits):
    [result] = alter_quotas(admin, quota_change(entity, *limits))
    assert result.error_code == Error.INVALID_REQUEST
    assert listed_quotas(admin, ("user", BY_NAME, "a")) == {}


def test_an_entity_is_named_once_in_a_request(admin):
    removal = ("producer_byte_rate", None)
    changes = [
        quota_change(each, removal) for each in ({"user": "a", "client-id": "b"}, {"client-id": "b", "user": "a"})
    ]
    assert [each.error_code for each in alter_quotas(admin, *changes)] == [Error.INVALID_REQUEST]


def test_kafkas_tools(secured, admin, tmp_path):
    properties = tmp_path / "admin.properties"
    properties.write_text(f"security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.jaas.config={ADMIN.jaas()}\n")

    def tool(main, *args):
        return run_tool(
            main, "--bootstrap-server", secured.address(ADMIN_LISTENER), "--command-config", properties, *args
        )

    acls, cat = "org.apache.kafka.tools.AclCommand", ("--entity-type", "users", "--entity-name", "cat")
    set_acls(admin, [])
    tool(acls, "--add", "--allow-principal", "User:ann", "--consumer", "--topic", "orders", "--group", "orders")
    eventually(lambda: listed_acls(admin), {ORDERS, ORDERS._replace(operation="Describe"), ORDERS_GROUP})
    listed = tool(acls, "--list", "--topic", "orders", "--resource-pattern-type", "match")
    assert "(principal=User:ann, host=*, operation=READ, permissionType=ALLOW)" in listed
    tool(acls, "--remove", "--force", "--topic", "orders")
    eventually(lambda: listed_acls(admin), {ORDERS_GROUP})

    tool("kafka-configs", "--alter", "--add-config", "SCRAM-SHA-256=[iterations=8192,password=meow]", *cat)
    eventually(lambda: can_log_in(secured, Login("cat", "meow", "SCRAM-SHA-256")), True)
    tool("kafka-configs", "--alter", "--add-config", "producer_byte_rate=1024", *cat)
    eventually(lambda: listed_quotas(admin), {"user=cat": {"producer_byte_rate": 1024}})
    described = tool("kafka-configs", "--describe", *cat)
    assert "SCRAM-SHA-256=iterations=8192" in described
    assert "producer_byte_rate=1024.0" in described
    set_quota(admin, {"user": "cat"}, producer_byte_rate=None)


def test_all_survives_a_restart_and_a_deleted_first_user_stays_deleted(start_broker):
    broker = start_broker(security=Security(scram_users=[FIRST], authorizer=True))
    assert can_log_in(broker, FIRST)
    ann = Login("ann", "secret", "SCRAM-SHA-256")
    with Client.admin(broker) as admin:
        set_acls(admin, ACLS)
        add_user(admin, ann)
        set_quota(admin, {"user": None, "client-id": "app"}, request_percentage=12.5)
        assert alter_users(admin, deletions=[(FIRST.user, 2)]) == {FIRST.user: Error.NONE}
    broker.restart(kill=True)
    with Client.admin(broker) as admin:
        assert listed_acls(admin) == ACLS
        assert listed_users(admin) == {"ann": {1: 4096}}
        assert listed_quotas(admin) == {"user=<default> client-id=app": {"request_percentage": 12.5}}
    assert can_log_in(broker, ann)


@pytest.mark.millrace_only
def test_files_with_credentials_are_private_and_a_dump_has_no_keys(start_broker, tmp_path):
    broker = start_broker(security=Security(scram_users=[FIRST], authorizer=True))
    with Client.admin(broker) as admin:
        set_acls(admin, [OR_TOPICS._replace(principal='User:"a"\n')])
        set_quota(admin, {"user": None, "client-id": "app"}, request_percentage=12.5)
    log, backup = broker.data_dir / "metadata" / "log", tmp_path / "backup"
    run([millrace_binary(), "metadata", "backup", "--from", broker.data_dir, backup])
    assert [stat.S_IMODE(path.stat().st_mode) for path in (log, backup)] == [0o600, 0o600]
    assert FIRST.password.encode() not in log.read_bytes()
    assert run([millrace_binary(), "metadata", "dump", "--from", backup]).decode().splitlines()[-3:] == [
        r'acl "or" type=Topic pattern=Prefixed principal="User:\"a\"\x0a" '
        'host="10.0.0.1" operation=Write permission=Deny',
        'user "first" mechanism=SCRAM-SHA-512 iterations=4096',
        'quota user=default client_id="app" request_percentage=12.5',
    ]

    log.chmod(0o644)  # As older versions left it.
    broker.restart()
    assert stat.S_IMODE(log.stat().st_mode) == 0o600


@pytest.mark.millrace_only
def test_max_partitions(start_broker, connect):
    broker = start_broker({"max.partitions": 3, "offsets.topic.num.partitions": 5})
    client = connect(broker)
    client.create_topic("two", 2)
    grown = [{"name": "two", "count": 4, "assignments": None}]
    refusals = [
        *client.create_topics(new_topic("more", 2)),
        *client.create_topics(new_topic("most", 2**31 - 1)),
        *client.call("CreatePartitions", topics=grown, timeout_ms=30_000).results,
    ]
    assert [(each.error_code, "max.partitions=3" in each.error_message) for each in refusals] == [
        (Error.POLICY_VIOLATION, True)
    ] * 3
    assert client.describe_topic("third", create=True).error_code == Error.NONE
    assert client.describe_topic("fourth", create=True).error_code == Error.POLICY_VIOLATION
    wait_until(lambda: "max.partitions=3" in broker.log_text(), "the log to name the setting")

    client.wait_for_coordinator("group")
    client.delete_topic("two")
    client.create_topic("again", 2)
