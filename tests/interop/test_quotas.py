"""Quotas at work. A fresh meter has ten seconds of credit, so the wait that a first request earns shows the rate."""

import itertools
import select

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from harness import BROKERS, Login, Security, wait_until
from support.batches import batch_of_size
from support.client import Client, fetch_request, fetched, produce_request
from support.wire import Error

PRODUCE, FETCH, TIME = "producer_byte_rate", "consumer_byte_rate", "request_percentage"
DEFAULT = None
SIZE = 600_000
CREDIT_S = 10
USERS = [f"user{number}" for number in range(30)]
_users = iter(USERS)
_probes = itertools.count()


@pytest.fixture(scope="module")
def broker(pytestconfig, tmp_path_factory):
    security = Security({"SECURE": "SASL_PLAINTEXT"}, plain_users=dict.fromkeys(USERS, "pw"))
    with BROKERS[pytestconfig.getoption("--broker")](
        tmp_path_factory.mktemp("broker"), {}, security=security
    ) as running:
        yield running


def produce(client, topic, size=SIZE):
    """Returns the wait in seconds."""
    answer = client.call("Produce", **produce_request(topic, {0: batch_of_size(size)}))
    assert answer.responses[0].partition_responses[0].error_code == Error.NONE
    return answer.throttle_time_ms / 1000


def rate_for(wait_s):
    return SIZE // (CREDIT_S + wait_s)


@pytest.fixture
def set_quota(broker, client, name):
    """Returns once the quota is in force, and removes it after the test."""
    made = []
    probed = client.create_topic(f"{name}-probe")

    def alter(entity, key, value):
        parts = [{"entity_type": kind.replace("_", "-"), "entity_name": who} for kind, who in entity.items()]
        op = {"key": key, "value": float(value or 0), "remove": value is None}
        [outcome] = client.call("AlterClientQuotas", entries=[{"entity": parts, "ops": [op]}]).entries
        assert outcome.error_code == Error.NONE, outcome.error_message

    def await_changes():
        probe = f"probe-{next(_probes)}"
        alter({"user": "ANONYMOUS", "client_id": probe}, PRODUCE, 1)
        with Client(broker, client_id=probe) as prober:
            wait_until(lambda: produce(prober, probed, 100) > 0, "the quotas to be in force")

    def set_(key, value, **entity):
        alter(entity, key, value)
        made.append((entity, key))
        await_changes()

    yield set_
    for entity, key in made:
        alter(entity, key, None)
    await_changes()


@pytest.fixture
def log_in(connect):
    return lambda user, client_id="app": connect(listener="SECURE", login=Login(user, "pw"), client_id=client_id)


def test_a_producer_within_its_quota_does_not_wait(set_quota, log_in, topic):
    user = next(_users)
    set_quota(PRODUCE, SIZE, user=user)
    assert produce(log_in(user), topic) == 0


def test_a_producer_past_its_quota_is_answered_and_then_not_read(set_quota, log_in, client, topic):
    user = next(_users)
    set_quota(PRODUCE, rate_for(3000), user=user)
    greedy = log_in(user)
    assert produce(greedy, topic) == pytest.approx(3000, rel=0.01)
    greedy.send("Produce", **produce_request(topic, {0: batch_of_size(100)}))
    for _ in range(20):
        assert client.end_offset(topic) == 1
    assert select.select([greedy.socket], [], [], 0)[0] == []


def test_a_throttled_connection_is_read_again(set_quota, log_in, client, topic):
    user = next(_users)
    set_quota(PRODUCE, rate_for(1), user=user)
    greedy = log_in(user)
    assert produce(greedy, topic) > 0
    produce(greedy, topic, 100)
    assert client.end_offset(topic) == 2


def test_a_producer_that_wants_no_answers_is_throttled_too(set_quota, log_in, client, topic):
    user = next(_users)
    set_quota(PRODUCE, rate_for(3000), user=user)
    greedy = log_in(user)
    greedy.send("Produce", **produce_request(topic, {0: batch_of_size(SIZE)}, acks=0))
    wait_until(lambda: client.end_offset(topic) == 1, "the first batch")
    assert produce(log_in(user), topic, 100) > 2000
    greedy.send("Produce", **produce_request(topic, {0: batch_of_size(100)}, acks=0))
    for _ in range(20):
        assert client.end_offset(topic) == 2


