"""TLS listeners, seen through Python's ssl module. test_logins.py has Kafka's clients."""

import random
import re
import shutil
import socket
import ssl
import subprocess

import pytest
from cryptography import x509
from cryptography.x509.oid import NameOID

from harness import Security, wait_until
from harness.broker import BrokerError
from harness.certificates import PASSWORD, Authority
from harness.process import run
from support.batches import Record, batch, values_in
from support.brokers import make_broker
from support.client import MIB, Client, fetch_request, fetched, produce_request
from support.wire import Error

VERSIONS = {"TLSv1.2": ssl.TLSVersion.TLSv1_2, "TLSv1.3": ssl.TLSVersion.TLSv1_3}
RULES = "RULE:^CN=([^,]*),OU=Staff,.*$/$1/L, RULE:^CN=([^,]*),OU=([^,]*),O=Acme$/$1@$2/"
SECURE = Security({"SSL": "SSL"})
REFUSED = (ssl.SSLError, ConnectionError)


def store(kind, path, password=None, of="keystore"):
    settings = {f"ssl.{of}.type": kind, f"ssl.{of}.location": str(path)}
    return settings | ({f"ssl.{of}.password": password} if password else {})


def one_line(path):
    """As a properties file gives a value whose lines end with backslashes."""
    return path.read_text().replace("\n", " ")


def by_openssl(certificate, *options):
    path = certificate.stem.with_suffix(".openssl.p12")
    run(["openssl", "pkcs12", "-export", "-in", certificate.pem(), "-out", path, f"-passout=pass:{PASSWORD}", *options])
    return path


def tls(authority, certificate=None, version=None):
    context = ssl.create_default_context(cafile=authority.pem())
    if certificate:
        context.load_cert_chain(certificate.pem())
    if version:
        context.minimum_version = context.maximum_version = VERSIONS[version]
    return context


def presented(client):
    return client.socket.getpeercert()["subject"][0][0][1]


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def secured(pytestconfig, tmp_path_factory, authority):
    """Has a listener for each way of setting one up. Its certificate bears the listener's name."""
    issue = Authority(tmp_path_factory.mktemp("certificates"), "CN=Intermediate", authority).issue
    inline = authority.issue("CN=INLINE")  # Kafka misreads a longer chain that is on one line.
    trusting = store("PEM", authority.pem(), of="truststore")
    listeners = {
        "PEM": store("PEM", issue("CN=PEM").pem()),
        "INLINE": {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.key": one_line(inline.key_pem()),
            "ssl.keystore.certificate.chain": one_line(inline.chain_pem()),
        },
        "PKCS": store("PKCS12", by_openssl(issue("CN=PKCS", use_rsa=True)), PASSWORD),
        "LEGACY": store("PKCS12", by_openssl(issue("CN=LEGACY"), "-legacy"), PASSWORD),
        "OLD": {"ssl.enabled.protocols": "TLSv1.2"},
        "NEW": {"ssl.enabled.protocols": "TLSv1.3"},
        "SUITE": {"ssl.cipher.suites": "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256", "ssl.protocol": "TLSv1.2"},
        "REQUESTED": {"ssl.client.auth": "requested", **trusting},
        "REQUIRED": {"ssl.client.auth": "required", **store("PKCS12", authority.pkcs12(), PASSWORD, "truststore")},
        "MAPPED": {"ssl.client.auth": "required", "ssl.principal.mapping.rules": RULES, **trusting},
    }
    settings = {}
    for listener, own in listeners.items():
        keys = {} if "ssl.keystore.type" in own else listeners["PEM"]
        settings |= {f"listener.name.{listener.lower()}.{key}": value for key, value in (keys | own).items()}
    security = Security(dict.fromkeys(listeners, "SSL"), authorizer=True, super_users=["User:ANONYMOUS"])
    with make_broker(pytestconfig, tmp_path_factory.mktemp("broker"), settings, security) as broker:
        yield broker


def allow_describing(broker, topic, user):
    acl = {"resource_type": 2, "resource_name": topic, "resource_pattern_type": 3, "operation": 8, "permission_type": 3}
    with Client.admin(broker) as admin:
        [result] = admin.call("CreateAcls", creations=[acl | {"principal": f"User:{user}", "host": "*"}]).results
    assert result.error_code == Error.NONE


def may_describe(client, topic):
    return client.describe_topic(topic).error_code == Error.UNKNOWN_TOPIC_OR_PARTITION


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("listener", ["PEM", "INLINE", "PKCS", "LEGACY"])
def test_serves_a_chain_from_each_kind_of_store(secured, authority, connect, listener, version):
    client = connect(secured, listener=listener, tls=tls(authority, version=version))
    assert (presented(client), client.socket.version()) == (listener, version)


