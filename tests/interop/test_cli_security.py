"""The command line, and the library under it, on secured listeners; and `millrace user`, `acl` and `quota`."""

import json
import os
import pty
import re
import shlex
import signal
import subprocess
import termios
import time

import pytest

from harness import ADMIN, Login, Security, millrace_binary, run_tool, wait_until
from harness.certificates import PASSWORD, Authority
from support.brokers import make_broker
from support.explaining import FAILURE, USAGE, Explanation

ANN = Login("ann", "ann's-Sécret", "SCRAM-SHA-256")
AMY = Login("amy", "amy-secret", "SCRAM-SHA-512")
GUEST = Login("guest", "guest-secret")  # The only one who is no super user.
LISTENERS = {"TLS": "SSL", "MUTUAL": "SSL", "SECURE": "SASL_SSL", "BRIEF": "SASL_SSL", "ONLYPLAIN": "SASL_PLAINTEXT"}
KAFKA_ACLS = "org.apache.kafka.tools.AclCommand"
LOGIN_SECONDS = 2  # On the listener BRIEF.
SECRETS = (ANN.password, AMY.password, GUEST.password, ADMIN.password, PASSWORD, "not-the-password")
# With these a command that tried again would outlast the test's own timeout.
PATIENT = {"default.api.timeout.ms": "1h", "max.block.ms": "1h", "delivery.timeout.ms": "1h"}


class Cli:
    def __init__(self, address, settings):
        self.address = address
        self.flags = [word for key, value in (PATIENT | settings).items() for word in ("-X", f"{key}={value}")]

    def command(self, line):
        return [millrace_binary(), *shlex.split(line), "-b", self.address, *self.flags]

    def run(self, line, stdin=""):
        done = subprocess.run(self.command(line), input=stdin, capture_output=True, text=True, timeout=100, check=False)
        assert not [secret for secret in SECRETS if secret in done.stdout + done.stderr]
        return done

    def __call__(self, line, stdin=""):
        done = self.run(line, stdin)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def objects(self, line, stdin=""):
        return [json.loads(row) for row in self(f"{line} --json", stdin).splitlines()]

    def error(self, line, stdin="", status=FAILURE):
        done = self.run(line, stdin)
        assert done.returncode == status, done.stderr
        [cause] = done.stderr.splitlines()
        return cause

    def explain(self, *words):
        return Explanation(self.address, *words, *self.flags)


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def broker(pytestconfig, tmp_path_factory, authority):
    settings = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": authority.issue("CN=broker", hosts=["127.0.0.1"]).pem(),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": authority.pem(),
        "listener.name.mutual.ssl.client.auth": "required",
        "listener.name.onlyplain.sasl.enabled.mechanisms": "PLAIN",
        "listener.name.brief.scram-sha-256.connections.max.reauth.ms": LOGIN_SECONDS * 1000,
        "quota.window.num": 2,
    }
    supers = ["User:ANONYMOUS", "User:CN=client", "User:ann", "User:amy"]
    users = {"plain_users": {GUEST.user: GUEST.password}, "scram_users": [ANN, AMY], "super_users": supers}
    security = Security(LISTENERS, authorizer=True, **users)
    with make_broker(pytestconfig, tmp_path_factory.mktemp("broker"), settings, security) as running:
        yield running


def logging_in(login, protocol="SASL_PLAINTEXT"):
    names = {"sasl.mechanism": login.mechanism, "sasl.username": login.user, "sasl.password": login.password}
    return {"security.protocol": protocol, **names}


@pytest.fixture
def tls(authority):
    return {"security.protocol": "SSL", "ssl.ca.location": authority.pem()}


@pytest.fixture
def cli(broker):
    return Cli(broker.address("ADMIN"), logging_in(ADMIN))


@pytest.fixture
def guest(broker):
    return Cli(broker.address("ADMIN"), logging_in(GUEST))


@pytest.fixture
def topic(cli, name):
    cli(f"topic create {name}")
    return name


@pytest.fixture
def tool(broker):
    return lambda tool, line: run_tool(tool, "--bootstrap-server", broker.bootstrap, *shlex.split(line))


def java_store(kind, path, password=None):
    return {f"ssl.{kind}.location": path} | ({f"ssl.{kind}.password": password} if password else {})


