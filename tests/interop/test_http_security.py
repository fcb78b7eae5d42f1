"""Logins, ACLs and TLS on the HTTP listener."""

import contextlib
import ssl
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import ADMIN, Login, Millrace, Security, wait_until
from harness.certificates import Authority
from support.acls import CLUSTER, GROUP, TOPIC, Acl, set_acls
from support.batches import batch
from support.client import Client
from support.logins import log_lines, server_settings
from support.scram import upsertion
from support.web import Web, decoded, encoded, https_settings
from support.wire import Error

pytestmark = pytest.mark.millrace_only

ANN = Login("ann", "ann-secret", "SCRAM-SHA-512")
BOB = Login("bob", " bob: sécret ")
# PLAINTEXT is open and comes first, so the console must choose another by itself.
SECURITY = Security({"USERS": "SASL_SSL"}, plain_users={BOB.user: BOB.password}, scram_users=[ANN], authorizer=True)
WATCHES = Acl("Describe", CLUSTER, "kafka-cluster")
ELSEWHERE = "127.0.0.2"


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def served(tmp_path_factory, authority):
    # It has no trust store, and its certificate does not name the address that it advertises.
    keys = {"ssl.keystore.type": "PEM", "ssl.keystore.location": str(authority.issue(hosts=["localhost"]).pem())}
    settings = https_settings() | keys | {"offsets.topic.num.partitions": 2}
    with Millrace(tmp_path_factory.mktemp("secured"), settings, security=SECURITY) as broker:
        yield broker


@pytest.fixture
def client(served):
    with Client.admin(served) as admin:
        set_acls(admin, [])
        yield admin


@pytest.fixture
def visit(served, authority):
    return lambda login=None, **options: Web(served, login=login, trusted=authority.pem(), **options)


def await_status(call, status):
    wait_until(lambda: call().status == status, f"the status {status}")


def test_only_health_and_the_page_need_no_login(visit):
    web = visit()
    assert [web.open(path).status for path in ("/", "/healthz", "/readyz")] == [200] * 3
    assert web.get("session").value["mechanisms"] == list(SECURITY.mechanisms)
    reads = ("cluster", "traffic", "storage", "topic", "configs", "offsets", "groups", "group")
    replies = [web.get(call) for call in (*reads, "explain/topic", "explain/group")] + [web.open("/metrics")]
    replies += [web.post(call) for call in ("create-topic", "scan", "produce", "reset-group")]
    assert {reply.refusal for reply in replies} == {(401, "LOGIN_NEEDED")}
    assert replies[0].headers["WWW-Authenticate"].startswith("Basic ")
    assert "WWW-Authenticate" not in web.open("/api/cluster", {"X-Millrace-Console": "1"}).headers
    for header in ("Basic", "Basic !", "Basic YW5u", "Bearer YW5uOmFubi1zZWNyZXQ="):
        assert web.open("/api/cluster", {"Authorization": header}).status == 401


def test_a_cookie_carries_a_session_until_logout(served, visit):
    web, complaints = visit(), len(log_lines(served, "refusing"))
    reply = web.log_in(ANN)
    assert reply.value["user"] == web.get("session").value["user"] == "ann"
    assert reply.headers["Set-Cookie"].split("; ")[1:] == ["HttpOnly", "SameSite=Strict", "Secure"]
    assert web.get("cluster").status == 200
    assert visit().log_in(BOB).value["user"] == visit(BOB).get("session").value["user"] == "bob"
    assert len(log_lines(served, "refusing")) == complaints

    name = web.headers["Cookie"].partition("=")[0]
    for cookie in (f"{name}=", f"{name}={'A' * 32}", web.headers["Cookie"][:-1]):
        assert web.open("/api/cluster", {"Cookie": cookie}).status == 401
    assert "Max-Age=0" in web.post("logout").headers["Set-Cookie"]
    assert web.get("cluster").status == 401


def test_a_wrong_password_is_refused_and_logged_with_its_address(served, visit):
    assert visit(ANN).get("cluster").status == 200
    wrong = [ANN._replace(password="not-it"), Login("nobody\n", "not-it"), Login("ann", ""), Login("admin\0bob", "x")]
    replies = [visit(login, source=ELSEWHERE).get("cluster") for login in wrong]
    replies += [visit().log_in(wrong[0]), visit().log_in(ANN, mechanism="PLAIN")]
    assert {(*reply.refusal, reply.message) for reply in replies} == {
        (401, "SASL_AUTHENTICATION_FAILED", "wrong user name or password")
    }
    assert visit().log_in(ANN, mechanism="GSSAPI").refusal == (400, "BAD_ARGUMENT")
    assert log_lines(served, f"refusing the login of 'ann' from {ELSEWHERE}:")
    assert "not-it" not in served.log_text()
    assert ANN.password not in served.log_text()


