"""Three brokers that prove to each other who they are. INNER is their listener."""

import re
import socket
import struct

import confluent_kafka
import pytest
from cryptography import x509

from harness import ADMIN, BrokerError, Login, Security, wait_until
from harness.certificates import Authority
from support.client import Client, fetch_request, fetched, new_topic
from support.cluster_client import ClusterClient
from support.logins import Way, log_lines, server_settings
from support.scram import scram_exchange, upsertion
from support.wire import Error, LoginRefusedError, framed

pytestmark = pytest.mark.millrace_only

ANN = Login("ann", "ann-secret", "SCRAM-SHA-512")
BROKERS = ADMIN._replace(mechanism="SCRAM-SHA-512")
HOUR_MS = 3_600_000
SETTINGS = {"transaction.state.log.num.partitions": 3}
SASL_HANDSHAKE, CHALLENGE_CONTROLLER, FORWARD_REQUEST, COPY_BATCHES = 17, 10002, 10006, 10101


def is_answered(broker, way, key):
    """A control request must be the first of its connection but for the login, so Connection will not do."""
    plain = socket.create_connection(("127.0.0.1", broker.ports[way.listener]), 60)
    with way.raw()["tls"].wrap_socket(plain, server_hostname="localhost") as tls, tls.makefile("rb") as stream:

        def exchange(payload):
            tls.sendall(framed(payload))
            return stream.read(int.from_bytes(stream.read(4)))

        if way.login:
            mechanism = way.login.mechanism.encode()
            exchange(struct.pack(">hhihh", SASL_HANDSHAKE, 0, 1, -1, len(mechanism)) + mechanism)
            scram_exchange(way.login, exchange)
        # The body is that of a ChallengeController from no cluster, which changes nothing.
        return exchange(struct.pack(">hhihb", key, 0, 1, -1, 0) + b"\x01" + bytes(22)) != b""


def check_replication(cluster, way):
    """A forwarded CreateTopics, and transactions before and after the controller dies. Returns the topic."""
    clients, controller = ClusterClient(cluster), cluster.controller()
    others = [node for node in cluster.brokers if node != controller]
    with Client(cluster.brokers[others[0]], **way.raw()) as user:
        [created] = user.create_topics(new_topic("forwarded", replication_factor=3))
    assert created.error_code == Error.NONE
    topic = clients.create_topic("secured", [controller, *others])

    config = way.librdkafka(cluster)
    producer = confluent_kafka.Producer(config | {"transactional.id": "secured", "reconnect.backoff.max.ms": 200})
    producer.init_transactions(60)
    for value in (b"before", b"after"):
        producer.begin_transaction()
        producer.produce(topic.name, value)
        producer.commit_transaction(60)
        if value == b"before":
            cluster.kill(controller)
    consumer = confluent_kafka.Consumer(config | {"group.id": "unused", "enable.auto.commit": False})
    consumer.assign([confluent_kafka.TopicPartition(topic.name, 0, 0)])
    assert [message.value() for message in consumer.consume(2, 60)] == [b"before", b"after"]
    consumer.close()
    cluster.heal()
    return topic


def check_that_only_brokers_pass_for_brokers(cluster, topic, as_user, as_broker):
    node = cluster.leader(topic.name)
    leader, follower = cluster.brokers[node], node % 3 + 1
    [epoch] = re.findall(rf"^broker {follower} .*?\bepoch=(\d+)", cluster.metadata("dump"), re.MULTILINE)

    def follow(way):
        with Client(leader, **way.raw()) as client:
            state = {"replica_id": follower, "replica_epoch": int(epoch)}
            led_in = client.describe_topic(topic.name).partitions[0].leader_epoch
            request = fetch_request(topic, {0: 0}, leader_epoch=led_in, replica_state=state)
            return fetched(client.call("Fetch", 15, **request))[0].error_code

    assert follow(as_broker) == Error.NONE
    assert follow(as_user) != Error.NONE
    assert is_answered(leader, as_broker, CHALLENGE_CONTROLLER)
    for key in (CHALLENGE_CONTROLLER, FORWARD_REQUEST, COPY_BATCHES):
        assert not is_answered(leader, as_user, key)
    assert log_lines(leader, "it sent ChallengeController, and User:ann is not a broker")
    assert log_lines(leader, "(ForwardRequest), which is not served")
    assert log_lines(leader, "(CopyBatches), which is not served")


