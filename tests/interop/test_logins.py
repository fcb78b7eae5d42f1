"""TLS and SASL on the way in: raw exchanges, real clients in every mode, and what the log says."""

import base64
import contextlib
import socket
import ssl
import struct
import time

import confluent_kafka
import pytest

import kafka
from harness import DEPS, Login, Security, java_command, run, wait_until
from harness.certificates import Authority
from harness.security import MECHANISMS
from support.batches import Record, batch
from support.brokers import make_broker
from support.client import Client
from support.drivers import Program
from support.logins import Way, log_lines, server_settings
from support.scram import upsertion
from support.wire import Connection, Error, LoginRefusedError, framed

ANN = {mechanism: Login("ann", f"ann-secret-{mechanism}", mechanism) for mechanism in MECHANISMS}
BOB = Login("bob", "bob-secret")
PLAIN, SCRAM = ANN["PLAIN"], ANN["SCRAM-SHA-256"]
HOUR_MS, BRIEF_MS, DELAY_MS = 3_600_000, 1500, 150
# Logins through SASL last for ever, through BOTH an hour, and through BRIEF a moment.
LISTENERS = {"TLS": "SSL", "MUTUAL": "SSL", "SASL": "SASL_PLAINTEXT", "BOTH": "SASL_SSL", "BRIEF": "SASL_PLAINTEXT"}
MODES = ["TLS", "MUTUAL", *(f"{listener}-{mechanism}" for listener in ("SASL", "BOTH") for mechanism in MECHANISMS)]
FIRST_MESSAGE = "n,,n={},r=nonce"


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def broker(pytestconfig, tmp_path_factory, authority):
    settings = server_settings(authority, authority.issue()) | {
        "listener.name.mutual.ssl.client.auth": "required",
        "listener.name.mutual.ssl.principal.mapping.rules": "RULE:^CN=([a-z]+),O=Acme$/$1/",
        "listener.name.both.connections.max.reauth.ms": HOUR_MS,
        "listener.name.brief.connections.max.reauth.ms": BRIEF_MS,
        "connection.failed.authentication.delay.ms": DELAY_MS,
        "group.initial.rebalance.delay.ms": 0,
        "offsets.topic.num.partitions": 1,
    }
    if pytestconfig.getoption("--broker") == "millrace":
        settings["logging.level"] = "debug"
    users = {"plain_users": dict([PLAIN[:2], BOB[:2]]), "scram_users": [ANN[name] for name in MECHANISMS[1:]]}
    with make_broker(
        pytestconfig, tmp_path_factory.mktemp("broker"), settings, Security(LISTENERS, **users)
    ) as running:
        yield running


@pytest.fixture(scope="module")
def ways(authority):
    trusted = authority.pem()
    ways = {"TLS": Way("TLS", trusted), "MUTUAL": Way("MUTUAL", trusted, authority.issue("CN=carol,O=Acme").pem())}
    for mechanism, login in ANN.items():
        ways[f"SASL-{mechanism}"] = Way("SASL", login=login)
        ways[f"BOTH-{mechanism}"] = Way("BOTH", trusted, login=login)
    return ways


def is_served(connection):
    try:
        return bool(connection.call("Metadata", topics=[]).brokers)
    except OSError:
        return False


def refusal_of(connection, login):
    with pytest.raises(LoginRefusedError) as refused:
        connection.log_in(login)
    assert connection.closed_without_reply()
    return refused.value


def begin(connection, mechanism):
    assert connection.call("SaslHandshake", 1, mechanism=mechanism).error_code == Error.NONE
    return lambda token: connection.call("SaslAuthenticate", auth_bytes=token.encode())


def name_of(peer):
    return "{}:{} ".format(*peer.getsockname())


def watch_log(broker, peer):
    """Returns a function that waits for the one refusal of this socket. Its port may have been another's before."""
    start = f"refusing the connection from {name_of(peer)}"
    earlier = len(log_lines(broker, start))

    def refusal():
        [line] = wait_until(lambda: log_lines(broker, start)[earlier:], start)
        return line

    return refusal