@pytest.mark.parametrize(
    ("listener", "spoken", "other"), [("OLD", "TLSv1.2", "TLSv1.3"), ("NEW", "TLSv1.3", "TLSv1.2")]
)
def test_speaks_only_the_enabled_versions(secured, authority, connect, listener, spoken, other):
    assert connect(secured, listener=listener, tls=tls(authority)).socket.version() == spoken
    with pytest.raises(REFUSED):
        connect(secured, listener=listener, tls=tls(authority, version=other))


def test_offers_only_the_listed_suites(secured, authority, connect):
    assert connect(secured, listener="SUITE", tls=tls(authority)).socket.cipher()[0] == "ECDHE-ECDSA-CHACHA20-POLY1305"


def test_answers_a_plaintext_request_with_an_alert(secured):
    with socket.create_connection(("127.0.0.1", secured.ports["PEM"]), timeout=60) as plain:
        plain.sendall(bytes.fromhex("0000000a 0012 0000 00000001 ffff"))
        assert plain.recv(6) == bytes.fromhex("15 0303 0002 02")


@pytest.mark.parametrize("version", VERSIONS)
def test_a_client_certificate_may_be_missing_only_where_it_is_requested(secured, authority, connect, name, version):
    assert may_describe(connect(secured, listener="REQUESTED", tls=tls(authority, version=version)), name)
    with pytest.raises(REFUSED):
        connect(secured, listener="REQUIRED", tls=tls(authority, version=version))
    for listener in ("REQUESTED", "REQUIRED"):
        named = connect(secured, listener=listener, tls=tls(authority, authority.issue("CN=ann"), version))
        assert not may_describe(named, name)


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("listener", ["REQUESTED", "REQUIRED"])
def test_refuses_a_bad_client_certificate(secured, authority, connect, tmp_path, listener, version):
    for certificate in (authority.issue("CN=late", expired=True), Authority(tmp_path, "CN=Other").issue("CN=eve")):
        with pytest.raises(REFUSED):
            connect(secured, listener=listener, tls=tls(authority, certificate, version))


ODD_SUBJECT = x509.Name(
    [
        x509.RelativeDistinguishedName([x509.NameAttribute(oid, value) for oid, value in part.items()])
        for part in (
            {NameOID.DOMAIN_COMPONENT: "org"},
            {NameOID.ORGANIZATION_NAME: " Acme, Inc. #1 "},
            {NameOID.EMAIL_ADDRESS: "a@b"},
            {NameOID.USER_ID: "7", NameOID.COMMON_NAME: "Zoë=Z"},
        )
    ]
)


@pytest.mark.parametrize(
    ("listener", "subject", "user"),
    [
        ("REQUIRED", "CN=Ann,OU=Staff,O=Acme", "CN=Ann,OU=Staff,O=Acme"),
        ("REQUIRED", ODD_SUBJECT, r"CN=Zoë\=Z+UID=7,1.2.840.113549.1.9.1=#1603614062,O=\ Acme\, Inc. \#1\ ,DC=org"),
        ("MAPPED", "CN=Ann,OU=Staff,O=Acme", "ann"),
        ("MAPPED", "CN=Billing,OU=Apps,O=Acme", "Billing@Apps"),
    ],
    ids=["whole", "odd", "first rule", "second rule"],
)
def test_a_subject_becomes_a_user(secured, authority, connect, name, listener, subject, user):
    client = connect(secured, listener=listener, tls=tls(authority, authority.issue(subject)))
    assert not may_describe(client, name)
    allow_describing(secured, name, user)
    wait_until(lambda: may_describe(client, name), f"the ACL for {user} to apply")


def test_refuses_a_subject_that_no_rule_matches(secured, authority, connect):
    with pytest.raises(REFUSED):
        connect(secured, listener="MAPPED", tls=tls(authority, authority.issue("CN=nobody")))


class NarrowContext(ssl.SSLContext):
    def wrap_socket(self, sock, **options):
        for buffer in (socket.SO_SNDBUF, socket.SO_RCVBUF):
            sock.setsockopt(socket.SOL_SOCKET, buffer, 64 * 1024)
        return super().wrap_socket(sock, **options)


@pytest.mark.parametrize("version", VERSIONS)
def test_large_requests_and_replies_pass_intact_through_small_buffers(secured, authority, connect, name, version):
    context = tls(authority, version=version)
    context.__class__ = NarrowContext
    client = connect(secured, listener="PEM", tls=context)
    topic = client.create_topic(name, partitions=3)
    noise = random.Random(1)
    # More than the 4 MiB to which the kernel lets the broker's own send buffer grow.
    values = {
        index: [noise.randbytes(size) for size in (1, 16_384, 900_000, 77, 999_999, 700_001)] for index in range(3)
    }
    for turn in zip(*values.values(), strict=True):
        client.send("Produce", **produce_request(topic, {i: batch(Record(None, v)) for i, v in enumerate(turn)}))
    for _ in values[0]:
        assert {result.error_code for result in client.receive().responses[0].partition_responses} == {Error.NONE}

    for _ in range(2):
        client.send("Fetch", **fetch_request(topic, dict.fromkeys(values, 0), partition_max_bytes=8 * MIB))
    # Meanwhile the broker fills the socket, and serves others.
    assert connect(secured, listener="PEM", tls=tls(authority)).read_values(topic, 1) == values[1]
    for _ in range(2):
        assert {index: values_in(part.records) for index, part in fetched(client.receive()).items()} == values