def test_brokers_log_in_with_scram_over_tls(new_cluster, tmp_path):
    authority = Authority(tmp_path)
    settings = SETTINGS | server_settings(authority, authority.issue()) | {"connections.max.reauth.ms": HOUR_MS}
    # The brokers' own user is in their settings alone.
    settings["sasl.initial.users"] = f"{ANN.mechanism}=[name={ANN.user},password={ANN.password}]"
    security = Security({"INNER": "SASL_SSL"}, inter_broker="INNER", inter_broker_mechanism=BROKERS.mechanism)
    cluster = new_cluster(settings, security).start()
    way = Way("INNER", authority.pem(), login=ANN)

    def log_in(login):
        with Client(cluster.brokers[1], **way._replace(login=None).raw()) as client:
            return client.log_in(login).session_lifetime_ms

    topic = check_replication(cluster, way)
    check_that_only_brokers_pass_for_brokers(cluster, topic, way, way._replace(login=BROKERS))
    assert (log_in(ANN), log_in(BROKERS)) == (HOUR_MS, 0)

    # Storing a password for the brokers' user is no way to become it.
    posing = BROKERS._replace(password="chosen")
    with Client(cluster.brokers[1], **way.raw()) as user:
        [stored] = user.call("AlterUserScramCredentials", upsertions=[upsertion(posing)], deletions=[]).results
    assert stored.error_code == Error.NONE
    with pytest.raises(LoginRefusedError):
        log_in(posing)

    # Both ends say why a broker with the wrong password stays out.
    controller = cluster.brokers[cluster.controller()]
    cluster.stop(node := cluster.controller() % 3 + 1)
    outsider = cluster.brokers[node]
    outsider.settings["listener.name.inner.scram-sha-512.sasl.jaas.config"] = posing.jaas()
    outsider.start(wait=False)
    wait_until(lambda: log_lines(controller, 'wrong password for the user "admin"'), "the controller's refusal")
    wait_until(lambda: log_lines(outsider, "wrong user name or password"), "the broker's complaint")
    assert not [line for broker in cluster.brokers.values() for line in log_lines(broker, "-secret")]


def test_brokers_know_each_other_by_their_certificates(new_cluster, tmp_path):
    authority = Authority(tmp_path)
    settings = SETTINGS | {"ssl.client.auth": "required", "ssl.principal.mapping.rules": "RULE:^CN=([a-z]+).*$/$1/"}
    settings["allow.everyone.if.no.acl.found"] = True
    cluster = new_cluster(settings, Security({"INNER": "SSL"}, inter_broker="INNER", authorizer=True))
    # The rules give the first two one name. They know the third as a super user, and it them.
    for node, subject, friend in [(1, "CN=broker-1", "third"), (2, "CN=broker-2", "third"), (3, "CN=third", "broker")]:
        own = server_settings(authority, authority.issue(subject))
        cluster.brokers[node].settings |= own | {"super.users": f"User:{friend}"}
    cluster.start()
    as_user, as_broker = (Way("INNER", authority.pem(), authority.issue(f"CN={cn}").pem()) for cn in ("ann", "broker"))
    check_that_only_brokers_pass_for_brokers(cluster, check_replication(cluster, as_user), as_user, as_broker)


def test_a_broker_needs_a_named_certificate_even_where_clients_need_none(new_cluster, tmp_path):
    authority = Authority(tmp_path)
    settings = server_settings(authority, authority.issue(x509.Name([]))) | {"ssl.client.auth": "requested"}
    cluster = new_cluster(settings, Security({"INNER": "SSL"}, inter_broker="INNER"))
    with pytest.raises(BrokerError, match="its subject is empty"):
        cluster.start(1)
    broker, own = cluster.brokers[1], authority.issue("CN=broker")
    broker.settings |= server_settings(authority, own)
    cluster.start(1)
    for key, is_broker in [(own.pem(), True), (authority.issue("CN=ann").pem(), False), (None, False)]:
        assert is_answered(broker, Way("INNER", authority.pem(), key), CHALLENGE_CONTROLLER) == is_broker