@pytest.mark.parametrize("handshake", [0, 1])
@pytest.mark.parametrize("mode", MODES[2:])
def test_a_login_opens_the_broker(mode, handshake, ways, connect, topic):
    client = connect(**ways[mode]._replace(login=None).raw())
    client.log_in(ways[mode].login, handshake)
    client.append(topic, batch(b"in"))
    assert client.read_values(topic) == [b"in"]


def test_versions_are_told_before_a_login_and_after_it(connect):
    client = connect(listener="SASL")
    assert (client.advertised("SaslHandshake"), client.advertised("SaslAuthenticate")) == (range(2), range(3))
    client.log_in(PLAIN)
    assert client.advertised("Fetch") == connect().advertised("Fetch")
    assert client.call("ApiVersions", 0).error_code == Error.NONE


@pytest.mark.parametrize("version", [0, 1, 2])
def test_a_request_may_follow_its_login_in_one_packet(version, connect):
    client = connect(listener="SASL")
    requests = [
        client.encode("SaslHandshake", 1, mechanism="PLAIN"),
        client.encode("SaslAuthenticate", version, auth_bytes=f"ann\0ann\0{PLAIN.password}".encode()),
        client.encode("Metadata", topics=[]),
    ]
    client.socket.sendall(b"".join(requests))
    assert sorted(client.receive().mechanisms) == sorted(MECHANISMS)
    assert client.receive().error_code == Error.NONE
    assert client.receive().brokers


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_an_unknown_user_is_refused_as_a_wrong_password_is_and_not_at_once(mechanism, connect):
    refusals = []
    for login in (ANN[mechanism]._replace(password="guess"), ANN[mechanism]._replace(user="nobody")):
        began = time.monotonic()
        refusals.append(refusal_of(connect(listener="SASL"), login))
        assert time.monotonic() - began >= 0.9 * DELAY_MS / 1000
    assert {refusal.code for refusal in refusals} == {Error.SASL_AUTHENTICATION_FAILED}
    assert refusals[0].message == refusals[1].message


@pytest.mark.millrace_only
def test_a_challenge_does_not_tell_who_exists(connect):
    def challenge_for(user):
        answer = begin(connect(listener="SASL"), "SCRAM-SHA-256")(FIRST_MESSAGE.format(user))
        _, salt, iterations = bytes(answer.auth_bytes).decode().split(",")
        return base64.b64decode(salt[2:]), iterations

    assert challenge_for("nobody") == challenge_for("nobody") != challenge_for("somebody")
    assert challenge_for("nobody")[1] == challenge_for("ann")[1]


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_a_wrong_password_in_bare_frames_gets_no_reply(mechanism, connect):
    with pytest.raises(ConnectionError):
        connect(listener="SASL").log_in(ANN[mechanism]._replace(password="guess"), handshake=0)


@pytest.mark.parametrize("mechanism", ["GSSAPI", "plain", ""])
def test_a_mechanism_that_is_not_offered_gets_those_that_are(mechanism, connect):
    client = connect(listener="SASL")
    answer = client.call("SaslHandshake", 1, mechanism=mechanism)
    assert (answer.error_code, sorted(answer.mechanisms)) == (Error.UNSUPPORTED_SASL_MECHANISM, sorted(MECHANISMS))
    assert client.closed_without_reply()


@pytest.mark.parametrize(
    ("mechanism", "token"),
    [
        ("PLAIN", ""),
        ("PLAIN", "\0ann\0"),
        ("PLAIN", f"\0ann\0{PLAIN.password}\0"),
        ("PLAIN", f"bob\0ann\0{PLAIN.password}"),
        ("SCRAM-SHA-256", "hello"),
        ("SCRAM-SHA-256", "n,a=bob,n=ann,r=nonce"),
        ("SCRAM-SHA-256", "p=tls-unique,,n=ann,r=nonce"),
    ],
)
def test_a_bad_token_fails_the_login(mechanism, token, connect):
    client = connect(listener="SASL")
    assert begin(client, mechanism)(token).error_code == Error.SASL_AUTHENTICATION_FAILED
    assert client.closed_without_reply()