def test_guesses_from_one_address_wait_their_turn(start_broker):
    slow = {"connection.failed.authentication.delay.ms": 3_600_000}
    broker = start_broker(slow, Security({"USERS": "SASL_PLAINTEXT"}))
    here, there = Web(broker, login=ADMIN), Web(broker, login=ADMIN, source=ELSEWHERE)
    assert here.get("cluster").status == 200

    def guess():
        with contextlib.suppress(OSError):
            while True:
                Web(broker, login=ADMIN._replace(password="not-it")).get("cluster")

    with ThreadPoolExecutor(4) as pool:
        try:
            for _ in range(4):
                pool.submit(guess)
            # Were the right password let through, a guesser could tell it from the others without waiting.
            await_status(lambda: here.get("cluster"), 429)
            assert there.get("cluster").status == 200
        finally:
            broker.stop()


def test_a_crowd_at_the_console_keeps_out_no_scrape_or_probe(start_broker):
    slow = {"connection.failed.authentication.delay.ms": 3_600_000}
    broker = start_broker(slow, Security({"USERS": "SASL_PLAINTEXT"}))
    web = Web(broker, login=ADMIN)
    guess = f"GET /api/cluster HTTP/1.1\r\nHost: localhost\r\nAuthorization: Basic {encoded(b'ann:')}\r\n\r\n"
    with contextlib.ExitStack() as crowd:
        for number in range(2, 250):
            crowd.enter_context(Web(broker, source=f"127.0.0.{number}").connect()).sendall(guess.encode())
            if web.get("session").status != 200:
                break
        assert web.get("session").refusal == (429, "TOO_BUSY")
        assert web.open("/metrics").status == web.open("/healthz").status == 200


def test_a_user_pushes_out_only_their_own_sessions(visit):
    others, *own = [visit() for _ in range(10)]
    others.log_in(ANN)
    for web in own:
        web.log_in(BOB)
    assert [web.get("cluster").status for web in (others, *own)] == [200, 401] + [200] * 8


def test_a_new_password_ends_the_sessions_of_the_old(client, visit, name):
    def set_password(password):
        login = Login(name, password, "SCRAM-SHA-256")
        [result] = client.call("AlterUserScramCredentials", deletions=[], upsertions=[upsertion(login)]).results
        assert result.error_code == Error.NONE
        wait_until(lambda: visit(login).get("cluster").status == 200, "the password to work")
        return login

    old, browser = set_password("old"), visit()
    assert browser.log_in(old).status == 200
    set_password("new")
    wait_until(lambda: browser.get("cluster").status == 401, "the session to end")
    assert visit(old).get("cluster").status == 401


def test_each_call_needs_what_its_kafka_request_needs(client, visit, topic, name):
    client.append(topic, batch(b"private"))
    client.wait_for_coordinator(name)
    assert client.commit(name, topic, 1) == Error.NONE
    ann = visit(ANN)
    assert ann.get("cluster").value["topics"] == ann.get("groups").value["groups"] == []
    assert ann.get("traffic").value["brokers"][0]["bytes_in"] == 0

    sees, sees_group = Acl("Describe", TOPIC, topic.name), Acl("Describe", GROUP, name)
    reads, writes = Acl("Read", TOPIC, topic.name), Acl("Write", TOPIC, topic.name)
    sees_configs = Acl("DescribeConfigs", TOPIC, topic.name)
    reset = {"group": name, "offsets": [[topic.name, 0, "1"]]}
    cases = [
        (lambda: ann.get("topic", name=topic.name), [], sees),
        (lambda: ann.get("offsets", topic=topic.name, time=0), [], sees),
        (lambda: ann.get("explain/topic", name=topic.name), [sees], sees_configs),
        (lambda: ann.get("configs", topic=topic.name), [reads], sees_configs),
        (lambda: ann.post("scan", topic=topic.name, ranges=[[0, "0", "1"]], limit=1), [writes], reads),
        (lambda: ann.get("group", name=name), [reads], sees_group),
        (lambda: ann.get("explain/group", name=name), [reads], sees_group),
        (lambda: ann.post("reset-group", **reset), [reads, sees_group], Acl("Read", GROUP, name)),
        (lambda: ann.post("reset-group", **reset), [sees, Acl("Read", GROUP, name)], reads),
        (lambda: ann.post("produce", topic=topic.name), [reads], writes),
        (lambda: ann.post("create-topic", name=name), [Acl("Describe", TOPIC, name)], Acl("Create", TOPIC, name)),
        (lambda: ann.get("storage"), [reads], WATCHES),
        (lambda: ann.open("/metrics"), [reads], WATCHES),
    ]
    for call, not_enough, needed in cases:
        set_acls(client, not_enough)
        await_status(call, 403)
        set_acls(client, [*not_enough, needed])
        await_status(call, 200)
    assert [listed for listed, _ in ann.get("storage").value["topics"]] == [topic.name]
    assert decoded(visit(ADMIN).scan(topic.name, (0, 0, 1))[0][0]["value"]) == b"private"