def test_a_large_request_in_small_writes_is_answered_and_so_is_a_small_one_after_it(secured, authority, connect, name):
    """As librdkafka sends it. The broker asks the kernel not to wake it for each piece."""
    client = connect(secured, listener="PEM", tls=tls(authority))
    topic = client.create_topic(name)
    for offset, piece in enumerate((100, 1000, 20_000)):
        frame = client.encode("Produce", **produce_request(topic, {0: batch(Record(None, bytes(300_000)))}))
        for start in range(0, len(frame), piece):
            client.socket.sendall(frame[start : start + piece])
        assert client.receive().responses[0].partition_responses[0].error_code == Error.NONE
        assert client.end_offset(topic) == offset + 1


@pytest.mark.millrace_only
def test_takes_an_encrypted_key(start_broker, authority, connect):
    broker = start_broker(store("PEM", authority.issue("CN=a").pem(PASSWORD)) | {"ssl.key.password": PASSWORD}, SECURE)
    assert presented(connect(broker, listener="SSL", tls=tls(authority))) == "a"


@pytest.mark.millrace_only
def test_reloads_certificates_without_a_restart(start_broker, authority, connect, tmp_path):
    own, trusted = tmp_path / "own.p12", tmp_path / "trusted.pem"
    successor = Authority(tmp_path, "CN=Successor")

    def put(source, target):
        shutil.copy(source, tmp_path / "next")
        (tmp_path / "next").replace(target)

    def meet(issuer):
        return connect(broker, listener="SSL", tls=tls(authority, issuer.issue("CN=ann")))

    def wait_for_log(text, count=1):
        wait_until(lambda: broker.log_text().count(text) >= count, f"the log to say {text}")

    put(authority.issue("CN=first").pkcs12(), own)
    put(authority.pem(), trusted)
    settings = store("PKCS12", own, PASSWORD) | store("PEM", trusted, of="truststore")
    broker = start_broker(settings | {"ssl.client.auth": "required", "ssl.reload.interval.ms": 50}, SECURE)
    early = meet(authority)

    put(authority.issue("CN=lapsed", expired=True).pkcs12(), own)
    wait_for_log("keeping the old certificates")
    assert re.search(r"\(CN=lapsed\) in .*own\.p12\) expired on", broker.log_text())
    assert presented(meet(authority)) == "first"

    put(authority.issue("CN=second").pkcs12(), own)
    wait_for_log("reloaded the certificates")
    assert presented(meet(authority)) == "second"

    put(successor.pem(), trusted)
    wait_for_log("reloaded the certificates", 2)
    assert presented(meet(successor)) == "second"
    with pytest.raises(REFUSED):
        meet(authority)
    assert presented(early) == "first"
    assert early.topic_names() == set()


def refusal(start_broker, settings):
    with pytest.raises(BrokerError) as refused:
        start_broker(settings, SECURE)
    return str(refused.value)


@pytest.mark.millrace_only
def test_a_wrong_password_is_named_and_not_shown(start_broker, authority):
    path = authority.issue().pkcs12()
    message = refusal(start_broker, store("PKCS12", path, "not-the-secret"))
    assert f"ssl.keystore.location ({path}) does not open with its password" in message
    assert "not-the-secret" not in message
    assert "needs a password" in refusal(start_broker, store("PKCS12", path))


@pytest.mark.millrace_only
def test_a_java_store_gets_the_command_that_converts_it(start_broker, authority, connect, tmp_path):
    def converted(source, name, settings_for):
        path = shutil.copy(source, tmp_path / name)
        [command] = re.findall(r"keytool -importkeystore .*", refusal(start_broker, settings_for(path)))
        # The new password, that again, and the old one. With no terminal, keytool reads them from its input.
        answers = f"{PASSWORD}\n" * 3
        subprocess.run(command, shell=True, input=answers, text=True, check=True, capture_output=True, timeout=120)
        return settings_for(path.with_suffix(".p12"))

    keys = converted(authority.issue("CN=java").jks(), "it's mine.jks", lambda path: store("JKS", path, PASSWORD))
    both = converted(
        authority.jks(kind="JCEKS"), "trusted.jceks", lambda path: keys | store("JKS", path, PASSWORD, "truststore")
    )
    broker = start_broker(both | {"ssl.client.auth": "required"}, SECURE)
    assert presented(connect(broker, listener="SSL", tls=tls(authority, authority.issue()))) == "java"