@pytest.mark.parametrize(("api", "fields"), [("Metadata", {"topics": []}), ("SaslAuthenticate", {"auth_bytes": b""})])
def test_any_other_request_before_the_handshake_closes_the_connection(api, fields, connect):
    client = connect(listener="SASL")
    client.send(api, **fields)
    assert client.closed_without_reply()


def test_half_a_login_is_not_enough(connect):
    client = connect(listener="SASL")
    assert begin(client, "SCRAM-SHA-256")(FIRST_MESSAGE.format("ann")).error_code == Error.NONE
    assert not is_served(client)


def test_a_second_handshake_ends_the_login(connect):
    client = connect(listener="SASL")
    begin(client, "PLAIN")
    assert client.call("SaslHandshake", 1, mechanism="PLAIN").error_code == Error.ILLEGAL_SASL_STATE
    assert client.closed_without_reply()


def test_a_large_request_before_the_login_closes_the_connection(connect):
    client = connect(listener="SASL")
    client.socket.sendall(struct.pack(">i", 512 * 1024 + 1))
    assert client.closed_without_reply()


@pytest.mark.parametrize("mode", [None, "TLS", "SASL-PLAIN"])
def test_a_login_is_out_of_place_without_sasl_and_after_one_that_lasts(mode, ways, connect):
    client = connect(**ways[mode].raw() if mode else {})
    answer = client.call("SaslHandshake", 1, mechanism="PLAIN")
    assert (answer.error_code, answer.mechanisms) == (Error.ILLEGAL_SASL_STATE, [])
    assert client.call("SaslAuthenticate", auth_bytes=b"").error_code == Error.ILLEGAL_SASL_STATE
    assert is_served(client)


def test_a_stored_user_logs_in_from_its_creation_to_its_deletion(client, connect):
    login = Login("a,b=c", "pässword", "SCRAM-SHA-512")

    def gets_in():
        with contextlib.suppress(LoginRefusedError):
            return is_served(connect(listener="SASL", login=login))

    client.call("AlterUserScramCredentials", upsertions=[upsertion(login, 8192)], deletions=[])
    wait_until(gets_in, "the new user")
    stays = connect(listener="SASL", login=login)
    assert refusal_of(connect(listener="SASL"), login._replace(mechanism="SCRAM-SHA-256"))
    client.call("AlterUserScramCredentials", upsertions=[], deletions=[{"name": login.user, "mechanism": 2}])
    wait_until(lambda: not gets_in(), "the user to go")
    assert is_served(stays)


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_a_login_is_renewed_on_its_connection(mechanism, ways, connect):
    assert connect(listener="SASL").log_in(ANN[mechanism]).session_lifetime_ms == 0
    client = connect(**ways[f"BOTH-{mechanism}"]._replace(login=None).raw())
    for _ in range(2):
        assert client.log_in(ANN[mechanism]).session_lifetime_ms == HOUR_MS
        assert is_served(client)


@pytest.mark.parametrize("login", [BOB, PLAIN._replace(password="guess")], ids=["another user", "wrong password"])
def test_a_renewal_must_prove_the_same_user(login, ways, connect):
    assert refusal_of(connect(**ways["BOTH-PLAIN"].raw()), login).code == Error.SASL_AUTHENTICATION_FAILED


def test_a_renewal_must_keep_the_mechanism(ways, connect):
    client = connect(**ways["BOTH-PLAIN"].raw())
    with pytest.raises((LoginRefusedError, OSError)):
        client.log_in(SCRAM)
    assert client.closed_without_reply()


def test_nothing_is_served_in_the_middle_of_a_renewal(ways, connect):
    client = connect(**ways["BOTH-PLAIN"].raw())
    begin(client, "PLAIN")
    assert not is_served(client)


def test_an_expired_login_closes_its_connection_unless_it_is_renewed_first(connect):
    began = time.monotonic()
    renewed, left = (connect(listener="BRIEF", login=SCRAM) for _ in range(2))
    wait_until(lambda: not is_served(left), "the login to expire", interval=0.1)
    assert time.monotonic() - began >= BRIEF_MS / 1000
    assert renewed.log_in(SCRAM).session_lifetime_ms == BRIEF_MS