def modes(authority, tls):
    own = authority.issue("CN=client")
    java = {"security.protocol": "SSL", **java_store("truststore", authority.pkcs12(), PASSWORD)}
    files = {"ssl.certificate.location": own.chain_pem(), "ssl.key.location": own.key_pem(PASSWORD)}
    texts = {
        "ssl.keystore.certificate.chain": own.chain_pem().read_text(),
        "ssl.keystore.key": own.key_pem().read_text(),
    }
    jaas = {"security.protocol": "SASL_SSL", "sasl.mechanism": AMY.mechanism, "sasl.jaas.config": AMY.jaas()}
    return {
        "tls": ("TLS", tls),
        "tls-1.2": ("TLS", tls | {"ssl.enabled.protocols": "TLSv1.2"}),
        "mutual-pkcs12": ("MUTUAL", java | java_store("keystore", own.pkcs12(), PASSWORD)),
        "mutual-librdkafka": ("MUTUAL", tls | files | {"ssl.key.password": PASSWORD}),
        "mutual-inline": (
            "MUTUAL",
            {"security.protocol": "SSL", "ssl.truststore.certificates": authority.pem().read_text()} | texts,
        ),
        "plain": ("ONLYPLAIN", logging_in(ADMIN)),
        "scram-256": ("SECURE", tls | logging_in(ANN, "SASL_SSL")),
        "scram-512-jaas": ("SECURE", java | jaas),
    }


@pytest.mark.parametrize(
    "mode",
    ["tls", "tls-1.2", "mutual-pkcs12", "mutual-librdkafka", "mutual-inline", "plain", "scram-256", "scram-512-jaas"],
)
def test_each_client_works_in_each_mode(broker, authority, tls, name, mode):
    listener, settings = modes(authority, tls)[mode]
    cli = Cli(broker.address(listener), settings)
    lines = "".join(f"{number} {'x' * 2000}\n" for number in range(300))
    cli(f"topic create {name}")
    cli(f"produce {name}", lines)
    assert cli(f"consume {name} --exit") == lines


def test_a_java_clients_file_is_taken(broker, authority, topic, tmp_path):
    file = tmp_path / "client.properties"
    file.write_text(
        f"security.protocol=SASL_SSL\nsasl.mechanism={AMY.mechanism}\n"
        "sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \\\n"
        f'    username="{AMY.user}" \\\n    password="{AMY.password}";\n'
        f"ssl.truststore.type=PKCS12\nssl.truststore.location={authority.pkcs12()}\nssl.truststore.password={PASSWORD}\n"
    )
    assert topic in Cli(broker.address("SECURE"), {})(f"topic list -F {file}")


def mismatches(tls, stranger):
    """The listener, the settings, explain's code, and words of the cause or the remedy."""
    wrong = ANN._replace(password="not-the-password")
    distrust = {"ssl.ca.location": stranger.pem()}
    return {
        "password": ("SECURE", tls | logging_in(wrong, "SASL_SSL"), "login_failed", "the login of 'ann'"),
        "mechanism": ("ONLYPLAIN", logging_in(ANN), "login_failed", "only PLAIN"),
        "no-login": ("SECURE", tls, "security_mismatch", "security.protocol=SASL_SSL"),
        "unwanted-login": ("TLS", tls | logging_in(ANN, "SASL_SSL"), "security_mismatch", "security.protocol=SSL"),
        "no-tls": ("TLS", {}, "security_mismatch", "speaks only TLS"),
        "login-without-tls": ("SECURE", logging_in(ANN), "security_mismatch", "security.protocol=SASL_SSL"),
        "unwanted-tls": ("PLAINTEXT", tls, "security_mismatch", "does not speak TLS"),
        "untrusted": ("TLS", tls | distrust, "tls_failed", "is not trusted"),
        "no-certificate": ("MUTUAL", tls, "tls_failed", "ssl.keystore.location"),
    }


@pytest.mark.parametrize(
    "case",
    [
        "password",
        "mechanism",
        "no-login",
        "unwanted-login",
        "no-tls",
        "login-without-tls",
        "unwanted-tls",
        "untrusted",
        "no-certificate",
    ],
)
def test_a_mismatch_ends_each_client_at_once_with_its_cause(broker, tls, tmp_path, case):
    listener, settings, code, words = mismatches(tls, Authority(tmp_path, "CN=Stranger"))[case]
    cli = Cli(broker.address(listener), settings)
    for line in ("topic list", "produce any", "consume any --group any"):
        assert words in cli.error(line, "record\n")
    said = cli.explain("connection")
    assert said.problems == [code]
    assert words in said[code]