def test_the_console_is_no_way_round_an_acl_that_names_a_host(client, visit, topic):
    sees = Acl("Describe", TOPIC, topic.name)
    here, there = visit(ANN), visit(ANN, source=ELSEWHERE)
    for acls in ([sees._replace(host="127.0.0.1")], [sees, sees.denied._replace(host=ELSEWHERE, principal="User:*")]):
        set_acls(client, acls)
        here.until(bool, "topic", name=topic.name)
        wait_until(lambda: there.get("topic", name=topic.name).refusal == (403, "HOST_ACL"), "a refusal")
    assert visit(ADMIN, source=ELSEWHERE).get("topic", name=topic.name).status == 200

    set_acls(client, [WATCHES._replace(host=ELSEWHERE)])
    wait_until(lambda: there.open("/metrics").status == 200, "the scrape to be allowed")
    assert here.open("/metrics").refusal == (403, "CLUSTER_AUTHORIZATION_FAILED")


def test_an_open_listener_may_be_named_and_then_its_acls_hold(start_broker, authority):
    # Were the broker's certificate presented for a session, it would pass for this super user.
    security = Security({"TLS": "SSL"}, authorizer=True, super_users=["User:CN=localhost"])
    settings = server_settings(authority, authority.issue()) | {"ssl.client.auth": "requested"}
    web = Web(start_broker(settings | {"http.kafka.listener": "tls"}, security))
    assert web.get("cluster").status == 200
    assert web.post("create-topic", name="denied").status == web.open("/metrics").status == 403


def test_with_mutual_tls_there_is_no_console_and_a_certificate_may_scrape(start_broker, authority, tmp_path):
    own = {f"listener.name.mutual.{key}": value for key, value in server_settings(authority, authority.issue()).items()}
    own |= {"listener.name.mutual.ssl.client.auth": "required", "http.kafka.listener": "MUTUAL"}
    security = Security({"MUTUAL": "SSL"}, authorizer=True, super_users=["User:CN=watcher"])
    broker = start_broker(https_settings() | own, security)

    def holding(certificate):
        return Web(broker, trusted=authority.pem(), key=certificate and certificate.pem())

    watcher = holding(authority.issue("CN=watcher"))
    assert watcher.open("/metrics").status == holding(None).open("/healthz").status == 200
    assert watcher.get("cluster").refusal == watcher.get("session").refusal == (403, "NO_CONSOLE")
    assert holding(None).open("/metrics").refusal == (403, "CERTIFICATE_NEEDED")
    assert holding(authority.issue("CN=other")).open("/metrics").refusal == (403, "CLUSTER_AUTHORIZATION_FAILED")
    with pytest.raises((ssl.SSLError, ConnectionError)):
        holding(Authority(tmp_path, "CN=Stranger").issue("CN=watcher")).open("/metrics")


def test_a_new_certificate_is_taken_up(start_broker, authority, tmp_path):
    store, successor = authority.issue().pem(), Authority(tmp_path, "CN=Successor")
    keys = {"ssl.keystore.location": str(store), "ssl.reload.interval.ms": 50}
    broker = start_broker(https_settings() | keys)
    assert not log_lines(broker, "no effect")
    assert Web(broker, trusted=authority.pem()).get("cluster").status == 200
    successor.issue().pem().replace(store)
    wait_until(lambda: log_lines(broker, "reloaded the certificates of http.listener"), "a reload")
    assert Web(broker, trusted=successor.pem()).get("cluster").status == 200