def test_java_produces_and_consumes_in_every_mode(broker, client, ways, tmp_path):
    topics, arguments = [f"java-{mode}" for mode in MODES], []
    for mode, topic in zip(MODES, topics, strict=True):
        (tmp_path / mode).write_text(ways[mode].java(broker))
        arguments += [tmp_path / mode, client.create_topic(topic).name]
    assert run([*java_command("JavaLogins"), "echo", *arguments], timeout=300).decode().split() == topics


def test_java_renews_its_login(broker, topic, tmp_path):
    (tmp_path / "settings").write_text(Way("BRIEF", login=SCRAM).java(broker))
    assert run([*java_command("JavaLogins"), "renew", tmp_path / "settings", topic.name]).split() == [b"0"]


@pytest.mark.parametrize("mode", MODES)
def test_librdkafka_produces_and_consumes(mode, broker, ways, topic, name):
    config = ways[mode].librdkafka(broker)
    producer = confluent_kafka.Producer(config)
    producer.list_topics(topic.name, 60)
    producer.produce(topic.name, mode)
    assert producer.flush(60) == 0
    config |= {"group.id": name, "auto.offset.reset": "earliest", "fetch.wait.max.ms": 20}
    with contextlib.closing(confluent_kafka.Consumer(config)) as consumer:
        consumer.subscribe([topic.name])
        assert consumer.poll(60).value() == mode.encode()


@pytest.mark.parametrize("mode", MODES)
def test_franz_go_produces_and_consumes(mode, broker, ways, topic, name):
    program = Program("env", *ways[mode].franz_go(), DEPS / "bin" / "go-client", "franz-go")
    address, records = broker.address(ways[mode].listener), [(0, Record(b"key", mode.encode()))]
    program.produce(address, topic.name, records, ["none"])
    assert program.consume(address, topic.name, name, 1) == records


@pytest.mark.parametrize("login", [PLAIN, SCRAM], ids=lambda login: login.mechanism)
def test_kafka_python_logs_in_with_bare_frames(login, broker, client, topic):
    # Told that the broker is of 0.11, it knows only the first handshake.
    config = {"sasl_mechanism": login.mechanism, "sasl_plain_username": "ann", "sasl_plain_password": login.password}
    config |= {"bootstrap_servers": broker.address("SASL"), "security_protocol": "SASL_PLAINTEXT"}
    with contextlib.closing(kafka.KafkaProducer(**config, api_version=(0, 11), enable_idempotence=False)) as producer:
        producer.send(topic.name, b"bare").get(60)
    assert client.read_values(topic) == [b"bare"]


@pytest.mark.millrace_only
@pytest.mark.parametrize("mechanism", MECHANISMS)
@pytest.mark.parametrize(
    ("user", "cause"), [("ann", 'wrong password for the user "ann"'), ("no\nbody", r'unknown user "no\x0abody"')]
)
def test_the_log_tells_a_wrong_password_from_an_unknown_user(mechanism, user, cause, broker, connect):
    client = connect(listener="SASL")
    logged = watch_log(broker, client.socket)
    refusal_of(client, Login(user, "guess", mechanism))
    assert f"to SASL: its {mechanism} login failed: {cause}" in logged()


@pytest.mark.millrace_only
@pytest.mark.parametrize(
    ("subject", "expired", "cause"),
    [
        ("CN=carol,O=Acme", True, "expired"),
        ("CN=carol,O=Other", False, "CN=carol,O=Other"),
        (None, False, "certificate"),
    ],
    ids=["expired", "no rule", "none"],
)
def test_the_log_says_what_is_wrong_with_a_certificate(subject, expired, cause, broker, authority):
    key = subject and authority.issue(subject, expired=expired).pem()
    with socket.create_connection(("127.0.0.1", broker.ports["MUTUAL"]), 60) as plain:
        logged = watch_log(broker, plain)
        context = Way("MUTUAL", authority.pem(), key).raw()["tls"]
        with contextlib.suppress(OSError), context.wrap_socket(plain, server_hostname="localhost") as tls:
            assert tls.recv(1) == b""
    assert cause in logged()