def test_a_certificate_must_name_the_host(broker, tls):
    address = broker.address("TLS").replace("127.0.0.1", "localhost")
    assert "is not for the host" in Cli(address, tls).error("topic list")
    assert Cli(address, tls | {"ssl.endpoint.identification.algorithm": ""}).explain("connection").problems == []


def test_slips_in_settings_show_no_secret(broker, authority, tls):
    address = broker.address("SECURE")
    assert "is not KEY=VALUE" in Cli(address, {}).error(f"topic list -X sasl.password:{PASSWORD}", status=USAGE)
    broken = {"security.protocol": "SASL_SSL", "sasl.jaas.config": AMY.jaas().rstrip('";')}
    assert "sasl.jaas.config" in Cli(address, broken).error("topic list")
    store = java_store("keystore", authority.issue().pkcs12(), "not-the-password")
    assert "ssl.keystore" in Cli(address, tls | store).error("topic list")


def test_records_flow_through_renewed_logins_and_throttles(broker, cli, tls, topic):
    """The quota stretches the run over several logins. With no retries, a lost connection would fail a record."""
    cli(f"quota set --client-id {topic} --producer-byte-rate 100KB --consumer-byte-rate 100KB")
    settings = {
        "client.id": topic,
        "retries": 0,
        "max.in.flight.requests.per.connection": 1,
        "max.partition.fetch.bytes": "50KB",
    }
    brief = Cli(broker.address("BRIEF"), tls | logging_in(ANN, "SASL_SSL") | settings)
    lines = "".join(f"{number} {'x' * 1000}\n" for number in range(600))
    reading = brief.command(f"consume {topic} --group {topic} --from-beginning -c 600")
    with subprocess.Popen(reading, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as consumer:
        try:
            brief(f"produce {topic}", lines)
            read, complaints = consumer.communicate(timeout=100)
        finally:
            consumer.kill()
    assert (consumer.returncode, read) == (0, lines), complaints
    assert cli.objects(f"group describe {topic}")[0]["lag"] == 0


def test_denials_end_commands_until_acls_allow_them(cli, guest, topic):
    consume, produce = f"consume {topic} --group {topic} --from-beginning -c 1", f"produce {topic}"
    for line in (produce, f"consume {topic} --exit", f"topic describe {topic}", f"explain topic {topic}"):
        assert f"topic '{topic}': not authorized" in guest.error(line, "record\n")
    for line in ("user list", "acl list", "quota list"):
        assert "ACLs on the cluster" in guest.error(line)
    assert "ACLs on the group" in guest.error(f"explain group {topic}")

    cli(f"acl create --allow-principal guest --producer --topic {topic}")
    guest(produce, "record\n")
    assert "ACLs on the topic" in guest.error(f"consume {topic} --exit")
    assert "ACLs on the group" in guest.error(consume)
    assert "ACLs on the transactional id" in guest.error(f"{produce} -X transactional.id={topic}", "record\n")
    cli(f"acl create --allow-principal guest --consumer --topic {topic} --group {topic}")
    assert guest(consume) == "record\n"

    cli(f"acl create --allow-principal guest --operation describe-configs --topic {topic}")
    assert [line for line in guest.explain("topic", topic).unseen if "not authorized" in line]
    cli(f"acl create --deny-principal guest --deny-host 127.0.0.1 --operation write --topic {topic}")
    done = guest.run(produce, "record\n")
    assert (done.returncode, "write to any topic" in done.stderr) == (FAILURE, True), done.stderr
    done = guest.run(f"{produce} -X enable.idempotence=false", "record\n")
    assert (done.returncode, "ACLs on the topic" in done.stderr) == (FAILURE, True), done.stderr


def test_a_running_producer_outlives_a_new_salt_but_not_its_user(broker, cli, tls, topic, name):
    login = Login(name, "short-lived", "SCRAM-SHA-256")
    cli(f"user create {name}", login.password)
    cli(f"acl create --allow-principal {name} --producer --topic {topic}")
    command = Cli(broker.address("BRIEF"), tls | logging_in(login, "SASL_SSL")).command(f"produce {topic}")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0) as producer:

        def has_ended():
            try:
                producer.stdin.write(b"record\n")
            except BrokenPipeError:
                return True
            return False

        try:
            has_ended()
            cli(f"consume {topic} --from-beginning -c 1")
            cli(f"user password {name}", login.password)
            lapsed = time.monotonic() + LOGIN_SECONDS
            wait_until(lambda: has_ended() or time.monotonic() > lapsed, "the login to lapse", interval=0.1)
            producer.stdin.write(b"last\n")
            wait_until(lambda: "last" in cli(f"consume {topic} --exit"), "the record after the renewal")
            cli(f"user delete {name} --yes")
            wait_until(has_ended, "the producer to end", interval=0.1)
            assert producer.wait(60) == FAILURE
            assert f"the login of '{name}'" in producer.stderr.read().decode()
        finally:
            producer.kill()


