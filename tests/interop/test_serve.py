"""Starting and stopping `millrace serve`: settings, listeners, refusals and signals."""

import contextlib
import os
import re
import signal
import socket
import subprocess
from types import SimpleNamespace

import pytest

from harness import free_port, millrace_binary, wait_until
from support.client import BROKER_RESOURCE, Client

pytestmark = pytest.mark.millrace_only

ANY_PORT = "listeners=PLAINTEXT://127.0.0.1:0"


class Serve:
    """Runs the command in a folder of its own, exactly as given."""

    def __init__(self, folder, processes):
        self.folder = folder
        self.processes = processes

    def launch(self, *overrides, file=None, environment=None):
        command = [millrace_binary(), "serve"]
        if file is not None:
            (self.folder / "server.properties").write_bytes(file.encode())
            command.append("server.properties")
        command += [word for override in overrides for word in ("--override", override)]
        variables = {k: v for k, v in os.environ.items() if not k.startswith("KAFKA_")} | (environment or {})
        log = self.folder / f"{len(self.processes)}.log"
        with log.open("wb") as sink:
            self.processes.append(subprocess.Popen(command, cwd=self.folder, env=variables, stderr=sink))
        return self.processes[-1], log

    def start(self, *overrides, **sources):
        process, log = self.launch(*overrides, **sources)
        wait_until(lambda: "ready on" in log.read_text() or process.poll() is not None, "the broker to start")
        assert process.poll() is None, log.read_text()
        ports = [int(port) for port in re.findall(r":(\d+) ", log.read_text().split("ready on")[1])]
        return SimpleNamespace(process=process, log=log, port=ports[0], ports=ports)

    def refusal(self, *overrides, **sources):
        process, log = self.launch(*overrides, **sources)
        assert process.wait(30) == 1
        [line] = log.read_text().splitlines()
        return line


@pytest.fixture
def serve(tmp_path):
    processes = []
    yield Serve(tmp_path, processes)
    for process in processes:
        process.kill()
        process.wait()


def client_of(port, host="127.0.0.1"):
    return Client(SimpleNamespace(port=port), host)


def advertised(port, host="127.0.0.1"):
    with client_of(port, host) as client:
        [broker] = client.call("Metadata", topics=[]).brokers
        return broker.host, broker.port


def can_bind(host, port=0):
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with contextlib.suppress(OSError), socket.create_server((host, port), family=family):
        return True
    return False


def test_needs_no_arguments(serve):
    if not can_bind("127.0.0.1", 9092):
        pytest.skip("port 9092 is in use on this machine")
    running = serve.start()
    assert "ready on 127.0.0.1:9092" in running.log.read_text()
    assert "warning" not in running.log.read_text()
    with client_of(9092) as client:
        client.create_topic("first")
    assert (serve.folder / "millrace-data" / "first-0").is_dir()


def test_variables_beat_the_file_and_overrides_beat_both(serve):
    file = "num.partitions=2\r\n\r\nlog.retention.hours = 2\r\nmessage.max.bytes: 2000\r\n"
    environment = {"KAFKA_NUM_PARTITIONS": "3", "KAFKA_MESSAGE_MAX_BYTES": "3000", "KAFKA_HEAP_OPTS": "-Xmx1G"}
    running = serve.start(ANY_PORT, "num.partitions=4", file=file, environment=environment)
    with client_of(running.port) as client:
        values = {name: each.value for name, each in client.describe_configs("1", None, BROKER_RESOURCE).items()}
    assert [values[name] for name in ("log.retention.hours", "message.max.bytes", "num.partitions")] == [
        "2",
        "3000",
        "4",
    ]


def test_advertises_the_address_that_the_client_reached(serve):
    running = serve.start(
        "listeners=A://127.0.0.1:0,B://127.0.0.2:0", "listener.security.protocol.map=A:PLAINTEXT,B:PLAINTEXT"
    )
    first, second = running.ports
    assert advertised(first) == ("127.0.0.1", first)
    assert advertised(second, "127.0.0.2") == ("127.0.0.2", second)


def test_each_listener_advertises_its_own_address(serve):
    running = serve.start(
        "listeners=INSIDE://127.0.0.1:0,OUTSIDE://127.0.0.1:0",
        "advertised.listeners=INSIDE://inside.example:1111,OUTSIDE://outside.example:2222",
        "listener.security.protocol.map=INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT",
    )
    assert [advertised(port) for port in running.ports] == [("inside.example", 1111), ("outside.example", 2222)]