@pytest.mark.parametrize("first", range(8))
def test_the_most_specific_quota_wins(set_quota, log_in, topic, name, first):
    user = next(_users)
    entities = [
        {"user": user, "client_id": name},
        {"user": user, "client_id": DEFAULT},
        {"user": user},
        {"user": DEFAULT, "client_id": name},
        {"user": DEFAULT, "client_id": DEFAULT},
        {"user": DEFAULT},
        {"client_id": name},
        {"client_id": DEFAULT},
    ]
    waits = [3, 7, 2, 8, 1, 6, 4, 5]
    for entity, wait in list(zip(entities, waits, strict=True))[first:]:
        set_quota(PRODUCE, rate_for(wait * 100), **entity)
    assert produce(log_in(user, name), topic) == pytest.approx(waits[first] * 100, rel=0.05)


def test_a_users_quota_is_shared_by_its_clients_and_a_default_is_not_shared(set_quota, log_in, topic):
    user, other = next(_users), next(_users)
    set_quota(PRODUCE, rate_for(3000), user=DEFAULT)
    assert produce(log_in(user, "one"), topic) > 2000
    assert produce(log_in(user, "another"), topic, 100) > 2000
    assert produce(log_in(other, "one"), topic, 100) == 0


def test_a_client_ids_quota_is_shared_by_its_users(set_quota, log_in, topic, name):
    user, other = next(_users), next(_users)
    set_quota(PRODUCE, rate_for(3000), client_id=name)
    assert produce(log_in(user, name), topic) > 2000
    assert produce(log_in(other, name), topic, 100) > 2000
    assert produce(log_in(user, "another"), topic, 100) == 0


def test_a_change_reaches_an_open_connection(set_quota, log_in, topic):
    user = next(_users)
    producer = log_in(user)
    assert produce(producer, topic) == 0
    set_quota(PRODUCE, rate_for(3000), user=user)
    assert produce(producer, topic) > 2000


def test_a_consumer_past_its_quota_waits(set_quota, log_in, client, topic):
    user = next(_users)
    for _ in range(30):
        client.append(topic, batch_of_size(10_000))
    set_quota(FETCH, 10_500, user=user)
    consumer = log_in(user)
    first = consumer.call("Fetch", **fetch_request(topic, {0: 0}, max_bytes=100_000))
    assert (first.throttle_time_ms, len(fetched(first)[0].records)) == (0, 100_000)
    assert consumer.call("Fetch", **fetch_request(topic, {0: 10})).throttle_time_ms > 0
    assert produce(log_in(user), topic) == 0


def test_connecting_again_earns_a_consumer_nothing(set_quota, log_in, client, topic):
    user = next(_users)
    client.append(topic, batch_of_size(SIZE))
    set_quota(FETCH, rate_for(3000), user=user)
    log_in(user).call("Fetch", **fetch_request(topic, {0: 0}))
    again = log_in(user).call("Fetch", **fetch_request(topic, {0: 0}))
    assert (again.error_code, again.responses) == (Error.NONE, [])
    assert again.throttle_time_ms > 0


def test_raising_a_quota_ends_the_wait(set_quota, log_in, topic):
    user = next(_users)
    set_quota(PRODUCE, rate_for(3000), user=user)
    assert produce(log_in(user), topic) > 2000
    set_quota(PRODUCE, SIZE, user=user)
    assert produce(log_in(user), topic) == 0


@pytest.mark.millrace_only
def test_a_fetch_takes_no_more_than_the_credit(set_quota, log_in, client, topic):
    user = next(_users)
    for _ in range(30):
        client.append(topic, batch_of_size(10_000))
    set_quota(FETCH, 10_500, user=user)
    assert 100_000 <= len(log_in(user).fetch(topic, 0).records) <= 105_000


def test_request_time_is_throttled_for_a_window_at_most(set_quota, log_in):
    user = next(_users)
    set_quota(TIME, 0.00001, user=user)
    busy = log_in(user)
    assert wait_until(lambda: busy.call("Metadata", topics=None).throttle_time_ms, "a wait") == 1000


def test_a_real_client_is_slowed_and_loses_nothing(broker, set_quota, topic, name):
    set_quota(PRODUCE, 90_000, client_id=name)
    set_quota(FETCH, 90_000, client_id=name)
    waits = []
    settings = {"bootstrap.servers": broker.bootstrap, "client.id": name, "throttle_cb": waits.append}
    values = [b"%04d" % number * 2500 for number in range(110)]
    producer = Producer(settings | {"batch.size": 50_000})
    for value in values:
        producer.produce(topic.name, value)
    assert producer.flush(60) == 0
    assert any(wait.throttle_time > 0 for wait in waits)

    consumer = Consumer(settings | {"group.id": name, "max.partition.fetch.bytes": 50_000})
    consumer.assign([TopicPartition(topic.name, 0, 0)])
    assert [message.value() for message in consumer.consume(len(values), 60)] == values
    consumer.close()