def can_log_in(broker, *login):
    return Cli(broker.address("ADMIN"), logging_in(Login(*login))).run("topic list").returncode == 0


def test_a_user_is_made_changed_and_deleted(broker, cli, name, tmp_path):
    both = ("SCRAM-SHA-256", "SCRAM-SHA-512")
    assert cli(f"user create {name}", "first\n") == f"Created user '{name}', for {' and '.join(both)}.\n"
    assert all(can_log_in(broker, name, "first", mechanism) for mechanism in both)
    assert "exists already" in cli.error(f"user create {name}", "other")

    (tmp_path / "password").write_bytes("zwëi words\r\n".encode())
    cli(f"user password {name} --password-file {tmp_path / 'password'} --iterations 5000")
    wait_until(lambda: can_log_in(broker, name, "zwëi words", both[1]), "the new password")
    assert not any(can_log_in(broker, name, "first", mechanism) for mechanism in both)

    assert "--yes" in cli.error(f"user delete {name}", status=USAGE)
    assert cli(f"user delete {name} --dry-run") == f"Would delete user '{name}'.\n"
    cli(f"user delete {name} --mechanism scram-sha-256 --yes")
    assert {"user": name, "credentials": [{"mechanism": both[1], "iterations": 5000}]} in cli.objects("user list")
    cli(f"user delete {name} --yes")
    assert not can_log_in(broker, name, "zwëi words", both[1])
    assert "does not exist" in cli.error(f"user password {name}", "third")


@pytest.mark.parametrize(("again", "status"), [(b"typed\n", 0), (b"other\n", FAILURE), (None, -signal.SIGINT)])
def test_a_typed_password_is_not_shown(broker, cli, name, again, status):
    keyboard, terminal = pty.openpty()
    with (
        open(keyboard, "r+b", buffering=0) as keys,
        open(terminal, "r+b", buffering=0) as screen,
        subprocess.Popen(cli.command(f"user create {name}"), stdin=screen, stdout=screen, stderr=screen) as process,
    ):
        os.set_blocking(keyboard, False)
        shown = bytearray()

        def shows(text):
            shown.extend(keys.read(4096) or b"")
            return text in shown

        try:
            wait_until(lambda: shows(b"Password for"), "the prompt")
            keys.write(b"typed\n")
            wait_until(lambda: shows(b"Again"), "the second prompt")
            keys.write(again) if again else process.send_signal(signal.SIGINT)
            assert process.wait(60) == status
        finally:
            process.kill()
        assert not shows(b"typed")
        assert termios.tcgetattr(screen)[3] & termios.ECHO
    assert can_log_in(broker, name, "typed", "SCRAM-SHA-256") == (status == 0)


def test_acls_are_made_listed_and_deleted(cli, name):
    create = f"acl create --allow-principal {name} --consumer -t {name} -g {name} --resource-pattern-type prefixed"
    assert cli(f"{create} --dry-run").endswith("Would create 3 ACLs.\n")
    assert cli.objects(f"acl list --principal {name}") == []
    cli(create)
    assert cli(f"{create} --producer").endswith("Created 2 ACLs; 3 existed already.\n")
    assert cli.objects(f"acl list -g {name}-more") == []
    assert cli.objects(f"acl list -g {name}-more --principal {name} --resource-pattern-type match") == [
        {
            "principal": f"User:{name}",
            "host": "*",
            "permission": "Allow",
            "operation": "Read",
            "resource": "Group",
            "name": name,
            "pattern": "Prefixed",
        }
    ]
    assert "--all" in cli.error("acl delete --yes", status=USAGE)
    assert cli(f"acl delete --principal {name} --dry-run").endswith("Would delete 5 ACLs.\n")
    delete = f"acl delete -t {name} --operation write,create --yes"
    assert "no literal ACL matches" in cli.error(delete)
    assert len(cli.objects(f"{delete} --resource-pattern-type prefixed")) == 2
    assert cli(f"acl delete --principal {name} --yes").endswith("Deleted 3 ACLs.\n")
    assert cli.error(f"acl delete --principal {name} --yes") == "millrace: no ACL matches"