@pytest.mark.millrace_only
def test_a_certificate_names_its_user_through_the_rules(broker, ways, connect):
    client = connect(**ways["MUTUAL"].raw())
    assert log_lines(broker, f"User:carol has connected from {name_of(client.socket)}")


def client_hello():
    sent = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), sent, server_hostname="localhost").do_handshake()
    return sent.read()


def bare_request(key):
    return framed(struct.pack(">hhih", key, 0, 1, -1) + bytes(4))


@pytest.mark.millrace_only
@pytest.mark.parametrize(
    ("listener", "first_bytes", "cause"),
    [
        ("TLS", bare_request(18), "plain"),
        ("BOTH", bare_request(18), "plain"),
        ("SASL", client_hello(), "it began TLS on a plaintext listener"),
        ("SASL", bare_request(3), "it sent Metadata without logging in: set its security.protocol to SASL_PLAINTEXT"),
        ("SASL", bare_request(18) * 9, "it sent 8 requests and did not log in"),
        ("SASL", struct.pack(">i", -1), "sasl.server.max.receive.size"),
    ],
    ids=["plaintext on TLS", "plaintext on both", "TLS on plaintext", "no login", "endless", "negative size"],
)
def test_the_log_names_a_client_that_speaks_the_wrong_protocol(listener, first_bytes, cause, broker):
    with socket.create_connection(("127.0.0.1", broker.ports[listener]), 60) as stranger:
        logged = watch_log(broker, stranger)
        stranger.sendall(first_bytes)
        assert cause in logged()


@pytest.mark.millrace_only
def test_no_secret_is_logged(broker, ways, connect):
    for way in ways.values():
        assert is_served(connect(**way.raw()))
    for mechanism in MECHANISMS:
        refusal_of(connect(listener="SASL"), Login("ann", "wrong-secret", mechanism))
        begin(connect(listener="SASL"), mechanism)("stray-secret")
    assert log_lines(broker, "User:ann has connected")
    assert not log_lines(broker, "-secret") + log_lines(broker, "PRIVATE KEY")


@pytest.mark.millrace_only
def test_strangers_get_little_time_memory_and_room_in_the_log(start_broker, authority):
    settings = server_settings(authority, authority.issue()) | {"connections.max.login.ms": 2000, "num.loops": 1}
    broker = start_broker(settings, Security({"TLS": "SSL", "SASL": "SASL_PLAINTEXT"}))
    with contextlib.ExitStack() as sockets:

        def stranger(listener, first_bytes):
            opened = sockets.enter_context(socket.create_connection(("127.0.0.1", broker.ports[listener]), 60))
            opened.sendall(first_bytes)
            return opened

        waiting = [stranger("TLS", b""), *(stranger("SASL", struct.pack(">i", 512 * 1024)) for _ in range(20))]
        assert [each.recv(1) for each in waiting] == [b""] * 21
        assert log_lines(broker, "it did not finish the TLS handshake within connections.max.login.ms (2000)")
        assert log_lines(broker, "it did not log in within connections.max.login.ms (2000)")
        assert log_lines(broker, "as too many others have")

        began = time.monotonic()
        for _ in range(300):
            assert stranger("SASL", bare_request(3)).recv(1) == b""
        assert len(log_lines(broker, "without logging in")) <= 101 + time.monotonic() - began
    with Connection(broker, listener="SASL") as guesser:
        refusal_of(guesser, Login("admin", "guess"))
    assert log_lines(broker, 'wrong password for the user "admin"')


@pytest.mark.millrace_only
def test_a_broker_stops_cleanly_while_clients_log_in(start_broker):
    broker = start_broker({}, Security({"SASL": "SASL_PLAINTEXT"}))
    with Client(broker, listener="SASL") as halfway:
        begin(halfway, "SCRAM-SHA-512")(FIRST_MESSAGE.format("ann"))
        broker.stop()
        assert halfway.closed_without_reply()