def test_listens_on_ipv6(serve):
    if not can_bind("::1"):
        pytest.skip("this machine has no IPv6 loopback")
    running = serve.start("listeners=PLAINTEXT://[::1]:0")
    assert advertised(running.port, "::1") == ("::1", running.port)


def test_warns_once_of_a_misspelt_setting_and_of_one_for_the_jvm(serve):
    text = serve.start(ANY_PORT, file="num.partitons=3\nnum.io.threads=8\n").log.read_text()
    [misspelt] = [line for line in text.splitlines() if "num.partitons" in line]
    assert "num.partitions" in misspelt
    assert text.count("num.io.threads") == 1


def test_names_the_place_and_range_of_a_bad_value(serve):
    line = serve.refusal(file="# partitions\n\nnum.partitions=0\n")
    assert re.search(r"server\.properties.*3.*num\.partitions.*\b1\b", line)
    assert not (serve.folder / "millrace-data").exists()


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("listeners=SSL://127.0.0.1:0", "listener SSL"),
        ("listeners=SASL_PLAINTEXT://127.0.0.1:0", "sasl.enabled.mechanisms"),
        ("authorizer.class.name=com.example.LdapAuthorizer", "authorizer.class.name"),
        ("controller.quorum.voters=1@127.0.0.1:9093,2@127.0.0.1:9094", "controller.quorum.voters"),
    ],
)
def test_refuses_a_promise_that_it_cannot_keep(serve, setting, named):
    assert named in serve.refusal(ANY_PORT, setting)


def test_accepts_a_one_node_kraft_file(serve):
    controller = free_port()
    file = f"""process.roles=broker,controller
        node.id=7
        controller.quorum.voters=7@127.0.0.1:{controller}
        listeners=PLAINTEXT://127.0.0.1:0,CONTROLLER://127.0.0.1:{controller}
        controller.listener.names=CONTROLLER
        inter.broker.listener.name=PLAINTEXT
        listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL
    """
    running = serve.start(file=file)
    with client_of(running.port) as client:
        assert [broker.node_id for broker in client.call("Metadata", topics=[]).brokers] == [7]
    assert can_bind("127.0.0.1", controller)


def test_leaves_a_folder_of_kafkas_untouched(serve):
    folder = serve.folder / "kafka-logs"
    folder.mkdir()
    (folder / "meta.properties").write_text("version=1\nnode.id=1\n")
    assert re.search("belongs to Apache Kafka.*log.dirs", serve.refusal(ANY_PORT, "log.dirs=kafka-logs"))
    assert [path.name for path in folder.iterdir()] == ["meta.properties"]


def test_refuses_a_locked_folder_and_a_taken_port(serve):
    running = serve.start(ANY_PORT)
    assert "locked by another process" in serve.refusal(ANY_PORT)
    taken = f"127.0.0.1:{running.port}"
    assert f"{taken}: Address already in use" in serve.refusal(f"listeners=PLAINTEXT://{taken}", "log.dirs=other")
    assert advertised(running.port) == ("127.0.0.1", running.port)


def test_refuses_the_folder_of_another_node(serve):
    running = serve.start(ANY_PORT, "node.id=1")
    running.process.terminate()
    running.process.wait()
    assert "node.id" in serve.refusal(ANY_PORT, "node.id=2")


def test_names_a_settings_file_that_is_missing(tmp_path):
    done = subprocess.run(
        [millrace_binary(), "serve", "nowhere"], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert (done.returncode, done.stderr) == (1, "millrace: cannot open nowhere: No such file or directory\n")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_stops_cleanly_with_a_client_connected(serve, number):
    running = serve.start(ANY_PORT)
    with client_of(running.port) as client:
        client.create_topic("open", partitions=4)
        running.process.send_signal(number)
        assert running.process.wait(30) == 0
    assert running.log.read_text().endswith("stopped cleanly\n")


def test_closes_idle_connections(serve):
    running = serve.start(ANY_PORT, "connections.max.idle.ms=100")
    with socket.create_connection(("127.0.0.1", running.port), timeout=30) as idle:
        assert idle.recv(1) == b""