def test_quotas_are_set_listed_and_deleted(cli, name):
    whom = f"--user {name} --default-client-id"
    cli(f"quota set {whom} --producer-byte-rate 10MB/s --request-percentage 12.5")
    assert "consumer_byte_rate 1MiB/s, producer_byte_rate 10MB/s" in cli(f"quota set {whom} --consumer-byte-rate 1MiB")
    assert "Would delete" in cli(f"quota delete {whom} --dry-run")
    cli(f"quota delete {whom} --consumer-byte-rate --yes")
    assert cli.objects(f"quota list --user {name}") == [
        {
            "entity": {"user": name, "client-id": None},
            "limits": {"producer_byte_rate": 10**7, "request_percentage": 12.5},
        }
    ]
    assert "has no quota" in cli.error(f"quota delete --user {name} --yes")
    cli(f"quota delete {whom} --yes")
    assert cli.objects(f"quota list --user {name}") == []


@pytest.mark.parametrize(
    ("line", "stdin", "words"),
    [
        ("user create nobody", "", "the password is empty"),
        ("user create nobody", "two\nlines", "one line"),
        ("user create nobody --iterations 10", "x", "from 4096 to 16384"),
        ("user create nobody --mechanism PLAIN", "x", "SCRAM-SHA-256 or SCRAM-SHA-512"),
        ("acl list --operation fly", "", "not one of All, Read"),
        ("quota set --user nobody --producer-byte-rate 0", "", "above 0"),
        ("quota set --producer-byte-rate 1MB", "", "for whom"),
    ],
)
def test_wrong_arguments_are_named(cli, line, stdin, words):
    assert words in cli.error(line, stdin, USAGE)


def test_control_characters_in_names_are_spelled_out(cli, name):
    odd = shlex.quote(f"{name}\x1b[2J")
    lines = [
        f"user create {odd}",
        "user list",
        f"acl create --deny-principal {odd} --group {odd} --operation read",
        f"quota set --user {odd} --request-percentage 50",
        "quota list",
        "acl list --json",
        f"user delete {odd} --yes",
    ]
    for line in lines:
        assert re.search(rf"{name}\\(x1b|u001b)\[2J", cli(line, "password"), re.IGNORECASE)


def test_users_complete(cli):
    command = [millrace_binary(), "__complete", "user", "delete", "-b", cli.address, *cli.flags, "am"]
    assert subprocess.run(command, capture_output=True, text=True, timeout=100, check=True).stdout == "amy\t\n"


def test_kafka_acls_agrees_in_both_directions(cli, tool, name):
    roles = f"--producer --consumer --topic {name} --group {name} --transactional-id {name}"
    cli(f"acl create --allow-principal ours {roles}")
    tool(KAFKA_ACLS, f"--add --allow-principal User:theirs {roles}")

    def granted(user):
        return [acl | {"principal": ""} for acl in cli.objects(f"acl list --principal {user}")]

    wait_until(lambda: granted("theirs") == granted("ours"), "the two to be alike")
    listed = tool(KAFKA_ACLS, "--list --principal User:ours")
    assert listed.count("principal=User:ours, host=*") == len(granted("ours")) == 7


def test_kafka_configs_agrees_in_both_directions(broker, cli, tool, name):
    cli(f"user create {name} --mechanism SCRAM-SHA-512 --iterations 8192", "ours")
    cli(f"quota set --user {name} --producer-byte-rate 2MB")
    described = tool("kafka-configs", f"--describe --user {name}")
    assert "SCRAM-SHA-512=iterations=8192" in described
    assert "producer_byte_rate=2000000.0" in described

    tool("kafka-configs", f"--alter --user {name} --add-config SCRAM-SHA-256=[password=theirs]")
    tool("kafka-configs", f"--alter --user {name} --add-config consumer_byte_rate=1024")
    limits = {"consumer_byte_rate": 1024, "producer_byte_rate": 2_000_000}
    wait_until(lambda: cli.objects(f"quota list --user {name}")[0]["limits"] == limits, "the quota")
    assert can_log_in(broker, name, "theirs", "SCRAM-SHA-256")
